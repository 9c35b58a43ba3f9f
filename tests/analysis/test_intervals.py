import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import optimize, special, stats

from tracker.analysis.stats.intervals import Shift, pairs_needed, wilson

counts = st.integers(0, 300)


def shift(up, down, same):
    return Shift.of(np.array([1.0] * up + [-1.0] * down + [0.0] * same))


@given(counts, counts)
def test_wilson_agrees_with_scipy(hits, misses):
    n = max(1, hits + misses)
    assert wilson(hits / n, n) == pytest.approx(tuple(stats.binomtest(hits, n).proportion_ci(method="wilson")))


@given(counts, counts, st.integers(1, 300))
def test_the_paired_bound_is_where_the_score_test_rejects(up, down, same):
    """Finds the constrained maximum likelihood by search, where the source uses Tango's closed form."""
    n, bound = up + down + same, shift(up, down, same).upper()

    def unlikeliness(q):
        return -special.xlogy([up, down, same], [q + bound, q, 1 - 2 * q - bound]).sum()

    limits = (max(0, -bound), (1 - bound) / 2)
    q = optimize.minimize_scalar(unlikeliness, bounds=limits, method="bounded", options={"xatol": 1e-12}).x
    z = (bound - (up - down) / n) / np.sqrt((2 * q + bound * (1 - bound)) / n)
    assert z == pytest.approx(stats.norm.ppf(0.95), rel=1e-3)


@given(st.lists(st.integers(-6, 6).map(lambda n: n / 6), min_size=1, max_size=40), st.sampled_from([1, 7, 2500]))
@example([0.0], 1)
@example([1.0], 2500)
@example([-1.0], 2500)
def test_an_interval_holds_the_mean_and_keeps_its_width(differences, times):
    differences = np.array(differences * times)
    low, high = Shift.of(differences).interval()
    assert -1 <= low <= differences.mean() <= high <= 1
    assert high - low > 1 / len(differences)
    assert Shift.of(-differences).interval() == pytest.approx((-high, -low))


@pytest.mark.parametrize(("up", "down"), [(0.1, 0.0), (0.15, 0.05), (0.3, 0.2)])
def test_a_worsening_of_the_margin_is_seldom_ruled_out(up, down):
    n = 60
    outcomes = [(a, b, n - a - b) for a in range(n + 1) for b in range(n + 1 - a)]
    cleared = [outcome for outcome in outcomes if shift(*outcome).upper() < 0.1]
    assert 0.01 < stats.multinomial.pmf(cleared, n, [up, down, 1 - up - down]).sum() < 0.06


@given(st.integers(0, 3), st.integers(0, 3), st.integers(1, 10))
def test_the_cases_needed_are_the_fewest_that_would_settle_it(up, down, same):
    seen = shift(up, down, same)
    needed = pairs_needed(seen, 0.1)
    assert (needed > seen.n) == (seen.upper() >= 0.1)
    if seen.mean < 0.099 and needed > seen.n:
        assert Shift(seen.up, seen.down, needed).upper() < 0.1 <= Shift(seen.up, seen.down, needed - 1).upper()
