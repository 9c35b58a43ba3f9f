"""Finds the night on which a series of passes stopped looking like its past.

If nothing changed, each case's outcomes were as likely to have come in any other order. The number of its ones that
fall in the last few passes is then hypergeometric, whatever its own rate, so no noise has to be estimated and a
model that almost never varies is no special case. Each night spends `alpha / horizon` on such tests.
"""

import base64
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse, special

from tracker.analysis.checks.testing import run_checks
from tracker.analysis.pairs import Pairs
from tracker.analysis.scores import score_table
from tracker.analysis.stats.intervals import Floats
from tracker.analysis.stats.signflip import Integers
from tracker.metrics import NON_ANSWER, declared, samples
from tracker.records import Policy, Reference, Run, digest
from tracker.records.monitoring import MonitorPolicy, Move, Pass, Sighting

Bits = NDArray[np.bool_]
"""One pass's outcomes, or passes x outcomes."""

WINDOWS = (1, 2, 3, 5, 8, 14, 30, 60)
"""How many nights count as recent. Short windows find a jump soon, and long ones a small shift."""

NON_ANSWER_SHARE = 0.01
"""The share of each night's `alpha` that goes to non-answers. When answers stop, many stop at once."""

WORSE = " worse than the baseline's"

_WORTH_EXACT = 0.4
"""The exact tail is worked out once a bound's logarithm is this far to the limit's. Skipping it adds no alarm."""


@dataclass(frozen=True)
class Watched:
    """A set of outcomes whose sum is tested. With `flips`, each counts when it differs from the baseline's."""

    metric: str
    category: str | None
    flips: bool
    rows: Integers
    inverted: Bits

    def of(self, passes: Bits) -> Bits:
        return np.asarray(passes[:, self.rows] ^ self.inverted)

    def move(self, before: Bits, after: Bits) -> Move:
        rates = {"before": float(self.of(before).mean()), "after": float(self.of(after).mean())}
        return Move(metric=self.metric, category=self.category, flips=self.flips, n=len(self.rows), **rates)


@dataclass(frozen=True)
class ChangePoint:
    """Positions among the passes, from 0."""

    began: int
    raised: int
    moves: list[Move]


