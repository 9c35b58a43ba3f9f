"""How large a worsening each check would catch, by simulating the gate's rules.

A check's cases each have their own chance of a bad outcome, spread to match its rate and its noise. A worsening
makes every good outcome alike likelier to turn bad. Cases that break for good are easier to catch than that.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
from scipy import special

from tracker.analysis.recheck.interim import DEPTHS, FLIPS_SHARE, Fresh, alpha_spent_on_shift
from tracker.analysis.recheck.rounds import Rounds, Sums, most_samples, worsening_sought
from tracker.analysis.stats.intervals import Floats
from tracker.analysis.stats.signflip import Integers
from tracker.records import Metric, Policy

POWER = 0.8
MAX_CASES = 1_000_000

_TRIALS = 500
_SIMULATED_GATES, _SIMULATED_SAMPLES = 40, 1_000_000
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
    is_part: bool = False
    of_tests: bool = False


class Forecast:
    """All the checks of one gate, which share its alpha."""

    def __init__(self, checks: Sequence[Profile], policy: Policy, repeats: int) -> None:
        self._policy, self._repeats = policy, repeats
        self._alpha = policy.alpha * (FLIPS_SHARE if policy.recheck else 1)
        # How often each check reaches each p by chance. Small ones seldom can, and so cost the others little.
        self._by_chance = {check: _chance_of_each_p(check) for check in checks}
        self._all_by_chance = sum(self._by_chance[check] for check in checks)
        self._counts = Counter(check.overall for check in checks)
        self._cases = max(1, sum(check.n for check in checks if check.overall and not check.is_part))

    def power(self, check: Profile, effect: float, n: int | None = None) -> float:
        """The chance that `check` regresses when its rate worsens by `effect`; with `n` cases, if given."""
        sized = replace(check, n=n or check.n)
        if self._policy.recheck and self._can_shift(sized):
            return self._with_rounds(sized, effect, sized.n / max(sized.n, self._cases - check.n + sized.n))
        p, worsening = _first_pass(sized, round(effect, 4), self._repeats)
        return float(np.mean((p <= self._level(check, self._alpha)) & (worsening > check.tolerance)))

    def _shift_level(self, check: Profile) -> float:
        return self._policy.alpha * float(alpha_spent_on_shift(self._counts[check.overall] + check.overall))

    def _can_shift(self, check: Profile) -> bool:
        """A smaller check blocks only by cases that flip, which the first pass's test comes close to."""
        return check.n * (1 - check.bad) > -math.log2(self._shift_level(check)) + 2

    def _with_rounds(self, check: Profile, effect: float, share: float) -> float:
        """Its sums are taken to be normal, and go through the same rules as a gate's."""
        random, n, level = np.random.default_rng(0), check.n, self._shift_level(check)
        chances, weights = _population(check.bad, check.noise)
        rises = (1 - chances) * min(1.0, effect / max(1e-9, 1 - check.bad))
        variance = float(weights @ (chances * (1 - chances) + (chances + rises) * (1 - chances - rises))) * n
        most = float(most_samples(self._policy.recheck_budget, share))
        sought = worsening_sought(self._policy, share, check.overall) + check.tolerance
        is_open, caught = np.ones(_TRIALS, dtype=bool), np.zeros(_TRIALS, dtype=bool)
        errors, before = np.zeros(_TRIALS), 0.0
        for passes in sorted({min(most, 1 + depth) for depth in (0, *DEPTHS)}):
            samples = passes * self._repeats
            errors = errors + random.normal(0, math.sqrt(variance * (samples - before) + 1e-12), _TRIALS)
            total, noise, before = n * float(weights @ rises) + errors / samples, variance / samples, samples
            square = np.full(_TRIALS, n * float(weights @ rises**2) + noise)
            # Flipping signs has lighter tails than the normal curve. Student's, for the same sums, comes closer.
            t = total * np.sqrt((n - 1) / np.maximum(n * square - total**2, 1e-9))
            is_shown = (special.stdtr(n - 1, -t) <= level) & (total > n * check.tolerance) & (passes > 1 or most == 1)
            caught |= is_open & is_shown
            sums = Sums(n, samples, total, square, np.full(_TRIALS, noise))
            is_open &= (
                (total > 0) & sums.could_reach(sought, is_rate=True) & sums.could_be_significant(level, passes / most)
            )
        return float(caught.mean())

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
        if check.of_tests and self._policy.recheck:
            return check.bad < 1
        return 0.5 ** round(check.n * (1 - check.bad)) <= self._alpha and 1 - check.bad > check.tolerance

    def _level(self, check: Profile, alpha: float) -> float:
        """The raw p at which min-P would reject: where it and the others' chances to reach it add up to alpha."""
        together = self._all_by_chance - self._by_chance[check] + _LEVELS
        return float(_LEVELS[max(0, int(np.searchsorted(together, alpha, "right")) - 1)])


