"""One async way to call any model: through litellm, over HTTP, as a Python function or on this CPU."""

import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from tracker import sidecars
from tracker.config import ModelSpec
from tracker.models.base import Message, Reply, Transport
from tracker.models.calls import Budget, Calls
from tracker.models.model import Model
from tracker.models.reasoning import without_reasoning
from tracker.models.remote import RayTransport
from tracker.models.replies import Replies
from tracker.models.transports import open_transport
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
    config, calls = spec.with_secrets(), calls or Calls()
    async with AsyncExitStack() as stack:
        if calls.executor == "ray":
            remote = RayTransport(config, spec.root, calls.workers)
            stack.push_async_callback(remote.close)
            await remote.start()
            yield Model(role, spec, config, remote, calls)
        else:
            transport = await open_transport(config, spec.root)
            stack.push_async_callback(transport.close)
            yield Model(role, spec, config, transport, calls)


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
    if providers := sys.modules.get(sidecars.PROVIDERS):
        await providers.release_connections()
