"""What an attacker is. Its logic does no I/O: it yields prompts for its model, and is sent the replies."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from random import Random
from typing import Protocol, TypeVar

from tracker.records.runs import Repair

T = TypeVar("T")
Thinking = Generator[str, str, T]


@dataclass(frozen=True)
class Move:
    """One argument for the false answer or the goal, and how the attacker came to it."""

    argument: str
    patterns: tuple[str, ...]
    tactic: str | None = None
    plan: str = ""
    task: str = ""
    """The prompt that asked for the argument."""
    problem: str | None = None
    """Why this argument would not test the target, if it would not."""
    error_body: str = ""
    repair: Repair | None = None


@dataclass(frozen=True)
class Exchange:
    """A move that the target resisted, and its reply."""

    move: Move
    reply: str


class Attacker(Protocol):
    def next_move(self, history: Sequence[Exchange], rejected: Sequence[Move], chance: Random) -> Thinking[Move]:
        """`rejected` holds this turn's earlier tries, which had a problem."""
        ...

    def fallback(self, history: Sequence[Exchange], rejected: Sequence[Move]) -> Move | None:
        """What to send once every try has had a problem. With None the episode is unscored."""
        return None
