"""What every gate does once it has chosen its versions: gather evidence, recheck, analyse, store.

`local`, `pull_request` and `monitoring` each make that choice, and say how the evidence is judged and kept. All that
the verdict needs from the store is read before the first call, so a gate can finish though MLflow goes down.

If it then needs something unread, such as a stored run for a base that turns out to be uncallable, it exits 3. An
override of a failure to run needs the store too.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from tracker.config import ModelSpec
from tracker.errors import ModelUnavailable, TrackerError, UsageError
from tracker.gating import unguarded
from tracker.gating.decisions import Decisions
from tracker.gating.rechecking import Rechecker
from tracker.gating.reuse import up_to_date
from tracker.records import Evidence, Policy, Reference, Run
from tracker.records.cases import READING
from tracker.runner.edits import are_same_suites
from tracker.runner.running import RunRequest, ensure_run
from tracker.runner.schedule import map_concurrently, run_sync
from tracker.runner.session import Session
from tracker.store import Store

Result = TypeVar("Result")


@dataclass(frozen=True)
class Versions:
    """What a gate compares."""

    candidate: RunRequest
    stored_baseline: Callable[[TrackerError | None], Run]
    """Gives the baseline's run if there is no `live_baseline`, or is told why that could not be called."""
    live_baseline: RunRequest | None = None
    promoted: Run | None = None
    """For a local gate: the baseline as it was stored, with the forms that its cases had then."""
    anchor: Run | None = None
    why_no_recheck: str | None = None
    """Why a stored baseline is not to be called again."""
    policy: Policy | None = None
    """What the verdict goes by, if that is not the candidate's configuration."""
    decisions: Decisions = field(default_factory=Decisions)

    @property
    def has_one_run(self) -> bool:
        """Whether one stored run is of both versions, on all of their cases."""
        old, new = self.live_baseline and self.live_baseline.stored, self.candidate.stored
        return bool(
            old and new and old.run_id == new.run_id and are_same_suites(new.suites, self.candidate.wanted.suites)
        )


def run_gate(
    versions: Versions,
    store: Store,
    session: Session,
    analyse: Callable[[Evidence], Result],
    save: Callable[[Result, Evidence], Result],
) -> tuple[Result, Evidence]:
    setup = versions.candidate.setup
    rechecker = Rechecker(versions.candidate, store, session)

    live, request = _run_both(versions.live_baseline, versions.candidate, session)
    baseline, target = _baseline(versions, live, store, session)
    candidate = ensure_run(request, store, session)

    policy, origins = (
        versions.policy or setup.config.policy,
        (baseline.run_id, baseline.derived_from, baseline.replies_from),
    )
    pinned = versions.anchor if versions.anchor and versions.anchor.run_id not in origins else None
    frozen = versions.why_no_recheck if target is None else None
    reference = Reference(baseline, frozen=frozen, decisions=versions.decisions.for_baseline(baseline, candidate))
    if not versions.candidate.monitor_pass:
        reference = _with_unguarded(reference, candidate, versions, session)
        reference = rechecker.recheck(reference, candidate, policy.halved() if pinned else policy, target)
        reference = unguarded.without_noise(versions.decisions.settled, reference, candidate)
    anchor = None
    if pinned:
        pinned = up_to_date(pinned, setup, store, session, refresh=False)
        anchor = Reference(pinned, decisions=versions.decisions.for_anchor(pinned, candidate))
        anchor = rechecker.recheck(anchor, candidate, policy.for_anchor())

    evidence = Evidence(_as_read_today(candidate, request.wanted), reference, anchor)
    return save(analyse(evidence), evidence), evidence


def _with_unguarded(reference: Reference, candidate: Run, versions: Versions, session: Session) -> Reference:
    found = unguarded.accepted_tests(versions.decisions.settled, reference, candidate)
    if versions.promoted:
        grading = versions.candidate.setup.grading
        found += unguarded.edited_tests(versions.promoted, reference, candidate, grading, session)
    return replace(reference, unguarded=found)


def load_anchor(store: Store) -> Run | None:
    return store.runs.load("anchor") if store.runs.marked("anchor") else None


def _as_read_today(run: Run, wanted: Run) -> Run:
    """A reused run has the same cases, but today's files may have other unused columns or repeated rows."""
    kept = [result for result in run.expectations if result.expectation != READING]
    notes = [result for result in wanted.expectations if result.expectation == READING]
    return run.model_copy(update={"expectations": (*kept, *notes)})


def _baseline(
    versions: Versions, live: RunRequest | None, store: Store, session: Session
) -> tuple[Run, ModelSpec | None]:
    """Its run, and its target if that has just been shown to work."""
    try:
        return (ensure_run(live, store, session), live.setup.target) if live else (versions.stored_baseline(None), None)
    except (ModelUnavailable, UsageError) as error:  # A retired model, or one whose key is gone.
        if live is None:
            raise
        return versions.stored_baseline(error), None


def _run_both(
    baseline: RunRequest | None, candidate: RunRequest, session: Session
) -> tuple[RunRequest | None, RunRequest]:
    """Call both versions at once if neither is stored. Two models on this CPU would only slow each other down."""
    if baseline is None or baseline.stored or candidate.stored:
        return baseline, candidate
    if baseline.setup.target.config.kind == candidate.setup.target.config.kind == "local":
        return baseline, candidate

    async def draw(request: RunRequest) -> RunRequest:
        try:
            return replace(request, unsaved=await request.evaluate(session))
        except (ModelUnavailable, UsageError):
            if request is not baseline:
                raise
            return request  # `_baseline` then falls back on a stored run.

    baseline, candidate = run_sync(map_concurrently([baseline, candidate], draw, concurrency=2))
    return baseline, candidate
