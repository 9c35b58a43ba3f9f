"""Gathers concurrent calls into batches. Built on threads, so it outlives any one event loop."""

import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import ctranslate2
from pydantic import Field, ValidationError

from tracker.errors import CallFailed, ModelUnavailable, UsageError
from tracker.models.local.chat import Prompt
from tracker.records import Settings
from tracker.workers.libraries import usable_cores

MAX_WORKERS = 8
MAX_BATCH_CALLS = 16  # Larger batches are barely faster, and would leave other workers idle.
MAX_BATCH_TOKENS = 8192  # Bounds the attention cache: 80 kB a token at 360M parameters.
MAX_CACHED_TOKENS = 8192  # CTranslate2 never evicts a cached preamble.
LINGER_SECONDS = 0.05  # Lets a burst of calls arrive before the first one runs alone.


class Sampling(Settings):
    max_tokens: int = Field(default=256, ge=1)
    temperature: float = Field(default=0, ge=0)
    top_p: float = Field(default=1, gt=0, le=1)


def read_sampling(name: str, params: Mapping[str, Any]) -> Sampling:
    try:
        return Sampling.model_validate(dict(params))
    except ValidationError as error:
        problems = "; ".join(f"{problem['loc'][0]}: {problem['msg']}" for problem in error.errors())
        raise UsageError(f"local/{name} takes {', '.join(Sampling.model_fields)} ({problems}).") from error


@dataclass(eq=False, slots=True)
class _Call:
    prompt: Prompt
    sampling: Sampling
    tokens: Future[list[int]] = field(default_factory=Future)

    def batches_with(self, other: "_Call") -> bool:
        # CTranslate2 reads a batch in one pass up to its shortest prompt, and token by token from there.
        # The two round differently, so among other lengths a greedy reply would depend on its batch-mates.
        return (
            len(self.prompt) == len(other.prompt)
            and self.prompt.preamble == other.prompt.preamble
            and self.sampling == other.sampling
        )


class Engine:
    """One copy of the weights, and a worker for each core."""

    def __init__(self, folder: Path, end_tokens: tuple[int, ...]) -> None:
        workers = min(usable_cores(), MAX_WORKERS)
        try:
            # One thread a worker: several spin while they wait for each other, which ruins a busy machine.
            self._generator = ctranslate2.Generator(str(folder), inter_threads=workers, intra_threads=1)
        except (RuntimeError, MemoryError) as error:
            raise ModelUnavailable(f"Could not load {folder} ({error}). Delete it to convert anew.") from error
        self._end_tokens = list(end_tokens)
        self._pool = ThreadPoolExecutor(workers, thread_name_prefix="local-model")
        self._lock = threading.Lock()
        self._waiting: list[_Call] = []
        self._cached: set[tuple[int, ...]] = set()

    def submit(self, prompt: Prompt, sampling: Sampling) -> Future[list[int]]:
        """The reply's tokens, with the end token if it came. Cancelling stops the work at the next token."""
        call = _Call(prompt, sampling)
        with self._lock:
            self._waiting.append(call)
        self._pool.submit(self._work, time.monotonic() + LINGER_SECONDS)
        return call.tokens

    def _work(self, not_before: float) -> None:
        time.sleep(max(0, not_before - time.monotonic()))
        if not (batch := self._take_batch()):
            return
        try:
            for call, tokens in zip(batch, self._generate(batch), strict=True):
                if call.tokens.set_running_or_notify_cancel():
                    call.tokens.set_result(tokens)
        except Exception as error:  # The pool would swallow it, and the callers would wait for ever.
            for call in batch:
                if call.tokens.set_running_or_notify_cancel():
                    call.tokens.set_exception(CallFailed(f"Generation failed: {error}"))

    def _take_batch(self) -> list[_Call]:
        """The oldest call, and those that can run with it."""
        with self._lock:
            waiting = [call for call in self._waiting if not call.tokens.cancelled()]
            batch = [call for call in waiting if call.batches_with(waiting[0])]
            if batch:
                fitting = MAX_BATCH_TOKENS // (len(batch[0].prompt) + batch[0].sampling.max_tokens)
                batch = batch[: max(1, min(fitting, MAX_BATCH_CALLS))]
            self._waiting = [call for call in waiting if call not in batch]
            return batch

    def _generate(self, batch: list[_Call]) -> list[list[int]]:
        prompt, sampling = batch[0].prompt, batch[0].sampling
        results = self._generator.generate_batch(
            [list(map(str, call.prompt.rest)) for call in batch],
            static_prompt=list(map(str, prompt.preamble)),
            cache_static_prompt=self._may_cache(prompt.preamble),
            include_prompt_in_result=False,
            max_length=min(sampling.max_tokens, prompt.room),
            end_token=self._end_tokens,
            return_end_token=True,
            sampling_topk=0 if sampling.temperature else 1,  # 0 draws from all tokens, 1 is greedy.
            sampling_temperature=sampling.temperature or 1,
            sampling_topp=sampling.top_p,
            callback=lambda step: batch[step.batch_id].tokens.cancelled(),
        )
        return [result.sequences_ids[0] for result in results]

    def _may_cache(self, preamble: tuple[int, ...]) -> bool:
        with self._lock:
            if sum(map(len, self._cached)) + len(preamble) <= MAX_CACHED_TOKENS:
                self._cached.add(preamble)
            return preamble in self._cached


shared = cache(Engine)
"""The process's one engine for each model."""
