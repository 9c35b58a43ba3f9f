"""The edits between two versions of a Python target's files, and copies of the code that have only some of them."""

import shutil
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tracker.analysis.text.file_edits import FileEdits, Piece
from tracker.gating.restoring import is_own
from tracker.records.edits import Edit
from tracker.runner.footprints.copies import shown_edits
from tracker.runner.footprints.tree import Tree
from tracker.runner.session import Session

_MOST_BYTES = 1_000_000
"""A larger file is one edit."""


@dataclass(frozen=True)
class _WholeFile:
    """One that was added or removed, or that is no text. None is absent."""

    name: str
    old: bytes | None
    new: bytes | None

    @property
    def piece(self) -> Piece:
        what = "(a new file)" if self.old is None else "" if self.new is None else "(changed)"
        return Piece("", "", Edit(kind="file", removed="" if what else "(the file)", added=what, file=self.name))


class CodeEdits:
    """Code comes before text, and each file's edits stand together, so halving goes by file, hunk and sentence."""

    def __init__(self, names: Collection[str], baseline: Path, candidate: Path, session: Session) -> None:
        """`candidate` is a copy. Nothing is written to it, nor to the work tree."""
        old, self._tree, self._session = Tree(baseline), Tree(candidate), session
        self._split: list[FileEdits] = []
        self._whole: dict[Piece, _WholeFile] = {}
        self._always: dict[str, bytes] = {}
        """Modules that the candidate removed. Like new ones, they do nothing unless another edit imports them."""
        self.unsplit = [name for name in names if not is_own(self._tree.path(name), self._tree)]
        for name in (name for name in names if name not in self.unsplit):
            self._add(name, _read(old.path(name)), _read(self._tree.path(name)))
        pieces = [*self._whole, *(piece for file in self._split for piece in file.pieces)]
        self._groups = _grouped(sorted(pieces, key=lambda piece: bool(piece.edit and piece.edit.kind == "text")))

    def __len__(self) -> int:
        return len(self._groups)

    def edits(self, number: int) -> list[Edit]:
        found = [piece.edit for piece in self._groups[number] if piece.edit]
        texts = {file.name: (file.old, file.new) for file in self._split}
        named = ((edit.file or "", edit) for edit in found)
        return [shown for name, edit in named for shown in shown_edits(Path(name), [edit], texts.get(name, ()))]

    def folder_with(self, numbers: Collection[int]) -> Path:
        """A new copy each time, so that nothing of an earlier trial is left in it."""
        kept = {piece for number in numbers for piece in self._groups[number]}
        scratch, source = self._session.scratch_folder(), self._tree.top.parent
        shutil.copytree(source, scratch, symlinks=True, dirs_exist_ok=True)
        copy = Tree(scratch / self._tree.root.relative_to(source))
        contents: dict[str, bytes | None] = {file.name: file.with_only(kept).encode() for file in self._split}
        contents |= {file.name: file.new if piece in kept else file.old for piece, file in self._whole.items()}
        for name, content in (contents | self._always).items():
            (path := copy.path(name)).unlink(missing_ok=True)  # It may be a link to the user's own file.
            if content is not None:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
                with suppress(FileNotFoundError):
                    shutil.copymode(self._tree.path(name), path)
        return copy.root

    def _add(self, name: str, old: bytes | None, new: bytes | None) -> None:
        if old == new or (name.endswith(".py") and old is None):
            return
        if name.endswith(".py") and old is not None and new is None:
            self._always[name] = old
            return
        if old is not None and new is not None and max(len(old), len(new)) <= _MOST_BYTES:
            with suppress(UnicodeDecodeError):
                self._split.append(FileEdits(name, old.decode(), new.decode()))
                return
        whole = _WholeFile(name, old, new)
        self._whole[whole.piece] = whole


def _grouped(pieces: list[Piece]) -> list[list[Piece]]:
    """Edits that add or remove the same name, such as a new function and its call, are tried as one."""
    groups: list[list[Piece]] = []
    for piece in pieces:
        linked = [group for group in groups if any(piece.names & other.names for other in group)]
        if linked:
            linked[0] += [*(other for group in linked[1:] for other in group), piece]
            groups = [group for group in groups if not any(group is other for other in linked[1:])]
        else:
            groups.append([piece])
    return groups


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None
