"""The one seam between the tracker and any model."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, Protocol

from pydantic import TypeAdapter

from tracker import secrets
from tracker.errors import CallFailed
from tracker.records import Finish, Hidden, OpenAIMessage, Step, ToolCall

Variables = Mapping[str, str]
"""A case's own values, such as retrieved context, for a request template or a function's parameters."""
NO_VARIABLES: Variables = MappingProxyType({})

StreamEnd = Literal["nothing", "event", "marker"]
"""What came after a stream's text, from the least sign that it was whole to the surest."""

Schema = dict[str, Any]
"""A strict JSON schema: an object whose keys are all required, with no others allowed."""


@dataclass(frozen=True, slots=True)
class TargetSession:
    """What lets a target know that calls belong to one conversation."""

    id: str = ""
    seen: int = 0
    """How many of the messages it has had, or has written, in earlier calls."""
    cookies: Mapping[str, str] = field(default_factory=dict)
    issued: Mapping[str, str] = field(default_factory=dict)
    """The ids that the server gave the conversation, by the names of their fields."""

    def name(self, variables: Variables) -> str:
        """The value of `{{session}}`. A case's own variable wins."""
        return variables.get("session") or self.id

    def can_replace(self, messages: list[OpenAIMessage]) -> bool:
        """Whether a target that remembers needs no more than the last message."""
        return [one["role"] for one in messages[self.seen :] if one["role"] != "system"] == ["user"]


NO_SESSION = TargetSession()


def system_text(messages: list[OpenAIMessage]) -> str:
    """The target's system prompt with its variables filled in, and any that the case adds."""
    return "\n\n".join(str(message["content"]) for message in messages if message["role"] == "system")


class ModelUse(NamedTuple):
    """One call that an agent made to a model."""

    model: str | None
    tokens_in: int
    tokens_out: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    """What came back from one call, or from all those of a conversation."""

    text: str = ""
    finish: Finish = "complete"
    tool_calls: tuple[ToolCall, ...] = ()
    steps: tuple[Step, ...] = ()
    lists_calls: bool = False
    """Whether it came with a list of its tool calls, even an empty one."""
    context: tuple[str, ...] | None = None
    """What the application retrieved, if it said."""
    hidden: tuple[Hidden, ...] | None = None
    """The secrets that have stand-ins. None if that was not recorded."""
    error: str | None = None
    error_body: str = ""
    """What the server or the code said with the error. It can quote the prompt."""
    served_model: str | None = None
    served_fingerprint: str | None = None
    tokens_in: int | None = None
    tokens_out: int | None = None
    cost: float | None = None
    latency: float | None = None
    first_token: float | None = None
    stream_end: StreamEnd | None = None
    calls: int = 1
    cached: bool = False
    message: OpenAIMessage | None = None
    """If it waits for the results of its tool calls, the message to send back with them. It is never stored."""
    cookies: Mapping[str, str] | None = None
    """Those that it set. They are never stored."""
    issued: Mapping[str, str] | None = None
    """The ids that the server gave the conversation. They are never stored."""
    reasoning: Mapping[str, Any] | None = None
    """In the provider's own form, for the next request. It is never stored."""
    uses: tuple[ModelUse, ...] = ()
    """An agent's own calls, from which its cost is found. They are never stored."""
    system_prompt: str | None = None
    """Its version's, which only a grader is given."""

    @property
    def own_text(self) -> str:
        """Its text, but of a function's whole dict, not the fields that say what it retrieved and what it did."""
        if (self.context or self.steps) and self.text.startswith("{"):
            with suppress(ValueError, RecursionError):
                fields = json.loads(self.text)
                own = {name: value for name, value in fields.items() if name not in ("context", "trajectory")}
                return json.dumps(own, ensure_ascii=False) if own != fields else self.text
        return self.text

    def without_secrets(self) -> "Reply":
        """As a judge, a cache or a store may have it."""
        if self.hidden:
            return self
        texts, places = zip(*map(secrets.hide, self._parts()), strict=True)
        clean = replace(self, context=tuple(map(secrets.scrub, self.context))) if self.context else self
        return clean._with(texts, tuple(Hidden(part, *place) for part, some in enumerate(places) for place in some))

    def with_secrets(self) -> "Reply":
        """As it was said, for the local graders. It stays as it is if a secret is no longer known."""
        if self.hidden is None:
            return self._with([*map(secrets.reveal_references, self._parts())], None)
        texts = [
            secrets.reveal(text, [(one.start, one.length) for one in self.hidden if one.part == part])
            for part, text in enumerate(self._parts())
        ]
        return self if None in texts else self._with([text or "" for text in texts], ())

    def _parts(self) -> list[str]:
        return [self.text, *(call.arguments for call in self.tool_calls), *(step.text for step in self.steps)]

    def _with(self, parts: Sequence[str], hidden: tuple[Hidden, ...] | None) -> "Reply":
        if hidden == self.hidden and list(parts) == self._parts():
            return self
        texts = iter(parts[1:])
        calls = tuple(ToolCall(call.name, next(texts)) for call in self.tool_calls)
        steps = tuple(Step(step.kind, next(texts), step.name) for step in self.steps)
        return replace(self, text=parts[0], tool_calls=calls, steps=steps, hidden=hidden)


REPLY = TypeAdapter(Reply)


class SchemaRefused(CallFailed):
    """The provider rejected a request that had a schema. It may take the same request without."""


class Transport(Protocol):
    """Makes one attempt at one call. Raises `CallFailed` or `ModelUnavailable`, and never retries."""

    async def ready(self) -> None:
        """Start again whatever has ended. This wait is no part of a call's latency or its time-out."""
        return

    async def send(
        self, messages: list[OpenAIMessage], variables: Variables = NO_VARIABLES, session: TargetSession = NO_SESSION
    ) -> Reply: ...

    async def send_with_schema(self, messages: list[OpenAIMessage], variables: Variables, schema: Schema) -> Reply:
        """Ask for JSON of this shape, if the model has structured output. May raise `SchemaRefused`."""
        return await self.send(messages, variables)

    async def close(self) -> None:
        return
