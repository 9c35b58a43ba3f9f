"""Chooses a model's transport. Each one's library is imported only if it is used; litellm alone takes seconds."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from tracker.config import ModelConfig
from tracker.errors import CallFailed, UsageError, WorkerEnded
from tracker.models.base import (
    NO_SESSION,
    NO_VARIABLES,
    REPLY,
    Reply,
    Schema,
    SchemaRefused,
    TargetSession,
    Transport,
    Variables,
)
from tracker.models.local import LocalTransport
from tracker.models.transports.functions import PythonTransport
from tracker.records import OpenAIMessage
from tracker.templates import fill
from tracker.workers.client import Reads
from tracker.workers.functions import IdleWorkers
from tracker.workers.libraries import LITELLM


async def open_transport(
    config: ModelConfig, root: Path, on_reads: Callable[[Reads], None] | None = None, idle: IdleWorkers | None = None
) -> Transport:
    """`on_reads` is told what a Python function reads."""
    match config.kind:
        case "url":
            from tracker.models.transports.http import HttpTransport

            return HttpTransport(config)
        case "python":
            await (transport := PythonTransport(config, root, on_reads, idle)).ready()
            return transport
        case "local":
            return LocalTransport(_local_name(config, root), config.params)
        case "litellm":
            return LiteLLMTransport(await _litellm_arguments(config))


async def open_embedder(config: ModelConfig, root: Path) -> Transport:
    """A transport whose reply is the vector of the last message."""
    check_embedder(config)
    if config.kind == "litellm":
        return LiteLLMEmbedder(await _litellm_arguments(config))
    try:
        from tracker.models.local.embedder import LocalEmbedder
    except ImportError as error:
        raise UsageError(
            f'{config.model} needs the `local` extra ({error}). In a clone, run: pip install ".[local]"'
        ) from error
    return LocalEmbedder(_local_name(config, root))


def check_embedder(config: ModelConfig) -> None:
    if config.kind in ("url", "python"):
        raise UsageError(
            f"An embedding model cannot be given as {config.kind}. Give a model: local/NAME, one of litellm's, or "
            "for a server of your own, openai/NAME with api_base."
        )
    for key in ("system_prompt", "system_prompt_file", "tools", *(["params"] if config.kind == "local" else [])):
        if getattr(config, key):
            raise UsageError(f"{key} has no effect on the embedding model {config.model}. Remove it.")


def _local_name(config: ModelConfig, root: Path) -> str:
    name = str(config.model).removeprefix("local/")
    return str((root / name).resolve()) if (root / name).is_dir() else name


async def _litellm_arguments(config: ModelConfig) -> Any:
    return await LITELLM.call_async("arguments_for", config.model_dump(exclude={"system_prompt", "system_prompt_file"}))


async def _call_litellm(function: str, *arguments: Any) -> Any:
    try:
        return await LITELLM.call_async(function, *arguments)
    except WorkerEnded as error:
        raise CallFailed(str(error), transient=True) from None


class _ThroughLiteLLM(Transport):
    def __init__(self, arguments: dict[str, Any]) -> None:
        self._arguments = arguments

    async def ready(self) -> None:
        await LITELLM.ready()

    async def close(self) -> None:
        """litellm keeps its connections for as long as its worker lives."""


class LiteLLMTransport(_ThroughLiteLLM):
    _takes_schema: bool | None = None

    async def send(
        self, messages: list[OpenAIMessage], variables: Variables = NO_VARIABLES, session: TargetSession = NO_SESSION
    ) -> Reply:
        arguments = fill(self._arguments, {"session": session.name(variables)}) if session.id else self._arguments
        return REPLY.validate_python(await _call_litellm("complete", arguments, messages))

    async def send_with_schema(self, messages: list[OpenAIMessage], variables: Variables, schema: Schema) -> Reply:
        if self._takes_schema is None:
            self._takes_schema = await _call_litellm("takes_schema", self._arguments)
        if not self._takes_schema:
            return await self.send(messages, variables)
        shape = {"type": "json_schema", "json_schema": {"name": "reply", "strict": True, "schema": schema}}
        try:
            reply = await _call_litellm("complete", self._arguments | {"response_format": shape}, messages)
        except CallFailed as error:
            if error.status in (400, 422):
                raise SchemaRefused(error.message, error.body, status=error.status) from None
            raise
        return REPLY.validate_python(reply)


class LiteLLMEmbedder(_ThroughLiteLLM):
    async def send(
        self, messages: list[OpenAIMessage], variables: Variables = NO_VARIABLES, session: TargetSession = NO_SESSION
    ) -> Reply:
        return REPLY.validate_python(await _call_litellm("embed", self._arguments, messages[-1:]))
