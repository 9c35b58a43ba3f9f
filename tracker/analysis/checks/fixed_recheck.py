"""Judges a recheck that method 1 drew: a fixed number of samples of each case that changed. Stored ones still count.

- Each check is tested on its pooled differences, squared with their signs kept, so that a case that broke for good
  outweighs several flaky ones. These tests share 80% of alpha through min-P.
- The fresh samples must show the worsening by themselves: significantly, or at all if the test is overwhelming.
- The other 20% of alpha goes to one test of all pooled differences summed, for a thin worsening everywhere.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tracker.analysis.checks.results import CheckResult, Tested, result_of
from tracker.analysis.methods import Method
from tracker.analysis.stats.intervals import ROUNDING, TWO_SIDED_95, Floats
from tracker.analysis.stats.signflip import SignFlipTest
from tracker.analysis.stats.slices import Slice
from tracker.records import Policy

CHECKS_SHARE = 0.8
OVERWHELMING = 0.1
"""As a share of alpha."""
COLUMNS = ["pooled", "fresh", "fresh_variance"]


def tested_differences(part: Slice) -> Floats:
    return part["pooled"] * np.abs(part["pooled"])


def results_of(tested: list[Tested], policy: Policy, method: Method) -> list[CheckResult]:
    tested = [_with_confirmation(one, policy) for one in tested]
    results = [result_of(one, policy, method) for one in tested]
    if any(result.check.status in ("regression", "waived") for result in results):
        return results
    return _with_summed_test(results, tested, policy, method)


def _with_confirmation(tested: Tested, policy: Policy) -> Tested:
    worse = min(1.0, tested.p_worse / CHECKS_SHARE)
    bar = 0.0 if worse <= policy.alpha * OVERWHELMING else TWO_SIDED_95
    is_due = worse <= policy.alpha and not tested.part.metric.range
    confirmed = _is_confirmed([tested.part], bar) if is_due else None
    return replace(tested, p_worse=worse, confirmed=confirmed, lasting=float(tested.part["fresh"].mean()))


def _is_confirmed(parts: Sequence[Slice], z: float) -> bool:
    """The Cochran-Mantel-Haenszel test, with a case as the stratum, on samples that played no part in choosing it."""
    fresh, variance = (
        math.fsum(np.concatenate([part[name] for part in parts])) for name in ("fresh", "fresh_variance")
    )
    return fresh > z * math.sqrt(variance) + ROUNDING


def _with_summed_test(
    results: list[CheckResult], tested: list[Tested], policy: Policy, method: Method
) -> list[CheckResult]:
    """It shows that something got worse but not what, so the overall check with the smallest p carries it."""
    strict = [t.part for t in tested if t.part.category and not policy.tolerance_of(t.part.metric, t.part.category)]
    strict = [p for p in strict if not (policy.tolerance_of(p.metric, None) or p.metric.part_of or p.metric.range)]
    metrics = {part.metric.name for part in strict}
    suspects = [
        number
        for number, result in enumerate(results)
        if result.check.category is None and result.check.metric in metrics and result.worsening.mean > ROUNDING
    ]
    if not suspects or not _is_confirmed(strict, 0.0):
        return results
    units, position = np.unique(np.concatenate([part.units for part in strict]), return_inverse=True)
    summed = SignFlipTest(
        units, np.bincount(position, np.concatenate([part["pooled"] for part in strict])).astype(float)
    )
    if (p_worse := summed.p / (1 - CHECKS_SHARE)) <= policy.alpha:
        likeliest = min(suspects, key=lambda number: tested[number].p)
        results[likeliest] = result_of(replace(tested[likeliest], p_worse=p_worse, confirmed=None), policy, method)
    return results
