"""Chooses a model's transport. Each one's library is imported only if it is used; litellm alone takes seconds."""

from pathlib import Path

from tracker.config import ModelConfig
from tracker.models.base import Transport
from tracker.models.functions import PythonTransport


async def open_transport(config: ModelConfig, root: Path) -> Transport:
    match config.kind:
        case "url":
            from tracker.models.http import HttpTransport

            return HttpTransport(config)
        case "python":
            transport = PythonTransport(config, root)
            try:
                await transport.start()  # Now, so that a slow import is not taken for a call that hangs.
            except BaseException:
                await transport.close()
                raise
            return transport
        case "local":
            from tracker.models.local import LocalTransport

            name = str(config.model).removeprefix("local/")
            return LocalTransport(str((root / name).resolve()) if (root / name).is_dir() else name, config.params)
        case "litellm":
            from tracker.models.providers import LiteLLMTransport

            return LiteLLMTransport(config)
