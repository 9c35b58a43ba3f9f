"""Makes a run the baseline, and records who did so and on what verdict."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from tracker import secrets
from tracker.analysis.health import signs_of_breakage
from tracker.analysis.verdict.blocks import deciding_comparison, is_block, is_pinned, same_replies
from tracker.analysis.verdict.validity import run_problems
from tracker.config import Config
from tracker.errors import BudgetSpent, Outage, StoreError, TrackerError, UsageError
from tracker.gating.local import gate_locally
from tracker.gating.pull_request.gate import Merged, gate_against
from tracker.git import current_commit, is_ancestor, user_name
from tracker.github.context import commit_before_push, numbered_pull_request
from tracker.progress import Progress, silent
from tracker.records import Comparison, Run, RunHeader
from tracker.records.commands.audits import Attempt, Promotion
from tracker.store import Store


def promote(
    config: Config,
    store: Store,
    run: Run,
    *,
    anchor: bool,
    reason: str | None,
    by: str | None,
    pull_request: int | None,
    is_configured: bool = False,
    progress: Progress = silent,
) -> None:
    """If the run `is_configured`, so of the version in the work tree, or was just merged, it needs a verdict."""
    reason, commit = (reason or "").strip() or None, current_commit(config.root)
    if found := run_problems(run, config.gate):
        raise TrackerError("\n".join([f"{run.name} cannot be the baseline.", *found]))
    previous = store.runs.marked("baseline")
    baseline = store.runs.load_header(previous) if previous else None
    gate = _gate_of(store, run, baseline, pull_request)
    is_merged = run.commit == commit and (pull_request is not None or commit_before_push() is not None)
    lacks_verdict = gate is None or (gate.verdict == "invalid" and gate.exit_code != 0)
    if lacks_verdict and (is_configured or is_merged) and not _is_baseline_again(run, baseline):
        gate = _gate_now(config, store, run, baseline, pull_request, progress) or gate
    if gate and is_block(gate) and previous != run.run_id and not reason:
        twin = "" if gate.candidate.run_id == run.run_id else f" has the fingerprint of {gate.candidate.name}, which"
        found_to_be = "looks worse than" if gate.looks_worse else "is a regression against"
        raise UsageError(
            f"{run.name}{twin} {found_to_be} {gate.baseline.name}: {gate.reasons[0]}\n"
            'To promote it all the same, say why: --reason "...". The reason goes on the record.'
        )
    marks = ["anchor"] if anchor else []
    if not anchor or baseline is None or baseline.created < run.created:
        marks.insert(0, "baseline")
    promotion = Promotion(
        run_id=run.run_id,
        name=run.name,
        marks=tuple(marks),
        previous_id=previous,
        by=by or user_name(config.root),
        at=datetime.now(UTC),
        commit=commit.sha if commit else None,
        pull_request=pull_request,
        gated_by=Attempt.of(gate) if gate else None,
        reason=reason and secrets.scrub(reason),
    )
    store.promotions.add(promotion)  # First, so that no baseline is ever without its record.
    for mark in marks:
        store.runs.mark(mark, run)
    for sign in signs_of_breakage(run):
        logging.getLogger("tracker").warning(
            "Warning: %s looks broken: %s. A gate only asks whether a change is worse than this.", run.name, sign
        )


def _is_baseline_again(run: Run, baseline: RunHeader | None) -> bool:
    if baseline is None:
        return False
    return run.run_id == baseline.run_id or (
        run.version.is_proven and run.version.fingerprint == baseline.version.fingerprint
    )


def _gate_now(
    config: Config, store: Store, run: Run, baseline: RunHeader | None, pull_request: int | None, progress: Progress
) -> Comparison | None:
    """With no shared server, the pull request's verdict stayed in its own job. So the merge is gated as that was."""
    if base := _commit_before_merge(config, baseline, pull_request):
        with _unless_impossible(f"the commit before the merge, {base[:7]}"):
            merged = Merged(run, numbered_pull_request(pull_request) if pull_request is not None else None)
            comparison, _ = gate_against(config, store, base, None, None, progress, merged)
            if comparison.evaluated or (comparison.review and comparison.review.override):
                return comparison
            if baseline and baseline.version.fingerprint == run.version.fingerprint:
                return None  # The merge left the target alone.
    if baseline:
        with _unless_impossible(f"the baseline, {baseline.name}"):
            return gate_locally(config, store, "baseline", None, progress, run)[0]
    return None


