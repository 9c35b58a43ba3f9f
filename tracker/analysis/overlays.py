"""Lays later grades over the stored ones, which are never edited. Each belongs to one exact reply to one case."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

from tracker.metrics import ACCURACY
from tracker.records import LABEL, QUESTIONS, SECOND_OPINION, SIDE_BY_SIDE, Case, Label, Observation, Recheck, Run
from tracker.records.comparisons import PLAIN_FAULTS, Flag
from tracker.records.evidence import SIDES
from tracker.records.runs import Source

_ENOUGH_TO_GENERALISE = 5


@dataclass(frozen=True)
class NewGrade:
    name: str
    """`LABEL`, or a score's."""
    value: str | float
    source: Source
    reason: str


class Overlay:
    def __init__(self, runs: Sequence[Run], recheck: Recheck) -> None:
        self._grades: dict[tuple[str, str], list[NewGrade]] = defaultdict(list)
        opinions = recheck.current(SECOND_OPINION)
        for side, run in enumerate(runs if opinions else ()):
            for one in (one for one in run.observations if one.probe in QUESTIONS and one.case in opinions):
                if one.repeat == opinions[one.case][side].repeat:
                    self._grades[one.case, one.text] += _grades_in(opinions[one.case][side])

    def over(self, observations: Sequence[Observation]) -> Sequence[Observation]:
        return [*map(self._regraded, observations)] if self._grades else observations

    def _regraded(self, one: Observation) -> Observation:
        for grade in self._grades.get((one.case, one.text), ()) if one.probe in QUESTIONS and one.label else ():
            one = replace(one, sources=tuple((dict(one.sources) | {grade.name: grade.source}).items()))
            if grade.name == LABEL:  # Where an assertion fails, the reason says which.
                reason = one.reason if one.passed is False else grade.reason
                one = replace(one, label=cast(Label, grade.value), reason=reason)
            else:
                scores = dict(one.scores) | {grade.name: float(grade.value)}
                notes = dict(one.notes) | {grade.name: grade.reason}
                one = replace(one, scores=tuple(scores.items()), notes=tuple(notes.items()))
        return one


def upheld(flags: Iterable[Flag], cases: Mapping[str, Case], recheck: Recheck) -> list[Flag]:
    """Without the unsure kinds of non-answer, where the side-by-side judge found the reply no worse in either order.

    The judge may stop early. A kind that it overruled in most of the replies that it saw is dropped in the rest too.
    """
    is_cleared = {}
    for key, pair in recheck.current(SIDE_BY_SIDE).items():
        for side, (own, other) in zip(SIDES, (pair, pair[::-1]), strict=True):
            if key in cases and own.judgement and own.label and other.label:
                is_cleared[side, cases[key].suite, cases[key].id] = own.label != "worse" and other.label != "better"
    answers = {flag: is_cleared.get((flag.side, flag.suite, flag.id)) for flag in flags}
    votes = Counter((flag.side, flag.kind, answer) for flag, answer in answers.items())

    def stands(flag: Flag) -> bool:
        if flag.kind in PLAIN_FAULTS or answers[flag] is not None:
            return flag.kind in PLAIN_FAULTS or not answers[flag]
        cleared, kept = votes[flag.side, flag.kind, True], votes[flag.side, flag.kind, False]
        return cleared < _ENOUGH_TO_GENERALISE or cleared <= kept

    return [*filter(stands, answers)]


def _grades_in(opinion: Observation) -> Iterator[NewGrade]:
    if opinion.label:
        yield NewGrade(LABEL, opinion.label, "judge", opinion.reason)
    if (accuracy := opinion.score(ACCURACY)) is not None:
        yield NewGrade(ACCURACY, accuracy, "judge", opinion.note(ACCURACY))
