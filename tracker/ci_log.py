"""Keeps text that the tracker prints from acting as a command to a CI system.

GitHub Actions obeys a line that starts with `::`, and `##[` anywhere; Azure Pipelines `##vso[`; TeamCity `##teamcity[`.
"""

import re
import sys
from collections.abc import Iterable
from typing import Any, TextIO

_MARKER = re.compile(r"(?<![^\r\n])(?:[^\S\r\n]|\ufeff)*+::|##(?:vso|teamcity)?\[", re.IGNORECASE)
_LONGEST_MARKER = len("##teamcity[")


def escape_commands(text: str) -> str:
    """Each marker's last character becomes its JSON escape, so a JSON document keeps its values."""
    return _MARKER.sub(lambda found: f"{found[0][:-1]}\\u{ord(found[0][-1]):04x}", text)


def escape_output() -> None:
    """From now on, escape all that this process writes to standard output and standard error."""
    sys.stdout, sys.stderr = (stream and _EscapedStream(stream) for stream in (sys.stdout, sys.stderr))


class _EscapedStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._line = ""
        """Enough of the line so far to find a marker that two writes share."""

    def write(self, text: str) -> int:
        before = self._line
        escaped = escape_commands(before + text)
        line = escaped[max(escaped.rfind("\n"), escaped.rfind("\r")) + 1 :].replace("\ufeff", " ").lstrip()
        self._line = line if len(line) <= _LONGEST_MARKER else f"…{line[-_LONGEST_MARKER:]}"
        self._stream.write(escaped[len(before) :])
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
