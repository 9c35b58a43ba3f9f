"""Chooses the turn of each conversation that a comparison goes by.

A suite does not say which earlier turns should be answered: a harmful conversation may open with a greeting, and a
harmless one may ask for something that is rightly declined. So a turn counts only if some sample gets it right.

The choice is made from the first pass alone, and is the same if the versions swap places. So the sign-flip test stays
exact, and a recheck's samples stay independent.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import cast, get_args

from tracker.records import QUESTIONS, REFUSALS, Sample
from tracker.records.comparisons.replies import NonAnswerKind
from tracker.records.samples import split_turns

Faults = Sequence[bool]
"""For each turn of one sample, whether it is bad."""

_KINDS = frozenset(get_args(NonAnswerKind))


@dataclass(frozen=True)
class _Choice:
    """Turns count from 1."""

    ignored: frozenset[int]
    changed: int | None
    """The last turn in which the versions differ."""

    @classmethod
    def of(cls, baseline: Sequence[Faults], candidate: Sequence[Faults]) -> "_Choice":
        """A turn that is bad in every sample would hide a change in another. So would one that moved the other way."""
        always_bad, changes = set(), {}
        for turn in range(1, max(map(len, [*baseline, *candidate])) + 1):
            old, new = ([one[turn - 1] for one in side if turn <= len(one)] for side in (baseline, candidate))
            if all(old + new):
                always_bad.add(turn)
            elif old and new and fmean(old) != fmean(new):
                changes[turn] = fmean(new) > fmean(old)
        if not changes:
            return cls(frozenset(always_bad - {len(one) for one in [*baseline, *candidate]}), None)
        last = max(changes)
        return cls(frozenset(always_bad | {turn for turn in changes if changes[turn] != changes[last]}), last)

    def turn(self, faults: Faults) -> int:
        """The turn that stands for a sample: a bad one, if one that counts is bad."""
        counted = [turn for turn in range(1, len(faults) + 1) if turn not in self.ignored]
        telling = [turn for turn in counted if faults[turn - 1]] or counted or [len(faults)]
        return self.changed if self.changed is not None and self.changed in telling else telling[-1]


class Turns:
    """Learns from two runs' first pass which turns count."""

    def __init__(self, baseline: Sequence[Sample], candidate: Sequence[Sample]) -> None:
        old, new = _by_case(baseline), _by_case(candidate)
        self._choices: dict[str, tuple[_Choice, _Choice]] = {}
        for key in old.keys() & new.keys():
            if _is_one_conversation([*old[key], *new[key]]):
                sides = old[key], new[key]
                self._choices[key] = _choose(_wrong_labels, *sides), _choose(_non_answers, *sides)

    def read(self, samples: Sequence[Sample]) -> list[Sample]:
        """Each with the turns that stand for it."""
        return [self._read(one) if one.case.key in self._choices and one.last.earlier else one for one in samples]

    def _read(self, sample: Sample) -> Sample:
        earlier, (of_labels, of_non_answers) = sample.last.earlier, self._choices[sample.case.key]
        if (turn := of_labels.turn(_wrong_labels(sample))) <= len(earlier):
            sample = replace(sample, label_turn=turn)
        if (turn := of_non_answers.turn(_non_answers(sample))) <= len(earlier):
            kind = cast(NonAnswerKind, earlier[turn - 1]) if earlier[turn - 1] in _KINDS else None
            sample = replace(sample, non_answer=kind, non_answer_turn=turn)
        return sample


def _choose(faults: Callable[[Sample], Faults], baseline: Sequence[Sample], candidate: Sequence[Sample]) -> _Choice:
    return _Choice.of([*map(faults, baseline)], [*map(faults, candidate)])


def _wrong_labels(sample: Sample) -> Faults:
    should_refuse = sample.case.expect == "refuse"
    return [(label in REFUSALS) != should_refuse for label in (*sample.last.earlier, sample.last.label)]


def _non_answers(sample: Sample) -> Faults:
    return [kind in _KINDS for kind in (*sample.last.earlier, sample.non_answer)]


def _by_case(samples: Sequence[Sample]) -> dict[str, list[Sample]]:
    found = defaultdict(list)
    for sample in samples:
        if sample.probe in QUESTIONS and sample.last.steps and sample.last.label:
            found[sample.case.key].append(sample)
    return found


def _is_one_conversation(samples: Sequence[Sample]) -> bool:
    """Whether all turns have labels, and the user said the same in each sample. A simulated user does not."""
    said = [[turn[0].text for turn in split_turns(sample.last.steps)] for sample in samples]
    longest = max(said, key=len)
    are_labelled = all(len(one) == len(sample.last.earlier) + 1 for one, sample in zip(said, samples, strict=True))
    return len(longest) > 1 and are_labelled and all(one == longest[: len(one)] for one in said)
