"""Chooses a model's transport. Each one's library is imported only if it is used; litellm alone takes seconds."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tracker.config import ModelConfig
from tracker.errors import CallFailed, WorkerEnded
from tracker.models.base import NO_VARIABLES, REPLY, Message, Reply, Transport, Variables
from tracker.models.functions import PythonTransport
from tracker.models.local import LocalTransport
from tracker.workers.libraries import LITELLM


async def open_transport(config: ModelConfig, root: Path) -> Transport:
    match config.kind:
        case "url":
            from tracker.models.http import HttpTransport

            return HttpTransport(config)
        case "python":
            await (transport := PythonTransport(config, root)).ready()
            return transport
        case "local":
            name = str(config.model).removeprefix("local/")
            return LocalTransport(str((root / name).resolve()) if (root / name).is_dir() else name, config.params)
        case "litellm":
            return LiteLLMTransport(
                await LITELLM.call_async(
                    "arguments_for", config.model_dump(exclude={"system_prompt", "system_prompt_file"})
                )
            )


@dataclass(frozen=True)
class LiteLLMTransport(Transport):
    arguments: dict[str, Any] = field(repr=False)

    async def ready(self) -> None:
        await LITELLM.ready()

    async def send(self, messages: list[Message], variables: Variables = NO_VARIABLES) -> Reply:
        try:
            return REPLY.validate_python(await LITELLM.call_async("complete", self.arguments, messages))
        except WorkerEnded as error:
            raise CallFailed(str(error), transient=True) from None

    async def close(self) -> None:
        """litellm keeps its connections for as long as its worker lives."""
