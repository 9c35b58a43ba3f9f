"""Draws samples from one version: calls its models, tries failures again, and stops when that is hopeless."""

import os
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from tracker.errors import NeverAnswered, Outage
from tracker.git import local_changes
from tracker.grading.grades import Grade
from tracker.models import open_model
from tracker.probes import PROBES, Job, Roles
from tracker.records import Observation, Role, Usage
from tracker.runner.plan import Asking
from tracker.runner.schedule import map_concurrently
from tracker.runner.session import Session
from tracker.workers.libraries import VALIDATION

RETRY_ROUNDS = 2
"""Further goes, at the end, at the samples whose calls failed through all their retries."""
RETRY_ALL_ROUNDS = 3
OUTAGE_SAMPLES = 40
OUTAGE_SECONDS = 60
"""A model is down once that many samples in a row have failed, and none has got through for this long."""
FIRST_SAMPLES, MAX_UNUSABLE = 20, 8
"""A run stops if this many of its first samples get a reply with nothing to grade."""


class _Result(NamedTuple):
    observations: list[Observation]
    outage: str | None
    """The outage that left it unscored, if one did."""
    may_retry: bool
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
            raise Outage(f"{OUTAGE_SAMPLES} samples in a row failed, so the run stopped. {outage}.")


class _UnusableWatch:
    """It too goes by the order of the jobs: empty replies come back first, even where they are rare."""

    def __init__(self, jobs: Sequence[Job], model: str, *, is_function: bool) -> None:
        self._is_function = is_function
        self._first, self._model = {id(job) for job in jobs[:FIRST_SAMPLES]}, model
        self._unusable: set[int] = set()

    def see(self, job: Job, grade: Grade) -> None:
        if grade.blame != "target" or id(job) not in self._first:
            self._unusable.discard(id(job))
            return
        self._unusable.add(id(job))
        if len(self._unusable) >= MAX_UNUSABLE:
            mend = "If the model reasons before it answers, raise or remove target.params.max_tokens."
            raise NeverAnswered(
                f"Stopped early, as {MAX_UNUSABLE} of the first replies of {self._model} held nothing to grade "
                f"({grade.reason}). {'Check that the function returns its reply.' if self._is_function else mend}"
            )


class Evaluation:
    """Draws the samples of one `Asking`. A journal plays them back only to the same command, with the same code."""

    def __init__(self, asking: Asking, session: Session) -> None:
        self._asking, self._session, setup = asking, session, asking.setup
        self._askers = Counter(case.asked for one in setup.suites for case in one.cases)
        project, target = setup.config.project, setup.target
        # A recorder plays back only the replies whose footprint holds, so it needs no other proof.
        self._recorder = session.recorder(target) if target.is_observed else None
        is_proven = self._recorder is not None or target.version.is_proven
        code = "" if is_proven and setup.is_trusted else local_changes(target.root)
        if target.config.function:  # It lives only as long as this process.
            code += f"{os.getpid()} {id(target.config.function)}"
        commit = setup.commit.sha if setup.commit else ""
        work = f"{project} {session.command} {asking.task} {asking.part} {commit} {code}"
        version = f"{project} {target.version.fingerprint}"
        self._calls = session.calls(version, work, cache=asking.cache and setup.is_trusted, is_proven=is_proven)

    async def run(self) -> tuple[list[Observation], dict[Role, Usage]]:
        setup, jobs, calls = self._asking.setup, self._asking.jobs, self._calls
        if VALIDATION.cores > 1 and not setup.grading.judge_spec:  # It has no more to check, and holds much memory.
            VALIDATION.stop()
        async with AsyncExitStack() as stack:
            attacker = None
            if setup.attacker and any(job.attack and job.attack.is_adaptive for job in jobs):
                attacker = await stack.enter_async_context(open_model("attacker", setup.attacker, calls))
            spec = self._recorder.spec if self._recorder else setup.target
            target = await stack.enter_async_context(open_model("target", spec, calls))
            grading = await stack.enter_async_context(setup.grading.open(jobs, calls))
            roles = Roles(target, grading, attacker, setup.patterns, setup.variables)
            if self._asking.stops_early and len(jobs) > FIRST_SAMPLES:
                watch = _UnusableWatch(jobs, target.name, is_function=setup.target.config.kind == "python")
                roles = replace(roles, on_reply=watch.see)
            results = await self._draw_all(jobs, partial(self._draw, roles))
        if self._recorder:
            self._recorder.finish()
        for result in (result for result in results if result.observations[-1].blame):
            self._session.note_unscored(by_outage=result.outage is not None)
        usage = {model.role: model.usage for model in (target, attacker) if model} | grading.usage
        return [observation for result in results for observation in result.observations], usage

    async def _draw_all(self, jobs: Sequence[Job], draw: Callable[[Job], Awaitable[_Result]]) -> list[_Result]:
        progress, watch = self._session.progress, _OutageWatch()
        task, retry_all = self._asking.task, self._asking.retry_all
        work = partial(map_concurrently, concurrency=self._asking.setup.config.concurrency)

        async def first_try(number: int) -> _Result:
            result = await draw(jobs[number])
            watch.see(number, result.outage)
            return result

        results = await work(range(len(jobs)), first_try, tell=partial(progress, task))
        for _ in range(RETRY_ALL_ROUNDS if retry_all else RETRY_ROUNDS):
            again = [number for number, result in enumerate(results) if result.may_retry]
            if not 0 < len(again) <= (len(jobs) // 2 if retry_all else len(jobs) - 1):  # An outage is not worth more.
                break
            redone = await work([jobs[number] for number in again], draw, tell=partial(progress, f"retry {task}"))
            for number, result in zip(again, redone, strict=True):
                results[number] = result
            if all(result.may_retry for result in redone) and not retry_all:
                break
        return results

    async def _draw(self, roles: Roles, job: Job) -> _Result:
        probe = PROBES[job.probe]
        asked = job.case.key if self._askers[job.case.asked] > 1 else job.case.asked
        names = (f"{case} {job.probe} {job.repeat}" for case in (asked, job.case.key))
        with self._calls.sample(*names, cache=probe.may_cache) as calls:
            observations = await probe.run(job, roles)
        if (blame := observations[-1].blame) is None:
            return _Result(observations, None, may_retry=False)
        self._calls.discard(calls, blame)
        return _Result(observations, calls.outage, calls.may_retry or self._asking.retry_all)
