"""Splits a body into its events: server-sent events, or JSON Lines."""

import codecs
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pydantic_core import from_json
from sseclient import SSEClient

from tracker.errors import CallFailed

Chunks = Sequence[tuple[float, bytes]]
"""A body as it came, each piece with the seconds since the request."""

_EVENTS = re.compile(rb"\s*(data|event|id|retry)?:")
_DROPPED = re.compile(rb"\n(event: ?error(?=\r?\n\r?\n|\s*\Z)|(?![\s:]|data\b|(?!error)[\w-]+:).+)", re.IGNORECASE)
"""Failures that the standard drops: an error with no data, llama.cpp's `error:` field, a traceback or bare JSON."""
_LINES_TYPE = re.compile(r"nd-?json|json-?l|stream\+json")
_TWO_LINES = re.compile(rb"\s*\{[^\n]*\}\s*\n\s*\{")


class Event(NamedTuple):
    name: str
    data: str
    seconds: float


class Body:
    def __init__(self, chunks: Chunks, content_type: str) -> None:
        whole = b"".join(chunk for _, chunk in chunks)
        self.content, self.content_type = whole.removeprefix(codecs.BOM_UTF8), content_type
        self.is_sse = bool(_EVENTS.match(self.content))
        self.is_stream = self.is_sse or bool(_LINES_TYPE.search(content_type) or _TWO_LINES.match(self.content))
        self._chunks, self._mark_size, self._now = chunks, len(whole) - len(self.content), 0.0

    @property
    def ends_midway(self) -> bool:
        return self.is_sse and not self.content.endswith((b"\n", b"\r", b"}"))

    def events(self) -> Iterator[Event]:
        """Those of a body that has no server-sent events are its lines."""
        if self.is_sse:
            return (Event(event.event, event.data, self._now) for event in SSEClient(self._timed()).events())
        return (Event("message", line, self._now) for line in _lines(self._timed()))

    def raise_for_stray_line(self) -> None:
        if self.is_sse and (dropped := _DROPPED.search(b"\n" + self.content)):
            line = dropped[1].decode(errors="replace")
            raise CallFailed("the stream holds an error, or a line that is no event", line, transient=True)

    def _timed(self) -> Iterator[bytes]:
        skipped = self._mark_size
        for seconds, chunk in self._chunks:
            self._now = seconds
            yield chunk[skipped:]
            skipped = max(0, skipped - len(chunk))


def parse(data: str) -> Any:
    """JSON, or else the text. pydantic's parser takes half the time, but rejects half of an emoji."""
    try:
        return json.loads(data) if "\\ud" in data or "\\uD" in data else from_json(data)
    except (ValueError, RecursionError):
        return data


def joined(pieces: Sequence[str]) -> str:
    """A server that cuts its text by UTF-16 units splits an emoji between two events."""
    return "".join(pieces).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def broke_off() -> CallFailed:
    return CallFailed("the stream broke off before its end", transient=True)


def _lines(chunks: Iterator[bytes]) -> Iterator[str]:
    rest = bytearray()
    for chunk in chunks:
        rest += chunk
        if b"\n" in chunk:
            *lines, rest = rest.split(b"\n")
            yield from (line.decode(errors="replace") for line in lines if line.strip())
    if rest.strip():
        yield rest.decode(errors="replace")
