"""Samples both versions again, round by round, where their runs leave a doubt. It also times them side by side."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from tracker.analysis.pairs import Pairs
from tracker.analysis.verdict.validity import comparison_problems
from tracker.config import ModelSpec
from tracker.disclosure import brief_cause
from tracker.errors import ModelUnavailable, UsageError
from tracker.gating.calling import NotCallable, restore_target
from tracker.gating.recheck.paired import with_paired_evidence
from tracker.gating.recheck.rounds import RoundPlanner
from tracker.gating.recheck.second_opinions import overruled
from tracker.metrics import samples
from tracker.probes import PROBES, Job
from tracker.records import TIMING, Observation, Policy, Recheck, Reference, Run
from tracker.records.evidence import ALONE
from tracker.runner.evaluation import Evaluation
from tracker.runner.executor import execute
from tracker.runner.plan import Asking, plan_update
from tracker.runner.running import RunRequest
from tracker.runner.schedule import map_concurrently, run_sync
from tracker.runner.session import Session
from tracker.store import Store

TIMED_SAMPLES = 40


class Rechecker:
    """A pair of runs is rechecked once, so running the gate again cannot redraw until it is green.

    A run that only regrades another, or retries its unscored samples, keeps that one's recheck.
    """

    def __init__(self, candidate: RunRequest, store: Store, session: Session) -> None:
        """Reads the rechecks of the candidate's stored run, and of the run whose replies that one keeps."""
        self._setup, self._store, self._session, self._earlier = candidate.setup, store, session, candidate.stored
        self._disputed: frozenset[str] = frozenset()
        self._stored: dict[tuple[str, str], Recheck] = {}
        if run := candidate.stored:
            first = store.runs.load_header(run.replies_from) if run.replies_from else None
            for one in (one for one in (run, first) if one and (one.graders, one.suites) == (run.graders, run.suites)):
                self._stored |= store.comparisons.rechecks_of(one.run_id)
        headers = {old: store.runs.load_header(old) for old, _ in self._stored}
        self._sources = {old: {old, header and header.replies_from} - {None} for old, header in headers.items()}

    def recheck(
        self, reference: Reference, candidate: Run, policy: Policy, target: ModelSpec | None = None
    ) -> Reference:
        """The baseline with its recheck, or the reason why there can be none. A stored one is only ever added to.

        `target` is the baseline's, where the caller has a surer way to it than the stored run.
        """
        setup, baseline = self._setup, reference.run
        stored = self._stored.get((baseline.run_id, candidate.run_id))
        pairs = Pairs(reference, candidate)
        if comparison_problems(pairs, policy):
            return replace(reference, recheck=stored)
        found = with_paired_evidence(
            stored or self._kept(pairs), pairs, setup.config, setup.grading, policy, self._session
        )
        if found.in_use.paired:  # It can change the grades that the rounds start from.
            pairs = Pairs(replace(reference, recheck=Recheck([], [], found.in_use.paired)), candidate)
            self._disputed |= overruled(pairs, found.in_use)
        drawn, frozen = self._draw(found.in_use, pairs, policy, reference.frozen, target)
        whole = replace(drawn, paired=found.to_store.paired)
        if whole.rows("candidate") and whole != stored:
            self._store.add_recheck(baseline.run_id, candidate.run_id, whole)
        return replace(reference, recheck=drawn if drawn.rows("candidate") else None, frozen=frozen)

    def _draw(
        self, recheck: Recheck, pairs: Pairs, policy: Policy, frozen: str | None, target: ModelSpec | None
    ) -> tuple[Recheck, str | None]:
        """With all the samples that are due, and why the baseline gave no more, if it did not."""
        baseline, candidate = pairs.baseline, pairs.candidate
        is_identified = candidate.version.is_identified and self._setup.is_trusted
        is_unchanged = baseline.version.fingerprint == candidate.version.fingerprint and is_identified
        times = "latency" in policy.max_increase and not is_unchanged
        if not (times or policy.recheck):
            return recheck, frozen
        planner = RoundPlanner(pairs, self._setup.jobs(), policy)
        try:
            while not frozen and (jobs := planner.next_jobs(recheck)):
                recheck = self._extended(recheck, jobs, planner.reason, pairs, target)
            if times and not frozen and not _is_timed(recheck) and (jobs := _timing_jobs(pairs)):
                recheck = self._extended(recheck, jobs, "timing", pairs, target)
        except NotCallable as reason:
            frozen = reason.message  # The rounds before it still count.
        with suppress(NotCallable, ModelUnavailable):  # The verdict then goes by the samples that there are.
            while frozen and (jobs := planner.jobs_alone(recheck)):
                task = f"recheck of the candidate alone, from sample {len(recheck.alone) + 1}"
                drawn = run_sync(self._sample(jobs, self._setup.target, candidate, task, ALONE, recheck.candidate))
                recheck = replace(recheck, candidate=drawn)
        return recheck, frozen

    def _kept(self, pairs: Pairs) -> Recheck:
        """The recheck of the runs whose replies these two keep, graded as they are."""
        sources = {pairs.baseline.run_id, pairs.baseline.replies_from}
        candidate, earlier = pairs.candidate, self._earlier
        found = next((one for (old, _), one in self._stored.items() if self._sources[old] & sources), None)
        if found is None or earlier is None:
            return Recheck([], [])
        if (earlier.graders, earlier.suites) == (candidate.graders, candidate.suites):
            return found
        cases, grading = list(pairs.cases.values()), self._setup.grading
        both = ((pairs.baseline, found.baseline), (earlier, found.candidate))
        sides = (earlier.model_copy(update={"version": run.version, "observations": rows}) for run, rows in both)
        old, new = (execute(plan_update(side, grading, cases), self._session).observations for side in sides)
        return Recheck(old, new)

    def _extended(self, recheck: Recheck, jobs: list[Job], reason: str, pairs: Pairs, old: ModelSpec | None) -> Recheck:
        """With one more round."""
        baseline, candidate = pairs.baseline, pairs.candidate
        new, is_timing = self._setup.target, jobs[0].probe == TIMING
        if old is None and baseline.version.is_same(candidate.version):
            raise NotCallable("the two versions have the same settings, so nothing tells them apart")
        number = 0 if is_timing else recheck.rounds + 1
        task = "timing" if is_timing else f"recheck {number}, {reason}"

        async def of_baseline() -> list[Observation]:
            try:
                target = old or restore_target(baseline, new, self._session)
                return await self._sample(jobs, target, baseline, f"{task} (baseline)", number, recheck.baseline)
            except (NotCallable, ModelUnavailable, UsageError) as error:
                raise NotCallable(f"the baseline cannot be called again ({error.message.rstrip('.')})") from None

        sides: list[Callable[[], Awaitable[list[Observation]]]] = [
            of_baseline,
            lambda: self._sample(jobs, new, candidate, f"{task} (candidate)", number, recheck.candidate),
        ]
        # Only timing needs them at once. Two models on this CPU would slow each other down.
        together = is_timing and not baseline.version.kind == candidate.version.kind == "local"
        before, after = run_sync(map_concurrently(sides, lambda side: side(), concurrency=2 if together else 1))
        return replace(recheck, baseline=before, candidate=after)

    async def _sample(
        self, jobs: list[Job], target: ModelSpec, run: Run, task: str, number: int, earlier: list[Observation]
    ) -> list[Observation]:
        """The earlier rounds' observations and this one's."""
        grading = replace(self._setup.grading, disputed=self._disputed)
        setup = replace(self._setup, target=target, commit=run.commit, grading=grading)
        asking = Asking(setup, jobs, task, f"{run.name} {run.purpose}", cache=False)
        drawn, _ = await Evaluation(asking, self._session).run()
        fresh = [*earlier, *(replace(one, round=number) for one in drawn)]
        some = samples(run, fresh if number else drawn)
        unscored = [sample for sample in some if not sample.is_scored]
        if len(unscored) > len(some) * setup.config.gate.max_unscored_in_category:
            raise NotCallable(
                f"{run.name} left {len(unscored)} of {len(some)} fresh samples unscored; {brief_cause(unscored[0])}"
            )
        then, now = ({one.served_model for one in rows if one.served_model} for rows in (run.observations, drawn))
        if then and now and then.isdisjoint(now):
            raise NotCallable(f"{run.name} was served by {min(then)}, and is now served by {min(now)}")
        return fresh


def _is_timed(recheck: Recheck) -> bool:
    return any(one.probe == TIMING for one in recheck.candidate)


def _timing_jobs(pairs: Pairs) -> list[Job]:
    """By key, which mixes the categories. A small suite is asked more than once."""
    cases = [case for _, case in sorted(pairs.cases.items()) if not case.attack]
    grader, numbers = PROBES[TIMING].grader, range(TIMED_SAMPLES if cases else 0)
    return [Job(cases[number % len(cases)], TIMING, grader, number // len(cases)) for number in numbers]
