"""Keeps a SQLite store usable after a kill, a move, or an upgrade of MLflow. Hold the store's lock around each."""

import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path


@contextmanager
def whole_or_not_at_all(database: Path) -> Iterator[None]:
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
