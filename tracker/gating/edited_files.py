"""Finds what changed in a target's files, for the reports."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from tracker import git
from tracker.analysis.text.file_edits import FileEdits
from tracker.config import Config
from tracker.records import Comparison, RunHeader
from tracker.records.edits import Edit
from tracker.runner.footprints.copies import kept_copy, shown_edits
from tracker.runner.footprints.tree import Tree

_MOST_EDITS, _MOST_FILES, _MOST_BYTES, _MOST_CHARACTERS = 40, 20, 200_000, 2_000


def with_edits(comparison: Comparison, config: Config) -> Comparison:
    anchor = comparison.anchor and with_edits(comparison.anchor, config)
    edits = tuple(islice(_edits(comparison.baseline, comparison.candidate, config), _MOST_EDITS))
    return comparison.model_copy(update={"edits": edits, "anchor": anchor})


def _edits(baseline: RunHeader, candidate: RunHeader, config: Config) -> Iterator[Edit]:
    """Only of files that a reader of the repository could open. Outside git, of those that the tracker kept."""
    tree = Tree(config.root)
    for name in candidate.version.files_changed_since(baseline.version)[:_MOST_FILES]:
        if (tree.top / ".git").exists() and name not in tree.committed:
            continue
        old, new = (_text(name, run, tree, config.home) for run in (baseline, candidate))
        if old is not None and new is not None:
            found = [piece.edit for piece in FileEdits(name, old, new).pieces if piece.edit]
            for edit in shown_edits(tree.path(name), found, (old, new)):
                yield edit.model_copy(
                    update={side: getattr(edit, side)[:_MOST_CHARACTERS] for side in ("removed", "added")}
                )


def _text(name: str, run: RunHeader, tree: Tree, home: Path) -> str | None:
    """The file as the run had it, if it can be had and is text."""
    if start := run.version.watched.get(name):
        with suppress(UnicodeDecodeError):
            for content in _candidates(name, run, tree, home):
                if len(content) <= _MOST_BYTES and hashlib.sha256(content).hexdigest().startswith(start):
                    return content.decode()
    return None


def _candidates(name: str, run: RunHeader, tree: Tree, home: Path) -> Iterator[bytes]:
    state = run.version.footprint.files.get(name) if run.version.footprint else None
    for path in (tree.path(name), *([kept_copy(home, state)] if state else [])):
        if path.is_file() and path.stat().st_size <= _MOST_BYTES:
            yield path.read_bytes()
    if run.commit and (content := git.file_at(tree.root, run.commit.sha, name)) is not None:
        yield content