class WatchedOutcomes:
    """The outcomes that the baseline scored, in a fixed order, and the checks on them."""

    def __init__(self, baseline: Run, scores: Collection[str] | None = None) -> None:
        """Of the baseline's scores, only these are watched, each by whether it is worse than the baseline's own."""
        gated = [metric for metric in declared(baseline).values() if metric.gated]
        self._scores = {m.name: m for m in gated if m.range and (scores is None or m.name in scores)}
        self._metrics = [metric.monitored_as or metric.name for metric in gated if not metric.range] + [*self._scores]
        self._own = _outcomes(baseline, self._metrics)
        table = self._own.assign(value=self._as_bits(self._own["value"]))
        self.left_out = int(table["value"].isna().groupby("case").any().sum())
        table = table.dropna()
        self._index = table.index
        self.digest = digest(table.index.tolist())
        self.baseline: Bits = table["value"].to_numpy(dtype=bool)
        self.checks = list(self._checks(table.index.get_level_values("metric").to_numpy(), table["category"]))
        entries = [(1 - 2.0 * c.inverted, c.rows, np.full(len(c.rows), n)) for n, c in enumerate(self.checks)]
        signs, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        self._signs = sparse.csr_array((signs, (rows, columns)))
        # Half of a night's budget goes to the overall checks, so that many categories do not blunt them.
        overall = np.array([check.category is None for check in self.checks])
        self._shares = 1 / np.where(overall, overall.sum(), (~overall).sum()) / len(set(overall))

    def _checks(self, metrics: NDArray[np.object_], categories: pd.Series) -> Iterator[Watched]:
        for metric in self._metrics:
            if not len(rows := np.flatnonzero(metrics == metric)):
                continue
            as_they_are = np.zeros(len(rows), dtype=bool)
            shown = f"{metric}{WORSE}" if metric in self._scores else metric
            yield Watched(shown, None, False, rows, as_they_are)
            codes, names = pd.factorize(categories.iloc[rows], sort=True)
            for code, name in enumerate(names if len(names) > 1 else ()):
                yield Watched(shown, name, False, rows[codes == code], as_they_are[codes == code])
            if metric not in self._scores:
                yield Watched(metric, None, True, rows, self.baseline[rows])

    def unscored(self, run: Run) -> set[str]:
        """The keys of the cases that lack an outcome."""
        return set(self._index[self._values(run).isna()].get_level_values("case"))

    def encode(self, run: Run) -> str:
        return base64.b64encode(np.packbits(self._values(run).to_numpy(dtype=bool)).tobytes()).decode()

    def decode(self, passes: Sequence[Pass]) -> Bits:
        packed = np.array([np.frombuffer(base64.b64decode(one.outcomes or ""), dtype=np.uint8) for one in passes])
        return np.unpackbits(packed, axis=1, count=len(self.baseline)).astype(bool)

    def _values(self, run: Run) -> pd.Series:
        return self._as_bits(_outcomes(run, self._metrics)["value"]).reindex(self._index)

    def _as_bits(self, values: pd.Series) -> pd.Series:
        names, rise = values.index.get_level_values("metric"), values - self._own["value"].reindex(values.index)
        falls = names.isin([name for name, metric in self._scores.items() if not metric.higher_is_worse])
        bits = np.where(names.isin(self._scores), np.where(falls, -rise, rise) > 1e-6, values == 1)
        return pd.Series(bits, values.index, dtype=float).mask(values.isna())

    def rates(self, before: Bits, after: Bits) -> list[Move]:
        return [check.move(before, after) for check in self.checks if check.category is None]

    def first_alarm(self, passes: Bits, reference: int, policy: MonitorPolicy, since: int = 0) -> ChangePoint | None:
        """Tests each night from position `since` on, with only the passes that were known by then."""
        nights = np.arange(max(since, reference), len(passes))
        windows = np.array(WINDOWS)
        fits = windows <= (nights + 1 - reference)[:, None]
        budgets = (1 - NON_ANSWER_SHARE) * policy.alpha / policy.horizon * fits / fits.sum(axis=1, keepdims=True)
        for night, check in self._beyond_chance(passes, nights, windows, budgets[..., None] * self._shares):
            return self._explain(passes[: night + 1], reference, check)
        return None

    def since_baseline(self, reference: Bits, alpha: float) -> list[Move]:
        """The rates in which the baseline's own run stands out from the reference passes."""
        limits = alpha * self._shares * [not (check.flips or check.metric.endswith(WORSE)) for check in self.checks]
        found = self._moved(np.vstack([reference, self.baseline]), 1, limits)
        return [self.checks[number].move(self.baseline[None], reference) for number in found]

    def _explain(self, passes: Bits, reference: int, alarmed: int) -> ChangePoint:
        """The change began where the alarmed check splits most sharply. Others are listed at an ordinary 5%."""
        windows = np.arange(1, len(passes) - reference + 1)
        excess, variance = self._moments(passes, np.array([len(passes) - 1]), windows)
        window = int(windows[np.argmax(excess[0, :, alarmed] ** 2 / variance[0, :, alarmed])])
        moved = sorted({alarmed, *self._moved(passes, window, 0.05 * self._shares)})
        moves = [self.checks[number].move(passes[:-window], passes[-window:]) for number in moved]
        with_a_rate = {move.metric for move in moves if not move.flips}
        moves = [move for move in moves if not (move.flips and move.metric in with_a_rate)]
        return ChangePoint(len(passes) - window, len(passes) - 1, moves)

    def _moved(self, passes: Bits, window: int, limits: Floats) -> list[int]:
        last = np.array([len(passes) - 1])
        return [check for _, check in self._beyond_chance(passes, last, np.array([window]), limits[None, None])]

    def _beyond_chance(
        self, passes: Bits, nights: Integers, windows: Integers, limits: Floats
    ) -> Iterator[tuple[int, int]]:
        """Each night and check whose two-sided p is within `limits`, which are nights x windows x checks."""
        excess, variance = self._moments(passes, nights, windows)
        with np.errstate(divide="ignore", invalid="ignore"):  # A check may have no budget, or never have varied.
            needed = np.log(2 / limits)
            # Bennett's inequality bounds the tail, since a hypergeometric count is a sum of independent coins.
            ratio = np.abs(excess) / variance
            at_least = variance * ((1 + ratio) * np.log1p(ratio) - ratio)
        for at in map(tuple, np.argwhere(at_least >= _WORTH_EXACT * needed)):
            night, window, check = int(nights[at[0]]), int(windows[at[1]]), int(at[2])
            risen = self.checks[check].of(passes[: night + 1]) ^ (excess[at] < 0)
            if at_least[at] >= needed[at] or 2 * tail(risen, window) <= limits[at]:
                yield night, check

    def _moments(self, passes: Bits, nights: Integers, windows: Integers) -> tuple[Floats, Floats]:
        """Nights x windows x checks: how far a window's count lies above its share, and the variance of that."""
        ones = np.cumsum(passes, axis=0, dtype=np.int32)
        counts = ones @ self._signs
        total = (nights + 1.0)[:, None]
        spread = (ones[nights] * (total - ones[nights])) @ abs(self._signs)
        recent = np.minimum(windows, nights[:, None])
        share = (recent / total)[..., None]
        excess = counts[nights, None] * (1 - share) - counts[nights[:, None] - recent]
        return excess, share * (1 - share) * (spread / (total - 1))[:, None]


