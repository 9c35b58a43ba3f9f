"""Notes what a team's code reads while it runs in a worker: files, folders, modules, programs and addresses.

Like the server, it runs under the team's own interpreter, and imports only the standard library.
"""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import os
import pathlib
import re
import stat
import sys
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

MAX_HASHED_BYTES = 10_000_000
"""A worker starts several times in a gate, so it leaves larger files to the tracker, which hashes them once."""
NEVER_READ = {"__pycache__", ".tracker", ".git"}

_WORKERS = f"{Path(__file__).parent}{os.sep}"
"""Python reads these files to write the traceback of an error."""
_INSTALLED = {"site-packages", "dist-packages"}
_SYSTEM = ("/dev", "/proc", "/sys", "/etc", "/usr", "/lib", "/run", "/System", "/Library", "/private/etc")
_PROGRAM_EVENTS = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn", "os.fork"}
# These list folders to find modules, which the names that were looked for describe more exactly.
_FINDS_MODULES = ("importlib._bootstrap", "_frozen_importlib", "importlib.metadata", "importlib_metadata", "pkg_res")
# These start programs only to ask about the machine, as the model providers' SDKs make them do.
_ASKS_ABOUT_THE_MACHINE = {"platform", "ctypes.util", "uuid"}

_PROVIDER_ADDRESS = re.compile(r"(OPENAI|ANTHROPIC|AZURE(_OPENAI)?|GEMINI|MISTRAL|GROQ)_(BASE_URL|API_BASE|ENDPOINT)")

_stat = os.stat


