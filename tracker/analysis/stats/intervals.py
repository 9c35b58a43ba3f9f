"""Confidence intervals that keep their width at 0 and 100%."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tracker.records import Interval

Floats = NDArray[np.float64]

TWO_SIDED_95 = 1.959963984540054
ONE_SIDED_95 = 1.6448536269514722
POWER_80 = 0.8416212335729143
ROUNDING = 1e-9


def wilson(rate: float, n: int) -> Interval:
    """For means over repeats, which vary less than 0/1 scores, this errs on the wide side."""
    z2 = TWO_SIDED_95**2
    centre = (rate + z2 / (2 * n)) / (1 + z2 / n)
    half = math.sqrt(z2 * (rate * (1 - rate) / n + z2 / (4 * n * n))) / (1 + z2 / n)
    return max(0.0, min(rate, centre - half)), min(1.0, max(rate, centre + half))


@dataclass(frozen=True)
class Rate:
    """A metric's mean over the `n` cases that were scored for it."""

    metric: str
    category: str | None
    value: float
    n: int
    range: Interval | None = None
    """A score's. Its `value` is on that scale, and `variance` is in shares of it."""
    variance: float = 0.0

    @property
    def interval(self) -> Interval:
        if self.range is None:
            return wilson(self.value, self.n)
        low, width = self.range[0], self.range[1] - self.range[0]
        ends = Mean((self.value - low) / width, self.variance, self.n, lowest=0).interval()
        return low + ends[0] * width, low + ends[1] * width


@dataclass(frozen=True)
class Mean:
    """The mean of values from `lowest` to 1: of a score, or of its paired differences.

    A bound is the mean that a score test just accepts, were the values mixed with enough of the far extreme to have it.
    So it allows for rare large values that the sample lacks, and for values of 0 and 1 it is Wilson's.
    """

    mean: float
    variance: float
    n: int
    lowest: float = -1

    @classmethod
    def of(cls, values: Floats, lowest: float = -1) -> "Mean":
        mean = math.fsum(values) / len(values)
        return cls(mean, math.fsum((values - mean) ** 2) / len(values), len(values), lowest)

    @classmethod
    def of_moments(cls, mean: float, square: float, n: int) -> "Mean":
        return cls(mean, max(0.0, square - mean**2), n)

    @property
    def square(self) -> float:
        return self.variance + self.mean**2

    def interval(self, z: float = TWO_SIDED_95) -> Interval:
        return self.mean - self._reach(self.mean - self.lowest, z), self.upper(z)

    def upper(self, z: float = ONE_SIDED_95) -> float:
        return self.mean + self._reach(1 - self.mean, z)

    def _reach(self, room: float, z: float) -> float:
        if room < 1e-12:
            return 0.0
        slope, size = z * z * (room - self.variance / room), self.n + z * z
        return (slope + math.sqrt(slope**2 + 4 * size * z * z * self.variance)) / (2 * size)


@dataclass(frozen=True)
class Shift:
    """Paired differences, as the shares of pairs that went up and down.

    Fractional differences become the shares that have the same mean and variance, so 0/1 scores are exact.
    """

    up: float
    down: float
    n: int

    @classmethod
    def of(cls, differences: Floats) -> "Shift":
        n = len(differences)
        return cls.of_moments(math.fsum(differences) / n, math.fsum(differences**2) / n, n)

    @classmethod
    def of_moments(cls, mean: float, square: float, n: int) -> "Shift":
        moved = max(square, abs(mean))
        return cls((moved + mean) / 2, (moved - mean) / 2, n)

    @property
    def mean(self) -> float:
        return self.up - self.down

    @property
    def square(self) -> float:
        return self.up + self.down

    def interval(self, z: float = TWO_SIDED_95) -> Interval:
        return -Shift(self.down, self.up, self.n).upper(z), self.upper(z)

    def upper(self, z: float = ONE_SIDED_95) -> float:
        """Tango's score bound (Statistics in Medicine 17, 1998)."""

        def excess(delta: float) -> float:
            b = delta * (2 - self.up + self.down) - self.up - self.down
            likeliest_down = (math.sqrt(max(0.0, b * b + 8 * self.down * delta * (1 - delta))) - b) / 4
            variance = max(0.0, 2 * likeliest_down + delta * (1 - delta)) / self.n
            return delta - self.mean - z * math.sqrt(variance)

        low, high = min(1.0, self.mean), 1.0
        while high - low > 1e-12:  # By halving: SciPy's solvers take a quarter of a second to import.
            middle = (low + high) / 2
            low, high = (low, middle) if excess(middle) > 0 else (middle, high)
        return high


def reaches(worsening: Shift | Mean, margin: float) -> bool:
    """Whether no number of pairs like these could rule out `margin`."""
    return worsening.mean >= margin - 1e-4


def pairs_needed(worsening: Shift | Mean, margin: float, z: float = ONE_SIDED_95) -> int:
    """How many pairs like these would rule out `margin`, or else confirm a worsening that large."""
    if reaches(worsening, margin):
        confirming = (ONE_SIDED_95 + POWER_80) ** 2 * worsening.square / max(worsening.mean, margin) ** 2
        return max(worsening.n + 1, math.ceil(confirming))
    low = high = worsening.n
    while replace(worsening, n=high).upper(z) >= margin:
        low, high = high, high * 2
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if replace(worsening, n=middle).upper(z) >= margin else (low, middle)
    return high
