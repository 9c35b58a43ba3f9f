"""The step of a gate that calls models: from two versions to all the evidence that the verdict needs.

What it needs from the store is read before the first call, so a gate can finish though MLflow goes down. If it then
needs something unread, such as a stored run for a base that turns out to be uncallable, it exits 3.
"""

from dataclasses import dataclass, field, replace

from tracker.config import ModelSpec
from tracker.errors import ModelUnavailable, TrackerError, UsageError
from tracker.gating import unguarded
from tracker.gating.decisions import Decisions
from tracker.gating.recheck.samples import Rechecker
from tracker.gating.reuse import stored_base, up_to_date, with_current_graders
from tracker.records import Evidence, Policy, Reference, Run, Unguarded
from tracker.records.cases import READING
from tracker.runner.edits import are_same_suites
from tracker.runner.executor import with_replies
from tracker.runner.running import RunRequest, ensure_run
from tracker.runner.schedule import map_concurrently, run_sync
from tracker.runner.session import Session
from tracker.runner.setup import Setup
from tracker.store import Store

STANDS_IN = "the base cannot be called, so its stored run stands for it"


@dataclass(frozen=True)
class Versions:
    """What a gate compares."""

    candidate: RunRequest
    baseline: RunRequest | Run | TrackerError
    """A version to call, a promoted run, or why there is neither."""
    policy: Policy
    base: Setup | None = None
    """A pull request's base. If that cannot be called, a stored run stands for it."""
    anchor: Run | None = None
    decisions: Decisions = field(default_factory=Decisions)
    notices: tuple[str, ...] = ()
    """What to tell the user of this choice."""

    @property
    def live_baseline(self) -> RunRequest | None:
        return self.baseline if isinstance(self.baseline, RunRequest) else None

    @property
    def has_one_run(self) -> bool:
        """Whether one stored run is of both versions, on all of their cases."""
        old, new = self.live_baseline and self.live_baseline.stored, self.candidate.stored
        return bool(
            old and new and old.run_id == new.run_id and are_same_suites(new.suites, self.candidate.wanted.suites)
        )


def gather(versions: Versions, store: Store, session: Session) -> Evidence:
    setup, policy, decisions = versions.candidate.setup, versions.policy, versions.decisions
    rechecker = Rechecker(versions.candidate, store, session)

    versions = _ask_both_at_once(versions, session)
    reference, target = _baseline(versions, store, session)
    baseline, candidate = reference.run, ensure_run(versions.candidate, store, session)
    reference = replace(reference, decisions=decisions.for_baseline(baseline, candidate), marks=decisions.marks)
    reference = replace(reference, unguarded=_unguarded(reference, candidate, versions, session))

    origins = (baseline.run_id, baseline.derived_from, baseline.replies_from)
    pinned = versions.anchor if versions.anchor and versions.anchor.run_id not in origins else None
    reference = rechecker.recheck(reference, candidate, policy.halved() if pinned else policy, target)
    reference = unguarded.without_noise(decisions.settled, reference, candidate)
    anchor = None
    if pinned:
        pinned = up_to_date(pinned, setup, store, session, refresh=False)
        anchor = Reference(pinned, decisions=decisions.for_anchor(pinned, candidate), marks=decisions.marks)
        anchor = rechecker.recheck(anchor, candidate, policy.for_anchor())
    return Evidence(_as_read_today(candidate, versions.candidate.wanted), reference, anchor)


def _unguarded(reference: Reference, candidate: Run, versions: Versions, session: Session) -> list[Unguarded]:
    found = unguarded.accepted_tests(versions.decisions.settled, reference, candidate)
    if isinstance(versions.baseline, Run) and not versions.base:
        grading = versions.candidate.setup.grading
        found += unguarded.edited_tests(versions.baseline, reference, candidate, grading, session)
    return found


def load_anchor(store: Store) -> Run | None:
    return store.runs.load("anchor") if store.runs.marked("anchor") else None


def _as_read_today(run: Run, wanted: Run) -> Run:
    """A reused run has the same cases, but today's files may have other unused columns or repeated rows."""
    kept = [result for result in run.expectations if result.expectation != READING]
    notes = [result for result in wanted.expectations if result.expectation == READING]
    return run.model_copy(update={"expectations": (*kept, *notes)})


def _baseline(versions: Versions, store: Store, session: Session) -> tuple[Reference, ModelSpec | None]:
    """Its run, and its target if that has just been shown to work."""
    baseline, base = versions.baseline, versions.base
    if isinstance(baseline, RunRequest):
        try:
            return Reference(ensure_run(baseline, store, session)), baseline.setup.target
        except (ModelUnavailable, UsageError) as error:  # A retired model, or one whose key is gone.
            baseline = error
    if isinstance(baseline, TrackerError):
        if base is None or (stored := stored_base(base, store)) is None:
            raise baseline
        baseline = stored
    if base is None:
        return Reference(up_to_date(baseline, versions.candidate.setup, store, session)), None
    return Reference(with_current_graders(baseline, base, store, session), frozen=STANDS_IN, stands_in=True), None


def _ask_both_at_once(versions: Versions, session: Session) -> Versions:
    """If neither is stored. Two models on this CPU would only slow each other down."""
    baseline, candidate = versions.live_baseline, versions.candidate
    if baseline is None or baseline.stored or candidate.stored:
        return versions
    if baseline.setup.target.config.kind == candidate.setup.target.config.kind == "local":
        return versions

    async def ask(request: RunRequest) -> RunRequest:
        try:
            return replace(request, unsaved=await with_replies(request.wanted, request.asking(), session))
        except (ModelUnavailable, UsageError):
            if request is not baseline:
                raise
            return request  # `_baseline` then falls back on a stored run.

    old, new = run_sync(map_concurrently([baseline, candidate], ask, concurrency=2))
    return replace(versions, baseline=old, candidate=new)
