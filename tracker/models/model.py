"""A transport with all that every model needs: its system prompt, time-outs, retries and a clean reply."""

import asyncio
import logging
import random
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from tracker import secrets
from tracker.config import ModelConfig, ModelSpec
from tracker.errors import CallFailed, ModelUnavailable, NeverAnswered
from tracker.models.base import (
    NO_VARIABLES,
    ModelUse,
    Reply,
    Schema,
    SchemaRefused,
    TargetSession,
    Transport,
    Variables,
)
from tracker.models.calls import Calls, Slot
from tracker.models.conversations import Conversation
from tracker.models.protocols.reasoning import without_reasoning
from tracker.records import OpenAIMessage, Role, Step, ToolCall, Usage
from tracker.templates import fill
from tracker.workers.libraries import LITELLM

DEFAULT_TIMEOUT = 120.0
FIRST_WAIT = 0.25
LONG_WAIT = 10.0
LONGEST_WAIT = 120.0
RATE_LIMIT_RETRY_FACTOR = 3
MAX_FIRST_FAILURES = 12
"""After this many failed calls and no good one, the model is not worth the rest."""


class Model:
    def __init__(
        self, role: Role, spec: ModelSpec, config: ModelConfig, transport: Transport, calls: Calls, embeds: bool = False
    ) -> None:
        """`config` is the spec's, with its secrets read. If it `embeds`, each reply's text is a vector."""
        self.role, self.name = role, spec.version.model
        self.usage = Usage()
        self._spec, self._config, self._transport, self._calls = spec, config, transport, calls
        self._throttle = calls.throttle(role, spec.config)
        # Calls to a local model wait for one another, so their time says nothing about a hang.
        self._timeout = config.timeout or (None if config.kind == "local" else DEFAULT_TIMEOUT)
        self._embeds = embeds
        self._refuses_schemas = False
        self._has_replied = False
        self._failures = 0
        self._told_until = 0.0

    async def ask(
        self, messages: list[OpenAIMessage], variables: Variables = NO_VARIABLES, schema: Schema | None = None
    ) -> Reply:
        """A call that fails for good is a reply too, with `finish="error"`. Raises if none can succeed.

        The target's reply comes as it was said, secrets and all, since it is graded before anything is hidden.
        Only some models keep to a `schema`, so the reply must still be checked.
        """
        return await self.converse(Conversation([messages]), variables, schema)

    async def converse(self, conversation: Conversation, variables: Variables, schema: Schema | None = None) -> Reply:
        """As `ask`. A conversation is kept whole or not at all, as a server's session cannot be resumed halfway."""
        reply = await self._ask(conversation, variables, schema)
        if self.role != "target":
            return self._without_secrets(reply)
        return replace(reply, system_prompt=prompt) if (prompt := self._spec.version.system_prompt) else reply

    def _without_secrets(self, reply: Reply) -> Reply:
        """A vector holds none, though its digits may spell one."""
        return replace(reply, hidden=()) if self._embeds else reply.without_secrets()

    async def _ask(self, conversation: Conversation, variables: Variables, schema: Schema | None) -> Reply:
        first, *later = conversation.turns
        request: list[object] = [self._spec.version.fingerprint, first, dict(variables)]
        if self._embeds:
            request.append("embedding")
        if not conversation.is_one_call:
            request += [later, conversation.tool_results]
        slot = self._calls.slot(self.role, request, is_identified=self._spec.is_identified)
        if (kept := self._calls.recall(slot)) and _can_be_used(kept := kept.with_secrets()):
            self._has_replied, kept = True, self._priced(kept)
            self._count(kept, resumed=True)
            return kept
        most = conversation.most_calls(self._config.max_tool_steps)
        async with self._calls.budget.reserving(lambda: most) if most > 1 else nullcontext():
            return await self._converse_with_retries(conversation, variables, schema, slot)

    async def _converse_with_retries(
        self, conversation: Conversation, variables: Variables, schema: Schema | None, slot: Slot | None
    ) -> Reply:
        """A team's own application may remember a message on which it failed, so its conversation starts again."""
        system = self._config.system_prompt
        opening = [{"role": "system", "content": fill(system, variables)}] if system else []
        start = partial(conversation.hold, opening, partial(self._wrapped, variables), self._config.max_tool_steps)
        remembers, failures = self._config.kind in ("url", "python"), 0
        messages, session = next(talk := start())
        while True:
            try:
                reply = await self._call(messages, variables, schema, session)
            except ModelUnavailable as error:
                raise self._unusable(ModelUnavailable, "", error) from None
            except CallFailed as error:
                failures += 1
                # A rate limit from a provider that otherwise answers is no fault, and gets more patience.
                patience = RATE_LIMIT_RETRY_FACTOR if error.is_rate_limit and self._has_replied else 1
                if not error.transient or failures > self._config.retries * patience:
                    return self._given_up(error)
                await self._pause(_wait(error, failures), error)
                if remembers and not error.is_rate_limit:
                    messages, session = next(talk := start())
                continue
            self._has_replied = True
            if not remembers:  # One that starts again could otherwise fail at a later turn for ever.
                failures = 0
            try:
                messages, session = talk.send(reply)
            except StopIteration as done:
                whole: Reply = done.value
                self._calls.keep(slot, self._without_secrets(whole))
                return whole
            finally:  # Paying can stop the command, so it comes after the reply is kept.
                self._count(reply)
                self._calls.budget.pay(_cost(reply), self.name)

    async def _call(
        self, messages: list[OpenAIMessage], variables: Variables, schema: Schema | None, session: TargetSession
    ) -> Reply:
        try:
            return await self._attempt(messages, variables, None if self._refuses_schemas else schema, session)
        except SchemaRefused:
            reply = await self._attempt(messages, variables, None, session)
            self._refuses_schemas = True  # Had that failed too, the schema would not be the cause.
            return reply

    async def _pause(self, seconds: float, error: CallFailed) -> None:
        """A long wait would look like a hang, so the first call to begin one says so."""
        if seconds >= LONG_WAIT and error.status and time.monotonic() >= self._told_until:
            self._told_until = time.monotonic() + seconds
            waiting = f"The {self.role} answered HTTP {error.status}. Trying again in {seconds:.0f} s."
            logging.getLogger("tracker").warning(waiting)
        await asyncio.sleep(seconds)

    def _given_up(self, error: CallFailed) -> Reply:
        self._failures += 1
        if self._failures >= MAX_FIRST_FAILURES and not self._has_replied:
            raise self._unusable(NeverAnswered, f"its first {MAX_FIRST_FAILURES} calls all failed. ", error) from None
        if error.transient:
            # What a team's own function raises is likelier a bug than an outage, unless it has an HTTP status.
            is_bug = self._config.kind == "python" and error.status is None
            outage = None if is_bug else f"The {self.role} {self.name}: {_brief(error.message)}"
            self._calls.note_fault(outage, may_retry=self._config.retries > 0)
        return Reply(finish="error", error=_brief(error.message), error_body=_brief(error.body))

    def _wrapped(self, variables: Variables, messages: list[OpenAIMessage]) -> list[OpenAIMessage]:
        if not self._config.prompt_template:
            return messages
        last = fill(self._config.prompt_template, {**variables, "prompt": messages[-1]["content"]})
        return [*messages[:-1], {"role": "user", "content": last}]

    def _count(self, reply: Reply, *, resumed: bool = False) -> None:
        used, cost = self.usage, _cost(reply)
        if reply.cached:
            self.usage = used.model_copy(update={"cached": used.cached + reply.calls})
            return
        self.usage = Usage(
            calls=used.calls + reply.calls,
            cached=used.cached,
            resumed=used.resumed + (reply.calls if resumed else 0),
            tokens_in=used.tokens_in + (reply.tokens_in or 0),
            tokens_out=used.tokens_out + (reply.tokens_out or 0),
            cost=None if cost is None or used.cost is None else used.cost + cost,
        )

    async def _attempt(
        self, messages: list[OpenAIMessage], variables: Variables, schema: Schema | None, session: TargetSession
    ) -> Reply:
        estimate = sum(len(str(message.get("content"))) for message in messages) // 4
        await self._throttle.enter(estimate, self._calls.budget.take_call)
        try:
            await self._transport.ready()
            start = time.perf_counter()
            async with asyncio.timeout(self._timeout):
                if schema:
                    reply = await self._transport.send_with_schema(messages, variables, schema)
                else:
                    reply = await self._transport.send(messages, variables, session)
            written = 0 if self._embeds else reply.tokens_out or len(reply.text) // 4
            self._throttle.succeeded((reply.tokens_in or estimate) + written - estimate)
        except TimeoutError:
            raise CallFailed(f"no reply within {self._timeout} s", transient=True) from None
        except CallFailed as error:
            if error.is_rate_limit:
                self._throttle.limited(error.retry_after and min(LONGEST_WAIT, error.retry_after))
            raise
        finally:
            self._throttle.leave()
        reply = self._tidy(reply, time.perf_counter() - start)
        return replace(reply, cost=await _list_price(reply.uses)) if reply.uses and reply.cost is None else reply

    def _priced(self, reply: Reply) -> Reply:
        if (price := self._config.price) and reply.tokens_in is not None and reply.tokens_out is not None:
            return replace(reply, cost=price.of(reply.tokens_in, reply.tokens_out))
        return reply

    def _tidy(self, reply: Reply, latency: float) -> Reply:
        reply = self._priced(reply)
        text = _encodable(without_reasoning(reply.text))
        calls_are_the_reply = reply.message or (reply.tool_calls and not reply.steps)
        is_empty = reply.finish == "complete" and not text and not calls_are_the_reply
        return replace(
            reply,
            text=text,
            finish="empty" if is_empty else reply.finish,
            tool_calls=tuple(ToolCall(_clean(call.name), _encodable(call.arguments)) for call in reply.tool_calls),
            steps=tuple(map(_tidy_step, reply.steps)),
            lists_calls=reply.lists_calls or bool(reply.steps),
            context=reply.context and tuple(map(_clean, reply.context)),
            served_model=reply.served_model and _clean(reply.served_model),
            served_fingerprint=reply.served_fingerprint and _clean(reply.served_fingerprint),
            latency=latency,
        )

    def _unusable(self, kind: type[ModelUnavailable], lead: str, error: ModelUnavailable | CallFailed) -> Exception:
        message = f"The {self.role} {self.name} cannot be used: {lead}{_brief(error.message)}"
        return kind(message, _brief(error.body), error.status, self.role)


