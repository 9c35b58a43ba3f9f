"""How large a worsening each check would catch, by simulating the rules in `checks`.

A check's cases each have their own chance of a bad outcome, spread to match its rate and its noise. A worsening
makes every good outcome alike likelier to turn bad. Cases that break for good are easier to catch than that.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from tracker.analysis.checks import CHECKS_SHARE, OVERWHELMING
from tracker.analysis.intervals import TWO_SIDED_95, Floats
from tracker.analysis.signflip import Integers

POWER = 0.8
MAX_CASES = 1_000_000

_TRIALS = 500
_BINS = np.linspace(0, 1, 51)
_STEPS = 25
_LONGEST_SUM = 1_024
_LEVELS = np.geomspace(1e-6, 0.5, 300)


@dataclass(frozen=True)
class Profile:
    """What a check rests on. `noise` is the chance that two samples of one case disagree."""

    n: int
    bad: float
    noise: float
    tolerance: float = 0.0
    overall: bool = False


@dataclass(frozen=True)
class _Trials:
    """A value for each simulated comparison."""

    p: Floats
    confirmed: Floats
    worsening: Floats
    pooled: Floats
    pooled_squares: Floats


class Forecast:
    """All the checks of one gate, which share its alpha."""

    def __init__(self, checks: Sequence[Profile], *, alpha: float, repeats: int, recheck: int) -> None:
        self._alpha, self._repeats, self._recheck = alpha, repeats, recheck
        self._checks_alpha = alpha * (CHECKS_SHARE if recheck else 1)
        # How often each check reaches each p by chance. Small ones seldom can, and so cost the others little.
        self._by_chance = {check: _reach(check) for check in checks}
        self._all_by_chance = sum(self._by_chance[check] for check in checks)
        self._noise = {c: float(_simulate(c, 0.0, repeats, recheck).pooled_squares.mean()) for c in checks if c.overall}
        self._all_noise = sum(self._noise[check] for check in checks if check.overall)

    def power(self, check: Profile, effect: float, n: int | None = None) -> float:
        """The chance that `check` regresses when its rate worsens by `effect`; with `n` cases, if given."""
        sized = Profile(n or check.n, check.bad, check.noise)
        trials = _simulate(sized, round(effect, 4), self._repeats, self._recheck)
        caught = trials.p <= self._level(check, self._checks_alpha)
        if self._recheck:
            caught &= (trials.confirmed > 0) | (trials.p <= self._level(check, self._checks_alpha * OVERWHELMING))
        if self._recheck and check.overall and not check.tolerance:
            spread = np.sqrt(trials.pooled_squares + self._all_noise - self._noise[check])
            caught |= trials.pooled > special.ndtri(1 - self._alpha * (1 - CHECKS_SHARE)) * spread
        return float(np.mean(caught & (trials.worsening > check.tolerance)))

    def detectable(self, check: Profile) -> float | None:
        """The smallest worsening caught four times in five. None if even the worst would not be."""
        room = 1 - check.bad
        if self.power(check, room) < POWER:
            return None
        return room * _bisect(lambda step: self.power(check, room * step / 256) >= POWER, 0, 256) / 256

    def cases_needed(self, check: Profile, effect: float) -> int | None:
        if effect > 1 - check.bad or effect <= check.tolerance:
            return None
        sizes = np.unique(np.geomspace(4, MAX_CASES, 256).astype(int)).tolist()
        found = _bisect(lambda place: self.power(check, effect, sizes[place]) >= POWER, -1, len(sizes))
        return int(sizes[found]) if found < len(sizes) else None

    def can_fail(self, check: Profile) -> bool:
        """Whether it would regress if all of its good cases, and nothing else, turned bad."""
        return 0.5 ** round(check.n * (1 - check.bad)) <= self._checks_alpha and 1 - check.bad > check.tolerance

    def _level(self, check: Profile, alpha: float) -> float:
        """The raw p at which min-P would reject: where it and the others' chances to reach it add up to alpha."""
        together = self._all_by_chance - self._by_chance[check] + _LEVELS
        return float(_LEVELS[max(0, int(np.searchsorted(together, alpha, "right")) - 1)])


def _bisect(is_enough: Callable[[int], bool], low: int, high: int) -> int:
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return high


def _reach(check: Profile) -> Floats:
    """The chance of a p at or below each level, by noise alone.

    With k cases moved, p is 2^-k at best; where a level can be reached, the steps of p leave about 60% of it.
    """
    moved = np.arange(min(check.n, 60) + 1)
    at_least = special.bdtrc(moved - 1, check.n, check.noise)
    needed = np.minimum(np.ceil(-np.log2(_LEVELS)).astype(int), len(moved))
    return np.asarray(0.6 * _LEVELS * np.append(at_least, 0)[needed])


