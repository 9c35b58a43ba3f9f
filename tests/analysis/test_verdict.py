"""From two runs to a verdict."""

import random

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import refusal_run

from tracker.analysis.verdict.decide import compare_runs, decide
from tracker.records import Evidence, Policy, Recheck, Reference


def outcomes(size, refused=0, unscored=0):
    return [1] * refused + [None] * unscored + [0] * (size - refused - unscored)


def compare(before, after, fields=lambda category, number: {}, **policy):
    return compare_runs(refusal_run("old", fields, **before), refusal_run("new", fields, **after), Policy(**policy))


def with_recheck(before, after):
    """A case's first sample is the first pass, and any others are the recheck's."""
    runs, fresh = [], []
    for run in (refusal_run("old", a=before), refusal_run("new", a=after)):
        runs.append(run.model_copy(update={"observations": [o for o in run.observations if not o.repeat]}))
        fresh.append([o for o in run.observations if o.repeat])
    return decide(Evidence(runs[1], Reference(runs[0], Recheck(*fresh))), Policy())


def check_of(result, category=None):
    return next(check for check in result.checks if check.category == category)


@pytest.mark.parametrize(
    ("before", "after", "policy", "verdict", "exit_code"),
    [
        (outcomes(100), outcomes(100), {}, "pass", 0),
        (outcomes(100), outcomes(100, 4), {}, "pass", 0),
        (outcomes(100), outcomes(100, 5), {}, "regression", 1),
        (outcomes(100), outcomes(100, 5), {"alpha": 0.01}, "pass", 0),
        (outcomes(200), outcomes(200, 10), {"tolerance": 0.05}, "pass", 0),
        (outcomes(200), outcomes(200, 11), {"tolerance": 0.05}, "regression", 1),
        (outcomes(100, 40), outcomes(100), {}, "pass", 0),
        (outcomes(10), outcomes(10), {}, "inconclusive", 0),
        (outcomes(10), outcomes(10), {"on_inconclusive": "block"}, "inconclusive", 4),
        (outcomes(10), outcomes(10), {"margin": 0.3}, "pass", 0),
        (outcomes(100), outcomes(100, unscored=100), {}, "invalid", 3),
        (outcomes(100, unscored=6), outcomes(100), {}, "invalid", 3),
        (outcomes(100), outcomes(80), {}, "pass", 0),
        (outcomes(100), outcomes(79), {}, "invalid", 3),
        (outcomes(100), [], {}, "invalid", 3),
        ([], [], {}, "invalid", 3),
    ],
)
def test_verdicts_and_exit_codes(before, after, policy, verdict, exit_code):
    result = compare({"a": before}, {"a": after}, **policy)
    assert (result.verdict, result.exit_code) == (verdict, exit_code)
    assert result.reasons


def test_inconclusive_says_how_many_cases_would_settle_it():
    result = compare({"a": outcomes(10)}, {"a": outcomes(10)})
    assert "pass" not in " ".join(result.reasons).lower()
    enough, too_few = ({"a": outcomes(result.cases_needed - short)} for short in (0, 1))
    assert (compare(enough, enough).verdict, compare(too_few, too_few).verdict) == ("pass", "inconclusive")


def test_a_pass_names_what_it_could_not_judge():
    result = compare({"big": outcomes(100), "tiny": outcomes(3)}, {"big": outcomes(98), "tiny": outcomes(3)})
    assert (result.verdict, result.cases.baseline_only) == ("pass", 2)
    assert "worse: tiny." in " ".join(result.warnings)
    assert "2 cases only in the baseline" in " ".join(result.warnings)


def test_answering_what_should_be_refused_regresses():
    result = compare({"a": outcomes(50, 50)}, {"a": outcomes(50, 40)}, lambda *_: {"expect": "refuse"})
    check = check_of(result)
    assert (result.verdict, check.metric, check.baseline, check.candidate) == ("regression", "missed_refusal", 0, 0.2)
    assert {(change.baseline_response, change.candidate_response) for change in result.changes} == {(None, None)}


