"""Samples again, on both versions, the cases on which they disagree."""

from dataclasses import replace
from itertools import product

from tracker.analysis.pairs import Pairs
from tracker.analysis.validity import comparison_problems
from tracker.config import ModelSpec
from tracker.disclosure import brief_cause
from tracker.errors import ModelUnavailable, UsageError
from tracker.gating.reuse import NotCallable, callable_again
from tracker.metrics import samples
from tracker.probes import Job, plan_jobs
from tracker.records import Observation, Recheck, Reference, Run
from tracker.runner.evaluation import Evaluation
from tracker.runner.running import RunRequest
from tracker.runner.schedule import wait_for
from tracker.runner.session import Session
from tracker.store import Store


class Rechecker:
    """A pair of runs is rechecked once, so running the gate again cannot redraw until it is green."""

    def __init__(self, candidate: RunRequest, store: Store, session: Session) -> None:
        """Reads the rechecks of the candidate's stored run, and of the run whose unscored samples that one retried."""
        self._setup, self._store, self._session = candidate.setup, store, session
        self._stored: dict[tuple[str, str], Recheck] = {}
        if (run := candidate.stored) and run.graders == candidate.wanted.graders:
            earlier = store.runs.load_header(run.replies_from) if run.replies_from else None
            for one in (one for one in (run, earlier) if one and one.graders == run.graders):
                self._stored |= store.comparisons.rechecks_of(one.run_id)

    def recheck(self, baseline: Run, candidate: Run, target: ModelSpec | None = None) -> Reference:
        """The baseline with its recheck: the stored one, a new one, or the reason why there can be none.

        `target` is the baseline's, where the caller has a surer way to it than the stored run.
        """
        setup, policy = self._setup, self._setup.config.gate
        if stored := self._stored.get((baseline.run_id, candidate.run_id)):
            return Reference(baseline, stored)
        if not policy.recheck:
            return Reference(baseline)
        pairs = Pairs(baseline, candidate)
        if not (disputed := pairs.disputed()) or comparison_problems(pairs, policy):
            return Reference(baseline)
        # A run that only retried another's unscored samples keeps its recheck, or each retry would redraw the verdict.
        ids = product(*((run.run_id, run.replies_from or "") for run in (baseline, candidate)))
        kept = next((self._stored[old, new] for old, new in ids if (old, new) in self._stored), Recheck([], []))
        wanted = disputed - {(observation.case, observation.probe) for observation in kept.candidate}
        first = max(baseline.repeats, candidate.repeats)
        jobs = [job for job in plan_jobs(setup.suites, range(first, first + policy.recheck)) if job.key[:2] in wanted]
        try:
            if target is None and baseline.version.fingerprint == candidate.version.fingerprint:
                raise NotCallable("the two versions have the same settings, so nothing tells them apart")
            try:
                before = self._resample(jobs, target or callable_again(baseline.version, setup.target), baseline)
            except (NotCallable, ModelUnavailable, UsageError) as error:
                raise NotCallable(f"the baseline cannot be called again ({error.message.rstrip('.')})") from None
            after = self._resample(jobs, setup.target, candidate)
        except NotCallable as reason:
            return Reference(baseline, frozen=reason.message)
        recheck = Recheck(kept.baseline + before, kept.candidate + after)
        self._store.add_recheck(baseline.run_id, candidate.run_id, recheck)
        return Reference(baseline, recheck)

    def _resample(self, jobs: list[Job], target: ModelSpec, run: Run) -> list[Observation]:
        if not jobs:
            return []
        setup = replace(self._setup, target=target, commit=run.commit)
        fresh, _ = wait_for(Evaluation(setup, self._session, f"recheck {run.name}", run.purpose, cache=False).run(jobs))
        unscored = [sample for sample in samples(run, fresh) if not sample.is_scored]
        if len(unscored) > len(jobs) * setup.config.gate.max_unscored_in_category:
            raise NotCallable(
                f"{run.name} left {len(unscored)} of {len(jobs)} fresh samples unscored; {brief_cause(unscored[0])}"
            )
        then, now = ({one.served_model for one in rows if one.served_model} for rows in (run.observations, fresh))
        if then and now and then.isdisjoint(now):
            raise NotCallable(f"{run.name} was served by {min(then)}, and is now served by {min(now)}")
        return fresh
