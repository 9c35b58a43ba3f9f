"""The sampling rule of the recheck: an adaptive, group-sequential design with stopping for efficacy and for futility.

A round first follows each case that changed, until the change fades or a test is proved to have broken. Then it samples
every case of each check that looks worse, or whose confidence bound is too wide for a pass. A check is dropped for
futility once no further samples could settle it. Futility only removes alarms, so the tests keep their level.

The rule goes by the samples alone, so the same ones always lead to the same rounds. Its constants trade calls against
power, and were tuned on `benchmarks/verdict.py --only recheck,tests`.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from tracker.analysis.recheck.interim import DEPTHS, Family, Flags, Fresh, InterimAnalysis, flips_needed
from tracker.analysis.recheck.proofs import Proofs, prove
from tracker.analysis.stats.intervals import ROUNDING, Floats, Mean, Shift
from tracker.analysis.stats.signflip import Integers
from tracker.records import Metric, Policy
from tracker.words import listed

FUTILITY_Z = 2.0
"""The futility bound: a check is dropped if it would not regress even were it this many standard errors worse."""
SOUGHT_OVERALL, SOUGHT_IN_CATEGORY, SOUGHT_AT_MOST = 0.5, 0.55, 2.5
"""The worsening that is worth looking for, in margins. It grows as a check has a smaller share of the cases."""
FADED_Z = -1.0
"""A check is also dropped once its fresh samples alone look this many standard errors better."""
ROOM_TO_SPARE = 0.5
"""In standard errors: how clearly the shift test must be within reach for more samples to be worth their calls."""
FLIPS_LEAD_Z, FLIPS_NOISE = 1.5, 0.3
"""A category is sampled for the flips test if its lasting changes lean this many standard errors to the worse, and
if at least this much of their sum of squares is noise, behind which more flips may hide."""
THOROUGH, BLOCKING_Z = 5, 2.0
"""A suspicious check blocks. So after five first passes' worth of samples, it must look two standard errors worse."""
SMALL_SUITE = 50
"""Up to this many tests, a rate is sampled further only if it looks more than a standard error worse."""
SMALLEST_BUDGETED = 8
"""A suite of fewer cases gets the budget of this many, which is enough to prove that one of them broke."""
MOST_NAMED = 25
"""Once the verdict is a regression, more tests than this are not followed just to name each."""


@dataclass(frozen=True)
class Round:
    before: Integers
    counts: Integers
    """How many fresh samples each source has before it, and after it."""
    reason: str


@dataclass(frozen=True)
class Sums:
    """Over the `n` units of some checks: of their mean differences in some samples, their squares and their noise."""

    n: Any
    samples: Any
    total: Floats
    square: Floats
    noise: Floats

    @property
    def upper_total(self) -> Floats:
        """At the futility bound."""
        return np.asarray(self.total + FUTILITY_Z * np.sqrt(self.noise))

    def could_reach(self, sought: Any, is_rate: Any) -> Flags:
        """In a rate, a worsening that is not seen yet would bring noise of its own."""
        unseen = np.where(is_rate, np.maximum(0, sought * self.n - self.total) / self.samples, 0)
        return np.asarray(self.total + FUTILITY_Z * np.sqrt(self.noise + unseen) >= sought * self.n)

    def could_be_significant(self, level: Any, noise_left: Any) -> Flags:
        """Whether the shift test might reach this p, with some room to spare, once only that share of noise is left."""
        lasting = np.maximum(self.square - self.noise, self.total**2 / self.n)
        needed = -special.ndtri(level) * np.sqrt(lasting + self.noise * noise_left) + ROOM_TO_SPARE * np.sqrt(
            self.noise
        )
        return np.asarray((self.upper_total >= needed) & (self.n > -np.log2(level * len(DEPTHS))))


