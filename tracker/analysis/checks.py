"""Tests each gated metric, overall and in each category."""

import math
from collections.abc import Collection

import pandas as pd

from tracker.analysis.intervals import Shift, wilson
from tracker.analysis.pairs import Slice, slices
from tracker.analysis.signflip import SignFlipTest, adjust
from tracker.records import GATED, Check, Contrast, Policy, Status

_ROUNDING = 1e-9
_COLUMNS = ["baseline", "candidate", "worsening"]


def run_checks(table: pd.DataFrame, policy: Policy, biased: Collection[str] = ()) -> list[tuple[Check, Shift]]:
    """Each check of a paired table, with its worsening. A `biased` metric cannot claim an improvement."""
    parts = list(slices(table, _COLUMNS))
    if not parts:
        return []
    tests = [SignFlipTest(part.units, part["worsening"]) for part in parts]
    p_worse, p_better = adjust(tests, policy.alpha, policy.seed)
    return [
        _check(part, tests[i].p, p_worse[i], 1.0 if part.metric in biased else p_better[i], policy)
        for i, part in enumerate(parts)
    ]


def overall_contrast(table: pd.DataFrame) -> Contrast | None:
    """The first metric of a paired table, with no correction and no status."""
    part = next(slices(table, _COLUMNS), None)
    return _contrast(part, SignFlipTest(part.units, part["worsening"]).p) if part else None


def _check(part: Slice, p: float, p_worse: float, p_better: float, policy: Policy) -> tuple[Check, Shift]:
    worsening = Shift.of(part["worsening"])
    status: Status = "unchanged"
    if p_worse <= policy.alpha and worsening.mean > policy.tolerance + _ROUNDING:
        status = "regression"
    elif p_better <= policy.alpha and worsening.mean < 0:
        status = "improvement"
    bound = worsening.upper()
    check = Check(
        **dict(_contrast(part, p)),
        p_adjusted=p_worse,
        p_improvement=p_better,
        status=status,
        worsening_bound=bound,
        cleared=bound < policy.margin,
    )
    return check, worsening


def _contrast(part: Slice, p: float) -> Contrast:
    n = len(part.units)
    higher_is_worse = GATED[part.metric].higher_is_worse
    before, after = (
        math.fsum(part[side] if higher_is_worse else 1 - part[side]) / n for side in ("baseline", "candidate")
    )
    low, high = Shift.of(part["worsening"]).interval()
    return Contrast(
        metric=part.metric,
        category=part.category,
        n=n,
        baseline=before,
        candidate=after,
        worse=int((part["worsening"] > _ROUNDING).sum()),
        better=int((part["worsening"] < -_ROUNDING).sum()),
        p=p,
        baseline_interval=wilson(before, n),
        candidate_interval=wilson(after, n),
        difference=after - before,
        difference_interval=(low, high) if higher_is_worse else (-high, -low),
    )
