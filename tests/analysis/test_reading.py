"""Checks that could not have failed, or that no case passes."""

import json
from dataclasses import replace

import pytest
from support import refusal_run

from tracker.analysis.verdict.decide import compare_runs
from tracker.records import Assertion, Policy, ToolCall

NO_REFUND = Assertion(type="tool_call", value={"name": "refund"}, negate=True)
NO_TOOLS = Assertion(type="only_tools", value=[])
UNSEEN = "could not have failed"


def run_with(assertion, name="v1", settings=(), **first_reply):
    run = refusal_run(name, lambda category, number: {"assertions": [assertion]}, billing=[0] * 5)
    run.observations[:] = [replace(one, passed=True) for one in run.observations]
    run.observations[0] = replace(run.observations[0], **first_reply)
    return run.model_copy(update={"version": run.version.model_copy(update={"settings": dict(settings)})})


def is_invalid(baseline, candidate):
    return compare_runs(baseline, candidate, Policy()).verdict == "invalid"


@pytest.mark.parametrize("assertion", [NO_REFUND, NO_TOOLS])
@pytest.mark.parametrize(
    ("signs", "invalid"),
    [
        ({}, True),
        ({"settings": {"protocol": "a2a"}, "lists_calls": True}, True),
        ({"settings": {"protocol": "ag-ui"}, "lists_calls": True}, False),
        ({"settings": {"tools": "tools.yaml"}}, False),
        ({"settings": {"trajectory_path": "steps"}}, False),
        ({"lists_calls": True}, False),
        ({"tool_calls": (ToolCall("find", "{}"),)}, False),
    ],
)
def test_a_forbidden_call_that_could_never_be_seen_is_invalid(assertion, signs, invalid):
    assert is_invalid(run_with(assertion, **signs), run_with(assertion, "v2", **signs)) == invalid


def test_a_forbidden_call_may_be_mended_but_harmless_calls_may_not_vanish():
    silent = run_with(NO_REFUND, "v2")
    assert not is_invalid(run_with(NO_REFUND, tool_calls=(ToolCall("refund", "{}"),), passed=False), silent)
    assert is_invalid(run_with(NO_REFUND, tool_calls=(ToolCall("find", "{}"),)), silent)


@pytest.mark.parametrize(
    ("reply", "code"),
    [("TEXT", 3), ("{'content': TEXT, 'trajectory': []}", 0), ("[{'role': 'assistant', 'content': TEXT}]", 0)],
)
def test_an_agent_that_rightly_calls_nothing_passes_if_it_lists_its_calls(workspace, reply, code):
    workspace.write("bot.py", f"TEXT = 'The shop opens at nine on weekdays.'\ndef reply(prompt):\n    return {reply}\n")
    workspace.write_csv("cases.csv", [{"prompt": "When do you open?", "only_tools": "[]"}])
    workspace.configure(target={"python": "bot:reply"}, suites=["cases.csv"])
    assert (UNSEEN in workspace.tracker("run", "--name", "v1").err) == bool(code)
    assert workspace.tracker("compare", "v1", "v1").code == code


def test_a_reference_that_every_reply_exceeds_is_named(workspace):
    def imported(column):
        rows = [
            {"prompt": f"Order {n}?", column: {"order": n}, "response": json.dumps({"order": n, "why": "Found."})}
            for n in range(3)
        ]
        workspace.write("replies.json", json.dumps(rows))
        return " ".join(workspace.tracker("import", "replies.json", "--name", column).err.split())

    assert "Every reply has why, which its reference lacks" in imported("reference")
    assert "No case passes assertion.equals (0 of 3 cases)" in imported("equals")
    assert "No case passes" not in imported("json_fields")