class Observer:
    """Each note is a list: its kind, then a name, a path with its state, or a host with its port and the providers'."""

    def __init__(self, project: Sequence[Path]) -> None:
        """`project` is the repository's folder, and for a copy of one, also the work tree."""
        self._project = [f"{folder}{os.sep}" for folder in project]
        prefixes = {f"{prefix}{os.sep}" for prefix in (sys.prefix, sys.base_prefix)}
        self._environments = tuple(one for one in prefixes if not any(top.startswith(one) for top in self._project))
        self._elsewhere = (*prefixes, *(f"{one}/" for one in _SYSTEM), os.path.expanduser("~/."))  # noqa: PTH111
        self._notes: deque[tuple[Any, ...]] = deque()
        self._seen: set[object] = set()
        self._thread = threading.local()

    def start(self) -> None:
        sys.addaudithook(self._on_event)
        sys.meta_path.insert(0, self)
        # Python has no audit event for asking whether a file exists.
        for name in ("stat", "lstat", "access"):
            self._observe_calls(name)

    def take(self) -> list[tuple[Any, ...]]:
        """The notes since the last call."""
        return [self._notes.popleft() for _ in range(len(self._notes))]

    def find_spec(self, name: str, path: Any, target: Any = None) -> None:
        """Finds nothing. It notes where a new file could take a module's place."""
        if path is None:
            self._note("module", name)
            for folder in filter(None, map(self._relevant, [entry or "." for entry in sys.path])):
                self._note("import folder", folder)
            return
        for folder in filter(None, map(self._relevant, path)):
            module = Path(folder, name.rpartition(".")[2])
            for place in (f"{module}.py", module / "__init__.py"):
                self._note_file("checked", place)

    def _observe_calls(self, name: str) -> None:
        original = getattr(os, name)

        @functools.wraps(original)
        def observed(path: Any, *arguments: Any, **keywords: Any) -> Any:
            if keywords.get("dir_fd") is None:
                self._on_event("checked", (path,))
            return original(path, *arguments, **keywords)

        setattr(os, name, observed)
        for functions in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks, os.supports_effective_ids):
            if original in functions:
                functions.add(observed)
        if accessor := getattr(pathlib, "_NormalAccessor", None):  # Up to Python 3.10 it keeps the originals.
            setattr(accessor, name, staticmethod(observed))

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            path, _, flags = arguments
            if flags & (os.O_WRONLY | os.O_RDWR):
                self._note_file("written", path)
            if not flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
                self._note_file("opened", path)
        elif event == "checked":
            self._note_file("checked", arguments[0])
        elif event == "os.rename":
            self._note_file("written", arguments[1])
        elif event == "os.mkdir":
            self._note_file("written", arguments[0])
        elif event == "ctypes.dlopen":
            self._note_file("checked", arguments[0])
        elif event == "sqlite3.connect":
            database = str(arguments[0]).partition("?")[0].replace("file:", "", 1)
            for path in (database, f"{database}-wal") if database not in ("", ":memory:") else ():
                self._note_file("database", path)
        elif event in ("os.listdir", "os.scandir"):
            folder = self._relevant(arguments[0] or ".")
            if folder and not _callers()[0].startswith(_FINDS_MODULES):
                self._note("listed", folder)
        elif event in _PROGRAM_EVENTS:
            if _ASKS_ABOUT_THE_MACHINE.isdisjoint(_callers()):
                self._note("program", "")
        elif event == "import" and arguments[0].startswith("multiprocessing.popen_"):
            self._note("program", "")
        elif event == "socket.getaddrinfo" and arguments[0] and arguments[1]:
            self._note("host", os.fsdecode(arguments[0]), str(arguments[1]), *_provider_addresses())
        elif event == "socket.connect":
            host, port = arguments[1][:2] if isinstance(arguments[1], tuple) else ("localhost", "")
            self._note("connection", str(host), str(port), *_provider_addresses())

    def _note_file(self, kind: str, given: Any) -> None:
        """Noted again whenever the file has changed, so that an edit in the middle of a run shows."""
        if getattr(self._thread, "is_hashing", False) or not (path := self._relevant(given)):
            return
        if kind == "written":
            self._note(kind, path)
            return
        if kind == "checked" and not path.startswith(tuple(self._project)):
            return
        status = None
        with suppress(OSError, ValueError):
            status = _stat(path)
        key = (kind, path, status and (status.st_mtime_ns, status.st_size))
        if key in self._seen:
            return
        state = None if status else "absent"
        if status and stat.S_ISREG(status.st_mode) and status.st_size <= MAX_HASHED_BYTES:
            state = self._hash(path)
        self._notes.append((kind, path, state))
        self._seen.add(key)

    def _hash(self, path: str) -> str | None:
        self._thread.is_hashing = True
        try:
            return hashlib.sha256(Path(path).read_bytes()).hexdigest()
        except OSError:
            return None
        finally:
            self._thread.is_hashing = False

    def _note(self, *note: str) -> None:
        if note not in self._seen:
            self._notes.append(note)
            self._seen.add(note)

    def _relevant(self, given: Any) -> str | None:
        """The whole path, unless it belongs to Python, a library, the system or the tracker."""
        try:
            path = os.path.abspath(os.fsdecode(given))  # noqa: PTH100
            if path.endswith(".pyc") and "__pycache__" in path:
                path = importlib.util.source_from_cache(path)
        except (TypeError, ValueError, OSError):  # An open file's number, or no path at all.
            return None
        parts, folder = set(path.split(os.sep)), f"{path}{os.sep}"  # noqa: PTH206
        if parts & (_INSTALLED | NEVER_READ) or folder.startswith((_WORKERS, *self._environments)):
            return None
        return path if folder.startswith(tuple(self._project)) or not folder.startswith(self._elsewhere) else None


def _provider_addresses() -> list[str]:
    """As the code has them now, since it may have read them from .env."""
    return [os.environ.get(name, "") for name in list(os.environ) if _PROVIDER_ADDRESS.fullmatch(name)]


def _callers() -> list[str]:
    """The modules on the stack, from the one that caused the event outwards."""
    names, frame = [], sys._getframe(1).f_back
    while frame:
        names.append(str(frame.f_globals.get("__name__")))
        frame = frame.f_back
    return names or [""]
