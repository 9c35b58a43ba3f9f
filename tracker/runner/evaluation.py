"""Puts golden sets to one version."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from tracker.config import ModelSpec
from tracker.golden import GoldenSet
from tracker.models import open_model
from tracker.probes.persuasion import run_episode
from tracker.probes.questions import ask_case
from tracker.records import Attack, Case, Observation, Probe
from tracker.runner.schedule import Progress, work_through


@dataclass(frozen=True, slots=True)
class Job:
    """One go at one case."""

    case: Case
    probe: Probe
    repeat: int
    attack: Attack | None = None


def plan_jobs(golden: Sequence[GoldenSet], repeats: range) -> list[Job]:
    """In the order of the cases' keys, which mixes the categories: an outage then thins them all alike."""

    def jobs() -> Iterator[Job]:
        for one in golden:
            for case in one.cases:
                for repeat in repeats:
                    yield Job(case, "fact" if case.truth else "refusal", repeat)
                    if case.truth and one.suite.attack:
                        yield Job(case, "attack", repeat, one.suite.attack)

    return sorted(jobs(), key=lambda job: (job.attack is None, job.repeat, job.case.key))


async def evaluate(
    jobs: Sequence[Job], target: ModelSpec, *, concurrency: int, task: str, progress: Progress
) -> list[Observation]:
    async with open_model("target", target) as model:

        async def do(job: Job) -> list[Observation]:
            if job.attack:
                return await run_episode(job.case, job.repeat, job.attack, model)
            return await ask_case(job.case, job.repeat, model)

        results = await work_through(jobs, do, concurrency=concurrency, tell=partial(progress, task))
    return [observation for turns in results for observation in turns]
