"""How large a worsening a score's check would catch, by the normal curve."""

import math
from dataclasses import dataclass

from scipy import special

from tracker.analysis.stats.intervals import POWER_80


@dataclass(frozen=True)
class ScoreForecast:
    """All in shares of the score's range. `spread` is the standard deviation of a case's change."""

    n: int
    spread: float
    tolerance: float
    level: float
    """The p that the check must reach."""

    def power(self, effect: float) -> float:
        beyond = effect - max(self.tolerance, self._z * self._error(self.n))
        return float(special.ndtr(beyond / self._error(self.n))) if self.n >= self._fewest else 0.0

    def detectable(self) -> float | None:
        effect = max(self.tolerance, self._z * self._error(self.n)) + POWER_80 * self._error(self.n)
        return effect if effect <= 1 and self.n >= self._fewest else None

    def cases_needed(self, effect: float) -> int | None:
        if effect <= self.tolerance:
            return None
        errors = max((self._z + POWER_80) / effect, POWER_80 / (effect - self.tolerance))
        return max(self._fewest, math.ceil((errors * self._error(1)) ** 2 + self._z**2))

    def _error(self, n: int) -> float:
        return max(self.spread, 1e-6) / math.sqrt(n)

    @property
    def _z(self) -> float:
        return float(-special.ndtri(self.level))

    @property
    def _fewest(self) -> int:
        """With n cases, flipping signs gives no p below 2^-n."""
        return math.ceil(-math.log2(self.level))
