"""Which of a version's comparisons decides whether it may be promoted. Drawing again does not lift a block.

A block is a regression against the baseline, or by `gate --base`. A policy that differs only in `seed`, `approvers` or
`max_baseline_age_days` counts as the same policy.
"""

from collections.abc import Sequence

from tracker.records import Comparison, RunHeader, Version

_NOT_DEMANDS = {"seed", "approvers", "max_baseline_age_days"}


def deciding_comparison(run: RunHeader, comparisons: Sequence[Comparison]) -> Comparison | None:
    """The last block that nothing lifts, or else the last verdict that allows the run.

    `comparisons` are those of every run of this run's version, oldest first.
    """
    own = [one for one in comparisons if same_replies(one.candidate, run)]
    if not is_pinned(run.version) and any(one.verdict != "invalid" for one in own):
        comparisons = own  # Its other runs may be of other deployments.
    for number, block in reversed(list(enumerate(comparisons))):
        if is_block(block) and not any(_lifts(later, block) for later in comparisons[number + 1 :]):
            return block
    # A block stays with an endpoint's files, but a pass says nothing of what has been deployed since.
    evidence = comparisons if run.version.is_proven or run.version.kind == "imported" else own
    return max(evidence, key=lambda one: (not one.exit_code, one in own, one.created), default=None)


def is_block(comparison: Comparison) -> bool:
    """Whether it is a regression, or looks worse and blocks, and nobody overrode that."""
    return (comparison.verdict == "regression" or comparison.looks_worse) and comparison.exit_code != 0


def is_pinned(version: Version) -> bool:
    """Whether all runs with its fingerprint are of one version. An import's fingerprint is that of its replies."""
    return version.is_identified or version.kind == "imported"


def same_replies(one: RunHeader, other: RunHeader) -> bool:
    """Whether they are one run, or one regrades or completes the other."""
    return bool({one.run_id, one.replies_from} & {other.run_id, other.replies_from} - {None})


def _lifts(later: Comparison, block: Comparison) -> bool:
    if later.exit_code:
        return False
    old, new = block.candidate, later.candidate
    if (later.review and later.review.override) or _demands(later) != _demands(block):
        return True
    if same_replies(old, new):
        # No new draw: the replies have other graders now, or have since been rechecked or completed.
        keeps_evidence = same_replies(block.baseline, later.baseline) and bool(later.recheck or not block.recheck)
        return old.graders != new.graders or keeps_evidence
    return not is_pinned(old.version)  # It may have been mended behind its address.


def _demands(comparison: Comparison) -> object:
    """What the candidate had to pass: the policy, the suites under any name, and all but what was accepted."""
    suites = {(suite.digest, suite.attack) for suite in comparison.candidate.suites}
    return (
        comparison.policy.model_dump(exclude=_NOT_DEMANDS),
        suites,
        {*comparison.decisions, *(mark for mark in comparison.marks if mark.kind != "note")},
    )
