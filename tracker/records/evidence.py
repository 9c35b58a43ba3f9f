"""All that a verdict is computed from. Unlike a comparison, it holds every reply."""

from collections.abc import Sequence
from dataclasses import dataclass

from tracker.records.comparisons import Comparison, Drift, Increase, NonAnswers
from tracker.records.decisions import Acceptance, Unguarded
from tracker.records.runs import TIMING, Observation, Run

SIDES = ("baseline", "candidate")
ALONE = -1
"""The round of a sample that the candidate gave alone, as the baseline could not be called."""


@dataclass(frozen=True)
class Recheck:
    """Fresh samples from both versions. Later ones are only ever added."""

    baseline: list[Observation]
    candidate: list[Observation]

    @property
    def rounds(self) -> int:
        return max([0, *(one.round for one in self.candidate)])

    @property
    def alone(self) -> list[Observation]:
        return [one for one in self.candidate if one.round == ALONE]

    @property
    def replies(self) -> int:
        """Of its rounds, so without those that only timed the versions or came from the candidate alone."""
        return sum(one.probe != TIMING and one.round != ALONE for one in (*self.baseline, *self.candidate))

    def as_used_by(self, comparison: Comparison) -> "Recheck":
        """Without what was added after it."""
        rounds = (comparison.recheck and comparison.recheck.rounds) or 0
        is_timed = any(one.name == "latency" and one.comparable for one in comparison.usage)

        def used(one: Observation) -> bool:
            return is_timed if one.probe == TIMING else 0 <= one.round <= rounds

        alone = self.alone[: (comparison.recheck and comparison.recheck.alone) or 0]
        return Recheck([*filter(used, self.baseline)], [*filter(used, self.candidate), *alone])


@dataclass(frozen=True, eq=False)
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
    decisions: Sequence[Acceptance] = ()
    """Those that count for this pair of runs."""
    unguarded: Sequence[Unguarded] = ()
    stands_in: bool = False
    """Whether it is a stored run that speaks for a pull request's base, which cannot be called."""

    @classmethod
    def of(cls, comparison: Comparison, run: Run, recheck: Recheck | None) -> "Reference":
        """As a stored comparison had it."""
        return cls(run, recheck, comparison.frozen, decisions=comparison.decisions, unguarded=comparison.unguarded)


@dataclass(frozen=True)
class Evidence:
    candidate: Run
    baseline: Reference
    anchor: Reference | None = None

    @property
    def references(self) -> list[Reference]:
        return [self.baseline, self.anchor] if self.anchor else [self.baseline]


class GateResult(Comparison):
    """A comparison as the Python API returns it: true only if the gate allows the change.

    `Comparison` itself is always true, since `if comparison.anchor` must not skip an anchor that blocks.
    """

    _evidence: Evidence | None = None

    @classmethod
    def of(cls, comparison: Comparison, evidence: Evidence | None = None) -> "GateResult":
        """It keeps the evidence, so that its reports need not read the store."""
        result = cls.model_construct(comparison.model_fields_set, **dict(comparison))
        result._evidence = evidence
        return result

    @staticmethod
    def evidence_of(comparison: Comparison) -> Evidence | None:
        return comparison._evidence if isinstance(comparison, GateResult) else None

    def __bool__(self) -> bool:
        return self.exit_code == 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Comparison) and dict(self) == dict(other)
