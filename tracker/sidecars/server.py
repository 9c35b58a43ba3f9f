"""What runs in a sidecar: the functions of one module, as they are asked for."""

import asyncio
import gc
import inspect
import logging
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from importlib import import_module
from logging.handlers import BufferingHandler
from typing import Any

from tracker.errors import TrackerError
from tracker.sidecars import GC_THRESHOLD


def serve(module: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The command decides what Ctrl-C stops.
    gc.set_threshold(*GC_THRESHOLD)
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # On Windows, NumPy's import waits for a thread that reads it.
    loop = asyncio.new_event_loop()
    logging.getLogger("tracker").addHandler(log := BufferingHandler(sys.maxsize))
    tasks: dict[int, asyncio.Task[None]] = {}

    async def answer(number: int, request: bytes) -> None:
        def reply(result: Any, error: Exception | None) -> bytes:
            warnings, log.buffer = [record.getMessage() for record in log.buffer], []
            return pickle.dumps((number, result, error, warnings, time.process_time()))

        try:
            function, arguments = pickle.loads(request)
            result = getattr(import_module(module), function)(*arguments)
            replies.write(reply(await result if inspect.isawaitable(result) else result, None))
        except TrackerError as error:
            replies.write(reply(None, error))
        except Exception:  # A library's own errors may not survive pickling.
            replies.write(reply(None, RuntimeError(f"{module} failed.\n{traceback.format_exc()}")))
        replies.flush()

    def take(number: int, request: bytes | None) -> None:
        if request is not None:
            tasks[number] = loop.create_task(answer(number, request))
            tasks[number].add_done_callback(lambda _: tasks.pop(number))
        elif number in tasks:
            tasks[number].cancel()

    def read() -> None:
        """Requests are unpickled later, since that imports, and two threads that import at once can clash."""
        try:
            while True:
                loop.call_soon_threadsafe(take, *pickle.load(requests))
        finally:
            os._exit(0)

    threading.Thread(target=read).start()
    try:
        loop.run_forever()
    finally:
        os._exit(1)


if __name__ == "__main__":
    serve(sys.argv[1])
