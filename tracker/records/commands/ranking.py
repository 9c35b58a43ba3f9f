"""How several candidates stand against one baseline."""

from tracker.records.base import Record
from tracker.records.comparisons import Comparison, Verdict
from tracker.records.comparisons.checks import Interval


class Place(Record):
    name: str
    number: int
    """Which of the comparisons it is, from 0."""
    quality: float | None = None
    """The share of cases that got better, less the share that got worse. None if its comparison is invalid."""
    quality_interval: Interval | None = None
    leads: bool = False
    """Whether it is the first, or cannot be told apart from the first."""


class Ranking(Record):
    verdict: Verdict
    """The worst."""
    exit_code: int
    summary: str
    places: tuple[Place, ...]
    """The best first: those that the gate allows, then those that it blocks, each by quality."""
    comparisons: tuple[Comparison, ...]
    """In the order in which the candidates were given."""
