"""Starts a sidecar and talks to it, in pickles over its standard input and output."""

import asyncio
import itertools
import logging
import os
import pickle
import subprocess
import sys
import threading
import time
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import partial
from typing import IO, Any

from tracker.errors import SidecarLost

WINDOW = 2.0
"""The seconds over which `load` is measured."""


class Sidecar:
    """It ends when its standard input does, so it cannot outlive the command, even one that is killed."""

    def __init__(self, module: str) -> None:
        self.load, self.is_alive = 0.0, True
        self.waiting: dict[int, Future[Any]] = {}
        self._module, self._numbers, self._sending = module, itertools.count(), threading.Lock()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "tracker.sidecars.server", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # What a library prints may hold a key.
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        self.ready = self.submit("__dir__", ())
        """Done once the module is imported."""
        threading.Thread(target=self._listen, args=[self._process.stdout], daemon=True).start()

    def submit(self, function: str, arguments: tuple[Any, ...]) -> Future[Any]:
        """Cancelling the future cancels the call."""
        number, future = next(self._numbers), Future[Any]()
        self.waiting[number] = future
        future.add_done_callback(partial(self._forget, number))
        self._send(number, pickle.dumps((function, arguments)))
        if not self.is_alive:
            self._fail()
        return future

    async def run(self, function: str, arguments: tuple[Any, ...]) -> Any:
        return await asyncio.wrap_future(self.submit(function, arguments))

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()

    def _forget(self, number: int, future: Future[Any]) -> None:
        del self.waiting[number]
        if future.cancelled():
            self._send(number, None)

    def _send(self, number: int, request: bytes | None) -> None:
        assert self._process.stdin
        with self._sending, suppress(OSError, ValueError):  # It has ended, which the listener tells.
            pickle.dump((number, request), self._process.stdin)
            self._process.stdin.flush()

    def _listen(self, replies: IO[bytes]) -> None:
        since = None
        try:
            with replies, suppress(EOFError, pickle.UnpicklingError):
                while True:
                    number, result, error, warnings, cpu = pickle.load(replies)
                    for warning in warnings:
                        logging.getLogger("tracker").warning("%s", warning)
                    now = time.monotonic()
                    since = since or (now, cpu)
                    if now - since[0] > WINDOW:
                        self.load, since = (cpu - since[1]) / (now - since[0]), (now, cpu)
                    with suppress(KeyError, InvalidStateError):  # It was cancelled.
                        future = self.waiting[number]
                        future.set_exception(error) if error else future.set_result(result)
        finally:
            self.is_alive = False
            self.close()
            self._fail()

    def _fail(self) -> None:
        lost = (
            f"The process that runs {self._module} ended early, perhaps for want of memory. "
            "With TRACKER_SIDECARS=0 the tracker starts none."
        )
        for future in self.waiting.copy().values():
            with suppress(InvalidStateError):
                future.set_exception(SidecarLost(lost))
