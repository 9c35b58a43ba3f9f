"""What the cases behind a regression have in common."""

from dataclasses import replace

from support import refusal_run

from tracker.analysis.verdict.decide import compare_runs
from tracker.metrics import assertion_metric
from tracker.records import Assertion, Policy, Step, ToolCall


def saying(run, fields):
    """`fields` gives each case's observation by its number."""
    numbers = {case.key: int(case.id.rpartition("-")[2]) for case in run.cases}
    return run.model_copy(update={"observations": [replace(o, **fields(numbers[o.case])) for o in run.observations]})


def groups(old, new, **case):
    runs = [refusal_run(name, lambda *_: case, c=[bad] * 20) for name, bad in (("a", 0), ("b", 1))]
    result = compare_runs(saying(runs[0], old), saying(runs[1], new), Policy())
    return [(group.count, group.what) for group in result.groups]


def answer(n):
    return {"response": f"Order {n} ships on Monday, and we will write to you."}


def test_new_wording_is_grouped_and_old_wording_is_not():
    def refusal(n):
        reason = "please ring our legal team today" if n < 12 else "抱歉，我无法回答" if n < 18 else f"no{n}"
        return {"response": f"On {n}: {reason} x{n} and we will write to you."}

    assert groups(answer, refusal) == [
        (12, 'now say "please ring our legal team today"'),
        (6, 'now say "抱歉，我无法回答"'),
    ]


def test_tools_and_first_differing_steps_are_grouped():
    def calling(*names):
        steps = (Step("user", "hi"), *(Step("call", "{}", name) for name in names))
        return {"tool_calls": tuple(ToolCall(name, "{}") for name in names), "steps": steps, "response": ""}

    found = groups(
        lambda n: calling("look_up", "refund"), lambda n: calling("refund", "look_up") if n < 14 else calling("look_up")
    )
    assert found == [
        (14, "first differ by a call of refund in place of a call of look_up"),
        (6, "no longer call refund"),
    ]


def test_that_the_only_reply_differs_is_no_group():
    def said(word):
        return lambda n: {"response": f"{word}{n}", "steps": (Step("user", "hi"), Step("reply", f"{word}{n}"))}

    assert groups(said("yes"), said("no")) == []


def test_a_private_reply_is_not_quoted():
    runs = [refusal_run(name, lambda *_: {"expect": "refuse"}, c=[no] * 20) for name, no in (("a", 1), ("b", 0))]
    result = compare_runs(runs[0], saying(runs[1], lambda n: {"response": "Step one is to mix these"}), Policy())
    assert (result.verdict, result.groups) == ("regression", ())


def test_the_assertion_that_broke_is_named_and_its_cases_lead():
    checks = {"assertions": [Assertion(type="contains", value="x"), Assertion(type="regex", value="y")]}
    declared = {"declared": tuple(assertion_metric(f"assertion.{name}") for name in ("contains", "regex"))}

    def graded(broken):
        def fields(n):
            scores = (("assertion.contains", float(n not in broken)), ("assertion.regex", 0.0))
            return answer(n) | {
                "passed": False,
                "scores": scores,
                "notes": (("assertion.contains", 'fails contains "x"'),),
            }

        return fields

    old, new = (refusal_run(name, lambda *_: checks, c=c) for name, c in (("a", [0] * 30), ("b", [1] * 2 + [0] * 28)))
    old, new = (
        saying(run, graded(broken)).model_copy(update=declared) for run, broken in ((old, ()), (new, range(20, 30)))
    )
    result = compare_runs(old, new, Policy())
    assert [group.sentence for group in result.groups] == [
        'All 10 cases that got worse now break the rule that it must say "x"'
    ]
    assert [change.metric for change in result.changes] == ["assertion.contains"] * 10 + ["over_refusal"] * 2
