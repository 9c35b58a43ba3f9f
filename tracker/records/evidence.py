"""All that a verdict is computed from. Unlike a comparison, it holds every reply."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from tracker.records.comparisons import Comparison
from tracker.records.comparisons.checks import Drift, Increase
from tracker.records.comparisons.replies import NonAnswers
from tracker.records.decisions import Acceptance, Mark, Unguarded
from tracker.records.runs import TIMING, Observation, Run

SIDES = ("baseline", "candidate")
ALONE = -1
"""The round of a sample that the candidate gave alone, as the baseline could not be called."""
PAIRED = -2
"""The round that paired evidence is stored under."""

Pair = tuple[Observation, Observation]
"""What was found by setting the two versions' replies to a case side by side: the baseline's part and the candidate's.

Its `probe` names the kind of evidence, and its `served_fingerprint` what produced it.
"""


@dataclass(frozen=True)
class Recheck:
    """What a pair of runs has beyond the runs: fresh samples of both, and paired evidence. It is only ever added to."""

    baseline: list[Observation]
    candidate: list[Observation]
    paired: list[Pair] = field(default_factory=list)

    @classmethod
    def of_rows(cls, baseline: Iterable[Observation], candidate: Iterable[Observation]) -> "Recheck":
        sides = list(baseline), list(candidate)
        old, new = ([one for one in side if one.round != PAIRED] for side in sides)
        paired = zip(*([one for one in side if one.round == PAIRED] for side in sides), strict=True)
        return cls(old, new, [*paired])

    def rows(self, side: str) -> list[Observation]:
        """All that is stored for one of the `SIDES`."""
        return [*getattr(self, side), *(pair[SIDES.index(side)] for pair in self.paired)]

    def continues(self, other: "Recheck") -> bool:
        parts = ((self.candidate, other.candidate), (self.paired, other.paired))
        return self != other and all(new[: len(old)] == old for new, old in parts)

    def current(self, probe: str) -> dict[str, Pair]:
        """By case, the newest pair of one kind. Those from before their producer last changed are left out."""
        pairs = [pair for pair in self.paired if pair[0].probe == probe]
        alike = takewhile(lambda pair: pair[0].served_fingerprint == pairs[-1][0].served_fingerprint, reversed(pairs))
        return {pair[0].case: pair for pair in reversed([*alike])}

    @property
    def paired_counts(self) -> dict[str, int]:
        return dict(Counter(pair[0].probe for pair in self.paired))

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
        paired: list[Pair] = []
        for probe, count in comparison.paired.items():
            paired += [pair for pair in self.paired if pair[0].probe == probe][:count]
        return Recheck([*filter(used, self.baseline)], [*filter(used, self.candidate), *alone], paired)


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
    marks: Sequence[Mark] = ()
    """Each counts if its replies are among these runs'."""
    unguarded: Sequence[Unguarded] = ()
    stands_in: bool = False
    """Whether it is a stored run that speaks for a pull request's base, which cannot be called."""

    @classmethod
    def of(cls, comparison: Comparison, run: Run, recheck: Recheck | None) -> "Reference":
        """As a stored comparison had it."""
        return cls(
            run,
            recheck,
            comparison.frozen,
            decisions=comparison.decisions,
            marks=comparison.marks,
            unguarded=comparison.unguarded,
        )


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
