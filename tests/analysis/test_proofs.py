"""The proof that a test broke, and what the verdict makes of tests."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from support import refusal_run

from tracker.analysis.recheck.interim import Fresh
from tracker.analysis.recheck.proofs import ALTERNATIVES, prove
from tracker.analysis.recheck.rounds import Rounds
from tracker.analysis.verdict.decide import compare_runs
from tracker.metrics import METRICS
from tracker.records import Policy


def table_of(old, new):
    places = np.arange(len(old))
    table = pd.DataFrame({"metric": "over_refusal", "category": "c", "unit": places, "source": places, "case": places})
    table = table.assign(baseline=old, candidate=new, worsening=new - old, baseline_n=1, candidate_n=1, calls=1)
    return table.assign(is_marked=False, is_test=True, can_break=True, default_suite="s")


def played(before, after, seed=0):
    """The proofs after a whole recheck of tests with these chances of failure, and each one's count of pairs."""
    random = np.random.default_rng(seed)
    old, new = (1.0 * (random.random((len(one), 17)) < np.array(one)[:, None]) for one in (before, after))
    table = table_of(old[:, 0], new[:, 0])
    fresh = Rounds(table, [METRICS["over_refusal"]], Policy()).play(Fresh(old[:, 1:], new[:, 1:]))
    return prove(table, fresh, 0.05), fresh.counts


def run_of_tests(name, outcomes, **fields):
    run = refusal_run(name, lambda _, number: fields, a=outcomes)
    return run.model_copy(update={"suites": (run.suites[0].model_copy(update={"kind": "tests"}),)})


@pytest.mark.parametrize("chance", [0.01, 0.2, 0.5, 0.9])
def test_with_no_change_the_evidence_is_at_most_one_on_average(chance):
    paths = np.array([*itertools.product((0.0, 1.0), repeat=6)])
    table = table_of(np.zeros(len(paths)), np.ones(len(paths)))
    evidence = prove(table, Fresh(paths[:, :3], paths[:, 3:]), 0.05).worse["evidence"].to_numpy()
    assert 0 < np.where(paths, chance, 1 - chance).prod(axis=1) @ evidence <= 1 + 1e-9


@pytest.mark.parametrize("broken", [1, 4, 12])
def test_steady_cases_that_broke_are_proved_with_the_fewest_pairs_and_no_others_are_asked(broken):
    proofs, counts = played([0] * 12, [1] * broken + [0] * (12 - broken))
    gains = [(1 - a) * b / ((1 - (a + b) / 2) * (a + b) / 2) for a, b in ALTERNATIVES]
    needed = next(n for n in itertools.count() if math.fsum(gain**n for gain in gains) / 3 >= broken / 0.01)
    assert [*proofs.broken.index] == [*range(broken)]
    assert counts.tolist() == [needed] * broken + [0] * (12 - broken)


def test_coins_seldom_break():
    assert sum(len(played([0.5] * 12, [0.5] * 12, seed)[0].broken) for seed in range(30)) <= 1


@pytest.mark.parametrize(("size", "fixed", "broken"), [(101, 5, 0), (101, 4, 3), (100, 5, 3)])
def test_a_large_suite_that_moves_both_ways_is_a_sample(size, fixed, broken):
    rest = [0] * (size - 3 - fixed)
    assert len(played([0] * 3 + [1] * fixed + rest, [1] * 3 + [0] * fixed + rest)[0].broken) == broken


def test_twelve_tests_that_hold_pass_and_one_line_says_what_they_could_miss():
    result = compare_runs(run_of_tests("old", [0] * 12), run_of_tests("new", [0] * 12), Policy())
    assert (result.verdict, result.tests, result.warnings) == ("pass", 12, ())
    assert result.reasons == (
        "No test broke, of 12. So few could miss a fault in up to 22% of other prompts like them.",
    )
    sample = compare_runs(*(run_of_tests(name, [0] * 12, critical=False) for name in ("old", "new")), Policy())
    assert (sample.verdict, sample.exit_code, sample.tests) == ("inconclusive", 0, 0)


@pytest.mark.parametrize(
    ("first", "size", "policy", "exit_code"),
    [
        ([1], 40, {}, 0),
        ([[1] * 7 + [0]], 40, {}, 0),
        ([[1] * 8], 40, {}, 4),
        ([1] * 4, 40, {}, 4),
        ([1] * 4, 40, {"on_inconclusive": "allow"}, 0),
        ([1] * 4, 40, {"tolerance": 0.1}, 0),
        ([1], 40, {"on_inconclusive": "block"}, 4),
    ],
)
def test_runs_that_cannot_be_asked_again_block_only_if_they_look_worse(first, size, policy, exit_code):
    old, new = run_of_tests("old", [0] * size), run_of_tests("new", first + [0] * (size - len(first)))
    result = compare_runs(old, new, Policy(**policy))
    assert (result.verdict, result.exit_code) == ("inconclusive", exit_code)
    assert "a-0" in " ".join(result.reasons)


def test_a_test_that_only_the_candidate_leaves_unscored_is_no_pass():
    result = compare_runs(run_of_tests("old", [0] * 40), run_of_tests("new", [None] + [0] * 39), Policy())
    assert (result.verdict, "a-0" in result.reasons[0]) == ("invalid", True)


def test_a_test_that_both_versions_fail_is_pointed_out():
    result = compare_runs(*(run_of_tests(name, [1] + [0] * 11) for name in ("old", "new")), Policy())
    assert (result.verdict, "Both versions fail 1 test" in result.warnings[0]) == ("pass", True)
