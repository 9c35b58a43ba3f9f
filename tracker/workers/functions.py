"""A function of a team's code: a target or a scorer.

One that is named as `module:function` gets a process of its own. That keeps two versions of one module apart, lets
the code use its own interpreter, and keeps its printing out of the tracker's output.
"""

import asyncio
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tracker.errors import UsageError
from tracker.workers.client import Outcome, ProcessWorker, Reads, ThreadWorker, Worker

MAX_REPLY_BYTES = 10_000_000
TOO_LARGE = f"the reply is larger than the limit of {MAX_REPLY_BYTES // 10**6} MB. Make the model send less"
_LOAD_SECONDS = 600
_MOST_IDLE = 6
"""Three versions and their scorers. `bisect` tries many more, each of them briefly."""


def interpreter_path(interpreter: str | None, root: Path) -> str:
    """A bare name is left for PATH to find."""
    if interpreter and Path(interpreter).name != interpreter:
        return str(root.absolute() / interpreter)
    return interpreter or sys.executable


class IdleWorkers:
    """The workers that a command is not using at the moment. The next round takes them again, so that an application
    starts once however often it is asked."""

    def __init__(self) -> None:
        self._idle: list[tuple[object, Worker]] = []

    def take(self, key: object) -> Worker | None:
        for entry in self._idle:
            if entry[0] == key and entry[1].is_alive:
                self._idle.remove(entry)
                return entry[1]
        return None

    def keep(self, key: object, worker: Worker) -> None:
        self._idle.append((key, worker))
        if len(self._idle) > _MOST_IDLE:
            self._idle.pop(0)[1].close()

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[1].close()

    def __len__(self) -> int:
        return len(self._idle)


class Function:
    def __init__(
        self,
        reference: str,
        root: Path,
        interpreter: str | None = None,
        in_memory: Callable[..., Any] | None = None,
        on_reads: Callable[[Reads], None] | None = None,
        idle: IdleWorkers | None = None,
    ) -> None:
        """`on_reads` is told what the code has read, before each outcome is given."""
        if not all(reference.rpartition(":")):
            raise UsageError(f"{reference} should name a module and a function, such as app.bot:reply.")
        self.reference, self._root, self._in_memory = reference, root, in_memory
        self._interpreter, self._on_reads = interpreter_path(interpreter, root), on_reads
        self._idle, self._key = idle, (reference, root, interpreter, in_memory, on_reads)
        self._starting = asyncio.Lock()
        self._worker: Worker | None = None
        self._parameters: dict[str, str] = {}

    async def parameters(self) -> dict[str, str]:
        """The function's parameters and their annotations. Starts its worker, also after a crash."""
        async with self._starting:
            if not (self._worker and self._worker.is_alive):
                try:
                    await self._open()
                except UsageError:
                    if not self._idle:
                        raise
                    self._idle.close()  # The other version may hold a port or a lock that this one needs.
                    await self._open()
        return self._parameters

    async def call(self, /, *args: Any, **kwargs: Any) -> Outcome:
        """Its `result`, or else an `error` and a `message`."""
        await self.parameters()
        worker = self._worker
        assert worker
        outcome = await asyncio.wrap_future(worker.call(self.reference, *args, **kwargs))
        self._tell_reads(worker)
        if "too_large" in outcome:
            return outcome | {"error": TOO_LARGE, "message": ""}
        return {"error": "its process ended", "message": ""} if "ended" in outcome else outcome

    def close(self) -> None:
        """A call that was given up may still be running, and only the end of its process stops it."""
        worker, self._worker = self._worker, None
        if worker and self._idle is not None and not worker.has_abandoned_call:
            self._idle.keep(self._key, worker)
        elif worker:
            worker.close()

    async def _open(self) -> None:
        self._worker = worker = (self._idle.take(self._key) if self._idle else None) or self._start()
        try:
            self._parameters = await self._load(worker)
            self._tell_reads(worker)
        except BaseException:
            self._worker = None
            worker.close()
            raise

    def _tell_reads(self, worker: Worker) -> None:
        if self._on_reads:
            self._on_reads(worker.take_reads())

    def _start(self) -> Worker:
        if self._in_memory:
            return ThreadWorker(lambda _: self._in_memory, MAX_REPLY_BYTES)
        arguments = [str(MAX_REPLY_BYTES), "observe"] if self._on_reads else [str(MAX_REPLY_BYTES)]
        try:
            return ProcessWorker(self._interpreter, arguments, prints=True, cwd=self._root)
        except OSError as error:
            raise UsageError(f"Cannot start the interpreter {self._interpreter}: {error.strerror}.") from None

    async def _load(self, worker: Worker) -> dict[str, str]:
        failed = f"Cannot load {self.reference} from {self._root}"
        try:
            outcome = await asyncio.wait_for(asyncio.wrap_future(worker.describe(self.reference)), _LOAD_SECONDS)
        except TimeoutError:
            raise UsageError(f"{failed}: its import did not end: the limit is {_LOAD_SECONDS} s") from None
        if "ended" in outcome:
            raise UsageError(f"{failed}: its process ended: if {self._interpreter} is not Python itself, name that")
        if "error" in outcome:
            raise UsageError(f"{failed}: {outcome['error']}: {outcome['message']}")
        return dict(outcome["result"])
