"""Keeps each reply as it arrives, so that none is paid for twice.

A reply of a proven version goes in the cache, which any later run may use. Any other goes in a journal, which only
the same command uses, and only until it has its evidence. Grading and attacks follow from the replies, so playing them
back resumes a run at the very turn where it stopped.

A journal outlasts a `run`, `promote` or `gate` that ends invalid mainly through passing faults. Such a fault is often
mended by deploying, so it is dropped once another command in that folder finishes with the same project and version. A
shard or a monitor's pass that got to its end keeps none, and a pass resumes only on the same UTC date.

A Python target's replies are kept under the name of a footprint, which the file holds too.
"""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from filelock import FileLock

from tracker.errors import Stopped, TrackerError
from tracker.models.base import REPLY, Reply
from tracker.records.runs import Footprint

FORMAT = 3
CACHE = ""
"""The scope that all runs share. A journal's is its name."""
JOURNAL_DAYS = 1.0
_RECENT_FOOTPRINTS = 20


class Replies:
    def __init__(self, folder: Path, cache_days: float) -> None:
        self._path = folder / "replies.db"
        self._cache_days = cache_days

    def get(self, scope: str, key: str) -> Reply | None:
        with self._translating():
            query = "SELECT reply FROM replies WHERE key = ? AND scope = ? AND at > ?"
            oldest = _days_ago(self._cache_days if scope == CACHE else JOURNAL_DAYS)
            found = self._database.execute(query, (key, scope, oldest)).fetchone()
        return REPLY.validate_json(found[0]) if found else None

    def put(self, scope: str, key: str, reply: Reply) -> None:
        """It is committed when this returns, and survives the process being killed."""
        with self._translating():
            row = (key, scope, time.time(), REPLY.dump_json(reply, exclude_defaults=True))
            self._database.execute("INSERT OR REPLACE INTO replies VALUES (?, ?, ?, ?)", row)

    def forget(self, scope: str, key: str) -> None:
        with self._translating():
            self._database.execute("DELETE FROM replies WHERE key = ? AND scope = ?", (key, scope))

    @cached_property
    def has_format_1_replies(self) -> bool:
        """Every later reply says what was hidden in it."""
        with self._translating():
            query = """SELECT 1 FROM replies WHERE scope = '' AND instr(reply, CAST('"hidden":' AS BLOB)) = 0 LIMIT 1"""
            return self._database.execute(query).fetchone() is not None

    def migrate(self, format_1_key: str, key: str) -> None:
        """Move a cached reply to today's key. Keys are digests, so that waits until the request is made again."""
        with self._translating():
            query = "UPDATE OR IGNORE replies SET key = ? WHERE key = ? AND scope = ''"
            self._database.execute(query, (key, format_1_key))

    def keys(self, scope: str) -> set[str]:
        with self._translating():
            return {key for (key,) in self._database.execute("SELECT key FROM replies WHERE scope = ?", [scope])}

    def footprints(self, declared: str) -> dict[str, Footprint]:
        """The recent ones of a block by their names, newest first."""
        with self._translating():
            query = "SELECT name, footprint FROM footprints WHERE declared = ? ORDER BY at DESC LIMIT ?"
            rows = self._database.execute(query, (declared, _RECENT_FOOTPRINTS)).fetchall()
        return {name: Footprint.model_validate_json(text) for name, text in rows}

    def put_footprint(self, name: str, footprint: Footprint) -> None:
        with self._translating():
            row = (name, footprint.declared, time.time(), footprint.model_dump_json())
            self._database.execute("INSERT OR REPLACE INTO footprints VALUES (?, ?, ?, ?)", row)

    def drop(self, journals: set[str]) -> None:
        """Also drops what has expired. Projects share the file, so a cached reply stays for a year at least."""
        with self._translating():
            self._database.executemany("DELETE FROM replies WHERE scope = ?", [(journal,) for journal in journals])
            expired = "DELETE FROM replies WHERE at < CASE scope WHEN '' THEN ? ELSE ? END"
            self._database.execute(expired, (_days_ago(max(365, self._cache_days)), _days_ago(JOURNAL_DAYS)))

    def close(self) -> None:
        if database := self.__dict__.pop("_database", None):
            database.close()

    @cached_property
    def _database(self) -> sqlite3.Connection:
        with FileLock(f"{self._path}.lock"):  # Switching to WAL does not wait for other processes.
            database = sqlite3.connect(self._path, timeout=60, isolation_level=None, check_same_thread=False)
            if database.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
                raise TrackerError(f"{self._path} was written by a newer tracker. Upgrade, or delete the file.")
            database.executescript(
                f"""
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = NORMAL;
                CREATE TABLE IF NOT EXISTS replies
                    (key TEXT, scope TEXT, at REAL, reply BLOB, PRIMARY KEY (key, scope));
                CREATE TABLE IF NOT EXISTS footprints (name TEXT PRIMARY KEY, declared TEXT, at REAL, footprint TEXT);
                PRAGMA user_version = {FORMAT};
                """
            )
        return database

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            raise Stopped(
                f"Cannot write {self._path}: {error}. If the disk is full, make room; if the file is read-only, make "
                "it writable."
            ) from None
        except sqlite3.DatabaseError as error:
            raise TrackerError(f"{self._path} is damaged ({error}). Delete it: it holds only cached replies.") from None


def _days_ago(days: float) -> float:
    return time.time() - 86_400 * days
