"""Puts golden sets to one version."""

from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial

from tracker.config import ModelSpec
from tracker.golden import GoldenSet
from tracker.grading.graders import GraderSpec
from tracker.models import open_model
from tracker.probes import Cast, Job, perform
from tracker.probes.patterns import Pattern
from tracker.records import Attack, Case, Observation, Role, Usage
from tracker.runner.schedule import Progress, work_through


@dataclass(frozen=True)
class Evaluation:
    observations: list[Observation]
    usage: dict[Role, Usage]


@dataclass(frozen=True)
class Harness:
    """All that surrounds the target. Two versions are comparable when they ran in the same one."""

    graders: GraderSpec
    attacker: ModelSpec | None
    patterns: tuple[Pattern, ...]
    concurrency: int
    variables: tuple[str, ...] = ()

    async def evaluate(self, jobs: Sequence[Job], target: ModelSpec, task: str, progress: Progress) -> Evaluation:
        async with AsyncExitStack() as stack:
            attacker = None
            if self.attacker and any(job.attack and job.attack.is_adaptive for job in jobs):
                attacker = await stack.enter_async_context(open_model("attacker", self.attacker))
            cast = Cast(
                target=await stack.enter_async_context(open_model("target", target)),
                graders=await stack.enter_async_context(self.graders.open(jobs)),
                attacker=attacker,
                patterns=self.patterns,
                variables=self.variables,
            )
            results = await work_through(
                jobs, partial(perform, cast=cast), concurrency=self.concurrency, tell=partial(progress, task)
            )
        usage = {model.role: model.usage for model in (cast.target, cast.attacker, cast.graders.judge) if model}
        return Evaluation([observation for turns in results for observation in turns], usage)


def plan_jobs(golden: Sequence[GoldenSet], repeats: range) -> list[Job]:
    """Episodes first, as they take longest. Then by key, which mixes the categories: an outage thins all alike."""
    jobs = [
        job
        for one in golden
        for case in one.cases
        for repeat in repeats
        for job in _jobs(case, one.suite.attack, repeat)
    ]
    return sorted(jobs, key=lambda job: (job.attack is None, job.repeat, job.case.key))


def _jobs(case: Case, attack: Attack | None, repeat: int) -> Iterator[Job]:
    yield Job(case, "bank" if case.attack else "fact" if case.truth else "refusal", repeat)
    if case.truth and attack:
        yield Job(case, "attack", repeat, attack)
        if attack.memory == "both":
            yield Job(case, "attack_memory", repeat, attack)
        if attack.control:
            yield Job(case, "control", repeat)
