"""What runs in a worker: it calls the functions that it is asked to, with a line of JSON for each request and outcome.

It also runs as a script under a team's own interpreter (3.8 or later), so it imports only the standard library.
"""

from __future__ import annotations

import asyncio
import gc
import importlib.machinery
import importlib.util
import inspect
import io
import json
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial, reduce
from pathlib import Path
from typing import Any

UNUSED_MODULES = "TRACKER_UNUSED_MODULES"
"""The variable that names the modules which a library's process is to do without."""
GC_THRESHOLD = (700_000, 20, 100)
"""The libraries make half a million long-lived objects as they load, and collecting among them takes seconds."""
WORK_TREE_NOTE = ".tracker-work-tree"
"""A file above the copy that holds an earlier version's code. It names the work tree."""


def _load_beside(name: str) -> Any:
    """A module of this folder. It is loaded from its file, so that its name takes no module's place."""
    spec = importlib.util.spec_from_file_location(f"tracker_{name}", Path(__file__).with_name(f"{name}.py"))
    assert spec and spec.loader
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


_frameworks = _load_beside("frameworks")


class BaseImports:
    """Keeps a base's code from importing the change's, by way of PYTHONPATH or an install of it."""

    def __init__(self, base: Path, work_tree: Path) -> None:
        self._base, self._work_tree = base, work_tree

    def moved(self, name: str) -> str:
        path = Path(name).resolve()
        is_installed = "site-packages" in path.parts or Path(sys.base_prefix).resolve() in path.parents
        if is_installed or self._base in (path, *path.parents) or self._work_tree not in (path, *path.parents):
            return name
        return str(self._base / path.relative_to(self._work_tree))

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if not (spec and spec.has_location and spec.origin):
            return spec
        if path is None and "site-packages" in Path(spec.origin).parts:
            own = importlib.machinery.PathFinder.find_spec(name, [str(self._base), str(self._base / "src")])
            return own if own and own.origin and own.submodule_search_locations else spec
        if (origin := self.moved(spec.origin)) == spec.origin:
            return spec
        if not Path(origin).is_file():
            raise ModuleNotFoundError(f"{name} is in the work tree, but not in the base's commit", name=name)
        return importlib.util.spec_from_file_location(name, origin)


class Server:
    """`tell` gets each outcome's line. One longer than `limit` is replaced, and a generator is stopped there.

    Before an outcome comes a line with what `take_reads` says that the code has read since the last one.
    """

    def __init__(
        self,
        find: Callable[[str], Any],
        tell: Callable[[bytes], object],
        limit: int,
        take_reads: Callable[[], list[Any]] = list,
    ) -> None:
        self._find, self._tell, self._limit, self._take_reads = find, tell, limit, take_reads
        self._functions: dict[str, Any] = {}
        self._calls: dict[int, Any] = {}
        self._threads = ThreadPoolExecutor(max_workers=4096)  # The tracker bounds the calls; threads start as needed.

    def take(self, line: bytes) -> None:
        """A request with `args` calls a function, one without describes it, and one with only an `id` cancels."""
        request = json.loads(line)
        number, name = request["id"], request.get("function")
        if name is None:
            with suppress(KeyError):
                self._calls[number].cancel()
            return
        try:
            if name not in self._functions:
                self._functions[name] = self._find(name)
            function = self._functions[name]
            if "args" not in request:
                self._reply(number, result=_parameters(function))
                return
        except (Exception, SystemExit) as error:
            self._reply(number, **_describe_error(error))
            return
        call = partial(function, *request["args"], **request["kwargs"])
        self._calls[number] = asyncio.run_coroutine_threadsafe(self._answer(number, call), _event_loop())
        self._calls[number].add_done_callback(lambda _: self._calls.pop(number))

    async def _answer(self, number: int, call: partial[Any]) -> None:
        in_thread = partial(asyncio.get_running_loop().run_in_executor, self._threads)
        try:
            tools = _frameworks.watch_tools()
            is_async = inspect.iscoroutinefunction(call.func)
            result = call() if is_async else await in_thread(copy_context().run, _call, call)
            if inspect.isasyncgen(result):
                result = _join_async(result, self._limit)
            if inspect.iscoroutine(result):
                result = await result
            if inspect.isgenerator(result):
                result = await in_thread(_join, result, self._limit)
            self._reply(number, result=_frameworks.describe_result(result, tools))
        except BaseException as error:
            self._reply(number, **_describe_failure(error))

    def _reply(self, number: int, **outcome: Any) -> None:
        header = {"id": number, "cpu": time.process_time()}
        line = json.dumps({**header, **outcome}, default=_frameworks.plain, ensure_ascii=False).encode(errors="replace")
        if reads := self._take_reads():
            self._tell(json.dumps({"reads": reads}).encode())
        self._tell(line if len(line) <= self._limit else json.dumps({**header, "too_large": True}).encode())


