"""All that a verdict is computed from. Unlike a comparison, it holds every reply."""

from collections.abc import Sequence
from dataclasses import dataclass

from tracker.records.comparisons import Drift, Increase, NonAnswers
from tracker.records.runs import Observation, Run

SIDES = ("baseline", "candidate")


@dataclass(frozen=True)
class Recheck:
    """Fresh samples, from both versions, of the cases on which their runs disagree."""

    baseline: list[Observation]
    candidate: list[Observation]


@dataclass(frozen=True)
class Reference:
    """A run that the candidate is held against."""

    run: Run
    recheck: Recheck | None = None
    frozen: str | None = None
    """Why a recheck that was due could not be made."""
    drift: Sequence[Drift] | None = None
    non_answers: NonAnswers | None = None
    usage: Sequence[Increase] | None = None
    """These three as they were found before, where the replies' text is not there to find them again."""


@dataclass(frozen=True)
class Evidence:
    candidate: Run
    baseline: Reference
    anchor: Reference | None = None
