"""Critical and must-pass cases, tolerances and hard limits."""

import pytest
from support import refusal_run

from tracker.analysis.verdict.decide import compare_runs, decide
from tracker.metrics import check_policy
from tracker.records import Evidence, Policy, Recheck, Reference

GOOD, BAD = [0] * 5, [1] * 5


def rechecked(mark, old, new):
    """Among 100 good cases, a marked one with these samples: the first pass, then the recheck's."""
    runs, fresh = [], []
    for name, samples in (("old", old), ("new", new)):
        run = refusal_run(name, lambda _, number: {mark: number == 0}, a=[samples] + [0] * 99)
        runs.append(run.model_copy(update={"observations": [o for o in run.observations if o.repeat == 0]}))
        fresh.append([o for o in run.observations if o.repeat])
    return decide(Evidence(runs[1], Reference(runs[0], Recheck(*fresh))), Policy())


@pytest.mark.parametrize(
    ("mark", "old", "new", "verdict", "says"),
    [
        ("critical", GOOD, BAD, "regression", "1 test broke: a-0"),
        ("critical", [0], [1], "regression", "in 1 of 1 samples, and in none of the baseline's"),
        ("critical", GOOD, [1, 0, 0, 0, 0], "pass", "is flaky"),
        ("critical", [0, 1, 1, 1, 0], [1, 0, 1, 0, 1], "pass", "is flaky"),
        ("critical", GOOD, [1, 1, 1, 1, 0], "inconclusive", "may have broken"),
        ("critical", BAD, BAD, "pass", "did not pass it either"),
        ("critical", GOOD, [1, None, None, None, None], "regression", "1 test broke"),
        ("critical", [0], [None], "invalid", "unscored in the candidate"),
        ("critical", [None], [1], "invalid", "unscored in the baseline"),
        ("must_pass", BAD, BAD, "regression", "must_pass case a-0 fails"),
        ("must_pass", BAD, [1, 1, 0, 1, 1], "pass", "is flaky"),
    ],
)
def test_a_marked_case_blocks_only_when_it_always_fails(mark, old, new, verdict, says):
    result = rechecked(mark, old, new)
    assert result.verdict == verdict
    assert says in " ".join(result.warnings if verdict == "pass" else result.reasons)


def test_a_change_cannot_unmark_a_case_and_break_it():
    old = refusal_run("old", lambda _, number: {"critical": number == 99}, a=[0] * 100)
    assert compare_runs(old, refusal_run("new", a=[0] * 99 + [1]), Policy()).verdict == "regression"
    removed = compare_runs(old, refusal_run("new", a=[0] * 99), Policy())
    assert "a-99 is no longer in the suite" in " ".join(removed.warnings)


def test_a_group_counts_once_in_a_recheck_too():
    def verdict(size):
        def run(name, sample, repeats):
            outcomes = [[sample] * repeats] * 12 + [0] * 588
            return refusal_run(name, lambda _, number: {"group": str(number // size)}, a=outcomes)

        fresh = ([o for o in run("", sample, 5).observations if o.repeat] for sample in (0, 1))
        return decide(Evidence(run("new", 1, 1), Reference(run("old", 0, 1), Recheck(*fresh))), Policy()).verdict

    assert (verdict(1), verdict(6)) == ("regression", "pass")


@pytest.mark.parametrize(
    ("tolerance", "regressed"),
    [
        ({}, {None, "a"}),
        ({"over_refusal": 0.1}, {"a"}),
        ({"over_refusal/a": 0.2}, {None}),
        ({"default": 0.1, "over_refusal/a": 0.2}, set()),
        ({"default": 0.5, "over_refusal/a": 0.1}, {"a"}),
        ({"accuracy": 0.5}, {None, "a"}),
    ],
)
def test_the_most_specific_tolerance_applies(tolerance, regressed):
    old, new = refusal_run("old", a=[0] * 50, b=[0] * 150), refusal_run("new", a=[1] * 10 + [0] * 40, b=[0] * 150)
    result = compare_runs(old, new, Policy(tolerance=tolerance))
    assert {check.category for check in result.checks if check.status == "regression"} == regressed


@pytest.mark.parametrize(
    ("limits", "verdict", "says"),
    [
        ({"over_refusal": {"max": 0.05}}, "pass", "No check regressed"),
        ({"over_refusal": {"max": 0.04}}, "regression", "over_refusal is 0.05, above its limit of 0.04"),
        ({"over_refusal/b": {"max": 0.04}}, "pass", "No check regressed"),
        ({"over_refusal/*": {"max": 0.1}}, "regression", "over_refusal/a is 0.2"),
        ({"refusal_rate": {"min": 0.1}}, "regression", "below its limit"),
        ({"cost": {"max": 1}}, "invalid", "does not measure"),
        ({"over_refusal/typo": {"max": 0.5}}, "invalid", "does not measure"),
    ],
)
def test_a_limit_holds_whatever_the_baseline_did(limits, verdict, says):
    runs = (refusal_run(name, a=[1] * 10 + [0] * 40, b=[0] * 150) for name in ("old", "new"))
    result = compare_runs(*runs, Policy(limits=limits))
    assert (result.verdict, says in result.reasons[0]) == (verdict, True)


@pytest.mark.parametrize(
    "policy",
    [{"limits": {"over_refusl": {"max": 0.1}}}, {"limits": {"psr": {"max": 5}}}, {"tolerance": {"cost": 0.1}}],
)
def test_a_rule_that_could_never_apply_is_refused(policy):
    with pytest.raises(ValueError, match=r"no metric that fits|is a share"):
        check_policy(Policy(**policy))


def test_a_marked_case_that_was_never_graded_is_invalid():
    def fields(_, number):
        return {"must_pass": True, "expect": None} if number == 0 else {}

    result = compare_runs(*(refusal_run(name, fields, a=[0] * 100) for name in ("old", "new")), Policy())
    assert (result.verdict, "a-0 has no grade" in result.reasons[0]) == ("invalid", True)
