"""Asks git about the repository that a project is in."""

import os
import subprocess
from pathlib import Path

from tracker.errors import UsageError
from tracker.records import Commit


def git(folder: Path, *arguments: str, **environment: str) -> str | None:
    """What git prints, or None if it fails or is not installed."""
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, env=os.environ | environment, capture_output=True, errors="replace"
        )
    except FileNotFoundError:
        return None
    return done.stdout.strip() if done.returncode == 0 else None


def current_commit(folder: Path) -> Commit | None:
    if (sha := git(folder, "rev-parse", "--verify", "HEAD")) is None:
        return None
    return Commit(
        sha=sha,
        branch=git(folder, "branch", "--show-current") or None,
        dirty=bool(git(folder, "status", "--porcelain", "--untracked-files=no")),
    )


def repository_root(folder: Path) -> Path:
    if (root := git(folder, "rev-parse", "--show-toplevel")) is None:
        raise UsageError(f"--base needs a git repository, and git finds none that it trusts at {folder.resolve()}.")
    return Path(root).resolve()


def resolve(repository: Path, reference: str) -> str:
    if sha := git(repository, "rev-parse", "--verify", "--end-of-options", f"{reference}^{{commit}}"):
        return sha
    if git(repository, "rev-parse", "--is-shallow-repository") == "true":
        raise UsageError(
            f"git cannot find {reference}, because this is a shallow clone. Fetch more history: `fetch-depth: 2` in "
            "actions/checkout is enough for HEAD^1; elsewhere, run `git fetch --unshallow`."
        )
    raise UsageError(f"git knows no commit {reference}. Fetch it, or try origin/{reference}.")


def export(repository: Path, sha: str, folder: Path) -> Path:
    """Write a commit's files under `folder`, and leave the repository's index and work tree alone."""
    index, tree = {"GIT_INDEX_FILE": str(folder / "index")}, folder / "tree"
    tree.mkdir()
    for command in (("read-tree", "--no-sparse-checkout", sha), ("checkout-index", "--all", f"--prefix={tree}/")):
        if git(repository, *command, **index) is None:
            raise UsageError(f"git could not read the files of {sha[:12]}. Is this a partial clone with no network?")
    return tree
