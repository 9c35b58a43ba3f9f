"""Undoes the escapes of JSON, URLs, HTML and Markdown, so that text can be found however it was spelt."""

import html
import json
import re
from bisect import bisect_right
from collections.abc import Callable
from urllib.parse import unquote

_HEX = "[0-9a-fA-F]"
_ESCAPES = {
    "\\": rf"u[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}|u{_HEX}{{4}}|[!#-/:-@\[-`{{-~]",
    "%": rf"[0-7]{_HEX}|[c-fC-F]{_HEX}(?:%[89abAB]{_HEX}){{1,3}}",
    "&": rf"#[0-9]{{2,6}};|#[xX]{_HEX}{{2,5}};|(?:amp|quot|apos|lt|gt);",
}
"""By their first character. JSON's line breaks and quotes stay: nearly all JSON has some, and a search is slow."""
_BACKSLASHED, _PERCENT_ENCODED, _ENTITY = (re.compile(f"{re.escape(mark)}(?:{_ESCAPES[mark]})") for mark in _ESCAPES)
_ESCAPE = re.compile("|".join(one.pattern for one in (_BACKSLASHED, _PERCENT_ENCODED, _ENTITY)))


def unescape(text: str) -> str:
    """With one layer of escapes undone."""
    has_escape = (  # Several times quicker than the whole pattern, and most text has none.
        ("\\" in text and _BACKSLASHED.search(text))
        or ("%" in text and _PERCENT_ENCODED.search(text))
        or ("&" in text and _ENTITY.search(text))
    )
    return _ESCAPE.sub(_character, text) if has_escape else text


def original_positions(text: str) -> Callable[[int], int]:
    """Maps a position in `unescape(text)` to the same place in `text`."""
    ends, shifts = [0], [0]
    for found in _ESCAPE.finditer(text):
        shifts.append(shifts[-1] + len(found[0]) - len(_character(found)))
        ends.append(found.end() - shifts[-1])
    return lambda position: position + shifts[bisect_right(ends, position) - 1]


def _character(found: re.Match[str]) -> str:
    escape = found[0]
    if escape.startswith("%"):
        return unquote(escape)
    if escape.startswith("&"):
        return html.unescape(escape)
    return str(json.loads(f'"{escape}"')) if escape[1] == "u" else escape[1]
