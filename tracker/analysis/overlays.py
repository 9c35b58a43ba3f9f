"""Lays later grades over the stored ones, which are never edited. Each belongs to one exact reply to one case."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

from tracker.metrics import ACCURACY
from tracker.records import LABEL, QUESTIONS, SECOND_OPINION, SIDE_BY_SIDE, Case, Label, Observation, Recheck, Run
from tracker.records.comparisons.replies import PLAIN_FAULTS, Flag
from tracker.records.decisions import GRADES, Correction
from tracker.records.evidence import SIDES
from tracker.records.runs import Source

_ENOUGH_TO_GENERALISE = 5
_ASSERTION = "assertion."


@dataclass(frozen=True)
class NewGrade:
    name: str
    """`LABEL`, or a score's."""
    value: str | float
    source: Source
    reason: str


class Overlay:
    """The judge's second opinions, and over those, people's corrections."""

    def __init__(self, runs: Sequence[Run], recheck: Recheck, corrections: Sequence[Correction]) -> None:
        self._grades: dict[str, list[NewGrade]] = defaultdict(list)
        opinions = recheck.current(SECOND_OPINION)
        for side, run in enumerate(runs if opinions else ()):
            for one in (one for one in run.observations if one.probe in QUESTIONS and one.case in opinions):
                if one.repeat == opinions[one.case][side].repeat:
                    self._grades[one.reply_id] += _grades_in(opinions[one.case][side])
        for entry in corrections:
            self._grades[entry.reply].append(_grade_in(entry))
        named = {entry.case for entry in corrections}
        self._cases = {*opinions, *(case.key for run in runs for case in run.cases if case.id in named)}

    def over(self, observations: Sequence[Observation]) -> Sequence[Observation]:
        return (
            [self._regraded(o) if o.case in self._cases else o for o in observations] if self._cases else observations
        )

    def _regraded(self, one: Observation) -> Observation:
        for grade in self._grades.get(one.reply_id, ()) if one.probe in QUESTIONS and one.label else ():
            one = with_new_grade(one, grade)
        return one


def with_new_grade(one: Observation, grade: NewGrade) -> Observation:
    """A grade of a kind that the reply does not have is left out."""
    if grade.name == ACCURACY and one.probe == "fact":
        grade = replace(grade, name=LABEL, value="correct" if grade.value else "wrong")
    sources = tuple((dict(one.sources) | {grade.name: grade.source}).items())
    if grade.name == LABEL:
        if (grade.value in GRADES["answer"]) != (one.probe == "fact"):
            return one
        reason = one.reason if one.passed is False else grade.reason  # It says which assertion fails.
        is_whole = grade.source == "person" and grade.value == "answered"
        earlier = ("answered",) * len(one.earlier) if is_whole else one.earlier
        return replace(one, label=cast(Label, grade.value), reason=reason, earlier=earlier, sources=sources)
    if one.score(grade.name) is None:
        return one
    scores, notes = dict(one.scores) | {grade.name: float(grade.value)}, dict(one.notes) | {grade.name: grade.reason}
    one = replace(one, scores=tuple(scores.items()), notes=tuple(notes.items()), sources=sources)
    if grade.name.startswith(_ASSERTION):
        failing = [name for name, value in scores.items() if name.startswith(_ASSERTION) and value != 1]
        one = replace(
            one, passed=not failing, reason="; ".join(notes.get(name, "") for name in failing) or grade.reason
        )
    return one


def changes_a_grade(entry: Correction, one: Observation) -> bool:
    after = with_new_grade(one, _grade_in(entry))
    return (one.label, one.earlier, one.scores) != (after.label, after.earlier, after.scores)


def _grade_in(entry: Correction) -> NewGrade:
    reason = f"{entry.by}: {entry.reason}" if entry.reason else f"graded by {entry.by}"
    if entry.check == "refusal":
        return NewGrade(LABEL, entry.grade, "person", reason)
    value = entry.grade if isinstance(entry.grade, float) else float(entry.grade in ("correct", "pass"))
    return NewGrade(ACCURACY if entry.check == "answer" else entry.check, value, "person", reason)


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
