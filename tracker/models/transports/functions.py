"""A Python function as a model."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from tracker.config import ModelConfig
from tracker.errors import CallFailed, UsageError
from tracker.models.base import NO_SESSION, NO_VARIABLES, Reply, TargetSession, Transport, Variables, system_text
from tracker.models.protocols import wire
from tracker.models.protocols.failures import parse_body
from tracker.records import OpenAIMessage
from tracker.workers.client import Reads
from tracker.workers.functions import Function, IdleWorkers

_USE_ASYNC = " (threads cannot share an async client; use async def and await, in place of run_sync or asyncio.run)"


class PythonTransport(Transport):
    """Gives the function the conversation if its first parameter asks for one, and otherwise the prompt."""

    def __init__(
        self, config: ModelConfig, root: Path, on_reads: Callable[[Reads], None] | None, idle: IdleWorkers | None
    ) -> None:
        self._config = config
        self._function = Function(config.python or "", root, config.interpreter, config.function, on_reads, idle)

    async def ready(self) -> None:
        await self._function.parameters()

    async def send(
        self, messages: list[OpenAIMessage], variables: Variables = NO_VARIABLES, session: TargetSession = NO_SESSION
    ) -> Reply:
        parameters = await self._function.parameters()
        argument, keywords = self._arguments(parameters, messages, session)
        offered = {**variables, "session": session.name(variables), "variables": dict(variables)}
        keywords = {
            name: offered[key] for name in list(parameters)[1:] for key in (name.lower(), name) if key in offered
        } | keywords
        outcome = await self._function.call(argument, **keywords)
        if "run" in outcome:
            return wire.read_reply(outcome["run"], self._config, messages)
        if "status" in outcome:  # An SDK's error inside the team's code.
            body = {
                "message": f"{outcome['error']}: {outcome['message']}",
                "code": outcome["code"],
                "detail": parse_body(outcome["body"]),
            }
            known = {name: value for name, value in body.items() if value}
            return wire.read_failure(outcome["status"], known, outcome["headers"], messages)
        if "error" in outcome:
            mend = _USE_ASYNC if "bound to a different event loop" in outcome["message"] else ""
            raise CallFailed(outcome["error"] + mend, outcome["message"], transient="too_large" not in outcome)
        return wire.read_reply(outcome["result"], self._config, messages)

    def _arguments(
        self, parameters: dict[str, str], messages: list[OpenAIMessage], session: TargetSession
    ) -> tuple[Any, dict[str, Any]]:
        name = self._function.reference
        if not parameters:
            raise UsageError(f"{name} should take the prompt, or `messages`, as its first parameter.")
        first, annotation = next(iter(parameters.items()))
        keywords = dict(self._config.params)
        if "tools" in keywords and not parameters.keys() & {"tools", "**"}:
            raise UsageError(f"{name} would never see the tools. Let it take `tools`, or remove them.")
        if (system := system_text(messages)) and "system_prompt" in parameters:
            keywords["system_prompt"] = system
        if first in ("messages", "msgs", "conversation") or "list" in annotation.lower():
            return messages, keywords
        if system and "system_prompt" not in keywords:
            raise UsageError(f"{name} would never see the system prompt. Let it take `messages` or `system_prompt`.")
        if not session.can_replace(messages):
            raise UsageError(f"This suite sends conversations, so {name} should take `messages`.")
        if session.seen and "session" not in parameters:
            raise UsageError(f"This suite has turns, so {name} should take `messages`, or `session` if it remembers.")
        return messages[-1]["content"], keywords

    async def close(self) -> None:
        self._function.close()
