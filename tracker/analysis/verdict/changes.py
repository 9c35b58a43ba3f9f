"""The cases behind a comparison's figures, with only such text as may be made public."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from tracker.analysis.pairs import Pairs
from tracker.analysis.text.telling_turns import shown_reply, telling_turn
from tracker.metrics import ACCURACY, NON_ANSWER, source_of
from tracker.records import Change, Check, Metric, Sample
from tracker.records.comparisons.changes import FailedTest
from tracker.words import number, where_they_differ

MAX_LISTED = 500
_EXCERPT = 600


def changed_cases(pairs: Pairs, checks: Sequence[Check], broken: Sequence[FailedTest] = ()) -> tuple[int, list[Change]]:
    """How many outcomes changed, and the first of them. Those behind a regression lead."""
    order, behind = list(pairs.metrics), pairs.behind(checks, broken)
    regressed = {(check.metric, check.category) for check in checks if check.status == "regression"}
    # A row that says more finely what another says is listed as that one.
    leading = {(r.case, m) for r in behind.itertuples() for m in (r.metric, pairs.metrics[r.metric].refines)}

    def rank(row: Any) -> tuple[Any, ...]:
        leads = (row.case, row.metric) not in leading, row.worsening < 0, not row.stayed and row.rechecked
        is_score = bool(pairs.metrics[row.metric].range)
        place = order.index(row.metric), -abs(row.worsening) if is_score else 0, row.category, pairs.cases[row.case].id
        return *leads, (row.metric, row.category) not in regressed, *place

    rows = sorted(pairs.changes().itertuples(), key=rank)
    listed = zip(rows, telling_samples(pairs, rows[:MAX_LISTED]), strict=False)
    return len(rows), [as_change(pairs, row, *two, (row.case, row.metric) in leading) for row, two in listed]


def telling_samples(pairs: Pairs, rows: Sequence[Any]) -> Iterator[tuple[Sample, Sample]]:
    """For each row that moved, the baseline's and the candidate's sample that show it best."""
    keys = {row.case for row in rows}
    first = [_index(side, keys) for side in (pairs.baseline_samples, pairs.candidate_samples)]
    fresh = [_index(side, keys) for side in (pairs.baseline_fresh, pairs.candidate_fresh)]
    for row in rows:
        before, after = (side[row.case, row.metric] for side in (fresh if row.is_late else first))
        badness = partial(_badness, metric=pairs.metrics[row.metric])
        best, worst = (min, max) if row.worsening > 0 else (max, min)
        yield best(before, key=badness), worst(after, key=badness)


def as_change(pairs: Pairs, row: Any, old: Sample, new: Sample, regressed: bool) -> Change:
    case, metric = pairs.cases[row.case], pairs.metrics[row.metric]
    withheld = pairs.disclosure.why_withheld(case, new.probe)
    sources = source_of(old, metric), source_of(new, metric)
    before, after = (_label(sample, metric, bool(withheld)) for sample in (old, new))
    if pairs.method.has_tests and metric.name != NON_ANSWER.name:
        before, after = (
            f"{said} (a guess)" if by == "guess" else said for said, by in zip((before, after), sources, strict=True)
        )
    turn = telling_turn(old, new, metric)
    replies = where_they_differ(shown_reply(old, turn), shown_reply(new, turn), _EXCERPT)
    return Change(
        id=case.id,
        suite=case.suite,
        category=case.category,
        metric=row.metric,
        direction="worse" if row.worsening > 0 else "better",
        regressed=regressed or None,
        baseline=metric.on_scale(metric.badness(row.baseline)),
        candidate=metric.on_scale(metric.badness(row.candidate)),
        baseline_label=before,
        candidate_label=after,
        graded_by=sources if any(sources) and pairs.method.has_tests else None,
        recheck=("confirmed" if row.stayed else "flaky") if row.rechecked else None,
        prompt=None if case.key in pairs.disclosure.sensitive else _excerpt(case.whole_prompt),
        baseline_response=None if withheld else replies[0],
        candidate_response=None if withheld else replies[1],
        turn=new.hit.turn if new.hit else turn,
        withheld=withheld,
    )


def outcome(sample: Sample) -> str:
    if not sample.is_scored:
        return "unscored"
    return f"{sample.hit.label} on turn {sample.hit.turn}" if sample.hit else str(sample.last.label)


def _label(sample: Sample, metric: Metric, withheld: bool) -> str:
    """The grader's reason says which assertion failed, unless another harness decided that."""
    label, last = metric.label and metric.label(sample), sample.last
    if own := (sample.paired or {}).get(metric.evidence or ""):
        return (
            f"{label}: {own[0].reason[:300]}"
            if own[0].label == "worse" and label != "same" and not withheld
            else str(label)
        )
    if (value := last.score(metric.name)) is not None and (metric.range or metric.part_of or metric.name == ACCURACY):
        good, bad = ("correct", "wrong") if metric.name == ACCURACY else ("passed", "failed")
        said = number(value, metric.range) if metric.range else bad if value < 1 else good
        note = last.note(metric.name)[:200]
        return said if withheld or not note else note if metric.part_of else f"{said} ({note})"
    is_explained = label == "failed" and not withheld and sample.case.assertions[0].type != "recorded"
    return last.reason[:200] if is_explained else label or outcome(sample)


def _index(run: list[Sample], keys: set[str]) -> dict[tuple[str, str], list[Sample]]:
    index = defaultdict(list)
    for sample in run:
        if sample.case.key in keys:
            for metric in (metric for metric, value in sample.values() if not math.isnan(value)):
                index[sample.case.key, metric.name].append(sample)
    return index


def _badness(sample: Sample, metric: Metric) -> tuple[float, int]:
    return next(metric.badness(value) for one, value in sample.values() if one.name == metric.name), -sample.last.turn


def _excerpt(text: str) -> str:
    return text if len(text) <= _EXCERPT else text[:_EXCERPT] + "…"
