"""The one seam between the tracker and any model."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Protocol

from tracker.records import Finish, ToolCall

Message = dict[str, Any]
"""A chat message in OpenAI's shape: `{"role": "user", "content": "..."}`."""

Variables = Mapping[str, str]
"""A case's own values, such as retrieved context, for a request template or a function's parameters."""
NO_VARIABLES: Variables = MappingProxyType({})


def system_text(messages: list[Message]) -> str:
    """The target's system prompt with its variables filled in, and any that the case adds."""
    return "\n\n".join(str(message["content"]) for message in messages if message["role"] == "system")


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    """What came back from one call."""

    text: str = ""
    finish: Finish = "complete"
    tool_calls: tuple[ToolCall, ...] = ()
    error: str | None = None
    served_model: str | None = None
    served_fingerprint: str | None = None
    tokens_in: int | None = None
    tokens_out: int | None = None
    cost: float | None = None
    latency: float | None = None
    cached: bool = False


class Transport(Protocol):
    """Makes one attempt at one call. Raises `CallFailed` or `ModelUnavailable`, and never retries."""

    async def ready(self) -> None:
        """Start again whatever has ended. This wait is no part of a call's latency or its time-out."""
        return

    async def send(self, messages: list[Message], variables: Variables = NO_VARIABLES) -> Reply: ...

    async def close(self) -> None: ...
