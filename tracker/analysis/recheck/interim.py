"""The interim analyses of a group-sequential test of every check, on the samples that a recheck has drawn so far.

The unit is the case, and its outcome the paired difference, candidate minus baseline. Two one-sided sign-flip tests
divide the rates' alpha. Both take their variance between cases, so cases that change either way do not block.

- The flips test is a sign test on the cases that changed and stayed changed, under Westfall and Young's min-P.
  Noise leaves few of those, so the correction costs it little.
- The shift test takes each case's mean difference. Its alpha spending is a Bonferroni split over the checks and over
  five planned analyses, after 1, 2, 4, 8 and 16 fresh samples of every case. That number is a check's depth.

A check regresses only if its fresh samples show the worsening by themselves, so a burst of bad replies cannot block.
Constants that are called tuned were chosen on `benchmarks/verdict.py --only recheck`.
"""

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from tracker.analysis.methods import CURRENT, Method
from tracker.analysis.stats.intervals import ONE_SIDED_95, ROUNDING, Floats
from tracker.analysis.stats.signflip import Integers, SignFlipTest, adjust, rounded
from tracker.analysis.stats.slices import Slice, covered_shares, slices, together
from tracker.records import Metric, Policy

Flags = NDArray[np.bool_]

DEPTHS = (1, 2, 4, 8, 16)
"""The numbers of fresh samples of each case at which the shift test is made, as multiples of `repeats`."""
TESTS_SHARE = 0.2
"""Of alpha, for proving that a test broke, where there are tests. The rates share the rest."""
FLIPS_SHARE = 0.65
"""Of the rates' alpha. At 0.05, this lets five cases that broke for good block."""
FLIP = 1.6
"""Tuned. A case has flipped if its mean difference over n samples is above FLIP / sqrt(n). Two fair coins seldom
differ by this much, so noise rarely counts as a flip."""
NOTABLE_CHANGE = 0.25
"""Tuned. A case that moved by less of its metric's range is not followed, or with scores nearly every case would be."""
MANY_FLIPS = 3
"""Tuned. Above this multiple of the flips that can block, they are another set at each analysis. That gives chance
more tries, so their test gets half of its alpha."""


@dataclass(frozen=True)
class Fresh:
    """Each row of a paired table's fresh samples, in the order in which they were drawn. NaN is not drawn."""

    baseline: Floats
    candidate: Floats

    @cached_property
    def counts(self) -> Integers:
        return np.asarray((~np.isnan(self.candidate)).sum(axis=1))


class Family:
    """The checks that share alpha. If several rates have no tolerance, a last one takes all of their cases together."""

    def __init__(
        self, table: pd.DataFrame, metrics: Collection[Metric], policy: Policy, method: Method = CURRENT
    ) -> None:
        self.policy, self.method, self.parts = policy, method, list(slices(table, metrics, []))
        self.rates_share = 1 - TESTS_SHARE if table["can_break"].any() else 1.0
        self.own = len(self.parts)
        """How many checks there are without that last one."""
        strict = [
            part
            for part in self.parts
            if part.category and not (part.metric.range or part.metric.part_of)
            if not (policy.tolerance_of(part.metric, part.category) or policy.tolerance_of(part.metric, None))
        ]
        self.joined = {part.metric.name for part in strict}
        if len(self.joined) > 1:
            self.parts.append(together(strict))
        self.repeats = max(1, int(min(table["baseline_n"].max(), table["candidate_n"].max())))
        self.depths = np.array(DEPTHS) * self.repeats
        self.first = Fresh(*(_by_label(table, side) for side in ("baseline", "candidate")))
        self.is_score = np.zeros(len(self.first.baseline), dtype=bool)
        for part in (part for part in self.parts if part.metric.range):
            self.is_score[part.rows] = True

        # An entry is a row of the table in one check, and a cell is a unit in one check.
        self.sizes = np.array([len(part.units) for part in self.parts])
        self.first_cells = np.cumsum(self.sizes) - self.sizes
        self.rows = np.concatenate([part.rows for part in self.parts])
        self.cells = np.concatenate([p.places + first for p, first in zip(self.parts, self.first_cells, strict=True)])
        self.cell_checks = np.repeat(np.arange(len(self.parts)), self.sizes)
        self.checks = self.cell_checks[self.cells]
        self.weights = 1 / np.bincount(self.cells)[self.cells]

        self.is_overall = np.array([part.category is None for part in self.parts])
        self.alpha_spent = alpha_spent_on_shift(
            np.where(self.is_overall, self.is_overall.sum(), (~self.is_overall).sum())
        )
        self.alpha_spent *= self.rates_share
        self.covered = covered_shares(self.parts)
        self.tolerances = np.array(
            [policy.tolerance_of(p.metric, p.category, n) for p, n in zip(self.parts, self.covered, strict=True)]
        )

    def by_cell(self, entries: Floats) -> Floats:
        return np.asarray(np.bincount(self.cells, entries * self.weights))

    def by_check(self, cells: Floats) -> Floats:
        return np.asarray(np.bincount(self.cell_checks, cells))

    def of_check(self, number: int, cells: Floats) -> Floats:
        return cells[self.first_cells[number] :][: self.sizes[number]]


