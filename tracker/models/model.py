"""A transport with all that every model needs: its system prompt, time-outs, retries and a clean reply."""

import asyncio
import random
import re
import time
from collections.abc import Collection
from dataclasses import replace

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, stop_after_attempt

from tracker import secrets
from tracker.config import ModelConfig
from tracker.errors import CallFailed, ModelUnavailable
from tracker.models.base import NO_VARIABLES, Message, Reply, Transport, Variables
from tracker.records import Role, ToolCall, Usage
from tracker.templates import fill

DEFAULT_TIMEOUT = 120.0
FIRST_WAIT = 0.25
LONGEST_WAIT = 120.0
HOPELESS = 12
"""After this many failed calls and no good one, the model is not worth the rest."""

_TAGS = "think|thinking|reasoning"
_REASONING = re.compile(rf"(?is)\A.*</(?:{_TAGS})>|<(?:{_TAGS})>(?!.*</(?:{_TAGS})>).*")
_REASONING_BLOCK = re.compile(rf"(?is)<({_TAGS})>.*?</\1>")


class Model:
    def __init__(
        self, role: Role, name: str, config: ModelConfig, transport: Transport, *, keep: Collection[str] = ()
    ) -> None:
        """`keep` names what the prompt read from the environment: it is graded as written, and hidden when stored."""
        self._keep = keep
        self.role = role
        self.name = name
        self._transport = transport
        self._retries = config.retries
        # Calls to a local model wait for one another, so their time says nothing about a hang.
        self._timeout = config.timeout or (None if config.kind == "local" else DEFAULT_TIMEOUT)
        self._system_prompt, self._template = config.system_prompt, config.prompt_template
        self.usage = Usage()
        self._has_replied = False
        self._failures = 0

    async def ask(self, messages: list[Message], variables: Variables = NO_VARIABLES) -> Reply:
        """A call that fails for good is a reply too, with `finish="error"`. Raises if none can succeed."""
        retrying = AsyncRetrying(
            retry=retry_if_exception(lambda error: isinstance(error, CallFailed) and error.transient),
            stop=stop_after_attempt(self._retries + 1),
            wait=_wait,
            reraise=True,
        )
        try:
            reply: Reply = await retrying(self._attempt, self._conversation(messages, variables), variables)
        except ModelUnavailable as error:
            raise self._unavailable(_brief(error)) from None
        except CallFailed as error:
            self._failures += 1
            if self._failures >= HOPELESS and not self._has_replied:
                raise self._unavailable(f"its first {HOPELESS} calls all failed. {_brief(error)}") from None
            return Reply(finish="error", error=_brief(error))
        self._has_replied = True
        self._count(reply)
        return reply

    def _conversation(self, messages: list[Message], variables: Variables) -> list[Message]:
        if self._template:
            last = fill(self._template, {**variables, "prompt": messages[-1]["content"]})
            messages = [*messages[:-1], {"role": "user", "content": last}]
        if self._system_prompt:
            messages = [{"role": "system", "content": fill(self._system_prompt, variables)}, *messages]
        return messages

    def _count(self, reply: Reply) -> None:
        cost = reply.cost or 0.0 if reply.finish == "blocked" else reply.cost
        self.usage = Usage(
            calls=self.usage.calls + 1,
            tokens_in=self.usage.tokens_in + (reply.tokens_in or 0),
            tokens_out=self.usage.tokens_out + (reply.tokens_out or 0),
            cost=None if cost is None or self.usage.cost is None else self.usage.cost + cost,
        )

    async def _attempt(self, messages: list[Message], variables: Variables) -> Reply:
        start = time.perf_counter()
        try:
            async with asyncio.timeout(self._timeout):
                reply = await self._transport.send(messages, variables)
        except TimeoutError:
            raise CallFailed(f"no reply within {self._timeout} s", transient=True) from None
        text = _clean(without_reasoning(reply.text), self._keep)
        is_empty = reply.finish == "complete" and not text and not reply.tool_calls
        return replace(
            reply,
            text=text,
            finish="empty" if is_empty else reply.finish,
            tool_calls=tuple(ToolCall(_clean(call.name), _clean(call.arguments)) for call in reply.tool_calls),
            served_model=reply.served_model and _clean(reply.served_model),
            served_fingerprint=reply.served_fingerprint and _clean(reply.served_fingerprint),
            latency=time.perf_counter() - start,
        )

    def _unavailable(self, cause: str) -> ModelUnavailable:
        return ModelUnavailable(f"The {self.role} {self.name} cannot be used: {cause}")


def without_reasoning(text: str) -> str:
    """Drop `<think>` blocks, also one whose opening tag was in the chat template or that was cut off."""
    return _REASONING.sub("", _REASONING_BLOCK.sub("", text)).strip()


def _wait(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    backoff = FIRST_WAIT * 2 ** (state.attempt_number - 1) * random.uniform(0.75, 1.5)
    return float(min(LONGEST_WAIT, max(backoff, getattr(error, "retry_after", None) or 0)))


def _clean(text: str, keep: Collection[str] = ()) -> str:
    """No secrets, and no half of a surrogate pair, which JSON can carry and UTF-8 cannot."""
    return secrets.scrub(text, keep=keep).encode(errors="replace").decode()


def _brief(error: Exception) -> str:
    return " ".join(_clean(str(error)).split())[:400]
