"""CI hands the gate a merge. Its base must be the commit that the change is really merged onto."""

import os
from pathlib import Path

from tracker import git
from tracker.errors import TrackerError
from tracker.github.context import target_branch
from tracker.github.pulls import is_on_branch


def merged_onto(repository: Path, base: str) -> str:
    """The commit to gate against, where `base` is the one that was asked for."""
    # In GitLab's merged-results pipelines HEAD also holds what the target branch has gained since the two parted.
    tip = os.environ.get("CI_MERGE_REQUEST_TARGET_BRANCH_SHA")
    if tip and base == os.environ.get("CI_MERGE_REQUEST_DIFF_BASE_SHA"):
        return git.resolve(repository, tip)
    if _is_test_merge_onto(repository, base) and (branch := target_branch()):
        is_known = base == branch.sha or git.is_ancestor(repository, base, of=branch.sha)
        if not (is_known or is_on_branch(branch.repository, base, branch.name)):
            raise TrackerError(
                f"GitHub's test merge is still on {base[:7]}, which is not on {branch.name}, so it is not what would "
                "be merged. Push a commit, or close and reopen the pull request, to get a new one."
            )
    return base


def _is_test_merge_onto(repository: Path, base: str) -> bool:
    parents = (git.git(repository, "rev-parse", "HEAD^@") or "").split()
    return len(parents) == 2 and parents[0] == base