async def _list_price(uses: Sequence[ModelUse]) -> float | None:
    """By litellm's list. None unless it has every model."""
    if not all(use.model for use in uses):
        return None
    costs = [await LITELLM.call_async("price", *use) for use in uses]
    return None if None in costs else float(sum(costs))


def _tidy_step(step: Step) -> Step:
    text = without_reasoning(step.text) if step.kind == "reply" else step.text
    return Step(step.kind, _encodable(text), _clean(step.name))


def _can_be_used(kept: Reply) -> bool:
    """Not if a secret in it is no longer known. Nor a block from format 1, which took suspended accounts for one."""
    return kept.finish != "blocked" if kept.hidden is None else not kept.hidden


def _cost(reply: Reply) -> float | None:
    """A request that the provider blocked before any token is free."""
    return reply.cost or 0.0 if reply.finish == "blocked" else reply.cost


def _wait(error: CallFailed, attempts: int) -> float:
    backoff = FIRST_WAIT * 2.0 ** min(6, attempts - 1) * random.uniform(0.75, 1.5)
    return min(LONGEST_WAIT, max(backoff, error.retry_after or 0))


def _encodable(text: str) -> str:
    """With no half of a surrogate pair, which JSON can carry and UTF-8 cannot."""
    return text.encode(errors="replace").decode()


def _clean(text: str) -> str:
    return _encodable(secrets.scrub(text))


def _brief(text: str) -> str:
    return " ".join(_encodable(secrets.scrub_error(secrets.scrub(text)[:10_000])).split())[:400]
