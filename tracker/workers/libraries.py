"""Puts other cores to work: Great Expectations, litellm and MLflow take seconds to load, so each can have a process.

Only the `tracker` command starts any. A program that calls the tracker may have set these libraries up in its own
process, so there they stay.
"""

import asyncio
import atexit
import os
import sys
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

from tracker import errors
from tracker.workers.client import Outcome, ProcessWorker, ThreadWorker, Worker
from tracker.workers.server import UNUSED_MODULES

MAX_PROCESSES = 8
"""For one library. More would make calls faster than the command can grade them."""
BUSY = 0.75
"""The share of a core above which calls start to queue."""


class Library:
    """The functions of one of the tracker's modules, which take and return JSON values."""

    cores = 1
    """How many the command may use. With one, everything runs in this process."""

    def __init__(self, module: str, entry: str, unused: Sequence[str] = ()) -> None:
        """Loading its function `entry` makes a worker ready. In a process of its own, `unused` seem not installed."""
        self._module, self._entry, self._unused = module, f"{module}:{entry}", unused
        self._workers: dict[Worker, Future[Outcome]] = {}
        atexit.register(self.stop)
        if hasattr(os, "register_at_fork"):  # A forked process has none of the threads that talk to them.
            os.register_at_fork(after_in_child=lambda: self._workers.clear())

    @property
    def is_started(self) -> bool:
        return bool(self._workers)

    def start(self) -> None:
        """Begin to load it, unless a worker has."""
        self._workers = {worker: loaded for worker, loaded in self._workers.items() if worker.is_alive}
        if not self._workers:
            self._add_worker()

    def stop(self) -> None:
        while self._workers:
            self._workers.popitem()[0].close()

    def submit(self, function: str, *arguments: Any) -> Future[Outcome]:
        """To the worker that has least to do. While all are busy, more are started."""
        self.start()
        if len(self._workers) < min(self.cores, MAX_PROCESSES) and all(one.load > BUSY for one in self._workers):
            self._add_worker()
        chosen = min(self._workers, key=lambda worker: (not self._workers[worker].done(), len(worker.waiting)))
        return chosen.call(f"{self._module}:{function}", *arguments)

    def call(self, function: str, *arguments: Any) -> Any:
        return self._result(self.submit(function, *arguments).result())

    async def call_async(self, function: str, *arguments: Any) -> Any:
        return self._result(await asyncio.wrap_future(self.submit(function, *arguments)))

    async def ready(self) -> None:
        self.start()
        if not any(loaded.done() for loaded in self._workers.values()):
            await asyncio.wrap_future(next(iter(self._workers)).describe(self._entry))

    def _add_worker(self) -> None:
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), UNUSED_MODULES: " ".join(self._unused)}
        # What a library prints may hold a key.
        worker = ProcessWorker(sys.executable, prints=False, env=environment) if self.cores > 1 else ThreadWorker()
        self._workers[worker] = worker.describe(self._entry)

    def _result(self, outcome: Outcome) -> Any:
        if "ended" in outcome:
            raise errors.WorkerEnded(
                f"The process that runs {self._module} ended early, perhaps for want of memory. "
                "With TRACKER_SIDECARS=0 the tracker starts none."
            )
        if "fields" in outcome:
            raise getattr(errors, outcome["error"])(**outcome["fields"])
        if "error" in outcome:
            raise RuntimeError(f"{outcome['error']}: {outcome['message']}\n{outcome['traceback']}")
        return outcome["result"]


# Great Expectations loads these optional libraries if it finds them, which takes seconds.
VALIDATION = Library("tracker.workers.validation", "validate", ("sqlalchemy", "boto3", "google", "rfc3987_syntax"))
LITELLM = Library("tracker.models.transports.litellm_calls", "complete")
MLFLOW = Library("tracker.store.worker", "upload")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
