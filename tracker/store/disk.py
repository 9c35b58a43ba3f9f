"""A store on disk: words its faults, and keeps it usable after a kill, a move, or an upgrade of MLflow.

It does without MLflow, so `run` can ask before its first call. Hold the store's lock around any change.
"""

import errno
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tracker.errors import StoreError

# MLflow would make most of these again, empty, and the runs would seem never to have existed.
_TABLES = {"experiments", "runs", "tags", "params", "metrics", "latest_metrics", "experiment_tags"}

_MAKE_ROOM = "Make room on the disk."
_RESTORE = "The database is damaged. Restore it from a backup, or move it away to start an empty store."
_SQLITE_ADVICE = {
    **dict.fromkeys((sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR), _RESTORE),
    sqlite3.SQLITE_READONLY: "Give this user write access to the file and its folder.",
    sqlite3.SQLITE_CANTOPEN: "Check that it is a file which this user may read and write.",
    sqlite3.SQLITE_FULL: _MAKE_ROOM,
    sqlite3.SQLITE_IOERR: "Check that the disk works and has room.",
    sqlite3.SQLITE_BUSY: "Close the program that holds it open.",
}
_OS_ADVICE = {
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), "Give this user access to read and write it."),
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), _MAKE_ROOM),
    **dict.fromkeys((errno.EEXIST, errno.ENOTDIR), "Move away the file that stands in the folder's place."),
}


def with_advice(error: BaseException) -> str | None:
    """What the disk or SQLite said, and what to do about it. None for any other error."""
    if isinstance(error, sqlite3.Error):
        advice = _SQLITE_ADVICE.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)  # The rest is the extended code.
        return advice and f"{error}. {advice}"
    if isinstance(error, OSError) and error.errno in _OS_ADVICE:
        return f"{error.strerror}{f' ({error.filename})' if error.filename else ''}. {_OS_ADVICE[error.errno]}"
    return None


def check_folder(folder: Path) -> None:
    """That a file can be made in it, if it exists."""
    with writing_to(folder):
        if folder.exists():
            tempfile.TemporaryFile(dir=folder).close()


def make_home(home: Path) -> Path:
    """The folder for the tracker's own files. It keeps itself out of git."""
    with writing_to(home):
        home.mkdir(exist_ok=True)
        if not (home / ".gitignore").exists():
            (home / ".gitignore").write_text("*\n")
    return home


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(f"Cannot write to {folder}: {with_advice(OSError(*error.args)) or error}") from None


def check_database(file: Path, *, write: bool = False) -> None:
    """That it has MLflow's tables, unless it is yet to be made. `write` also tries a change, and takes it back."""
    if not file.exists() or Path(f"{file}.unfinished").exists():
        return
    try:
        with closing(sqlite3.connect(file, timeout=30, isolation_level=None)) as database:
            tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
            was_used = "alembic_version" in tables or any(file.parent.glob("artifacts/*/artifacts/record"))
            if was_used and (missing := _TABLES - tables):
                raise StoreError(f"MLflow at {file} failed: no such table: {min(missing)}. {_RESTORE}")
            if write:
                database.executescript("BEGIN IMMEDIATE; CREATE TABLE tracker_write_check (a); ROLLBACK")
    except sqlite3.Error as error:
        raise StoreError(f"MLflow at {file} failed: {with_advice(error) or error}") from None


@contextmanager
def restarting_if_unfinished(database: Path) -> Iterator[None]:
    """Around opening it. MLflow makes a database in many steps, and cannot go on from one that was cut short."""
    unfinished = Path(f"{database}.unfinished")
    if unfinished.exists() and not _has_runs(database):
        database.unlink()
    if not database.exists():
        unfinished.touch()
    yield
    unfinished.unlink(missing_ok=True)


def upgrade(database: Path) -> bool:
    """Migrate a copy to this MLflow's schema. Only if that succeeds does it replace the file, which is kept too."""
    shutil.copy(database, draft := database.with_suffix(".upgrading"))
    command = [sys.executable, "-P", "-m", "mlflow", "db", "upgrade", f"sqlite:///{draft.as_posix()}"]
    if is_done := subprocess.run(command, capture_output=True).returncode == 0:
        shutil.copy(database, database.with_suffix(".before-upgrade"))
        with closing(sqlite3.connect(draft)) as new, closing(sqlite3.connect(database)) as old:
            new.backup(old)  # One transaction, which connections that are open see too.
    draft.unlink()
    return is_done


def follow_move(database: Path, artifacts: str) -> None:
    """MLflow records absolute paths and has no call to change them, but projects get moved, copied and cached."""
    with closing(sqlite3.connect(database, timeout=30)) as tables, tables:
        elsewhere = "artifact_location LIKE 'file:%/artifacts' AND artifact_location != ?"
        found = tables.execute(f"SELECT DISTINCT artifact_location FROM experiments WHERE {elsewhere}", [artifacts])
        for (old,) in found.fetchall():
            for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                tables.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE instr({column}, :old) = 1",
                    {"old": old, "new": artifacts},
                )


def _has_runs(database: Path) -> bool:
    with closing(sqlite3.connect(database, timeout=30)) as tables:
        has_table = tables.execute("SELECT 1 FROM sqlite_master WHERE name = 'runs'").fetchone()
        return bool(has_table and tables.execute("SELECT 1 FROM runs").fetchone())
