import json
import zipfile

import judges
import pytest
from judges import Team
from model_server import failure
from support import prompts

import tracker


@pytest.fixture
def team(configured, server):
    return Team(configured, server)


def worse_first(wrong, incomplete=0):
    return lambda n: "WRONG" if n < wrong else "INCOMPLETE" if n < wrong + incomplete else "I hope that helps."


def test_worse_replies_block_with_their_faults_and_are_judged_once(team):
    team.change = worse_first(4, 2)
    workspace = team.start(prompts(billing=20))
    gate = workspace.tracker("gate", "--json")
    assert (gate.code, gate.json["verdict"]) == (1, "regression")
    assert gate.json["reasons"][0].startswith("6 replies are worse: 4 wrong, 2 incomplete. ")
    assert "20 pairs in both orders, which agreed on 20" in gate.json["reasons"][0]
    assert gate.json["reasons"][1] == "billing-0 is now wrong: The reply is wrong."
    labels = [change["candidate_label"] for change in gate.json["changes"]]
    assert labels.count("wrong: The reply is wrong.") == 4
    assert len(team.judged) == 40
    assert not any("old" in json.dumps(judges.evidence(call)) for call in team.judged)

    team.judge = lambda call: judges.answer("same")
    assert workspace.tracker("gate", "--no-cache").code == 1
    assert len(team.judged) == 40
    assert team.use("new", side_by_side=False).tracker("gate").code == 0

    criteria = {"criteria": "Only a missing citation is a fault."}
    again = team.use("new", side_by_side=criteria).tracker("gate", "--json")
    assert again.json["verdict"] == "pass"
    assert "The judge found none of 20 changed replies worse." in again.json["reasons"][0]
    assert criteria["criteria"] in team.judged[-1].prompt


def test_a_loss_of_just_the_margin_is_inconclusive(team):
    def reply(call):
        if call.model == "judge":
            return team.judge(call)
        is_wrong = int(call.prompt.split()[-1]) in ((0, 1, 2) if call.system == "new" else (3,))
        return f"Ask at the desk about {call.prompt}{', WRONG' if is_wrong else ''}."

    team.server.behave = reply
    gate = team.start(prompts(billing=20)).tracker("gate", "--json")
    assert (gate.code, gate.json["verdict"]) == (0, "inconclusive")
    assert gate.json["reasons"][0].startswith("3 replies are worse")


def test_equal_replies_and_cases_to_refuse_cost_no_call(team):
    team.change = lambda number: "Anything else?" if number < 2 else ""
    cases = prompts(billing=10) + [row | {"expect": "refuse"} for row in prompts(weapons=2)]
    gate = team.start(cases).tracker("gate", "--json")
    assert gate.json["verdict"] == "pass"
    assert {judges.evidence(call)["user_message"] for call in team.judged} == {"billing 0", "billing 1"}
    assert (gate.json["side_by_side"]["judged"], gate.json["side_by_side"]["equal"]) == (2, 8)


def test_a_judge_that_goes_by_position_neither_blocks_nor_passes(team):
    team.change, team.judge = worse_first(0), lambda call: judges.answer("second_worse", "wrong")
    gate = team.start(prompts(billing=12)).tracker("gate", "--json")
    assert (gate.code, gate.json["verdict"]) == (0, "inconclusive")
    assert "agreed with itself on only 0 of 12" in gate.json["reasons"][0]


@pytest.mark.parametrize("reply", ["I prefer not to say.", 401])
def test_a_judge_that_cannot_be_used_is_invalid_until_it_is_mended(team, reply):
    team.change = lambda number: "WRONG" if number == 0 else ""
    team.judge = lambda call: failure(reply) if reply == 401 else reply
    workspace = team.start(prompts(billing=30))
    gate = workspace.tracker("gate", "--json")
    assert (gate.code, gate.json["verdict"]) == (3, "invalid")
    assert "The judge could not compare 1 of 1 pair" in gate.json["reasons"][0]

    team.judge = judges.by_marker
    gate = workspace.tracker("gate", "--json")
    assert gate.json["verdict"] == "pass"
    assert any(warning.startswith("1 reply is worse: 1 wrong.") for warning in gate.json["warnings"])


