"""A reply that arrives in pieces, as server-sent events or JSON Lines."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pydantic_core import from_json
from sseclient import SSEClient

from tracker.config import ModelConfig
from tracker.errors import CallFailed
from tracker.models.base import Reply, StreamEnd
from tracker.models.protocols import wire
from tracker.models.protocols.endings import REASON_FIELDS, has_reason, read_ending
from tracker.models.protocols.failures import raise_unless_blocked, reading
from tracker.models.protocols.trajectories import is_trajectory
from tracker.records import Finish, OpenAIMessage
from tracker.records.messages import Call, Message, Part, Text, as_text, read_call, read_content

Chunks = Sequence[tuple[float, bytes]]
"""A body as it came, each piece with the seconds since the request."""

_EVENTS = re.compile(rb"(\xef\xbb\xbf)?\s*(data|event|id|retry)?:")
_DROPPED = re.compile(rb"\n(event: ?error(?=\r?\n\r?\n|\s*\Z)|(?![\s:]|data\b|(?!error)[\w-]+:).+)", re.IGNORECASE)
"""Failures that the standard drops: an error with no data, llama.cpp's `error:` field, a traceback or bare JSON."""
_LINES_TYPE = re.compile(r"nd-?json|json-?l|stream\+json")
_TWO_LINES = re.compile(rb"\s*\{[^\n]*\}\s*\n\s*\{")
_END = re.compile(
    r"(?i)\W*((message|stream|response|workflow|run)[._-]?)?(done|end|eos|stop|close|complete|completed|finish|finished"
    r"|final)\W*"
)
_ERROR = re.compile(
    r"(?i)^error|(error|failed|failure|exception|abort(ed)?|timeout)$|^((stream|response|run)[._-]?)?cancell?ed$"
)
_ASIDE = re.compile(
    r"(?i)reasoning|think|thought|tool|function|source|citation|context|retriev|status|meta|^ping$|heartbeat"
)
"""Kinds of event whose text is no part of the reply, though it may be at `reply_path`."""
_KEEP_ALIVE = re.compile(r"(?i)\W*(ping|keep.?alive|heartbeat)?\W*")
_PING = re.compile(r"(?i)ping|keep.?alive|heartbeat")
_TELLING = frozenset({
    "error", "errors", "status", "success", "ok", "usage", "usageMetadata", "promptFeedback", "native_finish_reason",
    *REASON_FIELDS,
})  # fmt: skip
"""Nearly all events hold only text. Those with one of these fields get a closer reading."""
_NO_PATH = "choices (for another shape, set reply_path)"
_OPENERS = ("message_start", "message-start", "stream-start", "response.created", "RUN_STARTED", "workflow_started")
"""These begin the streams of Anthropic, Cohere, OpenAI, AG-UI and Dify, which all mark their end."""


class StreamReader:
    """Reads one endpoint's streams. Once that has marked a stream's end, a stream with no such mark has broken off.

    Each reply also says how its stream ended, so that a comparison can hold it against the baseline's.
    """

    def __init__(self, config: ModelConfig) -> None:
        self._config, self._marks_ends = config, False

    def read(self, chunks: Chunks, content_type: str, sent: Sequence[OpenAIMessage]) -> Reply | None:
        """None if the body is no stream."""
        body, stream = b"".join(chunk for _, chunk in chunks), _Stream(self._config, sent)
        if _EVENTS.match(body):
            for event in SSEClient(stream.timed(chunks)).events():
                stream.add(event.event, event.data)
            if (dropped := _DROPPED.search(b"\n" + body)) and stream.finish != "blocked":
                line = dropped[1].decode(errors="replace")
                raise CallFailed("the stream holds an error, or a line that is no event", line, transient=True)
            stream.needs_end |= not body.endswith((b"\n", b"\r", b"}"))
        elif _LINES_TYPE.search(content_type) or _TWO_LINES.match(body):
            for line in _lines(stream.timed(chunks)):
                stream.add("message", line)
        else:
            return None
        self._marks_ends |= stream.has_end
        if not stream.has_end and (stream.needs_end or self._marks_ends):
            raise CallFailed("the stream broke off before its end", transient=True)
        return stream.reply()