class Rounds:
    """A source is a case under one probe. One sample of it gives a value to each of its rows of the paired table."""

    def __init__(self, table: pd.DataFrame, metrics: Collection[Metric], policy: Policy) -> None:
        """`table` also has the columns `source`, `calls` (the most that a sample takes) and `is_marked`."""
        self._table, self._metrics, self._policy = table, metrics, policy
        self.family = Family(table, metrics, policy)
        self._sources = table["source"].to_numpy()
        self._calls = np.zeros(self._sources.max() + 1)
        self._calls[self._sources] = 2 * table["calls"].to_numpy()
        first_pass = self.family.repeats * self._calls.sum() / 2
        self._budget = policy.recheck_budget * max(first_pass, SMALLEST_BUDGETED if table["can_break"].any() else 0)
        worsening, is_bad = table["worsening"].to_numpy(), table["candidate"].to_numpy() == 1
        self._is_paired = ~np.isnan(worsening)
        is_in_doubt = ((worsening != 0) | is_bad) & self._is_paired & ~self.family.is_score
        self._is_marked = table["is_marked"].to_numpy() & is_in_doubt

    def next(self, fresh: Fresh) -> Round | None:
        have = np.zeros(len(self._calls), dtype=np.int64)
        np.maximum.at(have, self._sources, fresh.counts)
        proofs = prove(self._table, fresh, self._policy.alpha)
        family = self.family if proofs.table is self._table else Family(proofs.table, self._metrics, self._policy)
        interim, calls_left = InterimAnalysis(family, fresh), self._budget - float(have @ self._calls)
        if found := self._follow(interim, proofs, have, calls_left):
            return found
        if len(proofs.broken):
            return None
        while waived := [interim.family.parts[n].rows for n in _waived(interim) if interim.family.parts[n].category]:
            if not len(rest := np.setdiff1d(interim.family.rows, np.concatenate(waived))):
                return None
            interim = InterimAnalysis(Family(proofs.table.loc[rest], self._metrics, self._policy), fresh)
        # What still regresses under a waiver is an overall check. Its categories may yet be worse than that allows.
        excused, own = _waived(interim), interim.has_regressed[: interim.family.own]
        is_over = own.sum() > len(excused) if excused else interim.has_regressed.any()
        return None if is_over else self._deepen(interim, have, calls_left)

    def play(self, possible: Fresh) -> Fresh:
        """For simulations: the samples that the rounds would draw, out of those that the versions would give."""
        counts = np.zeros(len(self._calls), dtype=np.int64)
        while True:
            is_drawn = np.arange(counts.max()) < counts[self._sources, None]
            sides = (side[:, : counts.max()] for side in (possible.baseline, possible.candidate))
            fresh = Fresh(*(np.where(is_drawn, side, np.nan) for side in sides))
            if (found := self.next(fresh)) is None:
                return fresh
            counts = found.counts

    def _follow(self, interim: InterimAnalysis, proofs: Proofs, have: Integers, calls_left: float) -> Round | None:
        """A marked case gets all of its samples at once, since its own rule reads them. The others get one more."""
        most = self._policy.recheck
        tests = self._sources[proofs.to_follow]
        if len(tests) > MOST_NAMED and interim.has_regressed.any() and not self._policy.waivers:
            tests = tests[:0]
        marked = self._sources[self._is_marked]
        changed = self._sources[interim.row_held & self._is_paired]
        wanted = have.copy()
        wanted[changed] = np.minimum(most, have[changed] + 1)
        wanted[tests] = have[tests] + 1
        wanted[marked] = np.maximum(most, wanted[marked])
        order = pd.unique(np.concatenate([np.unique(marked), tests, np.unique(changed)]))
        more, counts = np.maximum(0, wanted - have)[order], have.copy()
        counts[order] += np.where(np.cumsum(more * self._calls[order]) <= calls_left, more, 0)
        return Round(have, counts, "cases that changed") if (counts > have).any() else None

    def _deepen(self, interim: InterimAnalysis, have: Integers, calls_left: float) -> Round | None:
        """Suspicious checks come first, the worst of them first. The last gets the samples that are left."""
        family, counts, reasons = interim.family, have.copy(), dict[str, list[str]]()
        suspicious = is_suspicious(interim)
        wanted = np.flatnonzero(suspicious | can_settle(interim))
        for number in sorted(wanted, key=lambda number: (not suspicious[number], -interim.z[number])):
            part = family.parts[number]
            sources = np.unique(self._sources[part.rows[~interim.row_settled[part.rows]]])
            for depth in range(family.depths[family.depths > interim.depth[number]][0], interim.depth[number], -1):
                if (cost := np.maximum(0, depth - counts[sources]) @ self._calls[sources]) <= calls_left:
                    counts[sources], calls_left = np.maximum(depth, counts[sources]), calls_left - cost
                    name = part.name if number < family.own else "all cases"
                    reasons.setdefault("may be worse" if suspicious[number] else "is unclear", []).append(name)
                    break
        reason = "; ".join(f"{listed(names, 1)} {why}" for why, names in reasons.items())
        return Round(have, counts, reason) if (counts > have).any() else None


def final_analysis(family: Family, fresh: Fresh) -> tuple[InterimAnalysis, Flags]:
    """The analysis that the verdict rests on, and which checks are suspicious still, as the budget ran out."""
    interim = InterimAnalysis(family, fresh)
    if not (wanted := is_suspicious(interim) | can_settle(interim)).any():
        return interim, wanted
    is_over = interim.has_regressed.any() and not family.policy.waivers  # Then sampling stopped, with budget left.
    last = InterimAnalysis(family, fresh, wanted & (not is_over))
    suspicious = is_suspicious(last) & (not is_over)
    if family.method.has_tests and 2 * fresh.counts.mean() >= THOROUGH * family.repeats:
        suspicious &= last.z > BLOCKING_Z
    return last, suspicious


