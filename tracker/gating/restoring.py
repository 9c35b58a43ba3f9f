"""Gets back the code of a stored Python version: in the work tree, from its commit, or from the kept copies."""

import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from tracker import git
from tracker.config import ModelSpec
from tracker.errors import UsageError
from tracker.records import Run
from tracker.records.runs import ABSENT, FOLDER, WRITTEN, Footprint
from tracker.runner.footprints.checking import (
    changed_files,
    changed_libraries,
    changed_variables,
    has_other_changes,
    importable,
)
from tracker.runner.footprints.copies import kept_copy
from tracker.runner.footprints.tree import Tree, listing, sha256, state_of
from tracker.runner.session import Session
from tracker.words import listed
from tracker.workers.client import Reads
from tracker.workers.server import WORK_TREE_NOTE


def folder_with_code(run: Run, current: ModelSpec, session: Session) -> Path:
    """The folder to call the run's version from. Raises `UsageError` if one of its files cannot be had."""
    work, footprint = Tree(current.root), _footprint(run)
    commit = run.commit if run.commit and git.has_commit(work.top, run.commit.sha) else None
    if "programs" in footprint.unseen and (not commit or commit.dirty) and has_other_changes(footprint, current):
        raise UsageError("it starts other programs, and no commit holds what they read")
    has_edits = commit and not commit.dirty and git.differs_from(work.top, commit.sha)
    # A new file that `watch` matches would make it another version.
    new = current.version.watched.keys() - run.version.watched.keys()
    if not (has_edits or new or any(changed_files(footprint, work))):
        return current.root
    return copy_of_code(run, current, session)


def copy_of_code(run: Run, current: ModelSpec, session: Session) -> Path:
    """The same, and always outside the work tree."""
    work, footprint = Tree(current.root), _footprint(run)
    commit = run.commit if run.commit and git.has_commit(work.top, run.commit.sha) else None
    new = current.version.watched.keys() - run.version.watched.keys()
    scratch = session.scratch_folder()
    (scratch / WORK_TREE_NOTE).write_text(str(work.top), encoding="utf-8")
    top = git.export(work.top, commit.sha, scratch) if commit else scratch / "tree"
    (root := top / work.root.relative_to(work.top)).mkdir(parents=True, exist_ok=True)
    copy = Tree(root)
    for name, state in footprint.files.items():
        _put_back(copy, work, name, state, session.home)
    new |= set(importable(work, footprint.import_folders, footprint.modules)) - footprint.files.keys()
    absent = {name for name, state in footprint.files.items() if state == ABSENT} | (new - footprint.files.keys())
    _lend(copy.top, copy, work, absent)
    for name, entries in footprint.listings.items():
        _match_listing(copy, name, entries)
    if lost := list(changed_files(footprint, copy)):
        raise UsageError(f"{listed(lost, 3)} changed, and neither git nor .tracker/ has what it read")
    return root


def why_it_would_differ(run: Run, restored: ModelSpec, current: ModelSpec) -> str | None:
    """With the same files, the code could still behave like the change. A recheck would then clear a regression."""
    if (footprint := run.version.footprint) is None:
        return None
    if names := changed_variables(footprint, Tree(restored.root)):
        return f"it ran with another value of {listed(names, 3)}"
    if names := changed_libraries(footprint, restored):
        return f"it ran with another version of {listed(names, 3)}"
    if "local service" in footprint.unseen and has_other_changes(footprint, current):
        return "it calls a service on this machine, and files have changed that may lie behind that"
    return None


def require_unchanged(run: Run, tree: Tree, reads: Reads) -> None:
    """For `ModelSpec.on_reads`, since new cases can make a version read files that its run did not."""
    footprint, written = _footprint(run), {path for kind, path, *_ in reads if kind == "written"}
    for kind, text, *_ in reads:
        if kind not in ("opened", "database", "listed") or text in written:
            continue
        path, name = Path(text), tree.name(text)
        if kind == "listed" and name in footprint.listings:
            is_same = listing(path) == footprint.listings[name]
        elif kind != "listed" and name in footprint.files:
            is_same = footprint.files[name] in (WRITTEN, state_of(path))
        else:
            is_same = _is_as_it_was(run, tree, path)
        if not is_same:
            raise UsageError(f"it reads {name}, which may have changed since")


def _is_as_it_was(run: Run, tree: Tree, path: Path) -> bool:
    """For a path that the run did not record: by its digest if it is watched, by git, or else by its age."""
    name = tree.name(path)
    if not path.exists() or (path.is_file() and run.version.watched.get(name) == sha256(path)[:8]):
        return True
    ours = tree.work_root / name
    if run.commit and not run.commit.dirty and git.has_path(tree.work_tree, run.commit.sha, ours):
        is_from_commit = tree.is_copy and path.is_file() and path.resolve().is_relative_to(tree.top)
        return is_from_commit or not git.differs_from(tree.work_tree, run.commit.sha, ours)
    if not ours.exists() or (state_of(ours), listing(ours)) != (state_of(path), listing(path)):
        return False
    return max(ours.stat().st_mtime, ours.stat().st_ctime) < run.created.timestamp()


def _footprint(run: Run) -> Footprint:
    return run.version.footprint or Footprint(declared=run.version.declared)


def _put_back(copy: Tree, work: Tree, name: str, state: str, home: Path) -> None:
    """What this leaves out or wrong is found afterwards."""
    path = copy.path(name)
    if state in (WRITTEN, FOLDER, copy.state(name)) or not is_own(path, copy):
        return
    with suppress(OSError):
        _remove(path)
        if state == ABSENT:
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        if kept_copy(home, state).exists():
            shutil.copyfile(kept_copy(home, state), path)
            if work.path(name).exists():
                shutil.copymode(work.path(name), path)
        elif work.state(name) == state and name.endswith(".py"):  # Code finds its files by its own real path.
            shutil.copy(work.path(name), path)
        elif work.state(name) == state:
            path.symlink_to(work.path(name))


def _lend(folder: Path, copy: Tree, work: Tree, absent: Collection[str]) -> None:
    """Link what the copy lacks, such as .env, data and an interpreter's environment, unless the version lacked it."""
    theirs = work.top / folder.relative_to(copy.top)
    for path in (folder / entry for entry in listing(theirs)):
        name = copy.name(path)
        if path.is_symlink() or path.is_file() or name in absent:
            continue
        if path.is_dir() or any(one.startswith(f"{name}/") and work.path(one).exists() for one in absent):
            path.mkdir(exist_ok=True)
            _lend(path, copy, work, absent)
        else:
            path.symlink_to(theirs / path.name)


def _match_listing(copy: Tree, name: str, entries: Collection[str]) -> None:
    """An entry that has gone was never read, so an empty file stands for it."""
    folder = copy.path(name)
    if listing(folder) == tuple(entries) or not is_own(folder, copy):
        return
    if folder.is_symlink():
        lent = folder.resolve()
        folder.unlink()
        folder.mkdir()
        for entry in listing(lent):
            (folder / entry).symlink_to(lent / entry)
    folder.mkdir(parents=True, exist_ok=True)
    for entry in set(listing(folder)) - set(entries):
        _remove(folder / entry)
    for entry in set(entries) - set(listing(folder)):
        (folder / entry).touch()


def is_own(path: Path, copy: Tree) -> bool:
    """Whether it can be replaced with no link leading that into the work tree."""
    return path == copy.top or path.parent.resolve().is_relative_to(copy.top)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
