"""One async way to call any model: through litellm, over HTTP, as a Python function or on this CPU."""

import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from datetime import UTC, date, datetime

from tracker.config import ModelSpec
from tracker.errors import UsageError
from tracker.models.base import Reply, Schema, Transport
from tracker.models.calls import Budget, Calls
from tracker.models.conversations import Conversation
from tracker.models.model import Model
from tracker.models.protocols.reasoning import without_reasoning
from tracker.models.replies import Replies
from tracker.models.transports.choosing import check_embedder, open_embedder, open_transport
from tracker.models.transports.ray import RayTransport
from tracker.records import Role
from tracker.workers.functions import Function
from tracker.workers.libraries import LITELLM

RETIREMENT_NOTICE_DAYS = 90
DEFAULT_EMBEDDER = "local/Xenova/all-MiniLM-L6-v2"


@asynccontextmanager
async def open_model(
    role: Role, spec: ModelSpec, calls: Calls | None = None, embeds: bool = False
) -> AsyncIterator[Model]:
    """A model that `embeds` replies with the last message's vector, as a JSON list. It never runs on Ray."""
    config, calls = spec.with_secrets(), calls or Calls()
    if config.kind == "litellm":
        day = await LITELLM.call_async("retirement_date", config.model, config.api_base)
        _warn_of_retirement(spec.version.model, day, calls.retiring)
    try:
        if embeds:
            transport = await open_embedder(config, spec.root)
        elif calls.executor == "ray":
            transport = await RayTransport(config, spec.root, calls.workers, spec.on_reads).start()
        else:
            transport = await open_transport(config, spec.root, spec.on_reads, calls.idle)
    except UsageError as error:
        if role == "target" or embeds:
            raise
        raise UsageError(f"The {role} cannot be used: {error.message}", error.body) from error
    try:
        yield Model(role, spec, config, transport, calls, embeds)
    finally:
        await transport.close()


def check_models(specs: Iterable[ModelSpec]) -> None:
    """Refuse a block that could never be called, as far as that shows with no key and no call."""
    warned: set[str] = set()
    for spec in specs:
        if (config := spec.config).kind == "litellm":
            day = LITELLM.call("retirement_date", config.model, config.api_base)
            _warn_of_retirement(spec.version.model, day, warned)
        elif config.kind == "url":
            from tracker.models.transports.http import check_endpoint

            check_endpoint(config)
        elif config.kind == "python":
            Function(config.python or "", spec.root)


def _warn_of_retirement(model: str, day: str | None, warned: set[str]) -> None:
    if day and model not in warned:
        warned.add(model)
        if (days := (date.fromisoformat(day) - datetime.now(UTC).date()).days) <= RETIREMENT_NOTICE_DAYS:
            retires = "retires" if days >= 0 else "was retired"
            warning = f"Warning: {model} {retires} on {day}, according to litellm. Choose a newer model."
            logging.getLogger("tracker").warning("%s", warning)