def is_suspicious(interim: InterimAnalysis) -> Flags:
    """Whether each check may be worse by enough to matter, and more samples could show it."""
    family, policy = interim.family, interim.family.policy
    sums = Sums(family.sizes, family.repeats + interim.depth, interim.total, interim.square, interim.noise)
    sought = worsening_sought(policy, family.sizes / family.sizes.max(), family.is_overall) + family.tolerances
    is_rate = ~family.is_score[[part.rows[0] for part in family.parts]]
    # A worsening that is plain already gets its round however small it is, since only fresh samples can confirm it.
    is_plain = (interim.z > -special.ndtri(policy.alpha * family.alpha_spent)) & (
        interim.total > family.tolerances * sums.n
    )
    could_shift = is_plain | sums.could_reach(sought, is_rate)
    could_shift &= sums.could_be_significant(policy.alpha * family.alpha_spent, _noise_left(interim))

    flips = flips_needed(policy.alpha)
    could_flip = (interim.net_held >= np.maximum(flips / 2, FLIPS_LEAD_Z * np.sqrt(interim.held))) & (
        sums.upper_total > flips + 1
    )
    could_flip &= (interim.noise > FLIPS_NOISE) & ~family.is_overall

    has_faded = (interim.depth > 0) & (interim.fresh_z < FADED_Z)
    is_open = (interim.total > ROUNDING) & (interim.noise > ROUNDING) & (interim.depth < family.depths[-1])
    is_small = np.array([part.of_tests and not part.metric.range for part in family.parts])
    is_small &= family.sizes.max() <= SMALL_SUITE
    is_open &= ~is_small | (interim.z > 1 + ROUNDING)
    return np.asarray((could_shift | could_flip) & is_open & ~has_faded & ~interim.is_significant)


def worsening_sought(policy: Policy, share: Any, is_overall: Any) -> Any:
    """For a check that has this share of the cases."""
    sought = np.where(is_overall, SOUGHT_OVERALL, SOUGHT_IN_CATEGORY) / np.sqrt(share)
    return policy.margin * np.minimum(SOUGHT_AT_MOST, sought)


def most_samples(budget: float, share: Any) -> Any:
    """Of each case, as a multiple of `repeats`, were the whole budget spent on a check with this share of the cases."""
    return 1 + np.minimum(DEPTHS[-1], budget / share / 2)


def can_settle(interim: InterimAnalysis) -> Flags:
    """Whether each overall check is too uncertain for a pass, and might not be with less noise."""
    family, left = interim.family, _noise_left(interim)
    found = np.zeros(len(family.parts), dtype=bool)
    for number in np.flatnonzero(family.is_overall & (interim.noise > ROUNDING) & (interim.depth < family.depths[-1])):
        part, n = family.parts[number], int(family.sizes[number])
        if number < family.own and not (part.metric.part_of or part.of_tests):
            margin, kind = family.policy.margin_of(part.metric, None), Mean if part.metric.range else Shift
            mean, square, noise = (
                float(figure[number]) / n for figure in (interim.total, interim.square, interim.noise)
            )
            lowest = (
                max(min(mean, 0), mean - FUTILITY_Z * math.sqrt(noise / n)) if interim.fresh_z[number] > -np.inf else 0
            )
            calmer = kind.of_moments(lowest, max(lowest**2, square - noise * (1 - left[number])), n)
            bound = kind.of_moments(mean, square, n).upper(family.method.interim_z)
            found[number] = bound >= margin > calmer.upper(family.method.final_z)
    return found & ~interim.has_regressed


def _noise_left(interim: InterimAnalysis) -> Floats:
    """The share of each check's noise that samples cannot remove. A small budget makes no check less suspicious."""
    family = interim.family
    most = most_samples(max(family.policy.recheck_budget, Policy().recheck_budget), family.sizes / family.sizes.max())
    return np.asarray(np.minimum(1, (1 + interim.depth / family.repeats) / most))


def _waived(interim: InterimAnalysis) -> list[int]:
    """The checks that regressed and are waived. The others are still worth sampling."""
    family, means = interim.family, interim.total / interim.family.sizes
    return [
        n
        for n in np.flatnonzero(interim.has_regressed[: family.own]).tolist()
        if family.policy.waiver_for(family.parts[n].metric, family.parts[n].category, means[n], family.covered[n])
    ]