class _Stream:
    def __init__(self, config: ModelConfig, sent: Sequence[OpenAIMessage]) -> None:
        self._config, self._sent = config, sent
        path = None if config.reply_path is None else wire.path_steps(config.reply_path)
        self._path = None if path == ["choices", "0", "delta", "content"] else path
        self.needs_end = config.stream_end is not None
        self._count, self._said_at, self._ended_at = 0, 0, -1
        """How many events have come, and which were the last to have text and to mark an end."""
        self._may_close = False
        """Whether the last event could be a marker that is not known here."""
        self._now, self._last, self._is_found = 0.0, "", False
        self._first_token: float | None = None
        self.finish: Finish = "complete"
        self._pieces: list[str] = []
        self._other_parts: list[Part] = []
        """What came beside the text, such as a refusal's pieces."""
        self._calls: dict[Any, dict[str, Any]] = {}
        self._about: dict[str, Any] = {}
        """The model and its usage."""
        self._response: dict[str, Any] | None = None
        """The Responses API ends with its whole reply."""
        self._lists: dict[str, list[Any]] = {}
        self._list_paths = {
            path: wire.path_steps(path) for path in (config.context_path, config.trajectory_path) if path
        }

    @property
    def has_end(self) -> bool:
        """An end that text follows was only that of a step, such as a search."""
        return self._ended_at >= self._said_at

    @property
    def ending(self) -> StreamEnd:
        if self.has_end:
            return "marker"
        return "event" if self._may_close else "nothing"

    def timed(self, chunks: Chunks) -> Iterator[bytes]:
        for seconds, chunk in chunks:
            self._now = seconds
            yield chunk

    def add(self, name: str, data: str) -> None:
        self._last, self._count = data, self._count + 1
        event = _parse(data)
        if (end := self._config.stream_end) is not None and (end == name or end in data):
            self._ended_at = self._count
        if isinstance(event, dict):
            self._add_object(str(event.get("type") or event.get("event") or name), name, event)
        elif _ERROR.search(name):
            self._fail(event)
        elif data == "[DONE]" or _END.fullmatch(name) or (self._path != [] and _END.fullmatch(data)):
            self._end()
        elif self._path == []:
            if data != end and not _ASIDE.search(name):
                self._say(event if isinstance(event, str) else data)
        elif (name == "message" or data.startswith("{")) and data != end and not _KEEP_ALIVE.fullmatch(data):
            raise CallFailed('an event is no JSON object (for plain text, set reply_path: "$")', data, transient=True)
        fields = event if isinstance(event, dict) else {}
        if not any(_PING.fullmatch(str(word)) for word in (name, data, fields.get("type"))):
            self._may_close = self._said_at < self._count or any(value is True for value in fields.values())

    def _add_object(self, kind: str, name: str, event: dict[str, Any]) -> None:
        is_aside = False
        if kind != "message" or name != "message":
            self._read_kind(kind, name, event)
            is_aside = bool(_ASIDE.search(kind) or _ASIDE.search(name))
        if "done" in event:
            self.needs_end = True
            if event.pop("done") is True:
                self._end()
        if self._path is None:
            envelopes = self._add_delta(event)
        else:
            piece, envelopes, is_found = wire.follow(self._path, event)
            self.needs_end |= self._path[:1] in (["choices"], ["candidates"])
            # Some streams close with the whole text again.
            if is_found and not is_aside and not (self.has_end and piece == "".join(self._pieces)):
                self._add_content(piece)
        for path, steps in self._list_paths.items():
            found, _, is_found = wire.follow(steps, event)
            if is_found and (is_aside or steps != self._path):
                self._lists.setdefault(path, []).extend(found if isinstance(found, list) else filter(None, [found]))
        if "trajectory" in event and not self._config.trajectory_path and is_trajectory(event["trajectory"]):
            self._lists.setdefault("trajectory", []).extend(event["trajectory"])
        for part in (event, *envelopes):
            for key in _TELLING.intersection(part) if isinstance(part, dict) else ():
                if part[key] is not None:
                    return self._read_closely(event, envelopes)
        return None

    def _read_kind(self, kind: str, name: str, event: dict[str, Any]) -> None:
        self.needs_end |= kind in _OPENERS
        if kind in ("response.completed", "response.incomplete", "response.failed"):
            self._response = response = event.get("response") or {}
            self._is_found |= self._path is None
            self._read_closely(response, [])
            self._end()
        elif _ERROR.search(kind) or _ERROR.search(name):
            self._fail(event)
        elif _END.fullmatch(kind) or _END.fullmatch(name):
            self._end()
        elif kind == "response.output_text.delta" and self._first_token is None:
            self._first_token = self._now
        elif kind == "message_start" and isinstance(event.get("message"), dict):
            self._note(event["message"])

    def _add_delta(self, event: dict[str, Any]) -> list[Any]:
        """Gives the choice that it read."""
        if not self._about:
            self._note(event)
        try:
            for choice in event.get("choices") or ():
                if not choice.get("index"):
                    self.needs_end = True
                    delta = choice.get("delta") or choice.get("message") or {}
                    self._add_content(delta.get("content"))
                    if refusal := delta.get("refusal"):
                        self._other_parts.append(Text(str(refusal), is_refusal=True))
                    for piece in delta.get("tool_calls") or ():
                        self._add_call(piece)
                    return [choice]
        except (TypeError, AttributeError):
            raise CallFailed("an event's choices are not in OpenAI's shape", self._last) from None
        return []

    def _add_call(self, piece: dict[str, Any]) -> None:
        """Some servers give every call the same index, or none, so a new id starts a call too."""
        index, known = piece.get("index"), self._calls.get(piece.get("index"))
        if known and piece.get("id") and piece["id"] != known.get("id"):
            self._calls = {(key, len(self._calls)) if key == index else key: one for key, one in self._calls.items()}
        call = self._calls.setdefault(index, piece | {"function": {"name": "", "arguments": ""}})
        function = piece.get("function") or {}
        call["function"]["name"] = function.get("name") or call["function"]["name"]
        call["function"]["arguments"] += as_text(function.get("arguments"))
        self._first_token = self._now if self._first_token is None else self._first_token

    def _add_content(self, content: Any) -> None:
        if isinstance(content, list):
            with reading("an event", content):
                parts = read_content(content)
            self._other_parts += [part for part in parts if isinstance(part, Call)]
            content = Message("assistant", tuple(parts)).text
        self._say(as_text(content))

    def _say(self, piece: str) -> None:
        self._is_found = True
        if piece:
            self._pieces.append(piece)
            self._said_at = self._count
            if self._first_token is None:
                self._first_token = self._now

    def _read_closely(self, event: dict[str, Any], envelopes: list[Any]) -> None:
        self._note(event)
        finish = read_ending(event, self._sent, [event, *envelopes])
        if finish == "complete" and _ERROR.search(str(event.get("status"))):
            self._fail(event)
        if finish != "complete" and self.finish != "blocked":
            self.finish = finish
        if finish != "complete" or _END.fullmatch(str(event.get("status"))) or has_reason(event, envelopes):
            self._end()

    def _note(self, event: dict[str, Any]) -> None:
        self._about |= {key: event[key] for key in ("model", "system_fingerprint") if event.get(key)}
        if isinstance(usage := event.get("usage") or event.get("usageMetadata"), dict):
            self._about["usage"] = self._about.get("usage", {}) | usage

    def _fail(self, event: Any) -> None:
        raise_unless_blocked(None, {"error": event or "error"}, self._sent)
        self.finish = "blocked"
        self._end()

    def _end(self) -> None:
        if self._config.stream_end is None or self.finish == "blocked":
            self._ended_at = self._count

    def reply(self) -> Reply:
        if not self._is_found and self.finish == "complete":
            wanted = f"reply_path {self._config.reply_path}" if self._path else _NO_PATH
            raise CallFailed(f"no event of the stream has {wanted}", self._last, transient=True)
        if self._response and self._path is None:
            reply = wire.read_completion(self._response, self.finish)
        else:
            # A server that cuts its text by UTF-16 units splits an emoji between two events.
            text = "".join(self._pieces).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            with reading("the stream", list(self._calls.values())):
                parts = (Text(text), *self._other_parts, *map(read_call, self._calls.values()))
            reply = wire.reply_of(Message("assistant", parts), self._about, self.finish)
        trajectory = self._lists.get(self._config.trajectory_path or "trajectory", [])
        if (context := self._lists.get(self._config.context_path or "")) is not None:
            reply = replace(reply, context=tuple(dict.fromkeys(wire.passages(context))))
        reply = wire.with_trajectory(reply, trajectory, self._sent)
        return replace(reply, first_token=self._first_token, stream_end=self.ending)


def _parse(data: str) -> Any:
    """JSON, or else the text. pydantic's parser takes half the time, but rejects half of an emoji."""
    try:
        return json.loads(data) if "\\ud" in data or "\\uD" in data else from_json(data)
    except (ValueError, RecursionError):
        return data


def _lines(chunks: Iterator[bytes]) -> Iterator[str]:
    rest = bytearray()
    for chunk in chunks:
        rest += chunk
        if b"\n" in chunk:
            *lines, rest = rest.split(b"\n")
            yield from (line.decode("utf-8-sig", "replace") for line in lines if line.strip())
    if rest.strip():
        yield rest.decode("utf-8-sig", "replace")
