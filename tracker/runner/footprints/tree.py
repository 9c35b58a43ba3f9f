"""A project's files, by the names that a footprint gives them."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path

from tracker import git, secrets
from tracker.records import digest
from tracker.records.runs import ABSENT, FOLDER
from tracker.workers.observer import MAX_HASHED_BYTES, NEVER_READ
from tracker.workers.server import project_folders

_MAX_FILES_OUTSIDE_GIT = 20_000
_MAX_SOURCE_BYTES = 1_000_000


class Tree:
    """The work tree, or a copy that holds an earlier version. In both, a file's name is its path from `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.top, self.work_tree = project_folders(root)
        self.is_copy = self.top != self.work_tree
        self.work_root = self.work_tree / self.root.relative_to(self.top)

    def name(self, path: Path | str) -> str:
        start = self.root if Path(path).is_relative_to(self.top) else self.work_root
        return Path(os.path.relpath(path, start)).as_posix()

    def path(self, name: str) -> Path:
        """What lies outside the project is the same for a copy."""
        inside = Path(os.path.normpath(self.root / name))
        return inside if inside.is_relative_to(self.top) else Path(os.path.normpath(self.work_root / name))

    def state(self, name: str) -> str:
        return state_of(self.path(name))

    def source(self, name: str) -> str:
        """A file's text. Empty if it cannot be read, or is too large for anyone to have written it."""
        path = self.path(name)
        with suppress(OSError):
            if path.is_file() and path.stat().st_size <= _MAX_SOURCE_BYTES:
                return path.read_text(encoding="utf-8", errors="replace")
        return ""

    @cached_property
    def committed(self) -> frozenset[str]:
        """The files that git tracks. In a copy, all that are its own."""
        if self.is_copy:
            paths = (path for path in self._walk() if not path.resolve().is_relative_to(self.work_tree))
            return frozenset(map(self.name, paths))
        return self._named(git.file_names(self.top, "ls-files", "--recurse-submodules"))

    @cached_property
    def files(self) -> frozenset[str]:
        """Also the untracked ones, unless git ignores them."""
        if self.is_copy:
            return self.committed
        if (self.top / ".git").exists():
            return self.committed | self._named(git.file_names(self.top, "ls-files", "--others", "--exclude-standard"))
        return frozenset(map(self.name, islice(self._walk(), _MAX_FILES_OUTSIDE_GIT)))

    def _named(self, names: list[str]) -> frozenset[str]:
        paths = (self.top / name for name in names if NEVER_READ.isdisjoint(name.split("/")))
        return frozenset(self.name(path) for path in paths if os.path.lexists(path))

    def _walk(self) -> Iterator[Path]:
        for parent, folders, files in os.walk(self.top):
            links = [name for name in folders if Path(parent, name).is_symlink()]
            folders[:] = sorted(name for name in folders if self._is_searched(Path(parent, name)))
            yield from (Path(parent, name) for name in sorted(files + links) if name not in NEVER_READ)

    def _is_searched(self, folder: Path) -> bool:
        """Outside git nothing says what is ignored, so hidden folders and installed libraries are."""
        if folder.name in NEVER_READ:
            return False
        is_installed = folder.name == "node_modules" or os.path.lexists(folder / "pyvenv.cfg")
        return self.is_copy or not (folder.name.startswith(".") or is_installed)


def state_of(path: Path) -> str:
    """A file's digest, or a word for what is there instead."""
    try:
        if not path.is_file():
            return FOLDER if path.is_dir() else ABSENT
        if is_dotenv(path):  # A new key is no new version.
            lines = path.read_text(encoding="utf-8", errors="replace").splitlines()
            settings = [line.partition("=") for line in lines if not line.lstrip().startswith("#")]
            return digest([(name, without_login(value)) for name, _, value in settings if not is_secret(name)])
        return sha256(path)[:32]
    except OSError:
        return "unreadable"


def sha256(path: Path) -> str:
    status = path.stat()
    if status.st_size > MAX_HASHED_BYTES:
        return _large_sha256(path, status.st_mtime_ns, status.st_ctime_ns)
    return hashlib.sha256(path.read_bytes()).hexdigest()


@lru_cache(maxsize=1024)
def _large_sha256(path: Path, *times: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def listing(folder: Path) -> tuple[str, ...]:
    try:
        return tuple(sorted(path.name for path in folder.iterdir() if path.name not in NEVER_READ))
    except OSError:
        return ()


def is_dotenv(path: Path) -> bool:
    return path.name.startswith(".env") or path.suffix == ".env"


def is_secret(variable: str) -> bool:
    """Even a digest of a short password would give it away."""
    return secrets.is_credential(variable.strip()) or re.search(r"(?i)(\b|_)(pass|pwd?)(\b|_)", variable) is not None


def without_login(value: str) -> str:
    return secrets.hide_in_url(value, remembers=False)
