"""The p-values, against SciPy and against writing out every flip."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tracker.analysis.stats.signflip import SignFlipTest, adjust


def sign_flip(differences, units=None):
    return SignFlipTest(np.arange(len(differences)) if units is None else np.array(units), np.array(differences, float))


@given(st.integers(1, 1500), st.integers(0, 1500), st.integers(0, 20))
def test_for_whole_scores_p_is_the_exact_binomial(worse, better, same):
    test = sign_flip([1] * worse + [-1] * better + [0] * same)
    for p, alternative in ((test.p, "greater"), (test.p_opposite, "less")):
        expected = stats.binomtest(worse, worse + better, alternative=alternative).pvalue
        assert p == pytest.approx(expected, rel=1e-8, abs=1e-250)


@given(st.lists(st.integers(-8, 8), min_size=2, max_size=10), st.sampled_from([8, 9, 15, 24, 35]))
def test_for_means_over_repeats_p_is_scipys_permutation_test(counts, repeats):
    expected = stats.permutation_test(
        (np.array(counts),), np.sum, permutation_type="samples", alternative="greater", n_resamples=np.inf
    )
    assert sign_flip(np.round(np.array(counts) / repeats, 12)).p == pytest.approx(expected.pvalue, rel=1e-9)


def test_with_thousands_of_uneven_differences_p_stays_close_to_exact():
    test = sign_flip([1] * 420 + [-1] * 380 + [0.5] * 415 + [-0.5] * 385)
    wholes = np.arange(801)  # How many of the 800 whole differences are positive; the halves make up the rest.
    exact = (stats.binom.pmf(wholes, 800, 0.5) * stats.binom.sf(2 * 420 + 415 - 2 * wholes - 1, 800, 0.5)).sum()
    assert test.p == pytest.approx(exact, rel=0.01)


def test_differences_with_no_common_measure_are_rounded_finely():
    differences = np.random.default_rng(0).uniform(-0.6, 1, 12)
    expected = stats.permutation_test(
        (differences,), np.sum, permutation_type="samples", alternative="greater", n_resamples=np.inf
    )
    assert sign_flip(differences).p == pytest.approx(expected.pvalue, abs=2 / 2**12)


def test_no_difference_is_no_evidence():
    worse, better = adjust([sign_flip([0, 0]), sign_flip([0])], 0.05, 0)
    assert [*worse, *better] == [1, 1, 1, 1]


def step_down_by_enumeration(table):
    """Westfall and Young (1993), algorithm 2.8, over all flips of the columns of a checks x units table."""
    sums = table @ np.array(list(itertools.product([1, -1], repeat=table.shape[1]))).T
    p = (sums[:, None, :] >= sums[:, :, None]).mean(axis=2)  # The first flip changes nothing.
    order = np.argsort(p[:, 0])
    adjusted, so_far = np.empty(len(table)), 0
    for rank, check in enumerate(order):
        adjusted[check] = so_far = max(so_far, (p[order[rank:]].min(axis=0) <= p[check, 0]).mean())
    return adjusted


_UNIT = st.lists(st.sampled_from([0, 0, 1, 2, 2, 2, -1, -2]), min_size=4, max_size=4)


@given(st.lists(_UNIT, min_size=3, max_size=9), st.integers(0, 1000))
def test_min_p_agrees_with_enumeration(units, seed):
    table = np.array(units).T
    adjusted = adjust([sign_flip(row / 2) for row in table], 0.05, seed)
    for found, exact in zip(adjusted, map(step_down_by_enumeration, (table, -table)), strict=True):
        assert np.all(np.abs(found - exact) <= 4.5 * np.sqrt(exact * (1 - exact) / 10_000) + 2e-4)


def test_checks_on_the_same_cases_cost_nothing_and_on_other_cases_what_sidak_says():
    differences = [1] * 90 + [-1] * 70  # More than one 64-bit word of flips.
    p = sign_flip(differences).p
    same, _ = adjust([sign_flip(differences)] * 3, 0.05, 0)
    apart, _ = adjust([sign_flip(differences, range(160 * n, 160 * n + 160)) for n in range(3)], 0.05, 0)
    assert same == pytest.approx([p] * 3, abs=0.01)
    assert apart == pytest.approx([1 - (1 - p) ** 3] * 3, abs=0.015)


def test_a_p_below_one_in_the_number_of_flips_is_not_rounded_up():
    worse, _ = adjust([sign_flip([1] * 60), sign_flip([1, -1], [60, 61])], 0.05, 0)
    assert 2**-60 <= worse[0] * (1 + 1e-9) <= 2**-58


@given(st.permutations(range(30)))
def test_how_units_are_numbered_changes_nothing(numbers):
    differences = np.array([1, 1, -1, 0.5, 0, 1] * 5)

    def adjusted(units):
        order = np.argsort(units)
        parts = (order, order[order < 12], order[order >= 12])
        return np.array(adjust([sign_flip(differences[part], units[part]) for part in parts], 0.05, 0))

    assert np.array_equal(adjusted(np.array(numbers)), adjusted(np.arange(30)))


def test_noise_alone_blocks_no_more_often_than_alpha():
    trials, random = 300, np.random.default_rng(0)
    parts = [np.arange(120), *np.arange(120).reshape(6, 20)]
    alarms = 0
    for differences in random.choice([-1, 0, 1], (trials, 120), p=[0.2, 0.6, 0.2]):
        alarms += adjust([sign_flip(differences[part], part) for part in parts], 0.05, 0)[0].min() <= 0.05
    assert 0 < alarms / trials <= 0.05 + 2 * math.sqrt(0.05 * 0.95 / trials)
