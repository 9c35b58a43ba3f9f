"""`local/<model>`: a Llama-family model on this machine's CPU, with no key and no server."""

import asyncio
from collections.abc import Mapping
from typing import Any

from tracker.errors import ModelUnavailable, UsageError
from tracker.models.base import NO_SESSION, NO_VARIABLES, Reply, TargetSession, Transport, Variables
from tracker.records import OpenAIMessage


class LocalTransport(Transport):
    """Runs `name`, a Hugging Face repository or the absolute path of a folder.

    Importing this needs no extra. The constructor downloads, converts and loads, outside any call's timeout.
    """

    def __init__(self, name: str, params: Mapping[str, Any]) -> None:
        self._name = name
        try:
            from tracker.models.local import cache, chat, engine
        except ImportError as error:
            raise UsageError(
                f'local/{name} needs the `local` extra ({error}). In a clone, run: pip install ".[local]"'
            ) from error
        self._sampling = engine.read_sampling(name, params)
        folder = cache.converted(name)
        self._revision = (folder / "revision").read_text(encoding="utf-8") or None
        self._chat = chat.Chat(folder)
        self._engine = engine.shared(folder, self._chat.end_tokens)

    async def send(
        self, messages: list[OpenAIMessage], variables: Variables = NO_VARIABLES, session: TargetSession = NO_SESSION
    ) -> Reply:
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


def download_failure(repo: str, error: Exception) -> ModelUnavailable:
    cause = str(error).strip().partition("\n")[0]
    return ModelUnavailable(
        f"Could not download {repo} from Hugging Face ({cause}). Check the name and the network, "
        "set HF_TOKEN if the model is gated, or give the absolute path of a folder."
    )
