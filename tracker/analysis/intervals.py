"""Confidence intervals that keep their width at 0 and 100%."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tracker.records import Interval

Floats = NDArray[np.float64]

TWO_SIDED_95 = 1.959963984540054
ONE_SIDED_95 = 1.6448536269514722
POWER_80 = 0.8416212335729143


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

    @property
    def interval(self) -> Interval:
        return wilson(self.value, self.n)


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
        mean = math.fsum(differences) / n
        moved = max(math.fsum(differences**2) / n, abs(mean))
        return cls((moved + mean) / 2, (moved - mean) / 2, n)

    @property
    def mean(self) -> float:
        return self.up - self.down

    def interval(self) -> Interval:
        return -Shift(self.down, self.up, self.n).upper(TWO_SIDED_95), self.upper(TWO_SIDED_95)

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

    def reaches(self, margin: float) -> bool:
        """Whether no number of pairs like these could rule out `margin`."""
        return self.mean >= margin - 1e-4

    def needed(self, margin: float) -> int:
        """How many pairs like these would rule out `margin`, or else confirm a worsening that large."""
        if self.reaches(margin):
            moved = self.up + self.down
            return max(self.n + 1, math.ceil((ONE_SIDED_95 + POWER_80) ** 2 * moved / max(self.mean, margin) ** 2))
        low = high = self.n
        while Shift(self.up, self.down, high).upper() >= margin:
            low, high = high, high * 2
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if Shift(self.up, self.down, middle).upper() >= margin else (low, middle)
        return high