def tail(passes: Bits, window: int) -> float:
    """The chance of this many ones or more in the last `window` passes, were each column shuffled."""
    from scipy import fft

    total = len(passes)
    varied = passes[:, passes.any(axis=0) & ~passes.all(axis=0)]
    ones, columns = np.unique(varied.sum(axis=0), return_counts=True)
    drawn = np.arange(window + 1)
    log_ways = _log_choose(ones[:, None], drawn) + _log_choose(total - ones[:, None], window - drawn)
    observed, expected = int(varied[-window:].sum()), varied.sum() * window / total
    # The convolution wraps around, so it need only span the counts that have any chance.
    reach = fft.next_fast_len(math.ceil(abs(observed - expected) + 5 * math.sqrt(expected)) + window + 20, real=True)
    spectra = fft.rfft(special.softmax(log_ways, axis=1), 2 * reach) ** columns[:, None]
    return float(np.roll(fft.irfft(spectra.prod(axis=0)), -observed)[:reach].sum())


def _log_choose(n: Integers, k: Integers) -> Floats:
    return np.asarray(special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1))


def stopped_answering(baseline: Run, run: Run, policy: MonitorPolicy) -> list[Move]:
    """A pass's non-answers show only beside other replies, so they are tested against the baseline's, as in a gate."""
    checks = (result.check for result in run_checks(Pairs(Reference(baseline), run).table, [NON_ANSWER], Policy()))
    return [
        Move(metric=check.metric, category=check.category, n=check.n, before=check.baseline, after=check.candidate)
        for check in checks
        if check.status == "regression" and check.p_adjusted <= NON_ANSWER_SHARE * policy.alpha / policy.horizon
    ]


def served(run: Run) -> Pass:
    """A pass with the names and fingerprints that the run's replies carried, and no outcomes yet."""
    return Pass(
        run_id=run.run_id,
        created=run.created,
        served_models=tuple(sorted({o.served_model for o in run.observations if o.served_model})),
        served_fingerprints=tuple(sorted({o.served_fingerprint for o in run.observations if o.served_fingerprint})),
    )


def sightings(known: Sequence[Pass], later: Sequence[Pass]) -> Iterator[Sighting]:
    """A provider may serve several names at once, so only one that was never seen is news."""
    for field in ("model", "fingerprint"):
        seen = {value for one in known for value in getattr(one, f"served_{field}s")}
        before = tuple(sorted(seen))
        for one in later:
            values = getattr(one, f"served_{field}s")
            if seen and (new := tuple(value for value in values if value not in seen)):
                yield Sighting(field=field, when=one.created, run_id=one.run_id, before=before, new=new)
            seen.update(values)
            before = values or before


def _outcomes(run: Run, metrics: Sequence[str]) -> pd.DataFrame:
    """By case, metric and repeat. Calls are independent while nothing changes, so groups and repeats stay apart."""
    table = score_table(sorted(samples(run), key=lambda sample: sample.repeat))
    table = table[table["metric"].isin(metrics)]
    table = table.assign(repeat=table.groupby(["case", "metric"]).cumcount())
    return table.set_index(["case", "metric", "repeat"]).sort_index()
