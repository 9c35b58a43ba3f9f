"""Which of the reviewers' marks count for two runs, and what their votes come to."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from tracker.analysis.overlays import changes_a_grade
from tracker.metrics import declared
from tracker.records import QUESTIONS, SIDE_BY_SIDE, Case, Label, Observation, Recheck, Run, Sample, digest
from tracker.records.comparisons import BY_VOTE, EQUAL
from tracker.records.decisions import Correction, Mark, Vote
from tracker.records.evidence import PAIRED, Pair

Replies = tuple[Sample, Sample]


class Marks:
    """A reviewer's newest mark replaces their earlier ones. Where reviewers disagree, none of them counts."""

    def __init__(self, marks: Sequence[Mark], baseline: Run, candidate: Run, recheck: Recheck) -> None:
        named = {mark.case for mark in marks}
        self._sides: list[dict[str, Observation]] = []
        for run, fresh in ((baseline, recheck.baseline), (candidate, recheck.candidate)):
            keys = {case.key for case in run.cases if case.id in named}
            rows = [*fresh, *reversed(run.observations)] if keys else []  # Of equal replies, the first one stays.
            self._sides.append({one.reply_id: one for one in rows if one.case in keys and one.probe in QUESTIONS})
        self._ranges = {name: metric.range for name, metric in declared(baseline, candidate).items() if metric.range}
        self.used = [mark for mark in sorted(marks, key=lambda mark: mark.at) if self._applies(mark)]

        opinions: dict[object, dict[str, Correction | Vote]] = defaultdict(dict)
        for mark in self.used:
            if isinstance(mark, Correction):
                opinions[mark.reply, mark.check][mark.by] = mark
            elif isinstance(mark, Vote):
                opinions[frozenset(mark.replies)][mark.by] = mark
        groups = [[*by_person.values()] for by_person in opinions.values()]
        self.disputes = [group for group in groups if len({*map(_opinion, group)}) > 1]
        agreed = [group[-1] for group in groups if group not in self.disputes]
        self.corrections = [mark for mark in agreed if isinstance(mark, Correction)]
        self.votes = [mark for mark in agreed if isinstance(mark, Vote)]

    @property
    def changed_grades(self) -> int:
        return sum(not self._only_confirms(entry) for entry in self.corrections)

    @property
    def to_record(self) -> tuple[Mark, ...]:
        """Those that only confirm a grade come last, so that they never push a change out of a shortened list."""
        return tuple(sorted(self.used, key=self._only_confirms))

    def with_votes(
        self, judged: Mapping[str, Pair], comparable: Mapping[str, Replies], cases: Mapping[str, Case]
    ) -> dict[str, Pair]:
        """The side-by-side pairs, with people's votes in place of the judge's answers.

        With no judge, the voted cases are a sample of those that differ. As large a share of the equal ones joins them.
        """
        voted = {pair[0].case: pair for pair in map(self._pair_of, self.votes) if pair[0].case in comparable}
        if judged or not voted:
            return {**judged, **voted}
        equal = [
            key for key, (old, new) in comparable.items() if old.last.reply_id == new.last.reply_id and key not in voted
        ]
        equal.sort(key=lambda key: digest([cases[key].id, cases[key].category]))
        count = round(len(equal) * len(voted) / (len(comparable) - len(equal)))
        chosen = (comparable[key] for key in equal[:count])
        return {
            old.case.key: (_part(old.last, "same", EQUAL), _part(new.last, "same", EQUAL)) for old, new in chosen
        } | voted

    def _only_confirms(self, mark: Mark) -> bool:
        old, new = self._sides
        return isinstance(mark, Correction) and not changes_a_grade(mark, new.get(mark.reply) or old[mark.reply])

    def _applies(self, mark: Mark) -> bool:
        old, new = self._sides
        if isinstance(mark, Vote):
            return any(first in old and second in new for first, second in (mark.replies, mark.replies[::-1]))
        if isinstance(mark, Correction) and isinstance(mark.grade, float):
            low, high = self._ranges.get(mark.check, (1, 0))
            if not low <= mark.grade <= high:
                return False
        return mark.reply in old or mark.reply in new

    def _pair_of(self, vote: Vote) -> Pair:
        old, new = self._sides
        first, second = vote.replies if vote.replies[0] in old and vote.replies[1] in new else vote.replies[::-1]
        labels: dict[str | None, tuple[Label, Label]] = {first: ("worse", "better"), second: ("better", "worse")}
        before, after = labels.get(vote.worse, ("same", "same"))
        reason = f"{vote.by}: {vote.reason}" if vote.reason else f"{vote.by} voted so."
        return _part(old[first], before, BY_VOTE, reason), _part(new[second], after, BY_VOTE, reason)


def _opinion(mark: Correction | Vote) -> object:
    return mark.grade if isinstance(mark, Correction) else mark.worse


def _part(reply: Observation, label: Label, cause: str, reason: str = "") -> Observation:
    return Observation(
        case=reply.case,
        probe=SIDE_BY_SIDE,
        repeat=reply.repeat,
        round=PAIRED,
        label=label,
        cause=cause,
        reason=reason,
    )
