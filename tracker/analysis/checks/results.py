"""Turns a check's figures and its test into its status."""

import math
from dataclasses import dataclass

from tracker.analysis.methods import CURRENT, Method
from tracker.analysis.stats.intervals import ONE_SIDED_95, ROUNDING, Mean, Shift, pairs_needed, wilson
from tracker.analysis.stats.slices import Slice
from tracker.records import Check, Contrast, Interval, Metric, Policy, Status
from tracker.records.comparisons.checks import FullStatus


@dataclass(frozen=True)
class CheckResult:
    check: Check
    worsening: Shift | Mean
    margin: float
    z: float
    is_beyond_noise: bool
    waived: int = 0
    """The cases that `worsening` leaves out, as their category is waived."""

    @property
    def full_status(self) -> FullStatus:
        check = self.check
        if check.status != "unchanged":
            return check.status
        if check.broken:
            return "broken"
        if check.looks_worse:
            return "suspicious"
        if check.confirmed is False:
            return "unconfirmed"
        if self.is_beyond_noise:
            return "tolerated"
        # Few categories are large enough to be cleared, so only one that looks worse is pointed out.
        is_whole = check.category is None and check.tolerance is None
        stands_out = is_whole or self.worsening.mean >= self.margin - ROUNDING
        return "too few cases" if stands_out and not (check.cleared or check.of_tests) else "unchanged"

    @property
    def needed(self) -> int:
        return self.waived + pairs_needed(self.worsening, self.margin, self.z)


@dataclass(frozen=True)
class Tested:
    part: Slice
    p: float
    p_worse: float
    p_better: float
    share: float
    """For a part, how many of the covering metric's cases it has."""
    confirmed: bool | None = None
    extra_samples: int | None = None
    suspicious: bool | None = None
    lasting: float | None = None
    """The mean worsening in the fresh samples, if there are any."""
    z: float = ONE_SIDED_95
    """How many standard errors its bound on the worsening needs for 95% confidence."""


def result_of(tested: Tested, policy: Policy, method: Method = CURRENT) -> CheckResult:
    part = tested.part
    worsening, tolerance = _worsening(part), policy.tolerance_of(part.metric, part.category, tested.share)
    beyond_noise = tested.p_worse <= policy.alpha and tested.confirmed is not False
    status: Status = "unchanged"
    waiver = None
    if beyond_noise and worsening.mean > tolerance + ROUNDING:
        waiver = policy.waiver_for(part.metric, part.category, worsening.mean, tested.share)
        status = "waived" if waiver else "regression"
    elif tested.p_better <= policy.alpha and worsening.mean < 0:
        status = "improvement"
    bound, margin = worsening.upper(tested.z), policy.margin_of(part.metric, part.category)
    lasting = worsening.mean if tested.lasting is None else min(worsening.mean, tested.lasting)
    is_open = method.has_tests and status == "unchanged" and not (part.category or part.metric.part_of)
    is_large = lasting >= margin - ROUNDING and lasting > tolerance + ROUNDING
    is_excused = policy.waiver_for(part.metric, part.category, worsening.mean, tested.share) is not None
    check = Check(
        **dict(contrast(part, tested.p)),
        p_adjusted=tested.p_worse,
        p_improvement=tested.p_better,
        confirmed=tested.confirmed,
        extra_samples=tested.extra_samples,
        suspicious=tested.suspicious,
        worse_by_margin=(is_open and is_large and not is_excused) or None,
        of_tests=part.of_tests or None,
        status=status,
        full_status=status,
        worsening_bound=bound,
        bounds=_of_difference(worsening.interval(tested.z), part.metric) if method.has_tests else None,
        waiver=waiver,
        cleared=bound < margin or waiver is not None,
        tolerance=tolerance if part.metric.part_of else None,
    )
    return CheckResult(check, worsening, margin, tested.z, beyond_noise and worsening.mean > 0)


def _worsening(part: Slice) -> Shift | Mean:
    return Mean.of(part["worsening"]) if part.metric.range else Shift.of(part["worsening"])


def _of_difference(worsening: Interval, metric: Metric) -> Interval:
    """An interval of the worsening, as one of the candidate's figure minus the baseline's."""
    low, high = (end * metric.width for end in worsening)
    return (low, high) if metric.higher_is_worse else (-high, -low)


def contrast(part: Slice, p: float) -> Contrast:
    n, metric = len(part.units), part.metric
    values = [metric.badness(part[side]) for side in ("baseline", "candidate")]
    before, after = (math.fsum(side) / n for side in values)
    old, new = (Mean.of(side, 0).interval() if metric.range else wilson(math.fsum(side) / n, n) for side in values)
    return Contrast(
        metric=metric.name,
        category=part.category,
        n=n,
        baseline=metric.on_scale(before),
        candidate=metric.on_scale(after),
        worse=int((part["worsening"] > ROUNDING).sum()),
        better=int((part["worsening"] < -ROUNDING).sum()),
        p=p,
        baseline_interval=(metric.on_scale(old[0]), metric.on_scale(old[1])),
        candidate_interval=(metric.on_scale(new[0]), metric.on_scale(new[1])),
        difference=(after - before) * metric.width,
        difference_interval=_of_difference(_worsening(part).interval(), metric),
        range=metric.range,
    )
