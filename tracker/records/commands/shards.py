"""A part of a run, for a CI matrix."""

from tracker.records.base import Record

SHARD_FORMAT = 1


class Shard(Record):
    format: int = SHARD_FORMAT
    number: int
    """From 1."""
    count: int
    changes: str = ""
    """A digest of the work tree's uncommitted changes."""

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"
