"""Asks git about the repository that a project is in."""

import getpass
import os
import subprocess
import tempfile
from contextlib import suppress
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


def user_name(folder: Path) -> str:
    """Who decides: the GitHub actor, git's user, or the login."""
    try:
        return os.environ.get("GITHUB_ACTOR") or git(folder, "config", "user.email") or getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return "unknown"


def local_changes(folder: Path) -> str:
    return git(folder, "diff", "--no-ext-diff", "--no-textconv", "HEAD") or ""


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


def has_commit(repository: Path, sha: str) -> bool:
    return git(repository, "cat-file", "-e", "--end-of-options", f"{sha}^{{commit}}") is not None


def has_path(repository: Path, sha: str, path: Path) -> bool:
    return bool(file_names(repository, "ls-tree", "--end-of-options", sha, str(path)))


def file_at(folder: Path, sha: str, name: str) -> bytes | None:
    """What a commit holds under a path from `folder`."""
    with suppress(FileNotFoundError, subprocess.CalledProcessError):
        command = ["git", "cat-file", "blob", "--end-of-options", f"{sha}:./{name}"]
        return subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout
    return None


def differs_from(repository: Path, sha: str, *paths: Path) -> bool:
    """Whether the work tree's tracked files, or only those under `paths`, are not the commit's."""
    return git(repository, "diff", "--quiet", "--end-of-options", sha, "--", *(f":(literal){p}" for p in paths)) is None


def is_ancestor(repository: Path, sha: str, of: str) -> bool:
    """False too if the clone lacks the history that would show it."""
    return git(repository, "merge-base", "--is-ancestor", "--end-of-options", sha, of) is not None


def ignores(repository: Path, path: Path) -> bool:
    return git(repository, "check-ignore", "--quiet", "--", str(path)) is not None


def tracks(repository: Path, path: Path) -> bool:
    return bool(file_names(repository, "ls-files", "--", f":(literal){path}"))


def as_committed(folder: Path, *patterns: str) -> set[str]:
    """The files that git tracks and that nothing has touched since."""
    modified = file_names(folder, "ls-files", "--modified", "--", *patterns)
    return set(file_names(folder, "ls-files", "--", *patterns)).difference(modified)


def removed_since(repository: Path, sha: str, *patterns: str) -> list[str]:
    return file_names(repository, "diff", "--name-only", "--no-renames", "--diff-filter=D", sha, "--", *patterns)


def file_names(folder: Path, command: str, *arguments: str) -> list[str]:
    return [name for name in (git(folder, command, "-z", *arguments) or "").split("\0") if name]


def export(repository: Path, sha: str, folder: Path) -> Path:
    """Write a commit's files under `folder`, and leave the repository's index and work tree alone."""
    tree = folder / "tree"
    tree.mkdir()
    # With a work tree of its own, the commit's .gitattributes apply, and not the change's.
    separate = {"GIT_INDEX_FILE": str(folder / "index"), "GIT_WORK_TREE": str(tree)}
    for command in (("read-tree", "--no-sparse-checkout", sha), ("checkout-index", "--all")):
        if git(repository, *command, **separate) is None:
            raise UsageError(f"git could not read the files of {sha[:12]}. Is this a partial clone with no network?")
    _export_submodules(repository, sha, tree)
    return tree


def _export_submodules(repository: Path, sha: str, tree: Path) -> None:
    """Each at the commit that `sha` names. One that this clone lacks stays empty, and is never the work tree's."""
    for entry in file_names(repository, "ls-tree", "-r", sha):
        about, _, name = entry.partition("\t")
        _, kind, commit = about.split()
        if kind == "commit" and (repository / name / ".git").exists():
            with suppress(UsageError), tempfile.TemporaryDirectory(dir=tree.parent) as scratch:
                export(repository / name, commit, Path(scratch)).replace(tree / name)
