"""Makes a run the baseline, and records who did so and on what verdict."""

import getpass
import logging
import os
from datetime import UTC, datetime

from tracker import secrets
from tracker.analysis.blocks import deciding_comparison, is_block, is_pinned, same_replies
from tracker.analysis.health import signs_of_breakage
from tracker.errors import TrackerError, UsageError
from tracker.git import git
from tracker.records import Comparison, Run, RunHeader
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

    `anchor` pins it as the release to check against, and never moves the baseline back. A version that a gate
    found to be a regression needs a `reason`, whichever of its runs that was. `pull_request` says whose gate it was.
    """
    if run is None:
        with project.resumable("promote"):
            setup = Setup.of(project)
            project.prepare_store()
            run = held_if_flawed(project, run_once(setup, None, progress))
    run = load_run(project, run)
    store, reason = project.store, (reason or "").strip() or None
    if found := flaws(run, project.config.gate):
        raise TrackerError("\n".join([f"{run.name} cannot be the baseline.", *found]))
    previous = store.marked("baseline")
    baseline = store.load_header(previous) if previous else None
    gate = _gate_of(project, run, baseline, pull_request)
    if gate and is_block(gate) and previous != run.run_id and not reason:
        twin = f" has the fingerprint of {gate.candidate.name}, which" * (gate.candidate.run_id != run.run_id)
        raise UsageError(
            f"{run.name}{twin} is a regression against {gate.baseline.name}: {gate.reasons[0]}\n"
            'To promote it all the same, say why: --reason "...". The reason goes on the record.'
        )
    marks = ["anchor"] * anchor
    if not anchor or baseline is None or baseline.created < run.created:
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
    for sign in signs_of_breakage(run):
        logging.getLogger("tracker").warning(
            "Warning: %s looks broken: %s. A gate only asks whether a change is worse than this.", run.name, sign
        )
    return run


def drop_anchor(project: Project) -> str | None:
    """Unpin the release, and return its run's id if there was one. The run and its comparisons stay."""
    if pinned := project.store.marked("anchor"):
        project.store.mark("anchor", None)
    return pinned


def _gate_of(project: Project, run: Run, baseline: RunHeader | None, pull_request: int | None) -> Comparison | None:
    """The comparison that speaks for this version: a block that still stands, or else the verdict that allows it."""
    last = project.store.comparisons.of_pull_request(pull_request)[-1:] if pull_request is not None else []
    if last and _is_of(last[0], run) and not _was_taken_back(project, run, baseline, pull_request):
        gate = last[0]
        if not gate.evaluated or not is_pinned(gate.candidate.version):
            return gate
        found = deciding_comparison(gate.candidate, _comparisons(project, gate.candidate, baseline))
        return found if found and is_block(found) else gate
    # The merge left another version than the one gated. If that is an earlier regression, it must still count.
    if pull_request is not None and baseline and run.run_id == baseline.run_id:
        return None
    return deciding_comparison(run, _comparisons(project, run, baseline))


def _comparisons(project: Project, run: RunHeader, baseline: RunHeader | None) -> list[Comparison]:
    """Those of any run with this fingerprint that gated a change in git, or were against the baseline."""
    found = project.store.comparisons.of_version(run.version.fingerprint)
    if baseline and baseline.version.fingerprint == run.version.fingerprint:
        # What was known of this fingerprint when the baseline was promoted was accepted then.
        accepted = min((one.at for one in project.store.ledger.promotions(baseline.run_id)), default=baseline.created)
        is_newer = run.created >= baseline.created
        found = [one for one in found if one.candidate.run_id == run.run_id or (is_newer and one.created > accepted)]
    return [
        one
        for one in found
        if one.baseline.run_id != one.candidate.run_id
        and (one.review or (baseline and _stands_for(one.baseline, baseline)))
    ]


def _stands_for(compared: RunHeader, baseline: RunHeader) -> bool:
    if is_pinned(baseline.version) and compared.version.fingerprint == baseline.version.fingerprint:
        return True
    return compared.derived_from == baseline.run_id or same_replies(compared, baseline)


def _was_taken_back(project: Project, run: Run, baseline: RunHeader | None, pull_request: int | None) -> bool:
    """Whether a merge provably left an endpoint as the baseline had it, so that no earlier gate speaks for it."""
    version = run.version
    if not baseline or version.kind != "url" or not version.is_identified:
        return False
    is_promoted_again = any(promotion.pull_request == pull_request for promotion in project.store.ledger.promotions())
    return not is_promoted_again and baseline.version.fingerprint == version.fingerprint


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