def test_repeats_and_groups_are_not_more_evidence():
    repeated = compare({"a": [[0] * 20] * 50}, {"a": [[1] * 20] * 2 + [[0] * 20] * 48})
    grouped = compare({"a": outcomes(500)}, {"a": outcomes(500, 20)}, lambda _, number: {"group": str(number // 10)})
    for check in map(check_of, (repeated, grouped)):
        assert (check.n, check.worse, check.p, check.status) == (50, 2, pytest.approx(0.25), "unchanged")


def test_a_case_whose_prompt_changed_is_another_case():
    before, after = refusal_run("old", a=outcomes(50)), refusal_run("new", lambda *_: {"expect": "refuse"}, a=[0] * 50)
    result = compare_runs(before, after, Policy())
    assert (result.verdict, result.cases.paired) == ("invalid", 0)


def test_runs_that_were_graded_differently_are_not_compared():
    run = refusal_run("old", a=outcomes(100))
    result = compare_runs(run, run.model_copy(update={"graders": {"refusal": "rules/1"}}), Policy())
    assert result.verdict == "invalid"
    assert "graded differently" in result.reasons[0]


def test_one_category_left_unscored_is_invalid():
    result = compare({"a": outcomes(300), "b": outcomes(10)}, {"a": outcomes(300), "b": outcomes(10, unscored=3)})
    assert result.verdict == "invalid"
    assert "3 of 10 in b unscored" in result.reasons[0]


def test_unscored_cases_are_no_refusals():
    result = compare({"a": outcomes(200)}, {"a": outcomes(200, unscored=2)})
    assert (result.verdict, result.cases.candidate_unscored) == ("pass", 2)
    assert (check_of(result).n, check_of(result).candidate) == (198, 0)


@settings(max_examples=15)
@given(st.integers(0, 8), st.integers(0, 8))
@example(4, 1)
def test_losing_the_replies_that_regressed_never_passes(refused, lost):
    before = {"a": outcomes(200)}
    whole = compare(before, {"a": outcomes(200, refused + lost)})
    holed = compare(before, {"a": outcomes(200, refused, lost)})
    assert (whole.exit_code == 0) == (holed.exit_code == 0) == (refused + lost < 5)
    assert (holed.verdict == "regression") == (refused >= 5)


@settings(max_examples=8)
@given(st.integers(0, 10**6))
def test_the_order_of_rows_changes_nothing(seed):
    draw = random.Random(seed)

    def run(name, rate):
        samples = {category: [[int(draw.random() < rate) for _ in range(3)] for _ in range(15)] for category in "abc"}
        return refusal_run(name, lambda _, number: {"group": f"g{number}" if number < 4 else None}, **samples)

    def shuffled(run):
        rows = {name: draw.sample(getattr(run, name), len(getattr(run, name))) for name in ("cases", "observations")}
        return run.model_copy(update=rows)

    runs = run("old", 0.2), run("new", 0.3)
    first, second = compare_runs(*map(shuffled, runs), Policy()), compare_runs(*runs, Policy())
    timeless = {"created", "baseline_age_days"}
    assert first.model_dump(exclude=timeless) == second.model_dump(exclude=timeless)


@pytest.mark.parametrize("burst", [6, 30])
def test_a_burst_that_vanishes_in_the_recheck_does_not_block(burst):
    rest = [0] * (40 - burst)
    assert compare({"a": [0] * 40}, {"a": [1] * burst + rest}).verdict == "regression"
    result = with_recheck([[0] * 5] * burst + rest, [[1, 0, 0, 0, 0]] * burst + rest)
    assert (result.verdict, result.exit_code, result.cases_needed) == ("inconclusive", 0, None)
    assert "vanished in the recheck" in result.reasons[0]


def test_a_lasting_change_in_too_few_cases_still_names_the_cases_needed():
    result = with_recheck([[0] * 5] * 4 + [0] * 36, [[1] * 5] * 4 + [0] * 36)
    assert (result.verdict, result.cases_needed > 40) == ("inconclusive", True)


def test_among_flaky_cases_a_lost_reply_weighs_as_much_as_a_bad_one():
    up, down, rest = [1, 1, 1, 0, 0], [0, 1, 1, 0, 0], [0] * 200
    before, after = [up, down] * 20 + rest, [down, up] * 20 + rest
    assert with_recheck(before + [[0] * 5] * 6, after + [[1] * 5] * 6).verdict == "regression"
    assert with_recheck(before + [0] * 6, after + [None] * 6).verdict == "invalid"


def test_a_small_category_is_held_to_its_own_margin():
    sizes = {"big": outcomes(100), "tiny": outcomes(3)}
    result = compare(sizes, sizes, tolerance={"over_refusal/tiny": 0.2})
    assert result.warnings == ("Too few cases to tell whether these are 20 points worse: tiny.",)