class InterimAnalysis:
    """An array has a value for each check, unless its name says otherwise. A difference above zero is a worsening.

    A row has `held` while over half of a change is left, and is `settled` once every sample has shown the same change.
    `total` and `square` add up the units' mean differences and their squares.
    """

    def __init__(self, family: Family, fresh: Fresh, last: Flags | None = None) -> None:
        """A check whose `last` analysis this is takes every sample that its cases share, and its unspent alpha."""
        self.family, self.fresh, repeats = family, fresh, family.repeats
        first = family.first.candidate - family.first.baseline
        differences = (fresh.candidate - fresh.baseline)[: len(first)]
        self._row_counts = counts = fresh.counts[: len(first)]
        self._sums = _running_sums(first * repeats, differences)
        self._squares = _running_sums(first**2 * repeats, differences**2)

        pooled = self._sums[:, -1] / (repeats + counts)
        never_varied = (np.abs(first[:, 0]) > NOTABLE_CHANGE) & ~(np.abs(differences - first) > ROUNDING).any(axis=1)
        self.row_held = never_varied | (np.abs(pooled) > np.where(family.is_score, NOTABLE_CHANGE, 0.5) + ROUNDING)
        self.row_settled = never_varied & (counts >= family.policy.recheck)
        beyond_noise = np.maximum(NOTABLE_CHANGE, np.where(family.is_score, 0, FLIP / np.sqrt(repeats + counts)))
        self._held, self._flips = (
            np.sign(family.by_cell((np.sign(pooled) * rows)[family.rows]).round(9))
            for rows in (self.row_held, never_varied | (np.abs(pooled) > beyond_noise + ROUNDING))
        )

        shared = np.full(len(family.parts), family.depths[-1])
        np.minimum.at(shared, family.checks, np.where(self.row_settled, family.depths[-1], counts)[family.rows])
        self._last = np.zeros(len(shared), dtype=bool) if last is None else last
        reached = np.append(0, family.depths)[np.searchsorted(family.depths, shared, "right")]
        self.depth = np.where(self._last, shared, reached)
        self._taken = np.minimum(self.depth[family.checks], counts[family.rows])
        self._measure()

    def _measure(self) -> None:
        family, rows, taken = self.family, self.family.rows, self._taken
        size = family.repeats + taken
        means = self._sums[rows, taken] / size
        # With one pass, a difference that was not seen to hold is taken for noise.
        spread = (self._squares[rows, taken] / size - means**2) / np.maximum(1, taken)
        noise = np.where(taken > 0, spread, means**2 * ~(self.row_held & (self._row_counts > 0))[rows])
        self._cells = family.by_cell(means)
        self.total, self.square = family.by_check(self._cells), family.by_check(self._cells**2)
        self.z = self.total / np.sqrt(np.maximum(self.square, ROUNDING))
        self.noise = family.by_check(family.by_cell(np.maximum(0, noise) * family.weights))
        """The part of `square` that more samples would average away."""
        self.net_held, self.held = family.by_check(self._held), family.by_check(self._held**2)
        total, square = (np.bincount(family.checks, (s[:, -1] - s[:, 0])[rows]) for s in (self._sums, self._squares))
        self.has_fresh = np.bincount(family.checks, self._row_counts[rows]) > 0
        self.fresh_z = np.where(square > ROUNDING, total / np.sqrt(np.maximum(square, ROUNDING)), -np.inf)

    @cached_property
    def p_adjusted(self) -> Floats:
        return np.asarray(np.minimum(1, np.minimum(self._flips_p(), self._shift_p())))

    @property
    def is_confirmed(self) -> Flags:
        """Also true where there are no fresh samples, since the budget allowed none."""
        return np.asarray((self.fresh_z > ONE_SIDED_95) | ~self.has_fresh)

    @property
    def is_significant(self) -> Flags:
        return (self.p_adjusted <= self.family.policy.alpha) & self.is_confirmed

    @property
    def has_regressed(self) -> Flags:
        return np.asarray(self.is_significant & (self.total / self.family.sizes > self.family.tolerances + ROUNDING))

    @property
    def extra_samples(self) -> Integers:
        """How many fresh samples of each case its figures rest on."""
        most = np.zeros(len(self.depth), dtype=np.int64)
        np.maximum.at(most, self.family.checks, self._taken)
        return most

    @cached_property
    def lasting(self) -> Floats:
        """The mean worsening, where a case that was asked again counts by its fresh samples alone."""
        family, counts = self.family, self._row_counts
        of_fresh = (self._sums[:, -1] - self._sums[:, 0]) / np.maximum(1, counts)
        by_row = np.where(counts > 0, of_fresh, self._sums[:, 0] / family.repeats)
        return np.asarray(family.by_check(family.by_cell(by_row[family.rows])) / family.sizes)

    def slice(self, number: int) -> Slice:
        """With its units' means at its depth."""
        columns = {side: self.family.of_check(number, cells) for side, cells in self._sides.items()}
        worsening = self.family.of_check(number, self._cells).round(12)
        return replace(self.family.parts[number], columns=columns | {"worsening": worsening})

    @cached_property
    def _sides(self) -> dict[str, Floats]:
        family, found = self.family, {}
        for side in ("baseline", "candidate"):
            first = getattr(family.first, side)
            sums = _running_sums(first * family.repeats, getattr(self.fresh, side)[: len(first)])
            found[side] = family.by_cell(sums[family.rows, self._taken] / (family.repeats + self._taken))
        return found

    def _flips_p(self) -> Floats:
        """Checks with too few flips ever to block are left out, and those with the same flips are one test."""
        family, found = self.family, np.ones(len(self.total))
        alpha = family.policy.alpha * family.rates_share
        worse, flips = (
            family.by_check(cells.astype(float)).astype(int) for cells in (self._flips > 0, self._flips != 0)
        )
        if special.bdtrc(worse - 1, flips, 0.5).min() > alpha * FLIPS_SHARE:
            return found  # Correcting takes time, and could only raise these.
        tests, checks = {}, defaultdict(list)
        for number in np.flatnonzero(flips >= flips_needed(alpha)).tolist():
            test = SignFlipTest(family.parts[number].units, family.of_check(number, self._flips))
            tests[key := (test.units.tobytes(), test.steps.tobytes())] = test
            checks[key].append(number)
        share = family.rates_share * FLIPS_SHARE / (2 if flips.max() > MANY_FLIPS * flips_needed(alpha) else 1)
        for key, p in zip(tests, adjust([*tests.values()], alpha, family.policy.seed)[0], strict=True):
            found[checks[key]] = p / share
        return found

    def _shift_p(self) -> Floats:
        """Where replies never vary, later analyses would only repeat this one, so it has their share too."""
        family, found = self.family, np.ones(len(self.total))
        is_last = self._last | ((self.depth > 0) & (self.noise < ROUNDING))
        analyses = np.where(is_last, (family.depths >= self.depth[:, None]).sum(axis=1), self.depth > 0)
        for number in np.flatnonzero((analyses > 0) & (self.total > np.sqrt(self.square))).tolist():
            part, cells = family.parts[number], family.of_check(number, self._cells)
            p = SignFlipTest(part.units, rounded(cells) if part.metric.range else cells).p
            found[number] = p / (family.alpha_spent[number] * analyses[number])
        return found


def alpha_spent_on_shift(checks: "Integers | int") -> Floats:
    """Of alpha, for one analysis of one check. The overall checks share half, and the categories the other half."""
    return np.asarray((1 - FLIPS_SHARE) / 2 / len(DEPTHS) / checks)


def flips_needed(alpha: float) -> int:
    return math.ceil(-math.log2(alpha * FLIPS_SHARE))


def _by_label(table: pd.DataFrame, column: str) -> Floats:
    """One column, in the places that its rows have in the whole table."""
    values = np.zeros((table.index.max() + 1, 1))
    values[table.index, 0] = np.nan_to_num(table[column].to_numpy(dtype=float))
    return values


def _running_sums(first: Floats, later: Floats) -> Floats:
    return np.asarray(np.cumsum(np.hstack([first, np.nan_to_num(later)]), axis=1))
