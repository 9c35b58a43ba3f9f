"""Serves one function of a team's code over standard input and output, a JSON line a call.

It runs as a script under the team's own interpreter (3.8 or later), so it imports only the standard library.
"""

from __future__ import annotations

import asyncio
import importlib
import inspect
import json
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from pathlib import Path
from typing import Any


def load(reference: str) -> Any:
    module, _, name = reference.rpartition(":")
    if module.endswith(".py"):
        sys.path.insert(0, str(Path(module).resolve().parent))
        module = Path(module).stem
    return reduce(getattr, name.split("."), importlib.import_module(module))


def plain(value: Any) -> Any:
    """Pydantic objects, such as an OpenAI client's replies, and NumPy's, such as a scorer's, as JSON values."""
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"it returned a {type(value).__name__}, which is neither text nor JSON")


async def joined(chunks: Any) -> str:
    return "".join([str(chunk) async for chunk in chunks])


def main() -> None:
    # The pipes are ours alone: whatever the team's code prints goes to standard error.
    requests, replies = os.fdopen(os.dup(0), encoding="utf-8"), os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.path[:1] = [str(Path.cwd()), str(Path.cwd() / "src")]
    lock = threading.Lock()

    def tell(**message: Any) -> None:
        line = json.dumps(message, default=plain)
        with lock:
            print(line, file=replies, flush=True)

    try:
        function = load(sys.argv[1])
        parameters = inspect.signature(function).parameters.values()
    except (Exception, SystemExit) as error:
        tell(error=f"{type(error).__name__}: {error}")
        return
    named = {"**" if p.kind is p.VAR_KEYWORD else p.name: p for p in parameters}
    tell(parameters={name: "" if p.annotation is p.empty else str(p.annotation) for name, p in named.items()})

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()

    def call(request: dict[str, Any]) -> None:
        try:
            result = function(*request["args"], **request["kwargs"])
            if inspect.isasyncgen(result):
                result = joined(result)
            if inspect.iscoroutine(result):
                result = asyncio.run_coroutine_threadsafe(result, loop).result()
            if inspect.isgenerator(result):
                result = "".join(map(str, result))
            tell(id=request["id"], result=result)
        except BaseException as error:
            status = getattr(error, "status_code", None)
            tell(id=request["id"], error=f"{type(error).__name__}: {error}", status=str(status))

    threads = ThreadPoolExecutor(max_workers=4096)  # The tracker bounds the calls; threads start as needed.
    for line in requests:
        threads.submit(call, json.loads(line))
    os._exit(0)  # A call that hangs must not outlive the tracker.


if __name__ == "__main__":
    main()
