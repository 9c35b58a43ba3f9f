"""Splits the change to a file into hunks of code and sentences of its strings, and applies any subset of those."""

import ast
import builtins
import keyword
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby
from typing import TypeVar

from tracker.analysis.text.sentences import aligned, one_line, sentence_pairs
from tracker.analysis.text.source_lines import BRACES, FIELD, Line, String, plain_lines, python_lines
from tracker.records.edits import Edit

_PROSE = re.compile(r"(?i)\.(txt|md|j2|jinja2?|prompt|tmpl|template|hbs|mustache|rst)$|(^|/)[^./]+$")
_KNOWN = {*keyword.kwlist, *dir(builtins), "self"}
_NO_STRING = String("", "")
_Source = TypeVar("_Source", Line, String)


@dataclass(frozen=True, eq=False)
class Piece:
    """A stretch of the file in each version. With an `edit`, the two differ."""

    old: str
    new: str
    edit: Edit | None = None
    names: frozenset[str] = frozenset()
    """Those that it brings into the file, or takes out of it. Edits that share one run only together."""


@dataclass(frozen=True)
class _Text:
    """A string of the file, whose sentences are pieces. `write` makes source code of it."""

    pieces: Sequence[Piece]
    write: Callable[[str], str]


@dataclass(frozen=True)
class _Hunk:
    """Changed code, in each version's form. The sentences of its strings are edits of their own."""

    piece: Piece
    old: Sequence[str | _Text]
    new: Sequence[str | _Text]

    @property
    def pieces(self) -> list[Piece]:
        return [self.piece, *(piece for part in self.new if isinstance(part, _Text) for piece in part.pieces)]


class FileEdits:
    def __init__(self, name: str, old: str, new: str) -> None:
        self.name, self.old, self.new = name, old, new
        self._only_in_one = _names(old) ^ _names(new) if name.endswith(".py") else set()
        self._parts = list(self._split())
        pieces = (piece for part in self._parts for piece in ([part] if isinstance(part, Piece) else part.pieces))
        self.pieces = [piece for piece in pieces if piece.edit]

    def with_only(self, kept: Collection[Piece]) -> str:
        """The old file with these edits. What is no edit, such as a comment or spacing, is the new file's."""
        if all(piece in kept for piece in self.pieces):
            return self.new
        if not any(piece in kept for piece in self.pieces):
            return self.old

        def source(part: str | Piece | _Text | _Hunk) -> str:
            match part:
                case Piece():
                    return part.old if part.edit and part not in kept else part.new
                case _Text():
                    return part.write("".join(map(source, part.pieces)))
                case _Hunk():
                    return "".join(map(source, part.new if part.piece in kept else part.old))
            return part

        return "".join(map(source, self._parts))

    def _split(self) -> Iterator[Piece | _Text | _Hunk]:
        if _PROSE.search(self.name):
            yield self._sentences(String(self.old, self.old), String(self.new, self.new))
            return
        try:
            old, new = map(python_lines if self.name.endswith(".py") else plain_lines, (self.old, self.new))
        except (SyntaxError, ValueError, RecursionError):  # The application's Python may be newer than ours.
            old, new = plain_lines(self.old), plain_lines(self.new)
        # A line that is unique but for its strings is the same line, however much those changed.
        counts = Counter(line.frame for line in old) | Counter(line.frame for line in new)
        old_keys, new_keys = (
            [line.frame if counts[line.frame] == 1 else line.key for line in side] for side in (old, new)
        )
        for action, first, end, start, stop in SequenceMatcher(None, old_keys, new_keys, autojunk=False).get_opcodes():
            before, after = old[first:end], new[start:stop]
            pairs = [*zip(before, after, strict=True)] if action == "equal" else _paired(before, after)
            for is_code, some in groupby(zip(_code_marks(pairs), pairs, strict=True), key=lambda marked: marked[0]):
                if is_code:
                    yield self._hunk([pair for _, pair in some])
                else:
                    yield from (part for _, pair in some for part in self._line(*pair))

    def _line(self, old: Line | None, new: Line | None) -> Iterator[Piece | _Text]:
        """One whose strings alone may differ, or one that is only a string."""
        if not (old and new):
            yield self._lone_line(old, new)
        elif old.key == new.key:
            yield Piece(old.source, new.source)
        else:
            for code, before, after in zip(new.frame, old.strings, new.strings, strict=False):
                yield Piece(code, code)
                yield self._sentences(before, after)
            yield Piece(new.frame[-1], new.frame[-1])

    def _lone_line(self, old: Line | None, new: Line | None) -> _Text:
        """A string that was added or removed. Its line is there while any of its sentences is."""
        line = next(filter(None, (old, new)))
        string = line.strings[0]

        def write(text: str) -> str:
            return string.rewritten(text).join(line.frame) if text.strip() else ""

        return _Text(self._sentences(string if old else _NO_STRING, string if new else _NO_STRING).pieces, write)

    def _hunk(self, pairs: Sequence[tuple[Line | None, Line | None]]) -> Piece | _Hunk:
        before, after = ([line for line in side if line] for side in zip(*pairs, strict=True))
        if [line.key for line in before if not line.is_idle] == [line.key for line in after if not line.is_idle]:
            return Piece("".join(line.source for line in before), "".join(line.source for line in after))
        split_old, split_new = self._split_strings(before, after)
        sides = ((before, split_old), (after, split_new))
        old, new = ([part for line in side for part in _parts_of(line, split)] for side, split in sides)
        removed, added = (
            "\n".join(_code_of(_parts_of(line, split)).rstrip() for line in side if not line.is_idle)
            for side, split in sides
        )
        place = next(line for line in (*after, *before) if not line.is_idle).number
        return _Hunk(self._edit(_code_of(old), _code_of(new), "code", place, removed, added), old, new)

    def _split_strings(self, before: list[Line], after: list[Line]) -> tuple[dict[String, _Text], dict[String, _Text]]:
        """A hunk's changed strings that have several sentences, or a line to themselves, in each version."""
        old, new = ([string for line in side for string in line.strings] for side in (before, after))
        has_own_line = [line.strings[0] for line in after if line.is_text]
        split_old, split_new = {}, {}
        for was, now in _paired(old, new):
            text = self._sentences(was or _NO_STRING, now or _NO_STRING)
            if now and any(piece.edit for piece in text.pieces) and (len(text.pieces) > 1 or now in has_own_line):
                split_new[now] = text
                if was:
                    split_old[was] = _Text(text.pieces, was.rewritten)
        return split_old, split_new

    def _sentences(self, old: String, new: String) -> _Text:
        pieces = []
        for before, after in sentence_pairs(old.text, new.text):
            if one_line(before) == one_line(after):
                pieces.append(Piece(before or "", after or ""))
            else:
                place = _line_of(after, new) if after else _line_of(before or "", old)
                pieces.append(self._edit(before or "", after or "", "text", place, one_line(before), one_line(after)))
        return _Text(pieces, new.rewritten)

    def _edit(self, old: str, new: str, kind: str, line: int, removed: str, added: str) -> Piece:
        removed, added = (text.translate(BRACES) for text in (removed, added))
        code = f"{old}\n{new}" if kind == "code" else " ".join(FIELD.findall(old + new))
        edit = Edit(kind=kind, removed=removed, added=added, file=self.name, line=line)
        return Piece(old, new, edit, frozenset(_words(code) & self._only_in_one))


