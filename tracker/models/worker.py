"""Serves one function of a team's code over standard input and output, a JSON line a call.

It runs as a script under the team's own interpreter (3.8 or later), so it imports only the standard library.
"""

from __future__ import annotations

import asyncio
import importlib.util
import inspect
import io
import json
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

WORK_TREE_NOTE = ".tracker-work-tree"
"""A file above the code of a git base. Its two lines are the work tree and the base's copy of it."""


class BaseImports:
    """Keeps a base's code from importing the change's, by way of PYTHONPATH or an editable install."""

    def __init__(self, note: Path) -> None:
        self._work_tree, self._base = map(Path, note.read_text(encoding="utf-8").splitlines())

    def moved(self, name: str) -> str:
        path = Path(name).resolve()
        is_installed = "site-packages" in path.parts or Path(sys.base_prefix).resolve() in path.parents
        if is_installed or self._base in (path, *path.parents) or self._work_tree not in (path, *path.parents):
            return name
        return str(self._base / path.relative_to(self._work_tree))

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if not (spec and spec.has_location and spec.origin) or (origin := self.moved(spec.origin)) == spec.origin:
            return spec
        if not Path(origin).is_file():
            raise ModuleNotFoundError(f"{name} is in the work tree, but not in the base's commit", name=name)
        return importlib.util.spec_from_file_location(name, origin)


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


def join(chunks: Any, limit: int) -> str:
    """A generator's text. It stops just past the limit, since a generator may never end."""
    text = io.StringIO()
    for chunk in chunks:
        text.write(str(chunk))
        if text.tell() > limit:
            break
    return text.getvalue()


async def join_async(chunks: Any, limit: int) -> str:
    text = io.StringIO()
    async for chunk in chunks:
        text.write(str(chunk))
        if text.tell() > limit:
            break
    return text.getvalue()


def http_details(error: Any) -> dict[str, Any]:
    """The response behind an error of OpenAI's, Anthropic's, Google's or AWS's SDK, or of an HTTP client."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):  # botocore
        sent = response.get("ResponseMetadata", {})
        status, headers, body = sent.get("HTTPStatusCode"), sent.get("HTTPHeaders"), response.get("Error")
    else:
        found = [getattr(one, name, None) for one in (error, response) for name in ("status_code", "status", "code")]
        status = next((int(str(value)) for value in found if str(value).isdigit()), None)
        headers = getattr(response, "headers", None) or getattr(error, "headers", None)
        body = getattr(error, "body", None) or getattr(error, "details", None)
        with suppress(Exception):  # There is no response, or its stream was never read.
            body = body or error.response.text
    if status not in range(300, 600):
        return {}
    return {
        "status": status,
        "code": str(getattr(error, "code", None) or ""),
        "headers": {str(name): str(value) for name, value in dict(headers or {}).items()},
        "body": body if isinstance(body, str) else json.dumps(body, default=str),
    }


def main() -> None:
    # The pipes are ours alone: whatever the team's code prints goes to standard error.
    requests, replies = os.fdopen(os.dup(0), encoding="utf-8"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.path[:1] = [str(Path.cwd()), str(Path.cwd() / "src")]
    for note in (folder / WORK_TREE_NOTE for folder in Path.cwd().parents):
        if note.is_file():
            imports = BaseImports(note)
            sys.path[:] = map(imports.moved, sys.path)
            sys.meta_path.insert(0, imports)
            break
    lock, limit = threading.Lock(), int(sys.argv[2])

    def tell(**message: Any) -> None:
        line = json.dumps(message, default=plain, ensure_ascii=False).encode(errors="replace")
        if len(line) > limit:
            line = json.dumps({"id": message.get("id"), "too_large": True}).encode()
        with lock:
            replies.write(line + b"\n")
            replies.flush()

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
                result = join_async(result, limit)
            if inspect.iscoroutine(result):
                result = asyncio.run_coroutine_threadsafe(result, loop).result()
            if inspect.isgenerator(result):
                result = join(result, limit)
            tell(id=request["id"], result=result)
        except BaseException as error:
            details = {}
            with suppress(Exception):  # Any error may have such fields, with another meaning.
                details = http_details(error)
            tell(id=request["id"], error=f"{type(error).__name__}: {error}", **details)

    threads = ThreadPoolExecutor(max_workers=4096)  # The tracker bounds the calls; threads start as needed.
    for line in requests:
        threads.submit(call, json.loads(line))
    os._exit(0)  # A call that hangs must not outlive the tracker.


if __name__ == "__main__":
    main()
