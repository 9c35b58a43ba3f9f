"""Sends requests to a worker, which is another process or else threads of this one."""

import itertools
import json
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import IO, Any

from tracker import ci_log, secrets
from tracker.workers import server

Outcome = dict[str, Any]
"""`result`; or `error` and `message`, with the response of an HTTP error; or `too_large`; or `ended`."""

Reads = list[list[Any]]
"""What a team's code has read, as `observer.py` notes it."""

LOAD_WINDOW = 2.0
"""The seconds over which a worker's `load` is measured."""


class Worker:
    """Cancelling a request's future cancels the call, if it is async."""

    def __init__(self) -> None:
        self.is_alive = True
        self.has_abandoned_call = False
        self.waiting: dict[int, Future[Outcome]] = {}
        self.load = 0.0
        """The share of a core that it used lately."""
        self._measured: tuple[float, float] | None = None
        self._numbers = itertools.count()
        self._requests: SimpleQueue[bytes | None] = SimpleQueue()
        self._reads: SimpleQueue[Reads] = SimpleQueue()

    def describe(self, function: str) -> Future[Outcome]:
        """Load `module:name`, and give its parameters."""
        return self._submit(function=function)

    def call(self, function: str, /, *args: Any, **kwargs: Any) -> Future[Outcome]:
        return self._submit(function=function, args=args, kwargs=kwargs)

    def take_reads(self) -> Reads:
        """Those since the last call of this, which cover every outcome that has arrived."""
        return [note for _ in range(self._reads.qsize()) for note in self._reads.get()]

    def close(self) -> None:
        self.is_alive = False
        self._requests.put(None)
        for future in self.waiting.copy().values():
            with suppress(InvalidStateError):
                future.set_result({"ended": True})

    def _submit(self, **request: Any) -> Future[Outcome]:
        number, future = next(self._numbers), Future[Outcome]()
        self.waiting[number] = future
        future.add_done_callback(partial(self._forget, number))
        self._requests.put(json.dumps({"id": number, **request}, default=str).encode())
        if not self.is_alive:
            self.close()
        return future

    def _forget(self, number: int, future: Future[Outcome]) -> None:
        del self.waiting[number]
        if future.cancelled():
            self.has_abandoned_call = True
            self._requests.put(json.dumps({"id": number}).encode())

    def _forward(self, deliver: Callable[[bytes], object]) -> None:
        """In a thread, so that a busy worker holds up no caller."""
        with suppress(OSError):  # Its process has ended, which `_listen` tells.
            for request in iter(self._requests.get, None):
                deliver(request)

    def _receive(self, line: bytes) -> None:
        outcome, now = json.loads(line), time.monotonic()
        if "reads" in outcome:
            self._reads.put(outcome["reads"])
            return
        then, cpu = self._measured = self._measured or (now, outcome["cpu"])
        if now - then > LOAD_WINDOW:
            self.load, self._measured = (outcome["cpu"] - cpu) / (now - then), (now, outcome["cpu"])
        with suppress(KeyError, InvalidStateError):  # It was cancelled.
            self.waiting[outcome["id"]].set_result(outcome)


class ThreadWorker(Worker):
    """For functions that exist only in this process, and for libraries that a program may have set up in it."""

    def __init__(self, find: Callable[[str], Any] = server.load, limit: int = sys.maxsize) -> None:
        super().__init__()
        _start_thread(self._forward, server.Server(find, self._receive, limit).take)


class ProcessWorker(Worker):
    """It ends when its standard input does, so it cannot outlive the command, even one that is killed."""

    def __init__(self, interpreter: str, arguments: Sequence[str] = (), *, prints: bool, **options: Any) -> None:
        """What it `prints` goes to standard error, without secrets or CI commands."""
        super().__init__()
        pipe, command = subprocess.PIPE, [interpreter, server.__file__, *arguments]
        self._process = process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe if prints else subprocess.DEVNULL, **options
        )
        self._relay = _start_thread(_relay, process.stderr) if prints else None
        _start_thread(self._write, process.stdin)
        _start_thread(self._listen, process.stdout)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        if self._relay:
            self._relay.join(1)
        super().close()

    def _write(self, requests: IO[bytes]) -> None:
        with suppress(OSError), requests:
            self._forward(lambda line: (requests.write(line + b"\n"), requests.flush()))

    def _listen(self, outcomes: IO[bytes]) -> None:
        with outcomes, suppress(ValueError, LookupError, TypeError):  # Something other than the server wrote.
            for line in outcomes:
                self._receive(line)
        self.close()


def _relay(printed: IO[bytes]) -> None:
    with printed:
        for line in printed:
            sys.stderr.write(ci_log.escape_commands(secrets.scrub_error(line.decode(errors="replace"))))


def _start_thread(work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread
