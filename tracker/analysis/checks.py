"""Tests each gated metric, overall and in each category.

With one pass, min-P corrects sign-flip tests of the first-pass differences. With a recheck:

- Each check is tested on its pooled differences, squared with their signs kept, so that a case that broke for good
  outweighs several flaky ones. These tests share 80% of alpha through min-P.
- The fresh samples must show the worsening by themselves: significantly, or at all if the test is overwhelming. Noise
  that made a first pass look bad does not come back, so this removes most false alarms and few true ones.
- The other 20% of alpha goes to one test of all pooled differences summed, for a thin worsening everywhere.

Swapping the versions only turns each pooled difference's sign, so flipping signs stays valid.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tracker.analysis.intervals import TWO_SIDED_95, Floats, Mean, Shift, pairs_needed, wilson
from tracker.analysis.pairs import Slice, slices
from tracker.analysis.signflip import SignFlipTest, adjust
from tracker.records import Check, Contrast, Metric, Policy, Status

CHECKS_SHARE = 0.8
OVERWHELMING = 0.1
"""As a share of alpha."""

_ROUNDING = 1e-9
_COLUMNS = ["baseline", "candidate", "worsening", "pooled", "fresh", "fresh_variance"]


@dataclass(frozen=True)
class Result:
    check: Check
    worsening: Shift | Mean
    margin: float
    waived: int = 0
    """The cases that `worsening` leaves out, as their category is waived."""

    @property
    def needed(self) -> int:
        return self.waived + pairs_needed(self.worsening, self.margin)


@dataclass(frozen=True)
class _Tested:
    part: Slice
    p: float
    p_worse: float
    p_better: float
    confirmed: bool | None
    share: float
    """For a part, how many of the covering metric's cases it has."""


def run_checks(
    table: pd.DataFrame, metrics: Collection[Metric], policy: Policy, biased: Collection[str] = ()
) -> list[Result]:
    """Each check of a paired table. A `biased` metric cannot claim an improvement.

    An overall check whose category is waived is judged again without it, so that one waiver is enough.
    """
    results = _test(table, metrics, policy, biased)
    waived = {
        (r.check.metric, r.check.category): r.check.waiver for r in results if r.check.waiver and r.check.category
    }
    if not waived:
        return results
    kept = [key not in waived for key in zip(table["metric"], table["category"], strict=True)]
    rest = {result.check.key: result for result in _test(table[kept], metrics, policy, biased)}
    by_metric = {metric: waiver for (metric, _), waiver in waived.items()}

    def without_waived(result: Result) -> Result:
        check, other = result.check, rest.get(result.check.key)
        if check.category or check.waiver:
            return result
        if other and other.check.status == "regression":
            worse = {"status": "regression", "p_adjusted": min(check.p_adjusted, other.check.p_adjusted)}
            return replace(result, check=check.model_copy(update=worse))
        if check.metric not in by_metric:
            return result
        excused = {"status": "waived", "waiver": by_metric[check.metric]} if check.status == "regression" else {}
        if other is None:
            return replace(result, check=check.model_copy(update={"cleared": True, **excused}))
        still_open = {"cleared": other.check.cleared, "worsening_bound": other.check.worsening_bound}
        return replace(other, check=check.model_copy(update=still_open | excused), waived=check.n - other.check.n)

    return [without_waived(result) for result in results]


def _test(table: pd.DataFrame, metrics: Collection[Metric], policy: Policy, biased: Collection[str]) -> list[Result]:
    if not (parts := list(slices(table, metrics, _COLUMNS))):
        return []
    rechecked = bool(table["rechecked"].any())
    tests = [SignFlipTest(part.units, _tested_differences(part, rechecked)) for part in parts]
    sizes = {(part.metric.name, part.category): len(part.units) for part in parts}
    p_worse, p_better = adjust(tests, policy.alpha, policy.seed)
    tested = []
    for part, test, worse, better in zip(parts, tests, p_worse, p_better, strict=True):
        worse = min(1.0, worse / CHECKS_SHARE) if rechecked else worse
        bar = 0.0 if worse <= policy.alpha * OVERWHELMING else TWO_SIDED_95
        confirmed = (
            _is_confirmed([part], bar) if rechecked and worse <= policy.alpha and not part.metric.range else None
        )
        better = 1.0 if part.metric.name in biased else better
        covering = sizes.get((part.metric.part_of or "", part.category), 0)
        tested.append(_Tested(part, test.p, worse, better, confirmed, len(part.units) / max(covering, len(part.units))))
    results = [_result(one, policy) for one in tested]
    if rechecked and all(result.check.status not in ("regression", "waived") for result in results):
        return _with_summed_test(results, tested, policy)
    return results


