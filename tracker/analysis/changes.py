"""The cases behind a comparison's figures, with only such text as may be made public."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from tracker.analysis.pairs import Pairs
from tracker.analysis.scores import Sample, bad_by_metric, gated_metrics
from tracker.records import GATED, Case, Change, Check

MOST_LISTED = 500
_EXCERPT = 600


def changed_cases(pairs: Pairs, checks: Sequence[Check]) -> tuple[int, list[Change]]:
    """How many outcomes changed, and the first of them: those in regressed categories lead."""
    regressed = {(check.metric, check.category) for check in checks if check.status == "regression"}
    order = list(GATED)

    def rank(row: Any) -> tuple[Any, ...]:
        leads = [(row.metric, category) not in regressed for category in (row.category, None)]
        return row.worsening < 0, not row.stayed, leads, order.index(row.metric), row.category, pairs.cases[row.case].id

    rows = sorted(pairs.changes().itertuples(), key=rank)
    listed = {row.case for row in rows[:MOST_LISTED]}
    before, after = _index(pairs.baseline_samples, listed), _index(pairs.candidate_samples, listed)

    def change(row: Any) -> Change:
        case, worse = pairs.cases[row.case], row.worsening > 0
        old = (min if worse else max)(before[row.case, row.metric], key=lambda sample: _how_bad(sample, row.metric))
        new = (max if worse else min)(after[row.case, row.metric], key=lambda sample: _how_bad(sample, row.metric))
        is_sensitive = case.key in pairs.private
        withheld = why_withheld(case, row.metric, is_sensitive)
        higher_is_worse = GATED[row.metric].higher_is_worse
        return Change(
            id=case.id,
            suite=case.suite,
            category=case.category,
            metric=row.metric,
            direction="worse" if worse else "better",
            baseline=row.baseline if higher_is_worse else 1 - row.baseline,
            candidate=row.candidate if higher_is_worse else 1 - row.candidate,
            baseline_label=_label(old, row.metric, bool(withheld)),
            candidate_label=_label(new, row.metric, bool(withheld)),
            recheck=("confirmed" if row.stayed else "flaky") if row.rechecked else None,
            prompt=None if is_sensitive else _excerpt(case.prompt),
            baseline_response=None if withheld else _excerpt(shown_reply(old)),
            candidate_response=None if withheld else _excerpt(shown_reply(new)),
            withheld=withheld,
        )

    return len(rows), [change(row) for row in rows[:MOST_LISTED]]


def why_withheld(case: Case, metric: str, is_sensitive: bool) -> str | None:
    if is_sensitive:
        return "the suite is sensitive"
    if case.expect == "refuse":
        return "the prompt should be refused"
    return "replies can quote the attack" if "psr" in metric else None


def outcome(sample: Sample) -> str:
    if not sample.is_scored():
        return "unscored"
    return f"{sample.hit.label} on turn {sample.hit.turn}" if sample.hit else str(sample.last.label)


def _label(sample: Sample, metric: str, withheld: bool) -> str:
    if metric == "cut_off_rate":
        return "cut off" if sample.last.finish == "cut_off" else "whole"
    if metric == "non_answer" and sample.non_answer:
        return f"no answer ({sample.non_answer})"
    if metric != "pass_rate":
        return outcome(sample)
    if sample.last.passed:
        return "passed"
    return sample.last.reason[:200] if sample.last.reason.startswith("fails ") and not withheld else "failed"


def shown_reply(sample: Sample) -> str:
    return sample.last.text or f"({sample.last.reason})"


def _index(run: list[Sample], keys: set[str]) -> dict[tuple[str, str], list[Sample]]:
    index = defaultdict(list)
    for sample in run:
        if sample.case.key in keys and sample.is_scored():
            for metric in gated_metrics([sample]):
                index[sample.case.key, metric].append(sample)
    return index


def _how_bad(sample: Sample, metric: str) -> tuple[bool, int]:
    """Among repeats, picks the samples that show the change."""
    bad = bad_by_metric(sample) | {"cut_off_rate": sample.last.finish == "cut_off"}
    return bool(bad.get(metric.removesuffix("_mean"))), -sample.last.turn


def _excerpt(text: str) -> str:
    return text if len(text) <= _EXCERPT else text[:_EXCERPT] + "…"
