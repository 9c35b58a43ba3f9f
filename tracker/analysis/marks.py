"""Which of the reviewers' marks count for two runs, and what their votes come to."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from tracker.analysis.overlays import changes_a_grade
from tracker.metrics import declared
from tracker.records import QUESTIONS, SIDE_BY_SIDE, Case, Label, Observation, Recheck, Run, Sample, digest
from tracker.records.comparisons.replies import BY_VOTE, EQUAL, Flag
from tracker.records.decisions import Correction, Mark, Note, Vote
from tracker.records.evidence import PAIRED, SIDES, Pair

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
        self._compared = [_first_graded(run, named) for run in (baseline, candidate)]
        self._ranges = {name: metric.range for name, metric in declared(baseline, candidate).items() if metric.range}
        applying = sorted(filter(self._applies, marks), key=lambda mark: mark.at)
        newest = {(subject_of(mark), mark.by): mark for mark in applying}
        self.used = sorted(newest.values(), key=lambda mark: mark.at)

        opinions: dict[object, list[Correction | Vote]] = defaultdict(list)
        for mark in self.used:
            if not isinstance(mark, Note):
                opinions[subject_of(mark)].append(mark)
        groups = opinions.values()
        self.disputes = [group for group in groups if len({*map(_opinion, group)}) > 1]
        agreed = [group[-1] for group in groups if group not in self.disputes]
        self.corrections = [mark for mark in agreed if isinstance(mark, Correction)]
        self.votes = [mark for mark in agreed if isinstance(mark, Vote)]

    def changed_grades(self, flags: Sequence[Flag]) -> int:
        """`flags` are the non-answers that the rules found."""
        return sum(not self._only_confirms(entry, flags) for entry in self.corrections)

    def to_record(self, flags: Sequence[Flag]) -> tuple[Mark, ...]:
        """Notes and mere confirmations come last, so that they never push a change out of a shortened list."""
        return tuple(sorted(self.used, key=lambda mark: (self._only_confirms(mark, flags), isinstance(mark, Note))))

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

    def _only_confirms(self, mark: Mark, flags: Sequence[Flag]) -> bool:
        """A non-answer's label is `answered` already. A person who says so too clears the fault."""
        if not isinstance(mark, Correction):
            return False
        replies = {
            side: found[mark.reply] for side, found in zip(SIDES, self._sides, strict=True) if mark.reply in found
        }
        flagged = (
            {(flag.side, flag.repeat) for flag in flags if flag.id == mark.case} if mark.check == "refusal" else ()
        )
        return not any(changes_a_grade(mark, one) or (side, one.repeat) in flagged for side, one in replies.items())

    def _applies(self, mark: Mark) -> bool:
        old, new = self._sides
        if isinstance(mark, Vote):
            before, after = self._compared
            return any(first in before and second in after for first, second in (mark.replies, mark.replies[::-1]))
        if isinstance(mark, Correction) and isinstance(mark.grade, float):
            low, high = self._ranges.get(mark.check, (1, 0))
            if not low <= mark.grade <= high:
                return False
        return mark.reply in old or mark.reply in new

    def _pair_of(self, vote: Vote) -> Pair:
        old, new = self._compared
        first, second = vote.replies if vote.replies[0] in old and vote.replies[1] in new else vote.replies[::-1]
        labels: dict[str | None, tuple[Label, Label]] = {first: ("worse", "better"), second: ("better", "worse")}
        before, after = labels.get(vote.worse, ("same", "same"))
        reason = f"{vote.by}: {vote.reason}" if vote.reason else f"{vote.by} voted so."
        return _part(old[first], before, BY_VOTE, reason), _part(new[second], after, BY_VOTE, reason)


def subject_of(mark: Mark) -> object:
    """Marks with the same subject answer the same question."""
    return mark.kind, frozenset(mark.replies), mark.check if isinstance(mark, Correction) else None


def _first_graded(run: Run, ids: Collection[str]) -> dict[str, Observation]:
    """The replies to these cases that are set side by side. A vote on any other says nothing of them."""
    cases = {case.key: case for case in run.cases if case.id in ids}
    first: dict[str, Observation] = {}
    for one in sorted((one for one in run.observations if one.case in cases), key=lambda one: one.repeat):
        if one.probe in QUESTIONS and Sample(cases[one.case], one.probe, one.repeat, [one]).is_scored:
            first.setdefault(one.case, one)
    return {one.reply_id: one for one in first.values()}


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
