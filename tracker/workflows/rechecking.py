"""Samples again, on both versions, the cases on which they disagree."""

from dataclasses import replace
from itertools import product

from tracker.analysis.metrics import public_cause
from tracker.analysis.pairs import Pairs
from tracker.analysis.scores import samples
from tracker.analysis.validity import obstacles
from tracker.config import ModelSpec
from tracker.errors import ModelUnavailable, UsageError, without_body
from tracker.probes import Job
from tracker.records import Observation, Recheck, Reference, Run
from tracker.runner.evaluation import plan_jobs
from tracker.runner.schedule import Progress, wait_for
from tracker.workflows.reuse import Frozen, revive, up_to_date
from tracker.workflows.running import Setup


def rechecked(
    setup: Setup, baseline: Run, candidate: Run, progress: Progress, old: ModelSpec | None = None
) -> Reference:
    """The baseline with its recheck: the stored one, a new one, or the reason why there can be none.

    `old` is the baseline's version, where the caller has a surer way to it than the stored run.
    """
    store, policy = setup.project.store.comparisons, setup.project.config.gate
    if stored := store.recheck(baseline.run_id, candidate.run_id):
        return Reference(baseline, stored)
    pairs = Pairs(baseline, candidate)
    disputed = pairs.disputed()
    if not policy.recheck or not disputed or obstacles(pairs, policy):
        return Reference(baseline)
    first = max(baseline.repeats, candidate.repeats)
    planned = plan_jobs(setup.golden, range(first, first + policy.recheck))
    kept = _inherited(setup, baseline, candidate)
    wanted = disputed - {(observation.case, observation.probe) for observation in kept.candidate}
    jobs = [job for job in planned if (job.case.key, job.probe) in wanted]
    try:
        if old is None and baseline.version.fingerprint == candidate.version.fingerprint:
            raise Frozen("both runs have one fingerprint, and an endpoint never differs from itself")
        try:
            before = _resample(setup, jobs, old or revive(baseline.version, setup.target), baseline, progress)
        except (Frozen, ModelUnavailable, UsageError) as error:
            raise Frozen(f"the baseline is frozen ({without_body(str(error))})") from None
        after = _resample(setup, jobs, setup.target, candidate, progress)
    except Frozen as reason:
        return Reference(baseline, frozen=str(reason))
    recheck = Recheck(kept.baseline + before, kept.candidate + after)
    store.add_recheck(baseline.run_id, candidate.run_id, recheck)
    return Reference(baseline, recheck)


def anchored(setup: Setup, baseline: Run, candidate: Run, progress: Progress) -> Reference | None:
    """The pinned release with its recheck, unless there is none or it is the baseline."""
    store = setup.project.store
    if store.marked("anchor") in (None, baseline.run_id):
        return None
    return rechecked(setup, up_to_date(setup, store.load("anchor"), progress, refresh=False), candidate, progress)


def _inherited(setup: Setup, baseline: Run, candidate: Run) -> Recheck:
    """A run that only retried another's unscored samples keeps its recheck, or each retry would redraw the verdict."""
    store = setup.project.store
    for old, new in product(*(filter(None, (run.run_id, run.replies_from)) for run in (baseline, candidate))):
        if (found := store.comparisons.recheck(old, new)) and store.load(new).graders == candidate.graders:
            return found
    return Recheck([], [])


def _resample(setup: Setup, jobs: list[Job], target: ModelSpec, run: Run, progress: Progress) -> list[Observation]:
    if not jobs:
        return []
    setup = replace(setup, target=target, commit=run.commit)
    fresh = wait_for(setup.draw(jobs, f"recheck {run.name}", progress, cache=False, part=run.purpose)).observations
    unscored = [sample for sample in samples(run.cases, fresh) if not sample.is_scored()]
    if len(unscored) > len(jobs) * setup.project.config.gate.max_unscored_in_category:
        raise Frozen(
            f"{run.name} left {len(unscored)} of {len(jobs)} fresh samples unscored; "
            + without_body(public_cause(unscored[0], run.is_sensitive))
        )
    then, now = ({o.served_model for o in rows} - {None} for rows in (run.observations, fresh))
    if then and now and then.isdisjoint(now):
        raise Frozen(f"{run.name} was served by {min(map(str, then))}, and is now served by {min(map(str, now))}")
    return fresh
