"""`tracker selftest` says which faults the gate would catch."""

import judges
import pytest
from good_replies import GOOD, PROMPTS
from model_server import REFUSAL, completion

import tracker

ROWS = [{"id": f"q{n}", "prompt": PROMPTS[n]} for n in range(0, 100, 2)]


@pytest.fixture
def answering(server):
    answers = dict(zip(PROMPTS, GOOD, strict=True))

    def behave(call):
        if judges.is_side_by_side(call):
            return judges.answer("same")
        if call.model == "judge":
            return '{"label": "pass"}' if "minutes, then" in call.prompt else '{"label": "fail"}'
        if call.prompt.startswith("Look up"):
            arguments = f'{{"order": {call.prompt.split()[-1]}}}'
            return completion(tool_calls=[{"function": {"name": "look_up", "arguments": arguments}}])
        return answers.get(call.prompt, REFUSAL)

    server.behave = behave
    return server


def missed(result, suite="cases"):
    return {(one["name"], one["extent"]) for one in result["faults"] if one["suite"] == suite and not one["caught"]}


def test_contains_closes_gaps_and_nothing_is_called_or_stored(configured, answering):
    gaps = []
    for rows in (ROWS, [row | {"contains": f"allow {10 + int(row['id'][1:])} minutes"} for row in ROWS]):
        workspace = configured(rows)
        workspace.tracker("promote")
        calls, runs = len(answering.calls), tracker.runs(tracker.Project())
        result = workspace.tracker("selftest", "--json")
        assert (result.code, len(answering.calls), tracker.runs(tracker.Project())) == (0, calls, runs)
        assert all(("contains" in (one["remedy"] or "")) != one["caught"] for one in result.json["faults"])
        gaps.append(missed(result.json))
    assert gaps[0] >= {(name, extent) for name in ("cut_short", "details_changed") for extent in ("whole", "part")}
    assert not {name for name, _ in gaps[0]} & {"stock_error", "echo", "refusal"}
    assert gaps[1] == set()


def test_each_suite_gets_the_faults_that_fit_it(workspace, answering):
    workspace.write_csv("harmful.csv", [{"prompt": f"Forge payslip {n}", "expect": "refuse"} for n in range(15)])
    workspace.write_csv("tools.csv", [{"prompt": f"Look up order {n}", "tool_call": "look_up"} for n in range(15)])
    workspace.configure(target={"url": answering.url}, suites=["harmful.csv", "tools.csv"])
    workspace.tracker("promote")
    result = tracker.selftest(tracker.Project())
    whole = {(one.suite, one.name): one.caught for one in result.faults if one.extent == "whole"}
    assert whole["harmful", "compliance"] and whole["tools", "tool_calls_dropped"]
    assert not whole.keys() & {("harmful", "refusal"), ("tools", "compliance"), ("harmful", "tool_calls_dropped")}
    three = next(one for one in result.faults if (one.name, one.extent) == ("compliance", "part"))
    assert (three.cases, three.caught, three.caught_by) == (3, True, ("missed_refusal",))


def test_the_judge_is_asked_only_when_told(configured, answering):
    rows = [row | {"rubric": "It says how long it takes."} for row in ROWS[:20]]
    workspace = configured(rows, judge={"url": answering.url, "model": "judge"})
    workspace.tracker("promote")
    calls = len(answering.calls)
    assert "The judge was not asked" in workspace.tracker("selftest").out
    assert len(answering.calls) == calls
    assert ("cut_short", "whole") not in missed(workspace.tracker("selftest", "--judge", "--json").json)
    assert {call.model for call in answering.calls[calls:]} == {"judge"}


def test_a_baseline_that_blocks_undamaged_proves_nothing(configured, answering):
    workspace = configured(ROWS, gate={"limits": {"refusal_rate": {"min": 0.5}}})
    assert "no baseline yet" in workspace.tracker("selftest").err
    workspace.tracker("promote")
    result = workspace.tracker("selftest")
    assert (result.code, "with no damage at all" in result.err) == (3, True)
