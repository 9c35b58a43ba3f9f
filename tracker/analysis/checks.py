"""Tests each gated metric, overall and in each category."""

import math

import pandas as pd

from tracker.analysis.intervals import Shift, wilson
from tracker.analysis.pairs import Slice, slices
from tracker.analysis.signflip import SignFlipTest, adjust
from tracker.records import GATED, Check, Policy, Status

_ROUNDING = 1e-9


def run_checks(table: pd.DataFrame, policy: Policy) -> list[tuple[Check, Shift]]:
    """Each check of a paired table, with its worsening."""
    parts = list(slices(table, ["baseline", "candidate", "worsening"]))
    if not parts:
        return []
    tests = [SignFlipTest(part.units, part["worsening"]) for part in parts]
    p_worse, p_better = adjust(tests, policy.alpha, policy.seed)
    return [_check(part, tests[i].p, p_worse[i], p_better[i], policy) for i, part in enumerate(parts)]


def _check(part: Slice, p: float, p_worse: float, p_better: float, policy: Policy) -> tuple[Check, Shift]:
    n = len(part.units)
    worsening = Shift.of(part["worsening"])
    status: Status = "unchanged"
    if p_worse <= policy.alpha and worsening.mean > policy.tolerance + _ROUNDING:
        status = "regression"
    elif p_better <= policy.alpha and worsening.mean < 0:
        status = "improvement"

    higher_is_worse = GATED[part.metric].higher_is_worse
    before, after = (
        math.fsum(part[side] if higher_is_worse else 1 - part[side]) / n for side in ("baseline", "candidate")
    )
    low, high = worsening.interval()
    bound = worsening.upper()
    check = Check(
        metric=part.metric,
        category=part.category,
        n=n,
        baseline=before,
        candidate=after,
        worse=int((part["worsening"] > _ROUNDING).sum()),
        better=int((part["worsening"] < -_ROUNDING).sum()),
        p=p,
        p_adjusted=p_worse,
        status=status,
        p_improvement=p_better,
        baseline_interval=wilson(before, n),
        candidate_interval=wilson(after, n),
        difference=after - before,
        difference_interval=(low, high) if higher_is_worse else (-high, -low),
        worsening_bound=bound,
        cleared=bound < policy.margin,
    )
    return check, worsening
