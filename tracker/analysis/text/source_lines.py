"""Reads a source or settings file as lines, each with its strings of prose set apart from its code."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

_OPEN, _CLOSE = "\ue000", "\ue001"
"""They stand round a field of an f-string, where braces could also be text."""
FIELD = re.compile(f"{_OPEN}([^{_CLOSE}]*){_CLOSE}")
BRACES = str.maketrans(_OPEN + _CLOSE, "{}")
_SETTING = re.compile(r"""(\s*(?:-\s+)?(?:["']?[\w.-]+["']?\s*[:=]\s*)?["']?)(.*?)(["']?,?\s*)""", re.DOTALL)
_ONLY_A_STRING = re.compile(r"[\s,+-]*")


@dataclass(frozen=True, eq=False)
class String:
    text: str
    source: str
    line: int = 1
    kind: Literal["plain", "literal"] = "plain"

    def rewritten(self, text: str) -> str:
        """The source of this string with other words. The space round them stays."""
        lead, trail = self.text[: len(self.text) - len(self.text.lstrip())], self.text[len(self.text.rstrip()) :]
        text = f"{lead}{text.strip()}{trail}"
        if self.kind == "plain":
            return text
        if not FIELD.search(text):
            return repr(text)
        parts = [f'f"""{{{part}}}"""' if n % 2 else repr(part) for n, part in enumerate(FIELD.split(text))]
        return f"({' + '.join(parts)})"


@dataclass(frozen=True)
class Line:
    """A string that runs over several lines makes them one."""

    number: int
    frame: tuple[str, ...]
    """The code before, between and after its strings."""
    strings: tuple[String, ...] = ()

    @property
    def source(self) -> str:
        return (
            "".join(code + string.source for code, string in zip(self.frame, self.strings, strict=False))
            + self.frame[-1]
        )

    @property
    def key(self) -> tuple[str, ...]:
        return *self.frame, *(string.text for string in self.strings)

    @property
    def is_idle(self) -> bool:
        """Whether it is blank, or a comment."""
        return not self.strings and self.frame[0].strip()[:1] in ("", "#")

    @property
    def is_text(self) -> bool:
        return len(self.strings) == 1 and bool(_ONLY_A_STRING.fullmatch(re.sub("[\"']", "", "".join(self.frame))))


def plain_lines(source: str) -> list[Line]:
    """For YAML, JSON and the like. A value of several words is a string."""
    lines = []
    for number, line in enumerate(source.splitlines(keepends=True), 1):
        found = _SETTING.fullmatch(line)
        if found and _is_prose(found[2]) and not line.lstrip().startswith("#"):
            lines.append(Line(number, (found[1], found[3]), (String(found[2], found[2], number),)))
        else:
            lines.append(Line(number, (line,)))
    return lines


def python_lines(source: str) -> list[Line]:
    """Raises `SyntaxError` if it is no Python."""
    content = source.encode()  # Python counts its columns in bytes.
    starts = [0, *accumulate(map(len, content.splitlines(keepends=True)))]
    lines: list[Line] = []
    frame, strings, number, done = [""], list[String](), 1, 0

    def add_code(code: bytes) -> None:
        nonlocal frame, strings, number
        for part in code.splitlines(keepends=True):
            frame[-1] += part.decode()
            if part.endswith((b"\n", b"\r")):
                lines.append(Line(number, tuple(frame), tuple(strings)))
                frame, strings, number = [""], [], number + lines[-1].source.count("\n")

    for node, text in sorted(_strings(ast.parse(source)), key=lambda one: (one[0].lineno, one[0].col_offset)):
        start = starts[node.lineno - 1] + node.col_offset
        add_code(content[done:start])
        done = starts[(node.end_lineno or node.lineno) - 1] + (node.end_col_offset or 0)
        strings.append(String(text, content[start:done].decode(), node.lineno, "literal"))
        frame.append("")
    add_code(content[done:])
    return [*lines, Line(number, tuple(frame), tuple(strings))] if strings or frame[0] else lines


def _strings(node: ast.AST) -> Iterator[tuple[ast.expr, str]]:
    """Those of several words, with their text. Adjacent literals are one string."""
    if isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str)):
        if _is_prose(text := _text(node)):
            yield node, text
    else:
        for child in ast.iter_child_nodes(node):
            yield from _strings(child)


def _text(node: ast.AST) -> str:
    if isinstance(node, ast.JoinedStr):
        return "".join(map(_text, node.values))
    if isinstance(node, ast.FormattedValue):
        return f"{_OPEN}{ast.unparse(node)[1:-1]}{_CLOSE}"
    return str(getattr(node, "value", ""))


def _is_prose(text: str) -> bool:
    return len(text.split()) > 1 or "。" in text