def _bisect(is_enough: Callable[[int], bool], low: int, high: int) -> int:
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return high


def _chance_of_each_p(check: Profile) -> Floats:
    """The chance of a p at or below each level, by noise alone.

    With k cases moved, p is 2^-k at best; where a level can be reached, the steps of p leave about 60% of it.
    """
    moved = np.arange(min(check.n, 60) + 1)
    at_least = special.bdtrc(moved - 1, check.n, check.noise)
    needed = np.minimum(np.ceil(-np.log2(_LEVELS)).astype(int), len(moved))
    return np.asarray(0.6 * _LEVELS * np.append(at_least, 0)[needed])


def recheck_share(checks: Mapping[tuple[Metric, str | None], Profile], policy: Policy, repeats: int) -> float:
    """What a recheck adds when nothing changed, as a multiple of one first pass. It simulates the gate's rounds."""
    parts = {key: check for key, check in checks.items() if key[1] is not None and not check.is_part}
    sizes = [check.n for check in parts.values()]
    if not (policy.recheck and sizes):
        return 0.0
    random, rows, shares = np.random.default_rng(0), np.arange(sum(sizes)), []
    metrics = {metric.name: metric for metric, _ in parts}.values()
    names = {"metric": [metric.name for metric, _ in parts], "category": [category for _, category in parts]}
    table = pd.DataFrame({name: np.repeat(np.array(values, dtype=object), sizes) for name, values in names.items()})
    table = table.assign(unit=rows, source=rows, calls=1, is_marked=False, baseline_n=repeats, candidate_n=repeats)
    is_test = np.repeat([check.of_tests for check in parts.values()], sizes)
    table = table.assign(case=rows, is_test=is_test, can_break=is_test, default_suite=None)
    populations = [(*_population(check.bad, check.noise), check.n) for check in parts.values()]
    shape = (len(rows), max(DEPTHS[-1] * repeats, policy.recheck))
    for _ in range(max(1, min(_SIMULATED_GATES, _SIMULATED_SAMPLES // math.prod(shape)))):
        chances = np.concatenate([random.choice(some, n, p=odds / odds.sum()) for some, odds, n in populations])
        old, new = (random.binomial(repeats, chances) / repeats for _ in range(2))
        rounds = Rounds(table.assign(baseline=old, candidate=new, worsening=new - old), metrics, policy)
        fresh = rounds.play(Fresh(*((random.random(shape) < chances[:, None]).astype(float) for _ in range(2))))
        shares.append(2 * fresh.counts.mean() / repeats)
    return float(np.mean(shares))


@cache
def _first_pass(check: Profile, effect: float, repeats: int) -> tuple[Floats, Floats]:
    """The p and the worsening of each simulated comparison."""
    before, weights = _population(check.bad, check.noise)
    after = before + (1 - before) * min(1.0, effect / max(1e-9, 1 - check.bad))
    sums = [np.convolve(*one) for one in zip(_binomial(repeats, after), _binomial(repeats, 1 - before), strict=True)]
    likely = np.flatnonzero((chances := weights @ np.array(sums)) > 1e-6)
    differences = likely / repeats - 1
    counts = np.random.default_rng(0).multinomial(check.n, chances[likely] / chances[likely].sum(), _TRIALS)
    steps = (np.sign(differences) * np.ceil(np.abs(differences) * _STEPS - 1e-9)).astype(np.int64)
    return _p_values(counts, steps), counts @ differences / check.n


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
