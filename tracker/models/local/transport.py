"""The transport. Importing it costs nothing and needs no extra: building one does."""

import asyncio
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tracker.errors import UsageError
from tracker.models.base import NO_VARIABLES, Message, Reply, Transport, Variables


class Sampling(BaseModel):
    """The parameters that a local model takes."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    max_tokens: int = Field(default=256, ge=1)
    temperature: float = Field(default=0, ge=0)
    top_p: float = Field(default=1, gt=0, le=1)


class LocalTransport(Transport):
    """Runs `name`, a Hugging Face repository or the absolute path of a folder.

    The constructor downloads, converts and loads, so that none of it counts against a call's timeout.
    """

    def __init__(self, name: str, params: Mapping[str, Any]) -> None:
        self._name = name
        self._sampling = _sampling(name, params)
        try:
            from tracker.models.local import cache, chat, engine
        except ImportError as error:
            raise UsageError(
                f'local/{name} needs the `local` extra ({error}). In a clone, run: pip install ".[local]"'
            ) from error
        folder = cache.converted(name)
        self._revision = (folder / "revision").read_text(encoding="utf-8") or None
        self._chat = chat.Chat(folder)
        self._engine = engine.shared(folder, self._chat.end_tokens)

    async def send(self, messages: list[Message], variables: Variables = NO_VARIABLES) -> Reply:
        prompt = await asyncio.to_thread(self._chat.encode, messages)
        tokens = await asyncio.wrap_future(self._engine.submit(prompt, self._sampling))
        ended = tokens[-1] in self._chat.end_tokens
        return Reply(
            text=self._chat.decode(tokens[:-1] if ended else tokens),
            finish="complete" if ended else "cut_off",
            served_model=self._name,
            served_fingerprint=self._revision,
            tokens_in=len(prompt),
            tokens_out=len(tokens),
            cost=0.0,
        )

    async def close(self) -> None:
        """Leaves the weights loaded, for the next transport of this model."""


def _sampling(name: str, params: Mapping[str, Any]) -> Sampling:
    try:
        return Sampling.model_validate(dict(params))
    except ValidationError as error:
        problems = "; ".join(f"{problem['loc'][0]}: {problem['msg']}" for problem in error.errors())
        raise UsageError(f"local/{name} takes {', '.join(Sampling.model_fields)} ({problems}).") from error
