"""Chooses a model's transport. Each one's library is imported only if it is used; litellm alone takes seconds."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tracker import sidecars
from tracker.config import ModelConfig
from tracker.errors import CallFailed, SidecarLost
from tracker.models.base import NO_VARIABLES, Message, Reply, Transport, Variables
from tracker.models.functions import PythonTransport


async def open_transport(config: ModelConfig, root: Path) -> Transport:
    match config.kind:
        case "url":
            from tracker.models.http import HttpTransport

            return HttpTransport(config)
        case "python":
            transport = PythonTransport(config, root)
            try:
                await transport.ready()
            except BaseException:
                await transport.close()
                raise
            return transport
        case "local":
            from tracker.models.local import LocalTransport

            name = str(config.model).removeprefix("local/")
            return LocalTransport(str((root / name).resolve()) if (root / name).is_dir() else name, config.params)
        case "litellm":
            return LiteLLMTransport(await sidecars.spread(sidecars.PROVIDERS, "arguments_for", config))


@dataclass(frozen=True)
class LiteLLMTransport(Transport):
    arguments: dict[str, Any] = field(repr=False)

    async def ready(self) -> None:
        await sidecars.ready(sidecars.PROVIDERS)

    async def send(self, messages: list[Message], variables: Variables = NO_VARIABLES) -> Reply:
        try:
            reply: Reply = await sidecars.spread(sidecars.PROVIDERS, "complete", self.arguments, messages)
        except SidecarLost as error:
            raise CallFailed(str(error), transient=True) from None
        return reply

    async def close(self) -> None:
        """litellm keeps its connections until its sidecar ends, or else until `release_connections`."""