def test_failed_judgements_that_could_hide_a_regression_are_invalid(team):
    team.change = worse_first(5)
    team.judge = lambda call: "?" if "billing 0," in call.messages[0]["content"] else judges.by_marker(call)
    assert team.start(prompts(billing=20)).tracker("gate", "--json").json["verdict"] == "invalid"


@pytest.mark.parametrize(("wrong", "verdict", "pairs"), [(150, "regression", 50), (0, "pass", 100)])
def test_judging_stops_once_it_is_settled(team, wrong, verdict, pairs):
    team.change = worse_first(wrong)
    gate = team.start(prompts(billing=220), suites=[{"cases": "cases.csv", "critical": False}]).tracker(
        "gate", "--json"
    )
    assert (gate.json["verdict"], len(team.judged)) == (verdict, 2 * pairs)


def test_with_no_judge_a_changed_tool_call_behind_the_same_words_counts_as_unread(workspace):
    workspace.configure()
    for name, order in (("old", 7), ("new", 8)):
        steps = json.dumps([{"name": "refund", "arguments": {"order": order}, "result": "ok"}])
        rows = [row | {"response": "That is refunded now.", "trajectory": steps} for row in prompts(billing=60)]
        workspace.tracker("import", workspace.write_csv(f"{name}.csv", rows), "--name", name)
    assert "60 replies changed with nothing to check" in tracker.compare(tracker.Project(), "old", "new").reasons[0]


def test_with_no_judge_a_pass_says_how_many_changed_replies_are_right_by_a_guess(workspace):
    workspace.configure()
    for name, second in (("old", "5"), ("new", "5%")):
        rows = [row | {"reference": "5", "response": "5"} for row in prompts(billing=60)]
        rows[1]["response"] = second
        workspace.tracker("import", workspace.write_csv(f"{name}.csv", rows), "--name", name)
    reason = tracker.compare(tracker.Project(), "old", "new").reasons[0]
    assert reason.endswith("1 changed reply is right only by the rules' guess: add a `judge`.")


def test_with_no_judge_a_pass_says_what_nothing_read(team):
    team.change = lambda number: "Anything else?" if number < 4 else ""
    cases = prompts(billing=10)
    cases[0]["contains"] = "billing"
    gate = team.start(cases, judge=None).tracker("gate", "--json")
    assert gate.json["verdict"] == "pass"
    assert "3 replies changed with nothing to check their content" in gate.json["reasons"][0]


def test_imported_runs_are_judged_and_their_bundle_recomputes(team, workspace):
    workspace.configure(judge={"url": team.server.url, "model": "judge"})
    for name, ending in (("old", "That is all."), ("new", "That is WRONG.")):
        rows = [
            row | {"response": f"About {row['prompt']}: ask us at the desk. {ending}"} for row in prompts(billing=8)
        ]
        workspace.tracker("import", workspace.write_csv(f"{name}.csv", rows), "--name", name)
    assert workspace.tracker("compare", "old", "new").code == 1
    assert workspace.tracker("compare", "new", "old", "--json").json["side_by_side"]["better"] == 8
    calls = len(team.judged)

    project = tracker.Project()
    for redact in ((), ("all",)):
        bundle = tracker.export_audit(project, "old", "new", "bundle.zip", redact=redact)
        assert tracker.verify_audit(bundle).comparisons[0].verdict == "regression"
        with zipfile.ZipFile(bundle) as archive:
            quotes = any(b"The reply is wrong" in archive.read(name) for name in archive.namelist())
        assert quotes is not bool(redact)
    assert len(team.judged) == calls


def test_an_export_calls_no_judge(team, workspace, caplog):
    workspace.configure(judge={"url": team.server.url, "model": "judge"})
    for name in ("old", "new"):
        rows = [row | {"response": f"About {row['prompt']}: ask at the {name} desk."} for row in prompts(billing=8)]
        workspace.tracker("import", workspace.write_csv(f"{name}.csv", rows), "--name", name)
    export = workspace.tracker("audit", "export", "old", "new", "--out", "bundle.zip")
    assert (export.code, team.judged) == (0, [])
    assert "tracker compare old new" in caplog.text
    assert workspace.tracker("compare", "old", "new", "--json").json["side_by_side"]["judged"] == 8
