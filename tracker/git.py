"""Asks git about the repository that a project is in."""

import subprocess
from pathlib import Path

from tracker.records import Commit


def git(folder: Path, *arguments: str) -> str | None:
    """What git prints, or None if it fails or is not installed."""
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, encoding="utf-8", errors="replace")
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
