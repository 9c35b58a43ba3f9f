"""A reply that arrives in pieces, as server-sent events or JSON Lines."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from tracker.config import ModelConfig
from tracker.errors import CallFailed
from tracker.models.base import Reply, StreamEnd
from tracker.models.protocols import own_shapes, wire
from tracker.models.protocols.deltas import Deltas
from tracker.models.protocols.endings import FILTER_FLAGS, REASON_FIELDS, has_reason, read_ending
from tracker.models.protocols.events import Body, Chunks, Event, broke_off, joined, parse
from tracker.models.protocols.failures import raise_unless_blocked, reading
from tracker.models.protocols.own_shapes import MAY_HOLD_A_CALL, USE_PYTHON, USE_TRAJECTORY_PATH, is_call_type
from tracker.models.protocols.sessions import issued_in
from tracker.models.protocols.trajectories import is_trajectory
from tracker.records import Finish, OpenAIMessage
from tracker.records.messages import Call, Message, Part, Text, as_text, read_call, read_content

_END = re.compile(
    r"(?i)\W*((message|stream|response|workflow|run)[._-]?)?(done|end|eos|stop|close|complete|completed|finish|finished"
    r"|final)\W*"
)
_ERROR = re.compile(
    r"(?i)^error|(error|failed|failure|exception|abort(ed)?|timeout)$|^((stream|response|run)[._-]?)?cancell?ed$"
)
_ASIDE = re.compile(
    r"(?i)reasoning|think|thought|tool|function|source|citation|context|retriev|status|meta|^ping$|heartbeat"
    r"|commentary|analysis|^progress$"
)
"""Kinds of event whose text is no part of the reply, though it may be at `reply_path`."""
_OF_A_TOOL = re.compile(r"(?i)tool|function|mcp")
_KEEP_ALIVE = re.compile(r"(?i)\W*(ping|keep.?alive|heartbeat)?\W*")
_PING = re.compile(r"(?i)ping|keep.?alive|heartbeat")
_TELLING = frozenset({
    "error", "errors", "status", "success", "ok", "usage", "usageMetadata", "promptFeedback", "native_finish_reason",
    "response_metadata", "usage_metadata", "errorCode", "errorMessage", "eval_count",
    *FILTER_FLAGS, *REASON_FIELDS,
})  # fmt: skip
"""Nearly all events hold only text. Those with one of these fields get a closer reading."""
_ABOUT_THE_MODEL = ("model", "system_fingerprint", "prompt_eval_count", "eval_count")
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
        body = Body(chunks, content_type)
        if (events := self._events_of(body)) is None:
            return None
        stream = _Stream(self._config, sent, body)
        for event in events:
            stream.add(event)
        if stream.finish != "blocked":
            body.raise_for_stray_line()
        stream.needs_end |= body.ends_midway
        self._marks_ends |= stream.has_end
        if not stream.has_end and (stream.needs_end or self._marks_ends):
            raise broke_off()
        return stream.reply()

    def _events_of(self, body: Body) -> Iterable[Event] | None:
        if body.is_stream:
            return body.events()
        # Unless it is asked for server-sent events, Gemini streams one JSON array.
        path = wire.path_steps(self._config.reply_path or "choices")
        if path and not path[0].lstrip("-").isdigit() and body.content.lstrip().startswith(b"["):
            return [Event("message", body.content.decode(errors="replace"), 0.0)]
        return None


class _Stream:
    def __init__(self, config: ModelConfig, sent: Sequence[OpenAIMessage], body: Body) -> None:
        self._config, self._sent, self._body = config, sent, body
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
        self._deltas = Deltas()
        self._text_kind: str | None = None
        self._has_unread_call = False
        self._issued: dict[str, Any] = {}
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

    def add(self, arrived: Event) -> None:
        name, data, self._now = arrived
        self._last, self._count = data, self._count + 1
        event = parse(data)
        if (end := self._config.stream_end) is not None and (end == name or end in data):
            self._ended_at = self._count
        if isinstance(event, dict):
            self._add_object(str(event.get("type") or event.get("event") or name), name, event)
        elif isinstance(event, list) and event and all(isinstance(one, dict) for one in event) and self._path != []:
            self._add_array(name, event)
        elif _OF_A_TOOL.search(name):
            self._has_unread_call = True
        elif _ERROR.search(name):
            self._fail(event)
        elif data == "[DONE]" or _END.fullmatch(name) or (self._path != [] and _END.fullmatch(data)):
            self._end()
        elif self._path == []:
            if data != end and not _ASIDE.search(name):
                self._check_kind(name)
                self._say(event if isinstance(event, str) else data)
        elif (name == "message" or data.startswith("{")) and data != end and not _KEEP_ALIVE.fullmatch(data):
            raise CallFailed('an event is no JSON object (for plain text, set reply_path: "$")', data, transient=True)
        fields = event if isinstance(event, dict) else {}
        if not any(_PING.fullmatch(str(word)) for word in (name, data, fields.get("type"))):
            self._may_close = self._said_at < self._count or any(value is True for value in fields.values())

    def _add_array(self, name: str, events: list[dict[str, Any]]) -> None:
        if self._path and self._path[0].lstrip("-").isdigit():  # The path chooses one, as in `0.content`.
            chosen, _, is_found = wire.follow(self._path[:1], events)
            events = [{**chosen, self._path[0]: chosen}] if is_found else []
        for event in events:
            self._add_object(str(event.get("type") or event.get("event") or name), name, event)

    def _add_object(self, kind: str, name: str, event: dict[str, Any]) -> None:
        is_aside = is_of_a_tool = False
        if kind != "message" or name != "message":
            is_aside = bool(_ASIDE.search(kind) or _ASIDE.search(name))
            # A tool's failure or end is not the reply's: the agent may go on.
            is_of_a_tool = bool(_OF_A_TOOL.search(kind) or _OF_A_TOOL.search(name))
            if not is_of_a_tool:
                self._read_kind(kind, name, event)
        if "done" in event and not is_of_a_tool:
            self.needs_end = True
            if event.pop("done") is True:
                self._end()
        if self._path is None:
            envelopes = self._add_delta(event)
        else:
            envelopes = self._add_at_path(self._path, kind, event, is_aside=is_aside)
        if not self._issued:
            self._issued = issued_in([event, *envelopes])
        if MAY_HOLD_A_CALL.search(self._last) or is_call_type(name):
            self._look_for_call(kind, name, event, envelopes)
        for path, steps in self._list_paths.items():
            found, _, is_found = wire.follow(steps, event)
            if is_found and (is_aside or steps != self._path):
                self._lists.setdefault(path, []).extend(found if isinstance(found, list) else filter(None, [found]))
        if "trajectory" in event and not self._config.trajectory_path and is_trajectory(event["trajectory"]):
            self._lists.setdefault("trajectory", []).extend(event["trajectory"])
        for part in () if is_of_a_tool else (event, *envelopes):
            for key in _TELLING.intersection(part) if isinstance(part, dict) else ():
                if part[key] is not None:
                    return self._read_closely(event, envelopes)
        return None

    def _add_at_path(self, path: list[str], kind: str, event: dict[str, Any], *, is_aside: bool) -> list[Any]:
        """Gives the objects on the way to the text."""
        piece, envelopes, is_found = wire.follow_to_parts(path, event)
        self.needs_end |= path[:1] in (["choices"], ["candidates"])
        if len(envelopes) < len(path) and is_found:
            piece = piece["content"]
        labels = list(own_shapes.labels(envelopes))
        if self._pieces and own_shapes.replaces_text(kind, envelopes) and not is_aside:
            raise self._cannot_read("text that replaces earlier text")
        if is_aside or any(map(_ASIDE.search, labels)) or not is_found:
            return envelopes
        if piece and own_shapes.is_of_another_speaker(envelopes):
            raise self._cannot_read("the prompt or a tool's result among its text")
        if self.has_end and piece == "".join(self._pieces):  # Some streams close with the whole text again.
            return envelopes
        if piece:
            self._check_kind(kind)
        self._add_content(piece)
        return envelopes

    def _check_kind(self, kind: str) -> None:
        """Another kind of event may add to the text, repeat it, or be about something else."""
        if self._text_kind not in (None, kind):
            raise self._cannot_read("text in two kinds of event")
        self._text_kind = kind

    def _look_for_call(self, kind: str, name: str, event: dict[str, Any], envelopes: list[Any]) -> None:
        """Reads the calls of a message beside its text, as Ollama and LangServe send them, and notes any other."""
        if self._path is None and envelopes:
            return
        read = [wire.follow(steps, event)[0] for steps in self._list_paths.values()]
        read.append(wire.follow_to_parts(self._path or [], event)[0] if self._path else None)
        if isinstance(read[-1], dict):
            read.append(read[-1].get("content"))
        message = envelopes[-1] if envelopes and isinstance(envelopes[-1], dict) else {}
        pieces = message.get("tool_call_chunks") or message.get("tool_calls")
        is_list_of_calls = isinstance(pieces, list) and all(isinstance(one, dict) for one in pieces)
        if is_list_of_calls and not self._config.trajectory_path:
            for piece in pieces or ():
                self._deltas.add_call(piece if "index" in piece else read_call(piece).as_openai() | {"index": object()})
            read.append(message)
        if is_call_type(name) or own_shapes.holds_a_call(event, read):
            self._has_unread_call = True

    def _cannot_read(self, what: str, otherwise: str = USE_PYTHON) -> Exception:
        return own_shapes.cannot_read(what, self._body.content.decode(errors="replace"), otherwise)

    def _read_kind(self, kind: str, name: str, event: dict[str, Any]) -> None:
        self.needs_end |= kind in _OPENERS
        if kind in ("response.completed", "response.incomplete", "response.failed"):
            self._response = response = event.get("response") or {}
            self._is_found = True
            self._read_closely(response, [])
            self._end()
        elif _ERROR.search(kind) or _ERROR.search(name):
            self._fail(event)
        elif _END.fullmatch(kind) or _END.fullmatch(name):
            self._read_closely(event, [event.get(key) for key in ("data", "payload", "result")])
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
                        self._deltas.add_call(piece)
                        self._first_token = self._now if self._first_token is None else self._first_token
                    if function := delta.get("function_call"):
                        self._deltas.add_call({"function": function})
                    self._deltas.add_reasoning(delta)
                    return [choice]
        except (TypeError, AttributeError):
            raise CallFailed("an event's choices are not in OpenAI's shape", self._last) from None
        return []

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
        self._about |= {key: event[key] for key in _ABOUT_THE_MODEL if event.get(key)}
        if isinstance(usage := event.get("usage") or event.get("usageMetadata") or event.get("usage_metadata"), dict):
            self._about["usage"] = self._about.get("usage", {}) | usage

    def _fail(self, event: Any) -> None:
        raise_unless_blocked(None, {"error": event or "error"}, self._sent)
        self.finish = "blocked"
        self._end()

    def _end(self) -> None:
        if self._config.stream_end is None or self.finish == "blocked":
            self._ended_at = self._count

    def reply(self) -> Reply:
        trajectory = self._lists.get(self._config.trajectory_path or "trajectory", [])
        if not self._is_found and self.finish == "complete":
            wanted = f"reply_path {self._config.reply_path}" if self._path else "choices"
            mend = own_shapes.advice(self._body.content.decode(errors="replace")) or "for another shape, set reply_path"
            raise CallFailed(f"no event of the stream has {wanted} ({mend})", self._last, transient=True)
        if self._response and ("output" in self._response or self._path is None):
            reply = wire.read_completion(self._response, self.finish)
        elif self._has_unread_call and not trajectory:
            raise self._cannot_read("a tool call", USE_TRAJECTORY_PATH)
        elif self._path is not None and own_shapes.repeats_text(self._pieces):
            raise self._cannot_read("text that is repeated in later events")
        else:
            with reading("the stream", self._last):
                parts = (Text(joined(self._pieces)), *self._other_parts, *self._deltas.calls())
            reply = wire.reply_of(Message("assistant", parts, self._deltas.reasoning), self._about, self.finish)
        if (context := self._lists.get(self._config.context_path or "")) is not None:
            reply = replace(reply, context=tuple(dict.fromkeys(wire.passages(context))))
        reply = wire.with_trajectory(reply, trajectory, self._sent)
        return replace(reply, first_token=self._first_token, stream_end=self.ending, issued=self._issued or None)