def _tested_differences(part: Slice, rechecked: bool) -> Floats:
    """A score's are rounded to a twentieth of their typical size, which keeps the exact test quick."""
    if not part.metric.range:
        return part["pooled"] * np.abs(part["pooled"]) if rechecked else part["worsening"]
    moved = part["pooled"][np.abs(part["pooled"]) > _ROUNDING]
    return np.rint(part["pooled"] * 20 / math.sqrt(math.fsum(moved**2) / len(moved))) if len(moved) else part["pooled"]


def overall_contrast(table: pd.DataFrame, metric: Metric) -> Contrast | None:
    """With no correction and no status."""
    part = next(slices(table, [metric], _COLUMNS), None)
    return _contrast(part, SignFlipTest(part.units, part["worsening"]).p) if part else None


def _is_confirmed(parts: Sequence[Slice], z: float) -> bool:
    """The Cochran-Mantel-Haenszel test, with a case as the stratum, on samples that played no part in choosing it."""
    fresh, variance = (
        math.fsum(np.concatenate([part[name] for part in parts])) for name in ("fresh", "fresh_variance")
    )
    return fresh > z * math.sqrt(variance) + _ROUNDING


def _with_summed_test(results: list[Result], tested: list[_Tested], policy: Policy) -> list[Result]:
    """It shows that something got worse but not what, so the overall check with the smallest p carries it."""
    strict = [t.part for t in tested if t.part.category and not policy.tolerance_of(t.part.metric, t.part.category)]
    strict = [p for p in strict if not (policy.tolerance_of(p.metric, None) or p.metric.part_of or p.metric.range)]
    metrics = {part.metric.name for part in strict}
    suspects = [
        number
        for number, result in enumerate(results)
        if result.check.category is None and result.check.metric in metrics and result.worsening.mean > _ROUNDING
    ]
    if not suspects or not _is_confirmed(strict, 0.0):
        return results
    units, position = np.unique(np.concatenate([part.units for part in strict]), return_inverse=True)
    summed = SignFlipTest(
        units, np.bincount(position, np.concatenate([part["pooled"] for part in strict])).astype(float)
    )
    if (p_worse := summed.p / (1 - CHECKS_SHARE)) <= policy.alpha:
        likeliest = min(suspects, key=lambda number: tested[number].p)
        results[likeliest] = _result(replace(tested[likeliest], p_worse=p_worse, confirmed=None), policy)
    return results


def _result(tested: _Tested, policy: Policy) -> Result:
    part = tested.part
    worsening, tolerance = _worsening(part), policy.tolerance_of(part.metric, part.category, tested.share)
    beyond_noise = tested.p_worse <= policy.alpha and tested.confirmed is not False
    status: Status = "unchanged"
    waiver = None
    if beyond_noise and worsening.mean > tolerance + _ROUNDING:
        waiver = policy.waiver_for(part.metric, part.category, worsening.mean, tested.share)
        status = "waived" if waiver else "regression"
    elif tested.p_better <= policy.alpha and worsening.mean < 0:
        status = "improvement"
    bound, margin = worsening.upper(), policy.margin_of(part.metric, part.category)
    check = Check(
        **dict(_contrast(part, tested.p)),
        p_adjusted=tested.p_worse,
        p_improvement=tested.p_better,
        confirmed=tested.confirmed,
        status=status,
        worsening_bound=bound,
        waiver=waiver,
        cleared=bound < margin or waiver is not None,
        tolerance=tolerance if part.metric.part_of else None,
    )
    return Result(check, worsening, margin)


def _worsening(part: Slice) -> Shift | Mean:
    return Mean.of(part["worsening"]) if part.metric.range else Shift.of(part["worsening"])


def _contrast(part: Slice, p: float) -> Contrast:
    n, metric = len(part.units), part.metric
    values = [metric.badness(part[side]) for side in ("baseline", "candidate")]
    before, after = (math.fsum(side) / n for side in values)
    old, new = (Mean.of(side, 0).interval() if metric.range else wilson(math.fsum(side) / n, n) for side in values)
    low, high = (end * metric.width for end in _worsening(part).interval())
    return Contrast(
        metric=metric.name,
        category=part.category,
        n=n,
        baseline=metric.on_scale(before),
        candidate=metric.on_scale(after),
        worse=int((part["worsening"] > _ROUNDING).sum()),
        better=int((part["worsening"] < -_ROUNDING).sum()),
        p=p,
        baseline_interval=(metric.on_scale(old[0]), metric.on_scale(old[1])),
        candidate_interval=(metric.on_scale(new[0]), metric.on_scale(new[1])),
        difference=(after - before) * metric.width,
        difference_interval=(low, high) if metric.higher_is_worse else (-high, -low),
        range=metric.range,
    )
