"""Makes a run the baseline, and records who did so and on what verdict."""

import getpass
import os
from datetime import UTC, datetime

from tracker import secrets
from tracker.errors import TrackerError, UsageError
from tracker.git import git
from tracker.records import Comparison, Run
from tracker.records.audits import Attempt, Promotion
from tracker.runner.schedule import Progress, silent
from tracker.workflows.comparing import load_run
from tracker.workflows.project import Project
from tracker.workflows.reuse import run_once
from tracker.workflows.running import Setup, flaws, held_if_flawed


def promote(
    project: Project,
    run: Run | str | None = None,
    *,
    anchor: bool = False,
    reason: str | None = None,
    by: str | None = None,
    pull_request: int | None = None,
    progress: Progress = silent,
) -> Run:
    """Make a run the baseline; by default the configured version's, which is made unless it is stored.

    `anchor` pins it as the release to check against, and never moves the baseline back. A run that its last gate
    found to be a regression needs a `reason`. `pull_request` says whose gate that was.
    """
    if run is None:
        with project.resumable("promote"):
            run = held_if_flawed(project, run_once(Setup.of(project), None, progress))
    run = load_run(project, run)
    store, reason = project.store, (reason or "").strip() or None
    if found := flaws(run, project.config.gate):
        raise TrackerError("\n".join([f"{run.name} cannot be the baseline.", *found]))
    previous = store.marked("baseline")
    gate = _gate_of(project, run, previous, pull_request)
    if gate and gate.verdict == "regression" and gate.exit_code and previous != run.run_id and not reason:
        raise UsageError(
            f"{run.name} is a regression against {gate.baseline.name}: {gate.reasons[0]}\n"
            'To promote it all the same, say why: --reason "...". The reason goes on the record.'
        )
    marks = ["anchor"] * anchor
    if not anchor or previous is None or store.load(previous).created < run.created:
        marks.insert(0, "baseline")
    promotion = Promotion(
        run_id=run.run_id,
        name=run.name,
        marks=tuple(marks),
        previous_id=previous,
        by=by or os.environ.get("GITHUB_ACTOR") or git(project.root, "config", "user.email") or _login(),
        at=datetime.now(UTC),
        commit=project.commit.sha if project.commit else None,
        pull_request=pull_request,
        gated_by=Attempt.of(gate) if gate else None,
        reason=reason and secrets.scrub(reason),
    )
    store.ledger.add(promotion)  # First, so that no baseline is ever without its record.
    for mark in marks:
        store.mark(mark, run)
    return run


def drop_anchor(project: Project) -> str | None:
    """Unpin the release, and return its run's id if there was one. The run and its comparisons stay."""
    if pinned := project.store.marked("anchor"):
        project.store.mark("anchor", None)
    return pinned


def _gate_of(project: Project, run: Run, baseline_id: str | None, pull_request: int | None) -> Comparison | None:
    """The last comparison that spoke for this version: its pull request's, or one against the old baseline."""
    comparisons = project.store.comparisons
    if pull_request is not None:
        last = comparisons.of_pull_request(pull_request)[-1:]
        if last and _is_of(last[0], run) and not _was_taken_back(project, run, baseline_id, pull_request):
            return last[0]
        # The merge left another version than the one gated. If that is an earlier regression, it must still count.
        if run.run_id == baseline_id:
            return None
    for one in reversed(comparisons.of(run.run_id)):
        against = (one.baseline.run_id, one.baseline.derived_from, one.baseline.replies_from)
        if one.baseline.run_id != run.run_id and (one.review or (baseline_id and baseline_id in against)):
            return one
    return None


def _was_taken_back(project: Project, run: Run, baseline_id: str | None, pull_request: int) -> bool:
    """Whether a merge provably left an endpoint as the baseline had it, so that no earlier gate speaks for it."""
    version, store = run.version, project.store
    if not baseline_id or version.kind != "url" or not version.is_identified:
        return False
    is_promoted_again = any(promotion.pull_request == pull_request for promotion in store.ledger.promotions())
    return not is_promoted_again and store.load(baseline_id).version.fingerprint == version.fingerprint


def _is_of(comparison: Comparison, run: Run) -> bool:
    """An endpoint's address and build differ between a preview and the merge, so what is sent to it decides."""
    gated, merged = comparison.candidate.version, run.version
    if gated.kind != "url" and comparison.evaluated:
        return gated.fingerprint == merged.fingerprint
    old, new = ({**v.settings, "url": None, "version": None, "prompt": v.system_prompt} for v in (gated, merged))
    return old == new


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return "unknown"
