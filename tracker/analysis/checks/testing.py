"""Tests each gated metric, overall and in each category.

On the first pass alone, min-P corrects sign-flip tests of the paired differences. After a recheck, its last interim
analysis decides what got worse.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace

import pandas as pd

from tracker.analysis.checks import fixed_recheck
from tracker.analysis.checks.results import CheckResult, Tested, contrast, result_of
from tracker.analysis.methods import CURRENT, Method
from tracker.analysis.recheck.interim import Family, Fresh
from tracker.analysis.recheck.rounds import final_analysis
from tracker.analysis.stats.signflip import SignFlipTest, adjust, rounded
from tracker.analysis.stats.slices import Slice, covered_shares, slices
from tracker.records import Contrast, Metric, Policy

_COLUMNS = ["baseline", "candidate", "worsening"]


def run_checks(
    table: pd.DataFrame,
    metrics: Collection[Metric],
    policy: Policy,
    biased: Collection[str] = (),
    fresh: Fresh | None = None,
    method: Method = CURRENT,
) -> list[CheckResult]:
    """Each check of a paired table. A `biased` metric cannot claim an improvement.

    An overall check whose category is waived is judged again without it, so that one waiver is enough. The rounds
    went by the checks without it, so after them every check is.
    """
    results = _test(table, metrics, policy, biased, fresh, method)
    waived = {
        (r.check.metric, r.check.category): r.check.waiver for r in results if r.check.waiver and r.check.category
    }
    if not waived:
        return results
    kept = [key not in waived for key in zip(table["metric"], table["category"], strict=True)]
    again = (run_checks if fresh else _test)(table[kept], metrics, policy, biased, fresh, method)
    rest = {result.check.key: result for result in again}
    by_metric = {metric: waiver for (metric, _), waiver in waived.items()}

    def without_waived(result: CheckResult) -> CheckResult:
        other = rest.get(result.check.key)
        doubts = {name: other and getattr(other.check, name) for name in ("suspicious", "worse_by_margin")}
        check = result.check.model_copy(update=doubts)
        result = replace(result, check=check)
        if check.waiver or (check.category and not fresh):
            return result
        if other and other.check.status == "regression":
            worse = {"status": "regression", "p_adjusted": min(check.p_adjusted, other.check.p_adjusted)}
            return replace(result, check=check.model_copy(update=worse))
        if check.category or check.metric not in by_metric:
            return result
        excused = {"status": "waived", "waiver": by_metric[check.metric]} if check.status == "regression" else {}
        if other is None:
            return replace(result, check=check.model_copy(update={"cleared": True, **excused}))
        still_open = {"cleared": other.check.cleared, "worsening_bound": other.check.worsening_bound}
        return replace(other, check=check.model_copy(update=still_open | excused), waived=check.n - other.check.n)

    return [without_waived(result) for result in results]


def overall_contrast(table: pd.DataFrame, metric: Metric) -> Contrast | None:
    """With no correction and no status."""
    part = next(slices(table, [metric], _COLUMNS), None)
    return contrast(part, SignFlipTest(part.units, part["worsening"]).p) if part else None


def _test(
    table: pd.DataFrame,
    metrics: Collection[Metric],
    policy: Policy,
    biased: Collection[str],
    fresh: Fresh | None,
    method: Method,
) -> list[CheckResult]:
    is_fixed = fresh is None and bool(table["rechecked"].any())
    if not (parts := list(slices(table, metrics, _COLUMNS + fixed_recheck.COLUMNS if is_fixed else _COLUMNS))):
        return []
    tests = [_sign_flip_test(part, is_fixed=is_fixed) for part in parts]
    figures = zip(parts, tests, *adjust(tests, policy.alpha, policy.seed), covered_shares(parts), strict=True)
    tested = [
        Tested(part, test.p, worse, 1.0 if part.metric.name in biased else better, share)
        for part, test, worse, better, share in figures
    ]
    if is_fixed:
        return fixed_recheck.results_of(tested, policy, method)
    if fresh:
        tested = list(_after_rounds(tested, Family(table, metrics, policy, method), fresh))
    return [result_of(one, policy, method) for one in tested]


def _sign_flip_test(part: Slice, *, is_fixed: bool = False) -> SignFlipTest:
    differences = fixed_recheck.tested_differences(part) if is_fixed else part["worsening"]
    return SignFlipTest(part.units, rounded(differences) if part.metric.range else differences)


def _after_rounds(tested: list[Tested], family: Family, fresh: Fresh) -> Iterator[Tested]:
    """The test of all cases together shows that something got worse but not what. The likeliest metric carries it."""
    interim, suspicious = final_analysis(family, fresh)
    joined = [n for n, one in enumerate(tested) if one.part.category is None and one.part.metric.name in family.joined]
    carrier = max(joined, key=lambda number: interim.z[number]) if len(joined) > 1 else None
    is_carried = interim.has_regressed[-1] and not interim.has_regressed[: family.own].any()
    for number, one in enumerate(tested):
        judged = -1 if number == carrier and is_carried else number
        part, p_worse = interim.slice(number), float(interim.p_adjusted[judged])
        is_due = min(p_worse, one.p_worse) <= family.policy.alpha and interim.has_fresh[judged]
        yield replace(
            one,
            part=part,
            p=_sign_flip_test(part).p if interim.depth[number] else one.p,
            p_worse=p_worse,
            confirmed=bool(interim.is_confirmed[judged]) if is_due else None,
            extra_samples=int(interim.extra_samples[number]) or None,
            suspicious=bool(suspicious[number] or (number == carrier and suspicious[-1])) or None,
            lasting=float(interim.lasting[number]),
            z=family.method.final_z,
        )
