"""All that a verdict is computed from. Unlike a comparison, it holds every reply."""

from collections.abc import Sequence
from dataclasses import dataclass

from tracker.records.comparisons import Comparison, Drift, Increase, NonAnswers
from tracker.records.runs import TIMING, Observation, Run

SIDES = ("baseline", "candidate")


@dataclass(frozen=True)
class Recheck:
    """Fresh samples from both versions. Later ones are only ever added."""

    baseline: list[Observation]
    candidate: list[Observation]

    @property
    def rounds(self) -> int:
        return max((one.round for one in self.candidate), default=0)

    @property
    def replies(self) -> int:
        """Without those that only timed the versions."""
        return sum(one.probe != TIMING for one in (*self.baseline, *self.candidate))

    def as_used_by(self, comparison: Comparison) -> "Recheck":
        """Without what was added after it."""
        rounds = (comparison.recheck and comparison.recheck.rounds) or 0
        is_timed = any(one.name == "latency" and one.comparable for one in comparison.usage)

        def used(one: Observation) -> bool:
            return is_timed if one.probe == TIMING else one.round <= rounds

        return Recheck([*filter(used, self.baseline)], [*filter(used, self.candidate)])


@dataclass(frozen=True)
class Reference:
    """A run that the candidate is held against."""

    run: Run
    recheck: Recheck | None = None
    frozen: str | None = None
    """Why a recheck that was due could not be made, or stopped early."""
    drift: Sequence[Drift] | None = None
    non_answers: NonAnswers | None = None
    usage: Sequence[Increase] | None = None
    """These three as they were found before, where the replies' text is not there to find them again."""


@dataclass(frozen=True)
class Evidence:
    candidate: Run
    baseline: Reference
    anchor: Reference | None = None