def _commit_before_merge(config: Config, baseline: RunHeader | None, pull_request: int | None) -> str | None:
    """The baseline's is the surest, as merges can go unpromoted, and after a rebase HEAD^1 is part of the change."""
    if pull_request is None and commit_before_push() is None:
        return None
    promoted = baseline and baseline.commit
    if promoted and not promoted.dirty and is_ancestor(config.root, promoted.sha, of="HEAD^1"):
        return promoted.sha
    return commit_before_push() or "HEAD^1"


@contextmanager
def _unless_impossible(against: str) -> Iterator[None]:
    """A promotion is also how a gate that cannot run gets its baseline. A fault that will pass stops it, though."""
    try:
        yield
    except (BudgetSpent, Outage, StoreError):
        raise
    except TrackerError as error:
        logging.getLogger("tracker").warning(
            "Warning: this version cannot be gated against %s. %s", against, error.message
        )


def _gate_of(store: Store, run: Run, baseline: RunHeader | None, pull_request: int | None) -> Comparison | None:
    """The comparison that speaks for this version: a block that still stands, or else the verdict that allows it."""
    last = store.comparisons.of_pull_request(pull_request)[-1:] if pull_request is not None else []
    if last and _is_of(last[0], run) and not _was_taken_back(store, run, baseline, pull_request):
        gate = last[0]
        if not gate.evaluated or not is_pinned(gate.candidate.version):
            return gate
        found = deciding_comparison(gate.candidate, _comparisons(store, gate.candidate, baseline))
        return found if found and is_block(found) else gate
    # The merge left another version than the one gated. If that is an earlier regression, it must still count.
    if pull_request is not None and baseline and run.run_id == baseline.run_id:
        return None
    return deciding_comparison(run, _comparisons(store, run, baseline))


def _comparisons(store: Store, run: RunHeader, baseline: RunHeader | None) -> list[Comparison]:
    """Those of any run of this version that gated a change in git, or were against the baseline."""
    found = store.comparisons.of_version(run.version)
    if baseline and baseline.version.is_same(run.version):
        # What was known of this fingerprint when the baseline was promoted was accepted then.
        accepted = min((one.at for one in store.promotions.all(baseline.run_id)), default=baseline.created)
        # Where files show no change, a block was of a deployment, and that may have been mended.
        is_newer = run.created >= baseline.created and (run.version.is_proven or not is_pinned(run.version))
        found = [one for one in found if one.candidate.run_id == run.run_id or (is_newer and one.created > accepted)]
    return [
        one
        for one in found
        if one.baseline.run_id != one.candidate.run_id
        and (one.review or (baseline and _stands_for(one.baseline, baseline)))
    ]


def _stands_for(compared: RunHeader, baseline: RunHeader) -> bool:
    if is_pinned(baseline.version) and compared.version.is_same(baseline.version):
        return True
    return compared.derived_from == baseline.run_id or same_replies(compared, baseline)


def _was_taken_back(store: Store, run: Run, baseline: RunHeader | None, pull_request: int | None) -> bool:
    """Whether a merge provably left an endpoint as the baseline had it, so that no earlier gate speaks for it."""
    version = run.version
    if not baseline or version.kind != "url" or not version.is_identified:
        return False
    is_promoted_again = any(promotion.pull_request == pull_request for promotion in store.promotions.all())
    return not is_promoted_again and baseline.version.is_same(version)


def _is_of(comparison: Comparison, run: Run) -> bool:
    """An endpoint's address and build differ between a preview and the merge, so what is sent to it decides."""
    gated, merged = comparison.candidate.version, run.version
    if gated.kind != "url" and comparison.evaluated:
        return gated.is_same(merged)
    old, new = ({**v.settings, "url": None, "version": None, "prompt": v.system_prompt} for v in (gated, merged))
    return old == new