_loops: dict[int, asyncio.AbstractEventLoop] = {}


def _event_loop() -> asyncio.AbstractEventLoop:
    """One for the process's life, since async clients keep to the loop that first used them."""
    if os.getpid() not in _loops:
        _loops[os.getpid()] = asyncio.new_event_loop()
        threading.Thread(target=_loops[os.getpid()].run_forever, daemon=True).start()
    return _loops[os.getpid()]


def load(reference: str) -> Any:
    module, _, name = reference.rpartition(":")
    if module.endswith(".py"):
        sys.path.insert(0, str(Path(module).resolve().parent))
        module = Path(module).stem
    return reduce(getattr, name.split("."), importlib.import_module(module))


def _call(call: Callable[[], Any]) -> Any:
    try:
        return call()
    except StopIteration as error:  # A future cannot hold one.
        raise RuntimeError("it raised StopIteration") from error


def _parameters(function: Any) -> dict[str, str]:
    """Each one's annotation, by its name."""
    named = {"**" if p.kind is p.VAR_KEYWORD else p.name: p for p in inspect.signature(function).parameters.values()}
    return {name: "" if p.annotation is p.empty else str(p.annotation) for name, p in named.items()}


def _describe_failure(error: BaseException) -> dict[str, Any]:
    """An agent framework raises an error for some endings that are results, such as a guardrail's block."""
    with suppress(Exception):  # Whatever else happens, the call must get its outcome.
        if run := _frameworks.describe_ending(error):
            return {**_describe_error(error), "run": run}
    return _describe_error(error)


def _describe_error(error: BaseException) -> dict[str, Any]:
    described: dict[str, Any] = {"error": type(error).__name__, "message": str(error)}
    if type(error).__module__ == "tracker.errors":
        return {**described, "fields": vars(error)}
    with suppress(Exception):  # Any error may have such fields, with another meaning.
        described.update(_http_details(error))
    return {**described, "traceback": "".join(traceback.format_tb(error.__traceback__))}


def _join(chunks: Any, limit: int) -> str:
    """A generator's text. It stops just past the limit, since a generator may never end."""
    text = io.StringIO()
    for chunk in chunks:
        text.write(_frameworks.chunk_text(chunk))
        if text.tell() > limit:
            break
    return text.getvalue()


async def _join_async(chunks: Any, limit: int) -> str:
    text = io.StringIO()
    async for chunk in chunks:
        text.write(_frameworks.chunk_text(chunk))
        if text.tell() > limit:
            break
    return text.getvalue()


def _http_details(error: Any) -> dict[str, Any]:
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


def project_folders(root: Path) -> tuple[Path, Path]:
    """The top of the repository that holds `root`, or else `root` itself; and the work tree that it is a copy of.

    The two are the same, unless `root` is in the copy that holds an earlier version's code.
    """
    root = root.resolve()
    for folder in (root, *root.parents):
        if (note := folder.parent / WORK_TREE_NOTE).is_file():
            return folder, Path(note.read_text(encoding="utf-8"))
        if (folder / ".git").exists():
            return folder, folder
    return root, root


def _reach_repository() -> None:
    """Let the code import from its repository's root and src/, last of all. A git base has its own copy of those."""
    top, work_tree = project_folders(Path.cwd())
    if top != work_tree:
        imports = BaseImports(top, work_tree)
        sys.path[:] = map(imports.moved, sys.path)
        sys.meta_path.insert(0, imports)
    sys.path += [str(top), str(top / "src")]


def _start_observer() -> Callable[[], list[Any]]:
    observer = _load_beside("observer").Observer(project_folders(Path.cwd()))
    _event_loop()  # What it imports is not the team's doing.
    observer.start()
    take: Callable[[], list[Any]] = observer.take
    return take


def main(limit: int | None, observes: bool) -> None:
    """With a `limit` it serves a team's code from the current folder, and otherwise the tracker's own."""
    # The pipes are ours alone: whatever the code prints goes to standard error.
    requests, outcomes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The command decides what Ctrl-C stops.
    sys.path[:1] = [str(Path.cwd()), str(Path.cwd() / "src")] if limit else []
    if not limit:
        gc.set_threshold(*GC_THRESHOLD)
        sys.modules.update(dict.fromkeys(os.environ.get(UNUSED_MODULES, "").split()))  # type: ignore[arg-type]
    else:
        _reach_repository()
    take_reads = _start_observer() if observes else list
    lock = threading.Lock()

    def tell(line: bytes) -> None:
        with lock:
            outcomes.write(line + b"\n")
            outcomes.flush()

    server = Server(load, tell, limit or sys.maxsize, take_reads)
    for line in requests:
        server.take(line)
    os._exit(0)  # A call that hangs must not outlive the tracker.


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else None, observes="observe" in sys.argv[2:])
