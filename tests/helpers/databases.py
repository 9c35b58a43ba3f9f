"""Makes MLflow's SQLite stores cheaper for tests, through SQLAlchemy's events."""

import sqlite3

from sqlalchemy import Connection, Engine, event

_in_use: set[Engine] = set()


@event.listens_for(Engine, "connect")
def _skip_fsync(connection, record):
    """A commit then survives a killed process, though not a power cut."""
    if isinstance(connection, sqlite3.Connection):
        connection.execute("PRAGMA synchronous = OFF")


@event.listens_for(Engine, "engine_connect")
def _remember(connection: Connection):
    _in_use.add(connection.engine)


def disconnect():
    """MLflow holds its files open. After this it opens whatever file is then at the same path."""
    while _in_use:
        _in_use.pop().dispose()
