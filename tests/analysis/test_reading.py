"""Warnings about what a run could not see."""

from dataclasses import replace

from support import refusal_run

from tracker.analysis.verdict.decide import compare_runs
from tracker.records import Assertion, Policy, ToolCall

NO_REFUND = {"assertions": [Assertion(type="tool_call", value={"name": "refund"}, negate=True)]}


def test_a_forbidden_call_that_could_never_be_seen_gets_a_warning():
    def warns(run):
        return any("not_tool_call could not fail" in one for one in compare_runs(run, run, Policy()).warnings)

    run = refusal_run("v1", lambda category, number: NO_REFUND, billing=[0] * 5)
    assert warns(run) and not warns(refusal_run("v1", billing=[0] * 5))
    offered = run.version.model_copy(update={"settings": {"tools": "tools.yaml"}})
    assert not warns(run.model_copy(update={"version": offered}))
    run.observations[0] = replace(run.observations[0], tool_calls=(ToolCall("find", "{}"),))
    assert not warns(run)
