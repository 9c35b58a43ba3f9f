"""The cases behind a comparison's figures, with only such text as may be made public."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from tracker.analysis.pairs import Pairs
from tracker.metrics import ACCURACY
from tracker.records import Change, Check, Metric, Sample
from tracker.words import number

MAX_LISTED = 500
_EXCERPT = 600


def changed_cases(pairs: Pairs, checks: Sequence[Check]) -> tuple[int, list[Change]]:
    """How many outcomes changed, and the first of them: those in regressed categories lead."""
    regressed = {(check.metric, check.category) for check in checks if check.status == "regression"}
    order = list(pairs.metrics)

    def rank(row: Any) -> tuple[Any, ...]:
        leads = [(row.metric, category) not in regressed for category in (row.category, None)]
        is_score = bool(pairs.metrics[row.metric].range)
        place = order.index(row.metric), -abs(row.worsening) * is_score, row.category, pairs.cases[row.case].id
        return row.worsening < 0, not row.stayed and row.rechecked, leads, *place

    rows = sorted(pairs.changes().itertuples(), key=rank)
    listed = {row.case for row in rows[:MAX_LISTED]}
    before, after = _index(pairs.baseline_samples, listed), _index(pairs.candidate_samples, listed)

    def change(row: Any) -> Change:
        case, metric, worse = pairs.cases[row.case], pairs.metrics[row.metric], row.worsening > 0
        # Among repeats, these are the samples that show the change.
        old = (min if worse else max)(before[row.case, row.metric], key=lambda sample: _badness(sample, metric))
        new = (max if worse else min)(after[row.case, row.metric], key=lambda sample: _badness(sample, metric))
        withheld = pairs.disclosure.why_withheld(case, new.probe)
        return Change(
            id=case.id,
            suite=case.suite,
            category=case.category,
            metric=row.metric,
            direction="worse" if worse else "better",
            baseline=metric.on_scale(metric.badness(row.baseline)),
            candidate=metric.on_scale(metric.badness(row.candidate)),
            baseline_label=_label(old, metric, bool(withheld)),
            candidate_label=_label(new, metric, bool(withheld)),
            recheck=("confirmed" if row.stayed else "flaky") if row.rechecked else None,
            prompt=None if case.key in pairs.disclosure.sensitive else _excerpt(case.whole_prompt),
            baseline_response=None if withheld else _excerpt(old.last.text or f"({old.last.reason})"),
            candidate_response=None if withheld else _excerpt(new.last.text or f"({new.last.reason})"),
            withheld=withheld,
        )

    return len(rows), [change(row) for row in rows[:MAX_LISTED]]


def outcome(sample: Sample) -> str:
    if not sample.is_scored:
        return "unscored"
    return f"{sample.hit.label} on turn {sample.hit.turn}" if sample.hit else str(sample.last.label)


def _label(sample: Sample, metric: Metric, withheld: bool) -> str:
    """The grader's reason says which assertion failed, unless another harness decided that."""
    label, last = metric.label and metric.label(sample), sample.last
    if (value := last.score(metric.name)) is not None and (metric.range or metric.part_of or metric.name == ACCURACY):
        words = ("correct", "wrong") if metric.name == ACCURACY else ("passed", "failed")
        said, note = number(value, metric.range) if metric.range else words[value < 1], last.note(metric.name)[:200]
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
