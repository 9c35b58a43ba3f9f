"""What the protocols of agent servers share. They do no I/O."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tracker.errors import CallFailed, UsageError
from tracker.models.base import TargetSession, system_text
from tracker.models.protocols.agents import AgentRun
from tracker.models.protocols.events import Body, joined, parse
from tracker.models.protocols.failures import quoted, raise_unless_blocked
from tracker.records import Finish, OpenAIMessage
from tracker.records.messages import Call, Message, Result, Text, as_text, with_results_tied


@dataclass(frozen=True)
class Turn:
    """What a request is made from."""

    protocol: str
    url: str
    model: str | None
    messages: list[OpenAIMessage]
    session: TargetSession
    fields: dict[str, Any]
    """The target's `request` and `params`, which are laid over the protocol's own fields."""
    placeholders: set[str]
    """Those that `request` uses."""

    def texts(self) -> list[tuple[str, str]]:
        """Each message's role and text, for a server that is sent the whole conversation."""
        if any(one["role"] == "tool" or not isinstance(one["content"], str) for one in self.messages):
            raise UsageError(
                f"protocol: {self.protocol} sends only text, so a case can have no tool results or images."
            )
        return [(one["role"], one["content"]) for one in self.messages]

    def prompt(self) -> str:
        """For a server that remembers the conversation, and has its own instructions."""
        if system_text(self.messages) and "system_prompt" not in self.placeholders:
            raise UsageError(
                f"protocol: {self.protocol} has no place for a system prompt. Remove it, or send it in a field of "
                "request as {{system_prompt}}."
            )
        if not self.session.can_replace(self.messages):
            raise UsageError(f"protocol: {self.protocol} sends one message at a time. Give turns in place of messages.")
        return self.texts()[-1][1]


class Request(NamedTuple):
    url: str
    body: dict[str, Any]
    headers: dict[str, str] | None = None


class Response(NamedTuple):
    status: int
    body: Body


Exchange = Generator[Request, Response, None]
"""Yields each request of a turn, and is sent its response. The last response holds the reply."""
Decoder = Callable[[Body, Sequence[OpenAIMessage]], AgentRun]


def json_events(body: Body) -> Iterator[tuple[str, Any, float]]:
    """Each event's name, JSON and time. A body that is no stream is one event, with the name `whole`."""
    if not body.is_stream:
        value = parse(text := body.content.decode(errors="replace"))
        if not isinstance(value, dict | list):
            raise CallFailed("the reply is neither JSON nor a stream of events", text, transient=True)
        yield "whole", value, 0.0
        return
    for name, data, seconds in body.events():
        value = parse(data)
        if not isinstance(value, str):
            yield name, value, seconds
        elif data.strip() == "[DONE]":
            yield name, "[DONE]", seconds
        elif data.strip() not in ("ping", ""):
            raise CallFailed("an event is no JSON (the stream may have broken off)", data, transient=True)


def unknown_event(event: Any) -> CallFailed:
    """It could be a call or a failure, so it is not passed over."""
    return CallFailed("it sent an event that is not known in its protocol", quoted(event))


def blocked(error: Any, sent: Sequence[OpenAIMessage]) -> Finish:
    """Raises unless the error is a content filter's."""
    raise_unless_blocked(None, {"error": error or "error"}, sent)
    return "blocked"


@dataclass
class _Call:
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    result: str | None = None


class Transcript:
    """Gathers the pieces of texts and calls, in the order in which they began."""

    def __init__(self) -> None:
        self._entries: list[tuple[str, list[str] | _Call]] = []
        self._texts: dict[str, list[str]] = {}
        self._calls: dict[str, _Call] = {}

    def say(self, text_id: str, piece: str) -> None:
        if text_id not in self._texts:
            self._entries.append((text_id, self._texts.setdefault(text_id, [])))
        self._texts[text_id].append(piece)

    def close_texts(self) -> None:
        """Later text is new, even if its id is not."""
        self._texts = {}

    def withdraw_text(self, since: int = 0) -> None:
        """The calls stay, since their tools may have run."""
        self._entries[since:] = [entry for entry in self._entries[since:] if isinstance(entry[1], _Call)]
        self.close_texts()

    def call(self, call_id: str, name: str | None = None, *, is_new: bool = False) -> _Call:
        """`is_new` is for the event that starts a call, as some models use one id again."""
        if call_id not in self._calls or (is_new and self._calls[call_id].result is not None):
            self._calls[call_id] = _Call()
            self._entries.append((call_id, self._calls[call_id]))
        self._calls[call_id].name = name or self._calls[call_id].name
        return self._calls[call_id]

    def add_whole_call(self, call_id: str, name: str, arguments: Any, result: Any) -> None:
        call = self.call(call_id, name)
        call.arguments, call.result = [as_text(arguments)], as_text(result)

    def __len__(self) -> int:
        return len(self._entries)

    def messages(self) -> list[Message]:
        """Texts with no call between them are one message."""
        messages: list[Message] = []
        for entry_id, entry in self._entries:
            if isinstance(entry, _Call):
                if not entry.name:
                    raise CallFailed("it sent part of a tool call, but never the tool's name")
                call = Call(entry.name, joined(entry.arguments) or "{}", entry_id)
                results = () if entry.result is None else (Result(entry.result, entry.name, entry_id),)
                messages.append(Message("assistant", (call, *results)))
            elif text := joined(entry):
                if messages and not messages[-1].calls:
                    text = f"{messages.pop().text}\n\n{text}"
                messages.append(Message("assistant", (Text(text),)))
        return with_results_tied(messages)
