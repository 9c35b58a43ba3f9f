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

from tracker.analysis.text.sentences import aligned, one_line, sentence_pairs
from tracker.analysis.text.source_lines import BRACES, FIELD, Line, String, plain_lines, python_lines
from tracker.records.edits import Edit

_PROSE = re.compile(r"(?i)\.(txt|md|j2|jinja2?|prompt|tmpl|template|hbs|mustache|rst)$|(^|/)[^./]+$")
_KNOWN = {*keyword.kwlist, *dir(builtins), "self"}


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


class FileEdits:
    def __init__(self, name: str, old: str, new: str) -> None:
        self.name, self._old, self._new = name, old, new
        self._only_in_one = _names(old) ^ _names(new) if name.endswith(".py") else set()
        self._parts = list(self._split())
        pieces = (piece for part in self._parts for piece in (part.pieces if isinstance(part, _Text) else [part]))
        self.pieces = [piece for piece in pieces if piece.edit]

    def with_only(self, kept: Collection[Piece]) -> str:
        """The old file with these edits. What is no edit, such as a comment or spacing, is the new file's."""
        if all(piece in kept for piece in self.pieces):
            return self._new
        if not any(piece in kept for piece in self.pieces):
            return self._old

        def text(piece: Piece) -> str:
            return piece.old if piece.edit and piece not in kept else piece.new

        return "".join(p.write("".join(map(text, p.pieces))) if isinstance(p, _Text) else text(p) for p in self._parts)

    def _split(self) -> Iterator[Piece | _Text]:
        if _PROSE.search(self.name):
            yield self._sentences(String(self._old, self._old), String(self._new, self._new))
            return
        try:
            old, new = map(python_lines if self.name.endswith(".py") else plain_lines, (self._old, self._new))
        except (SyntaxError, ValueError, RecursionError):  # The application's Python may be newer than ours.
            old, new = plain_lines(self._old), plain_lines(self._new)
        # A line that is unique but for its strings is the same line, however much those changed.
        counts = Counter(line.frame for line in old) | Counter(line.frame for line in new)
        old_keys, new_keys = (
            [line.frame if counts[line.frame] == 1 else line.key for line in side] for side in (old, new)
        )
        for action, first, end, start, stop in SequenceMatcher(None, old_keys, new_keys, autojunk=False).get_opcodes():
            before, after = old[first:end], new[start:stop]
            pairs = zip(before, after, strict=True) if action == "equal" else _paired(before, after)
            for is_code, some in groupby(pairs, key=lambda pair: _is_code(*pair)):
                if is_code:
                    yield self._hunk([*some])
                else:
                    yield from (part for pair in some for part in self._line(*pair))

    def _line(self, old: Line | None, new: Line | None) -> Iterator[Piece | _Text]:
        """One whose strings alone may differ, or one that is only a string."""
        if not (old and new):
            yield self._hunk([(old, new)])
        elif old.key == new.key:
            yield Piece(old.source, new.source)
        else:
            for code, before, after in zip(new.frame, old.strings, new.strings, strict=False):
                yield Piece(code, code)
                yield self._sentences(before, after)
            yield Piece(new.frame[-1], new.frame[-1])

    def _hunk(self, pairs: Sequence[tuple[Line | None, Line | None]]) -> Piece:
        before, after = ([line for line in side if line] for side in zip(*pairs, strict=True))
        old, new = ("".join(line.source for line in side) for side in (before, after))
        if [line.key for line in before if not line.is_idle] == [line.key for line in after if not line.is_idle]:
            return Piece(old, new)
        is_text = all(line.is_text or line.is_idle for line in (*before, *after))
        shown = ("\n".join(line.shown for line in side if not line.is_idle) for side in (before, after))
        place = next(line for line in (*after, *before) if not line.is_idle).number
        return self._edit(old, new, "text" if is_text else "code", place, *shown)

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


def _paired(old: Sequence[Line], new: Sequence[Line]) -> list[tuple[Line | None, Line | None]]:
    before, after = iter(old), iter(new)
    found = aligned([line.source for line in old], [line.source for line in new])
    return [(None if one is None else next(before), None if other is None else next(after)) for one, other in found]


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