def _paired(old: Sequence[_Source], new: Sequence[_Source]) -> list[tuple[_Source | None, _Source | None]]:
    before, after = iter(old), iter(new)
    found = aligned([one.source for one in old], [one.source for one in new])
    return [(None if one is None else next(before), None if other is None else next(after)) for one, other in found]


def _parts_of(line: Line, split: dict[String, _Text]) -> list[str | _Text]:
    strings = [split.get(string, string.source) for string in line.strings]
    return [*(part for pair in zip(line.frame, strings, strict=False) for part in pair), line.frame[-1]]


def _code_of(parts: Sequence[str | _Text]) -> str:
    return "".join(part if isinstance(part, str) else '"…"' for part in parts)


def _code_marks(pairs: Sequence[tuple[Line | None, Line | None]]) -> list[bool]:
    """Which are code. So is a new or removed string between them, as in a list or brackets that are new too."""
    marks = [_is_code(*pair) for pair in pairs]
    return [
        mark or (not all(pair) and any(marks[:number]) and any(marks[number:]))
        for number, (mark, pair) in enumerate(zip(marks, pairs, strict=True))
    ]


def _is_code(old: Line | None, new: Line | None) -> bool:
    if old and new:
        return old.frame != new.frame
    return not any(line.is_text for line in (old, new) if line)


def _line_of(sentence: str, string: String) -> int:
    """By as many of its first words as stand together in the source."""
    words = sentence.translate(BRACES).split()
    for count in range(min(len(words), 12), 0, -1):
        if found := re.search(r"""(?:[\s"'\\]|\\n|\bf(?=["']))+""".join(map(re.escape, words[:count])), string.source):
            return string.line + string.source.count("\n", 0, found.start())
    return string.line


def _names(source: str) -> set[str]:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):
        return set()
    found = (getattr(node, part, None) for node in nodes for part in ("id", "attr", "name", "asname", "arg"))
    return {name for name in found if isinstance(name, str)} - _KNOWN


def _words(code: str) -> set[str]:
    return set(re.findall(r"\w+", code))
