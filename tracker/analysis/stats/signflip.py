"""The paired sign-flip test, and Westfall and Young's step-down min-P correction across many of them.

If a change did nothing, each unit's difference was as likely to have had the other sign. Differences are
counted in whole numbers and flips come from PCG64's raw stream, so the same rows always give the same result.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from tracker.analysis.stats.intervals import Floats

Integers = NDArray[np.int64]

_EXACT_UP_TO = 1_000  # With more moved units than this, of unlike sizes, the normal curve is as good.
_LARGEST_SUM = 200_000
_BLOCK = 300_000
_TIE = 1 + 1e-9


class SignFlipTest:
    """One-sided: are these units' differences above zero? For 0/1 scores it is McNemar's exact test."""

    def __init__(self, units: Integers, differences: Floats) -> None:
        moved = np.abs(differences) > 1e-9
        self.units = units[moved]
        self.steps = _whole_numbers(differences[moved])
        sizes = np.abs(self.steps)
        self._total = int(sizes.sum())
        self._spread = math.sqrt(float((sizes.astype(float) ** 2).sum()))
        self._exact = _exact_tail(sizes)
        self.p = float(self.tail(self.steps.sum(keepdims=True))[0])
        self.p_opposite = float(self.tail(-self.steps.sum(keepdims=True))[0])

    def tail(self, sums: Integers) -> Floats:
        """The chance of a signed sum at least this large."""
        if self._exact is None:
            return np.asarray(special.ndtr((1 - sums) / self._spread))
        return self._exact[(sums + self._total) // 2]


def rounded(differences: Floats) -> Floats:
    """A score's, in twentieths of their typical size, which keeps the exact test quick."""
    moved = differences[np.abs(differences) > 1e-9]
    return np.rint(differences * 20 / math.sqrt(math.fsum(moved**2) / len(moved))) if len(moved) else differences


def adjust(tests: Sequence[SignFlipTest], alpha: float, seed: int) -> tuple[Floats, Floats]:
    """Adjusted p-values for "above zero" and for "below zero". A unit flips alike in every test."""
    flips = max(10_000, math.ceil(10 * len(tests) / alpha))
    raw = np.array([[test.p for test in tests], [test.p_opposite for test in tests]])
    orders = np.argsort(raw, axis=1, kind="stable")
    ranked = np.take_along_axis(raw, orders, axis=1)
    as_small = np.zeros(raw.shape)
    for sums in _flipped_sums(tests, flips, seed):
        # Flips are symmetric, so the same draws serve both directions.
        flipped = np.array([test.tail(row) for test, row in zip(tests, sums, strict=True)])
        for side, order in enumerate(orders):
            smallest_left = np.minimum.accumulate(flipped[order[::-1]], axis=0)[::-1]
            as_small[side] += (smallest_left <= ranked[side][:, None] * _TIE).sum(axis=1)
    # The true value lies between the raw p and Holm's, which also resolves values below 1 / flips.
    holm = np.minimum(1, ranked * np.arange(len(tests), 0, -1))
    stepped = np.maximum.accumulate(np.clip((as_small + 1) / (flips + 1), ranked, holm), axis=1)
    adjusted = np.empty(raw.shape)
    np.put_along_axis(adjusted, orders, stepped, axis=1)
    return adjusted[0], adjusted[1]


def _flipped_sums(tests: Sequence[SignFlipTest], flips: int, seed: int) -> Iterator[Integers]:
    """Blocks of tests x flips. Units that count alike everywhere are flipped 64 at a time, by counting bits."""
    entries = defaultdict(list)
    for number, test in enumerate(tests):
        for unit, step in zip(test.units.tolist(), test.steps.tolist(), strict=True):
            entries[unit].append((number, step))
    kinds = Counter(tuple((n, step if e[0][1] >= 0 else -step) for n, step in e) for e in entries.values())
    words = [(kind, min(64, left)) for kind, count in sorted(kinds.items()) for left in range(count, 0, -64)]
    if not words:
        yield np.zeros((len(tests), flips), dtype=np.int64)
        return
    cells = np.array([(step, number, word) for word, (kind, _) in enumerate(words) for number, step in kind])
    weights = sparse.csr_array((cells[:, 0], (cells[:, 1], cells[:, 2])), shape=(len(tests), len(words)))
    sizes = np.array([size for _, size in words])
    masks = np.array([(1 << size) - 1 for _, size in words], dtype=np.uint64)
    stream = np.random.PCG64(seed)
    block = max(1, _BLOCK // max(len(words), len(tests)))
    for done in range(0, flips, block):
        bits = stream.random_raw((min(block, flips - done), len(words))) & masks
        yield weights @ (2 * np.bitwise_count(bits).astype(np.int64) - sizes).T


def _whole_numbers(differences: Floats) -> Integers:
    """The same proportions as small whole numbers. Scores are means over a few repeats or turns, so they fit."""
    if not len(differences):
        return np.zeros(0, dtype=np.int64)
    sizes = np.abs(differences)
    finest = _LARGEST_SUM / math.fsum(sizes) if len(sizes) <= _EXACT_UP_TO else 10_000 / float(sizes.max())
    scale: float = 1
    for size in np.unique(sizes):
        scale = math.lcm(int(scale), Fraction(size).limit_denominator(100_000).denominator)
        if scale > finest:
            scale = finest
            break
    steps = np.rint(differences * scale).astype(np.int64)
    return np.asarray(steps // max(1, np.gcd.reduce(steps)))


def _exact_tail(sizes: Integers) -> Floats | None:
    """For each k, the chance that the sizes which got a plus sign add up to k or more."""
    if np.all(sizes == 1):
        return np.concatenate([[1.0], special.bdtrc(np.arange(len(sizes)), len(sizes), 0.5)])
    if len(sizes) > _EXACT_UP_TO:
        return None
    chances = np.zeros(sizes.sum() + 1)
    chances[0] = 1
    reach = 1
    for size in np.sort(sizes).tolist():
        chances[:reach] /= 2
        chances[size : reach + size] += chances[:reach].copy()
        reach += size
    return np.asarray(np.minimum(1, np.cumsum(chances[::-1])[::-1]))
