"""One async way to call any model: through litellm, over HTTP, as a Python function or on this CPU."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from tracker.config import ModelConfig, ModelSpec
from tracker.models.base import Message, Reply, Transport
from tracker.models.calls import Budget, Calls
from tracker.models.functions import PythonTransport
from tracker.models.model import Model, without_reasoning
from tracker.models.replies import Replies
from tracker.records import Role

__all__ = [
    "Budget",
    "Calls",
    "Message",
    "Model",
    "Replies",
    "Reply",
    "Transport",
    "check_model",
    "open_model",
    "release_connections",
    "without_reasoning",
]


@asynccontextmanager
async def open_model(role: Role, spec: ModelSpec, calls: Calls | None = None) -> AsyncIterator[Model]:
    config = spec.with_secrets()
    transport = _transport(config, spec.root)
    try:
        if isinstance(transport, PythonTransport):  # Now, so that a slow import is not taken for a call that hangs.
            await transport.start()
        yield Model(role, spec, config, transport, calls or Calls())
    finally:
        await transport.close()


def check_model(spec: ModelSpec) -> None:
    """Refuse a block that could never be called, as far as that shows with no key and no call."""
    if spec.config.kind == "litellm":
        from tracker.models.providers import provider_of

        provider_of(spec.config)
    elif spec.config.kind == "url":
        from tracker.models.http import check_endpoint

        check_endpoint(spec.config)
    elif spec.config.kind == "python":
        from tracker.models.functions import Function

        Function(spec.config.python or "", spec.root)


async def release_connections() -> None:
    """Call once, as an event loop ends."""
    if providers := sys.modules.get("tracker.models.providers"):
        await providers.release_connections()


def _transport(config: ModelConfig, root: Path) -> Transport:
    """Each transport's library is imported only if it is used; litellm alone takes seconds."""
    match config.kind:
        case "url":
            from tracker.models.http import HttpTransport

            return HttpTransport(config)
        case "python":
            return PythonTransport(config, root)
        case "local":
            from tracker.models.local import LocalTransport

            name = str(config.model).removeprefix("local/")
            return LocalTransport(str((root / name).resolve()) if (root / name).is_dir() else name, config.params)
        case "litellm":
            from tracker.models.providers import LiteLLMTransport

            return LiteLLMTransport(config)
