"""The adaptive recheck, on simulated versions."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import refusal_run

from tracker.analysis.checks.testing import run_checks
from tracker.analysis.recheck.interim import Family, Fresh
from tracker.analysis.recheck.rounds import Rounds, final_analysis
from tracker.analysis.verdict.decide import compare_runs, decide
from tracker.metrics import METRICS, assertion_metric, score_metric
from tracker.records import Evidence, Policy, Recheck, Reference, Waiver

RATE, SCORE = METRICS["over_refusal"], score_metric("s", "", (0, 1))
PLACES = np.arange(120)
FIRST = PLACES < 30
OF_A_SAMPLE = {"is_test": False, "can_break": False, "default_suite": None}


def samples(chances, seed):
    return 1.0 * (np.random.default_rng(seed).random((len(chances), 17)) < np.asarray(chances)[:, None])


def gate(old, new, metric=RATE, group=1, **settings):
    """The checks by category, and each case's number of fresh samples."""
    policy, places = Policy(**settings), np.arange(len(old))
    rows = {"metric": metric.name, "category": [f"c{n // 30}" for n in places], "unit": places // group}
    rows |= {"baseline": old[:, 0], "candidate": new[:, 0], "worsening": new[:, 0] - old[:, 0], "source": places}
    table = pd.DataFrame(rows).assign(baseline_n=1, candidate_n=1, calls=1, is_marked=False, rechecked=False)
    table = table.assign(case=places, **OF_A_SAMPLE)
    rounds = Rounds(table, [metric], policy)
    fresh = rounds.play(Fresh(old[:, 1:], new[:, 1:]))
    checks = {r.check.category: r.check for r in run_checks(table, [metric], policy, (), fresh)}
    if not policy.waivers:  # The benchmark goes by the look alone.
        assert final_analysis(rounds.family, fresh)[0].has_regressed.any() == is_blocked(checks)
    return checks, fresh.counts


def waiver(check, most=1):
    return Waiver(check=check, max_worsening=most, reason="meant", approver="lead", expires="2999-01-01")


def is_blocked(checks):
    return any(check.status == "regression" for check in checks.values())


@pytest.mark.parametrize(("broken", "blocks"), [(0, False), (4, False), (5, True), (120, True)])
def test_with_no_noise_only_changed_cases_are_sampled_and_five_block(broken, blocks):
    checks, counts = gate(samples(PLACES < 0, 0), samples(broken > PLACES, 0))
    assert (is_blocked(checks), counts.tolist()) == (blocks, [4] * broken + [0] * (120 - broken))


def test_noise_seldom_blocks_and_a_shift_that_it_hides_does():
    noisy = np.full(120, 0.3)
    same = [is_blocked(gate(samples(noisy, n), samples(noisy, -n % 999))[0]) for n in range(1, 21)]
    worse = [gate(samples(noisy, n), samples(noisy + 0.3 * FIRST, -n % 999))[0] for n in range(1, 21)]
    assert sum(same) <= 2
    assert sum(map(is_blocked, worse)) >= 18


@pytest.mark.parametrize("budget", [0, 0.5, 1, 3, 12])
def test_the_budget_holds(budget):
    for seed in range(5):
        old, new = samples(np.full(120, 0.4), seed), samples(np.full(120, 0.47), 99 + seed)
        assert 2 * gate(old, new, recheck_budget=budget)[1].sum() <= budget * 120


def test_cases_that_change_for_good_either_way_do_not_block():
    checks, _ = gate(samples(PLACES % 10 == 0, 0), samples(PLACES % 10 == 1, 0))
    assert not is_blocked(checks)


def test_a_group_counts_once():
    assert not is_blocked(gate(samples(PLACES < 0, 0), samples(PLACES < 20, 0), group=5)[0])


def test_a_burst_of_bad_replies_ends_in_a_pass():
    new = samples(PLACES < 0, 0)
    new[:20, 0] = 1
    overall = gate(samples(PLACES < 0, 0), new)[0][None]
    assert (overall.status, overall.confirmed, overall.cleared) == ("unchanged", False, True)


def test_more_samples_settle_a_noisy_check():
    pairs = [(samples(np.full(60, 0.3), n), samples(np.full(60, 0.3), 99 + n)) for n in range(12)]
    alone, sampled = (sum(gate(*pair, recheck_budget=b)[0][None].cleared for pair in pairs) for b in (0, 12))
    assert alone <= 6 < 8 <= sampled


def test_a_small_fall_in_a_steady_score_takes_one_round():
    old = np.tile(np.random.default_rng(0).random((120, 1)) / 2, 17)
    checks, counts = gate(old, old + 0.02, SCORE)
    assert (checks[None].status, checks[None].extra_samples, set(counts)) == ("regression", 1, {1})


def test_a_waived_regression_does_not_end_the_search():
    old, new = np.where(PLACES < 90, 0.3, 0), np.where(PLACES < 90, 0.3 + 0.3 * FIRST, 1)
    checks, _ = gate(samples(old, 1), samples(new, 2), waivers=[waiver("over_refusal/c3")])
    assert (checks["c3"].status, checks["c0"].status) == ("waived", "regression")


def test_a_budget_that_allows_no_round_passes_nothing_suspicious():
    old, new = refusal_run("a", c=[[0, 1]] * 200), refusal_run("b", c=[[1, 1]] * 55 + [[0, 0]] * 33 + [[0, 1]] * 112)
    assert compare_runs(old, new, Policy(recheck=0, alpha=0.01)).verdict == "pass"
    result = compare_runs(old, new, Policy(recheck_budget=0, alpha=0.01))
    assert (result.verdict, result.checks[0].suspicious) == ("inconclusive", True)


@pytest.mark.parametrize("check", ["over_refusal/c3", "over_refusal"])
def test_a_waiver_leaves_no_check_suspicious_while_there_is_budget(check):
    old, new = np.where(PLACES < 90, 0.3, 0), np.where(PLACES < 90, 0.3, 0.9)
    for seed in range(8):
        checks, _ = gate(samples(old, seed), samples(new, 99 + seed), waivers=[waiver(check)], recheck_budget=40)
        assert not any(one.suspicious for one in checks.values())


def test_an_overall_waiver_does_not_hide_a_category_that_is_worse_than_it_allows():
    old = np.where(FIRST, 0.3, 0)
    new = np.where(FIRST, 0.75, PLACES % 30 < 4)
    found = [gate(samples(old, n), samples(new, 99 + n), waivers=[waiver("over_refusal", 0.3)])[0] for n in range(10)]
    assert sum(checks["c0"].status == "regression" for checks in found) >= 9


def test_a_spent_budget_is_seen_in_the_cases_that_a_waiver_leaves():
    new = samples(PLACES >= 90, 0)
    new[[0, 1, 2, 30, 31, 32, 60, 61, 62], 0] = 1
    checks, _ = gate(samples(PLACES < 0, 0), new, waivers=[waiver("over_refusal/c3")], recheck_budget=0, alpha=0.002)
    assert (checks[None].status, checks[None].suspicious) == ("waived", True)


def test_the_rounds_tolerate_a_part_as_the_verdict_does():
    part, rows = assertion_metric("assertion.regex"), np.arange(150)
    table = pd.DataFrame({"metric": ["pass_rate"] * 120 + [part.name] * 30, "category": "c", "unit": rows % 120})
    table = table.assign(baseline=0.0, candidate=0.0, worsening=0.0, baseline_n=1, candidate_n=1, **OF_A_SAMPLE)
    family = Family(table, [METRICS["pass_rate"], part], Policy(tolerance={"pass_rate": 0.1}))
    assert family.tolerances.tolist() == [0.1, 0.1, 0.4, 0.4]


def test_errors_that_cut_the_rounds_short_do_not_undo_the_first_pass():
    old, new = refusal_run("a", c=[0] * 100), refusal_run("b", c=[1] * 30 + [0] * 70)
    fresh = ([replace(one, repeat=1, round=1) for one in run.observations[:2]] for run in (old, new))
    reference = Reference(old, Recheck(*fresh), frozen="it is down")
    assert decide(Evidence(new, reference), Policy()).verdict == "regression"


@pytest.mark.parametrize(("baseline", "listed"), [(0, ["c-0"]), (None, [])])
def test_a_case_that_fails_only_in_fresh_samples_is_listed_if_both_versions_have_a_grade(baseline, listed):
    runs = (refusal_run("fresh", c=[[outcome] * 4]) for outcome in (baseline, 1))
    fresh = ([replace(one, repeat=one.repeat + 1, round=1) for one in run.observations] for run in runs)
    reference = Reference(refusal_run("a", c=[0] * 40), Recheck(*fresh))
    assert [one.id for one in decide(Evidence(refusal_run("b", c=[0] * 40), reference), Policy()).changes] == listed
