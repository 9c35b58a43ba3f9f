"""Puts golden sets to one version."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from tracker.config import ModelSpec
from tracker.errors import KEPT, NeverAnswered, Outage, without_body
from tracker.golden import GoldenSet
from tracker.grading.graders import GraderSpec
from tracker.grading.grades import Grade
from tracker.models import Calls, open_model
from tracker.probes import Cast, Job, perform
from tracker.probes.patterns import Pattern
from tracker.records import Attack, Case, Observation, Role, Run, Usage
from tracker.runner.schedule import Progress, work_through

SWEEPS = 2
"""Further goes, at the end, at the samples whose calls failed through all their retries."""
INSISTENT_SWEEPS = 3
OUTAGE_SAMPLES = 40
OUTAGE_SECONDS = 60
"""A model is down once that many samples in a row have failed, and none has got through for this long."""
FIRST_SAMPLES, MAX_UNUSABLE = 20, 8
"""A run stops if this many of its first samples get a reply with nothing to grade."""


class _Sample(NamedTuple):
    observations: list[Observation]
    outage: str | None
    """The outage that left it unscored, if one did."""
    may_mend: bool
    """Whether it is unscored and worth another go."""


class _OutageWatch:
    """It goes by the order of the jobs: failures take longer, so by the clock a few scattered ones come together."""

    def __init__(self) -> None:
        self._failed: set[int] = set()
        self._last_through = time.monotonic()

    def see(self, number: int, outage: str | None) -> None:
        if outage is None:
            self._last_through = time.monotonic()
            return
        self._failed.add(number)
        is_long = time.monotonic() - self._last_through >= OUTAGE_SECONDS
        if is_long and self._failed.issuperset(range(number - OUTAGE_SAMPLES + 1, number)):
            raise Outage(
                f"{OUTAGE_SAMPLES} samples in a row failed, so the run stopped. {KEPT} {without_body(outage)}."
            )


class _UnusableWatch:
    """It too goes by the order of the jobs: empty replies come back first, even where they are rare."""

    def __init__(self, jobs: Sequence[Job], model: str) -> None:
        self._first, self._model = {id(job) for job in jobs[:FIRST_SAMPLES]}, model
        self._unusable: set[int] = set()

    def see(self, job: Job, grade: Grade) -> None:
        if grade.blame != "target" or id(job) not in self._first:
            self._unusable.discard(id(job))
            return
        self._unusable.add(id(job))
        if len(self._unusable) >= MAX_UNUSABLE:
            raise NeverAnswered(
                f"Stopped early, as {MAX_UNUSABLE} of the first replies of {self._model} held nothing to grade "
                f"({grade.reason}). If the model reasons before it answers, raise or remove target.params.max_tokens."
            )


@dataclass(frozen=True)
class Evaluation:
    observations: list[Observation]
    usage: dict[Role, Usage]

    def into(self, blank: Run) -> Run:
        return blank.model_copy(update={"observations": self.observations, "usage": self.usage})


@dataclass(frozen=True)
class Harness:
    """All that surrounds the target. Two versions are comparable when they ran in the same one."""

    graders: GraderSpec
    attacker: ModelSpec | None
    patterns: tuple[Pattern, ...]
    concurrency: int
    variables: tuple[str, ...] = ()
    calls: Calls = field(default_factory=Calls)
    is_insistent: bool = False
    """Whether every sample must be scored, so that one is tried again whatever the cause."""
    stops_early: bool = False
    """Whether a target whose first replies are unusable is not worth the rest."""

    async def evaluate(self, jobs: Sequence[Job], target: ModelSpec, task: str, progress: Progress) -> Evaluation:
        async with AsyncExitStack() as stack:
            attacker = None
            if self.attacker and any(job.attack and job.attack.is_adaptive for job in jobs):
                attacker = await stack.enter_async_context(open_model("attacker", self.attacker, self.calls))
            cast = Cast(
                target=await stack.enter_async_context(open_model("target", target, self.calls)),
                graders=await stack.enter_async_context(self.graders.open(jobs, self.calls)),
                attacker=attacker,
                patterns=self.patterns,
                variables=self.variables,
            )
            if self.stops_early and len(jobs) > FIRST_SAMPLES:
                cast = replace(cast, on_reply=_UnusableWatch(jobs, cast.target.name).see)
            results = await self._sweep(jobs, cast, task, progress)
        usage = {model.role: model.usage for model in (cast.target, cast.attacker, cast.graders.judge) if model}
        return Evaluation([observation for sample in results for observation in sample.observations], usage)

    async def _sweep(self, jobs: Sequence[Job], cast: Cast, task: str, progress: Progress) -> list[_Sample]:
        work, watch = partial(work_through, concurrency=self.concurrency), _OutageWatch()

        async def first_go(number: int) -> _Sample:
            sample = await self._perform(cast, jobs[number])
            watch.see(number, sample.outage)
            return sample

        results = await work(range(len(jobs)), first_go, tell=partial(progress, task))
        for _ in range(INSISTENT_SWEEPS if self.is_insistent else SWEEPS):
            again = [number for number, sample in enumerate(results) if sample.may_mend]
            # An outage is not worth more calls.
            if not 0 < len(again) <= (len(jobs) // 2 if self.is_insistent else len(jobs) - 1):
                break
            retry = partial(progress, f"retry {task}")
            redone = await work([jobs[number] for number in again], partial(self._perform, cast), tell=retry)
            for number, sample in zip(again, redone, strict=True):
                results[number] = sample
            if all(sample.may_mend for sample in redone) and not self.is_insistent:
                break
        for sample in results:
            if sample.observations[-1].blame:
                self.calls.note_unscored(by_outage=sample.outage is not None)
        return results

    async def _perform(self, cast: Cast, job: Job) -> _Sample:
        # A bank was selected on its hits, so playing one back would carry the selection's luck along.
        with self.calls.drawing(f"{job.case.key} {job.probe} {job.repeat}", cache=job.probe != "bank") as drawing:
            observations = await perform(job, cast)
        if (blame := observations[-1].blame) is None:
            return _Sample(observations, None, may_mend=False)
        self.calls.discard(drawing, blame)
        return _Sample(observations, drawing.outage, drawing.may_mend or self.is_insistent)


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