@cache
def _simulate(check: Profile, effect: float, repeats: int, recheck: int) -> _Trials:
    random = np.random.default_rng(0)
    kinds, shares = _case_outcomes(check.bad, check.noise, effect, repeats, recheck)
    counts = random.multinomial(check.n, shares, _TRIALS)
    first, pooled, fresh, variance = kinds.T
    tested = pooled * np.abs(pooled) if recheck else first
    return _Trials(
        p=_p_values(counts, (np.sign(tested) * np.ceil(np.abs(tested) * _STEPS - 1e-9)).astype(np.int64)),
        confirmed=counts @ fresh - TWO_SIDED_95 * np.sqrt(counts @ variance),
        worsening=counts @ first / check.n,
        pooled=counts @ pooled,
        pooled_squares=counts @ pooled**2,
    )


@cache
def _case_outcomes(bad: float, noise: float, effect: float, repeats: int, recheck: int) -> tuple[Floats, Floats]:
    """What one case can add to a check (first pass, pooled, fresh, variance), and how likely each is."""
    before, weights = _population(bad, noise)
    after = before + (1 - before) * min(1.0, effect / max(1e-9, 1 - bad))
    firsts = [np.convolve(*one) for one in zip(_binomial(repeats, after), _binomial(repeats, 1 - before), strict=True)]
    chances = np.einsum("c,cf,co,cn->fon", weights, firsts, _binomial(recheck, before), _binomial(recheck, after))
    agreed = chances[repeats].sum()  # Such a case is not rechecked.
    chances[repeats] = 0
    chances[repeats, 0, 0] = agreed
    first, old, new = likely = np.nonzero(chances > 1e-6)
    first = first - repeats
    size = max(1, recheck)
    variance = (old + new) * (2 * size - old - new) / (size**2 * (2 * size - 1))
    kinds = [first / repeats, (first + new - old) / (repeats + recheck), (new - old) / size, variance]
    return np.column_stack(kinds), chances[likely] / chances[likely].sum()


def _population(bad: float, noise: float) -> tuple[Floats, Floats]:
    """Cases' chances of a bad outcome, and the share of cases with each.

    A rate and its noise do not say whether a few cases are very flaky or all are a little, so this mixes the two.
    """
    mean = min(max(bad, noise * 0.6, 1e-6), 1 - max(noise * 0.6, 1e-6))
    mixed = min(0.99, max(1e-4, noise / (2 * mean * (1 - mean))))
    a, b = mean * mixed / (1 - mixed), (1 - mean) * mixed / (1 - mixed)
    weights = np.maximum(np.diff(special.betainc(a, b, _BINS)), 1e-300)
    chances = np.clip(mean * np.diff(special.betainc(a + 1, b, _BINS)) / weights, 0, 1)  # The beta's mean in each bin.
    slip = (1 - math.sqrt(1 - 4 * mixed * mean * (1 - mean))) / 2
    mostly_bad = (mean - slip) / (1 - 2 * slip)
    return np.append(chances, [slip, 1 - slip]), np.append(2 * weights, [1 - mostly_bad, mostly_bad]) / 3


def _binomial(size: int, chances: Floats) -> Floats:
    """A row for each chance: how likely each number of bad samples is."""
    bad = np.arange(size + 1)
    return np.asarray(special.comb(size, bad) * chances[:, None] ** bad * (1 - chances[:, None]) ** (size - bad))


def _p_values(counts: Integers, steps: Integers) -> Floats:
    """Each trial's sign-flip p: exact through its Fourier transform while that is small, and otherwise normal."""
    steps = steps // max(1, math.gcd(*steps.tolist()))
    sizes = np.abs(steps)
    length = int((counts @ sizes).max()) + 1
    if length > _LONGEST_SUM:
        return np.asarray(special.ndtr((1 - counts @ steps) / np.sqrt(np.maximum(1, counts @ sizes**2))))
    length = 1 << length.bit_length()
    waves = (1 + np.exp(-2j * np.pi * np.outer(sizes, np.fft.rfftfreq(length)))) / 2
    chances = np.fft.irfft(np.exp(counts @ np.log(waves + 1e-300)), length)
    return np.asarray((chances * (np.arange(length) >= (counts @ np.maximum(steps, 0))[:, None])).sum(axis=1))
