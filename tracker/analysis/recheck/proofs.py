"""Proves that a test broke, by a sequential test on fresh pairs of samples of that one case.

For chances of failure (a, b) before and after, and m = (a + b) / 2, each pair multiplies the case's evidence by
L(a, old) L(b, new) / (L(m, old) L(m, new)), where L(p, x) is p for a bad sample and 1 - p for a good one. This is the
2x2 e-value of Turner, Ly and Gruenwald. It is averaged over a few choices of (a, b), and over the metrics under which
the case looked worse. If k cases looked worse, one broke when its evidence reaches k / level. By Ville's inequality,
noise does that to any of them with a chance of at most `level`, whenever sampling stops.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tracker.analysis.recheck.interim import TESTS_SHARE, Fresh
from tracker.analysis.stats.intervals import ROUNDING

ALTERNATIVES = ((0.02, 0.98), (0.05, 0.65), (0.35, 0.95))
"""Chances of failure before and after: a steady case that broke, one that became flaky, and a flaky one that broke."""
FUTILITY_BOUND = 0.25
"""A case is cleared once its evidence is below this."""
MAX_PAIRS = 16
LARGE_SUITE, MANY_FIXED = 100, 5
"""A suite of over 100 cases in which 5 were provably fixed moves both ways under any edit, so it is a sample."""


@dataclass(frozen=True)
class Proofs:
    table: pd.DataFrame
    """The paired table, in which a suite that turned out to be a sample has no tests."""
    worse: pd.DataFrame
    """The tests that looked worse in the first pass, as `_weigh` gives them."""
    to_follow: pd.Index
    """The rows of the paired table whose cases need another pair of samples."""

    @property
    def broken(self) -> pd.DataFrame:
        return self.worse[self.worse["is_proved"]]

    @property
    def open(self) -> pd.DataFrame:
        return self.worse[self.worse["is_open"]]


def prove(table: pd.DataFrame, fresh: Fresh, alpha: float) -> Proofs:
    """The table has the columns `can_break` and `default_suite`, which `Pairs` explains."""
    level = alpha * TESTS_SHARE
    worse = _weigh(table, fresh, level, direction=1)
    to_follow = pd.Index([], dtype=int)
    in_doubt = table.loc[worse.index[worse["is_proved"] | worse["is_open"]], "default_suite"]
    for suite in in_doubt.dropna().unique():
        in_suite = table["default_suite"] == suite
        if table.loc[in_suite, "case"].nunique() <= LARGE_SUITE:
            continue
        better = _weigh(table[in_suite], fresh, level, direction=-1)
        if better["is_proved"].sum() >= MANY_FIXED:
            table = table.assign(is_test=table["is_test"] & ~in_suite, can_break=table["can_break"] & ~in_suite)
            worse = _weigh(table, fresh, level, direction=1)
        elif (better["is_proved"] | better["is_open"]).sum() >= MANY_FIXED:
            to_follow = to_follow.append(better.index[better["is_open"]])
    return Proofs(table, worse, worse.index[worse["is_open"]].append(to_follow))


def _weigh(table: pd.DataFrame, fresh: Fresh, level: float, direction: int) -> pd.DataFrame:
    """A row for each test that got worse (1) or better (-1), under the label of the metric that shows it best."""
    rows = table[table["can_break"].to_numpy() & (direction * table["worsening"].to_numpy() > ROUNDING)]
    good_side, bad_side = ("baseline", "candidate")[::direction]
    labels, passing = rows.index.to_numpy(), rows[good_side].to_numpy()[:, None]
    old, new = (getattr(fresh, side)[labels, :MAX_PAIRS] for side in (good_side, bad_side))
    is_drawn, old_is_bad, new_is_bad = ~np.isnan(new), old > passing + ROUNDING, new > passing + ROUNDING

    evidence = np.ones((len(rows), 1 + new.shape[1]))
    products = []
    for before, after in ALTERNATIVES:
        middle = (before + after) / 2
        ratio = np.where(old_is_bad, before / middle, (1 - before) / (1 - middle))
        ratio *= np.where(new_is_bad, after / middle, (1 - after) / (1 - middle))
        products.append(np.cumprod(np.where(is_drawn, ratio, 1), axis=1))
    evidence[:, 1:] = np.mean(products, axis=0)

    codes, cases = pd.factorize(rows["case"])
    of_case = np.zeros((len(cases), evidence.shape[1]))
    np.add.at(of_case, codes, evidence / np.bincount(codes)[codes, None])
    strongest_first = np.argsort(-evidence.max(axis=1), kind="stable")
    best = strongest_first[np.unique(codes[strongest_first], return_index=True)[1]]
    pairs = is_drawn[best].sum(axis=1)
    is_proved = of_case.max(axis=1) >= len(cases) / level
    columns = {
        "evidence": of_case[:, -1],
        "pairs": pairs,
        "is_proved": is_proved,
        "is_open": ~is_proved & (of_case[:, -1] >= FUTILITY_BOUND) & (pairs < MAX_PAIRS),
    }
    return pd.DataFrame(columns, index=labels[best])
