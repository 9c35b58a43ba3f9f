"""The transport for a sentence embedding model in ONNX. Importing it needs the `local` extra."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Both are read at import.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

import asyncio
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

from tracker.errors import CallFailed, UsageError
from tracker.models.base import NO_SESSION, NO_VARIABLES, Reply, TargetSession, Transport, Variables
from tracker.models.local import download_failure
from tracker.models.protocols.vectors import vector_text
from tracker.records import OpenAIMessage

onnxruntime.disable_telemetry_events()  # Some Windows builds ignore the variable.

WEIGHTS = ("onnx/model.onnx", "model.onnx")
FILES = ["tokenizer.json", "tokenizer_config.json", *WEIGHTS, *(f"{name}_data" for name in WEIGHTS)]
MAX_WINDOW = 512
"""In tokens. It is BERT's limit, and bounds the memory that a model with a longer one takes."""


class LocalEmbedder(Transport):
    """Runs `name`, a Hugging Face repository or the absolute path of a folder. The constructor downloads and loads."""

    def __init__(self, name: str) -> None:
        is_folder = Path(name).is_absolute()
        folder = Path(name) if is_folder else _download(name)
        self._name, self._revision = name, None if is_folder else folder.name
        if not (weights := _weights_in(folder)):
            raise UsageError(f"{name} needs tokenizer.json, and {' or '.join(WEIGHTS)}. Name a model in ONNX.")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Calls run side by side already.
        options.log_severity_level = 4  # It prints each error that it raises.
        try:
            self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            self._window = _window(folder, self._tokenizer) - self._tokenizer.num_special_tokens_to_add(False)
            self._session = onnxruntime.InferenceSession(str(weights), options, providers=["CPUExecutionProvider"])
        except Exception as error:  # Neither library has a base class for its errors.
            raise UsageError(f"Could not load {folder} ({error}). Replace it with a whole copy.") from None
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()

    async def send(
        self, messages: list[OpenAIMessage], variables: Variables = NO_VARIABLES, session: TargetSession = NO_SESSION
    ) -> Reply:
        try:
            vector, tokens = await asyncio.to_thread(self._embed, messages[-1]["content"])
        except Exception as error:
            raise CallFailed("embedding failed", str(error)) from None
        return Reply(
            text=vector_text(vector),
            served_model=self._name,
            served_fingerprint=self._revision,
            tokens_in=tokens,
            tokens_out=0,
            cost=0.0,
        )

    def _embed(self, text: str) -> tuple[Any, int]:
        """The mean over all tokens, and their number. A long text is read a window at a time."""
        whole = self._tokenizer.encode(text.encode(errors="replace").decode(), add_special_tokens=False)
        whole.truncate(self._window)
        marked = self._tokenizer.post_process(whole)
        chunks = [marked, *marked.overflowing]
        tokens = sum(map(len, chunks))
        return (np.sum([self._sum_of_states(chunk) for chunk in chunks], axis=0) / tokens).tolist(), tokens

    def _sum_of_states(self, chunk: Any) -> Any:
        offered = {"input_ids": chunk.ids, "attention_mask": chunk.attention_mask, "token_type_ids": chunk.type_ids}
        inputs = {one.name: np.array([offered[one.name]], dtype=np.int64) for one in self._session.get_inputs()}
        states = self._session.run(None, inputs)[0]
        if states.ndim != 3:
            raise ValueError("the model's first output is not a vector for each token")
        return states[0].sum(axis=0, dtype=np.float64)


def _window(folder: Path, tokenizer: Any) -> int:
    """The least that the model states. The tokenizer's own limit is usually the length that it was trained on."""
    file = folder / "tokenizer_config.json"
    settings = json.loads(file.read_text(encoding="utf-8")) if file.is_file() else {}
    stated = (settings.get("model_max_length"), (tokenizer.truncation or {}).get("max_length"), MAX_WINDOW)
    return int(min(filter(None, stated)))


def _weights_in(folder: Path) -> Path | None:
    """None unless the tokenizer is there too."""
    found = (folder / name for name in WEIGHTS if (folder / name).is_file())
    return next(found, None) if (folder / "tokenizer.json").is_file() else None


def _download(repo: str) -> Path:
    """The snapshot's folder. Once it is here, the hub is not asked again."""
    with suppress(OSError, ValueError):
        if _weights_in(folder := Path(snapshot_download(repo, allow_patterns=FILES, local_files_only=True))):
            return folder
    try:
        return Path(snapshot_download(repo, allow_patterns=FILES))
    except Exception as error:  # The hub lets through the errors of whichever HTTP client it uses.
        raise download_failure(repo, error) from error
