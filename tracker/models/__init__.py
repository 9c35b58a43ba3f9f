"""One async way to call any model: through litellm, over HTTP, as a Python function or on this CPU."""

import logging
import sys
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, date, datetime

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
    "check_models",
    "open_model",
    "release_connections",
    "without_reasoning",
]

RETIREMENT_NOTICE_DAYS = 90


@asynccontextmanager
async def open_model(role: Role, spec: ModelSpec, calls: Calls | None = None) -> AsyncIterator[Model]:
    config, calls = spec.with_secrets(), calls or Calls()
    if config.kind == "litellm":
        day = await sidecars.spread(sidecars.PROVIDERS, "retirement_date", config)
        _warn_of_retirement(spec.version.model, day, calls.retiring)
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


def check_models(specs: Iterable[ModelSpec]) -> None:
    """Refuse a block that could never be called, as far as that shows with no key and no call."""
    warned: set[str] = set()
    for spec in specs:
        if spec.config.kind == "litellm":
            from tracker.models.providers import provider_of, retirement_date

            provider_of(spec.config)
            _warn_of_retirement(spec.version.model, retirement_date(spec.config), warned)
        elif spec.config.kind == "url":
            from tracker.models.http import check_endpoint

            check_endpoint(spec.config)
        elif spec.config.kind == "python":
            from tracker.models.functions import Function

            Function(spec.config.python or "", spec.root)


def _warn_of_retirement(model: str, day: date | None, warned: set[str]) -> None:
    if day is None or model in warned or (days := (day - datetime.now(UTC).date()).days) > RETIREMENT_NOTICE_DAYS:
        return
    warned.add(model)
    logging.getLogger("tracker").warning(
        "Warning: %s %s on %s, according to litellm. Choose a newer model.",
        model,
        "retires" if days >= 0 else "was retired",
        day,
    )


async def release_connections() -> None:
    """Call once, as an event loop ends."""
    if providers := sys.modules.get(sidecars.PROVIDERS):
        await providers.release_connections()
