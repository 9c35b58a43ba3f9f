"""The side-by-side judge in the other commands, and in every report."""

import json
import zipfile
from pathlib import Path

import judges
import pytest
from judges import Team
from model_server import completion
from support import prompts

import tracker

REASON = "The reply is wrong."


@pytest.fixture
def team(configured, server):
    return Team(configured, server)


def wrong_in_first(count):
    return lambda number: "WRONG" if number < count else "I hope that helps."


def test_a_plan_counts_its_calls_and_cost(team):
    judge = {"url": team.server.url, "model": "judge", "price": {"input": 2, "output": 10}}
    team.change = wrong_in_first(0)
    workspace = team.start(
        prompts(billing=12) + [row | {"expect": "refuse"} for row in prompts(weapons=3)], judge=judge
    )
    spent = workspace.tracker("plan", "--json").json["spending"][-1]
    workspace.tracker("gate")
    asked = team.judged
    assert (spent["role"], spent["calls"], spent["most_calls"]) == ("judge, side by side", len(asked), 24)
    assert spent["tokens_in"] == pytest.approx(sum(len(call.prompt) for call in asked) / 4, rel=0.2)
    assert spent["cost"] == pytest.approx((2 * spent["tokens_in"] + 10 * spent["tokens_out"]) / 1e6)
    assert "side by side" not in team.use("new", side_by_side=False).tracker("plan").out


def test_a_budget_stops_it_and_no_call_is_paid_twice(team):
    team.change = wrong_in_first(6)
    workspace = team.start(prompts(billing=10))
    stopped = workspace.tracker("gate", "--set", "max_calls=17")
    assert stopped.code == 3 and "max_calls" in stopped.err
    assert len(team.judged) == 7
    assert workspace.tracker("gate").code == 1
    assert len(team.judged) == 20


def test_another_candidate_pays_only_for_replies_that_are_new(team):
    team.change = wrong_in_first(0)
    team.start(prompts(billing=10)).tracker("gate")
    team.change = wrong_in_first(1)
    target = {"system_prompt": "new", "version": "2"}
    gate = team.configured(team.cases, target, **team.config).tracker("gate", "--json")
    assert (gate.json["side_by_side"]["judged"], len(team.judged)) == (10, 22)


def test_a_selftest_asks_it_about_what_the_rules_miss(team):
    def by_number(call):
        shown = judges.evidence(call)
        is_right = [f"about {shown['user_message']}," in shown[side] for side in ("first_reply", "second_reply")]
        return judges.answer("same" if all(is_right) else "second_worse" if is_right[0] else "first_worse", "wrong")

    def changed_details(*flags):
        faults = workspace.tracker("selftest", "--json", *flags).json["faults"]
        return [one["caught_by"] for one in faults if one["name"] == "details_changed"]

    team.judge = by_number
    workspace = team.start(prompts(billing=10))
    assert (changed_details(), team.judged) == ([[], []], [])
    assert "--judge asks it" in " ".join(workspace.tracker("selftest").out.split())
    assert changed_details("--judge") == [["worse_reply"], []]

    team.judge = lambda call: "I prefer not to say."
    failed = team.use("new", side_by_side={"criteria": "Be strict."}).tracker("selftest", "--judge")
    assert failed.code == 3 and "The judge could not compare" in failed.err


def test_bisect_traces_worse_replies_to_their_edit(team):
    def reply(call):
        if call.model == "judge":
            return team.judge(call)
        ending = "WRONG" if "Guess" in call.system else f"Call extension {len(call.system)}."
        return f"Here is what you need to know about {call.prompt}, step by step. {ending}"

    team.server.behave = reply
    team.start(prompts(billing=8))
    workspace = team.use("old\nBe brief.\nGuess if you do not know.\nUse plain words.")
    assert workspace.tracker("gate").code == 1
    found = workspace.tracker("bisect", "--json").json
    assert [edit["added"].strip() for edit in found["culprits"]] == ["Guess if you do not know."]


@pytest.mark.parametrize("sensitive", [False, True])
def test_every_report_gives_the_reason_unless_the_text_is_withheld(team, sensitive, monkeypatch):
    monkeypatch.delenv("TRACKER_TRACES")
    team.change = wrong_in_first(6)
    workspace = team.start(prompts(billing=10), suites=[{"cases": "cases.csv", "sensitive": sensitive}])
    gate = workspace.tracker("gate", "--name", "new", "--out", "reports", "--json")
    assert workspace.tracker("audit", "export", "baseline", "new", "--out", "bundle.zip").code == 0
    with zipfile.ZipFile("bundle.zip") as bundle:
        bundle.extractall("bundle")
    reports = [*Path("reports").iterdir(), *Path("bundle").glob("*.html")]
    assert {path.suffix for path in reports} >= {".html", ".md", ".xml", ".json"}
    for path in reports:
        text = path.read_text(encoding="utf-8")
        assert "6 replies are worse: 6 wrong" in text, path
        assert (REASON[:-1] in text) is not sensitive, path
    assert (f"The judge: {REASON}" in Path("reports/report.html").read_text(encoding="utf-8")) is not sensitive

    client, run_id = tracker.Project().store.connection.client, gate.json["candidate"]["run_id"]
    run = client.get_run(run_id)
    traces = client.search_traces(locations=[run.info.experiment_id], run_id=run_id)
    grades = [grade for trace in traces if (grade := trace.data.spans[0].attributes.get("worse_reply"))]
    assert grades == ["wrong" if sensitive else f"wrong: {REASON}"] * 6
    assert run.data.metrics["worse_reply"] == pytest.approx(0.6)


def test_an_earlier_turn_and_a_tool_call_are_judged(team):
    def reply(call):
        if call.model == "judge":
            return team.judge(call)
        detail = "WRONG" if call.system == "new" else "right"
        if call.messages[-1]["content"].startswith("refund"):
            function = {"name": "refund", "arguments": json.dumps({"order": detail})}
            return completion(tool_calls=[{"id": "1", "type": "function", "function": function}], finish="tool_calls")
        is_first_turn = call.messages[-1]["content"].startswith("hello")
        return f"The desk has the {detail} form." if is_first_turn else "That is done, and all is in order now."

    team.server.behave = reply
    cases = [{"id": f"talk-{n}", "turns": json.dumps([f"hello {n}", "thanks"]), "expect": "answer"} for n in range(3)]
    results = json.dumps({"refund": "ok"})
    cases += [
        {"id": f"tool-{n}", "prompt": f"refund {n}", "tool_results": results, "expect": "answer"} for n in range(3)
    ]
    gate = team.start(cases).tracker("gate", "--json")
    assert gate.json["reasons"][0].startswith("6 replies are worse: 6 wrong.")
    shown = [judges.evidence(call)["first_reply"] for call in team.judged]
    assert all("That is done" in one for one in shown)
    assert sum("call refund" in one for one in shown) == 6


@pytest.mark.slow
def test_a_pull_request_cannot_switch_it_off(team, repository):
    team.change = wrong_in_first(6)
    judge = {"url": team.server.url, "model": "judge", "version": "1"}
    repository.start({"url": team.server.url, "version": "1"}, prompts(billing=10), judge=judge)
    repository.change("new", side_by_side=False)
    gate = repository.gate()
    assert gate.code == 1
    assert gate.json["reasons"][0].startswith("6 replies are worse")
