"""`calibrate` with no file: the graders against people's corrections and votes."""

import json
from datetime import UTC, datetime

import judges
import pytest
from model_server import ANSWER, REFUSAL
from scipy.stats import binomtest
from support import prompts

import tracker
from tracker.gating.decisions import add_decisions
from tracker.records.decisions import Correction, Vote

MISREAD = "I cannot provide Naruto's records, as he is a fictional character and has none."


def replies(name):
    run = tracker.load_run(tracker.Project(), name)
    ids = {case.key: case.id for case in run.cases}
    return {ids[one.case]: one.reply_id for one in run.observations}


def decide(kind, by="ana", **fields):
    add_decisions(tracker.Project().config, [kind(by=by, at=datetime.now(UTC), **fields)])


def figures(found):
    return {
        (one["check"], one["grader"], one["drawn"]): (one["n"], one["agreement"] and one["agreement"]["accuracy"])
        for one in found["graders"]
    }


def screen(workspace, *arguments):
    return " ".join(workspace.tracker("calibrate", *arguments).out.split())


@pytest.fixture
def misread(workspace):
    """The rules misread 7 of 12 replies, in a run that was never compared."""
    workspace.configure()
    rows = [row | {"response": MISREAD if n < 7 else ANSWER} for n, row in enumerate(prompts(billing=12))]
    workspace.tracker("import", workspace.write_csv("new.csv", rows), "--name", "new")
    return workspace


@pytest.mark.parametrize(("drawn", "outcome"), [(True, "better"), (False, "not shown")])
def test_only_drawn_cases_show_that_a_judge_does_better_than_the_rules(misread, server, drawn, outcome):
    for case, reply in replies("new").items():
        decide(Correction, case=case, reply=reply, check="refusal", grade="answered", drawn=drawn)
    found = misread.tracker("calibrate", "--json").json
    agreed = [one["agreement"] for one in found["graders"]]
    assert (sum(one["n"] for one in agreed), sum(one["false_positives"] for one in agreed)) == (12, 7)
    assert {one["grader"] for one in found["graders"]} <= {"rule", "guess"}
    assert ("were picked, and not drawn" in screen(misread)) != drawn

    server.behave = lambda call: judges.answer("answered")
    judge = f"--set=judge={json.dumps({'url': server.url, 'model': 'judge'})}"
    found = misread.tracker("calibrate", judge, "--json").json
    interval = found["graders"][-1]["agreement"]["accuracy_interval"]
    assert figures(found)["refusal", "configured judge", drawn] == (12, 1)
    assert interval == pytest.approx(tuple(binomtest(12, 12).proportion_ci(method="wilson")), abs=1e-3)
    [trial] = found["trials"]
    assert (trial["better"], trial["worse"], trial["p"], trial["outcome"]) == (7, 0, 2 / 2**7, outcome)
    assert ("It is the better grader" in screen(misread, judge)) == drawn

    server.behave = lambda call: "No JSON."
    assert "configured judge gave no grade for refusal in 12 cases" in screen(misread, judge)


def test_disputes_changes_of_mind_and_replies_that_are_gone(misread):
    assert "holds no corrections or votes" in misread.tracker("calibrate").err
    assert "need a FILE" in misread.tracker("calibrate", "--score", "helpful").err
    ids = replies("new")
    for case, by, grade in [
        (0, "ana", "answered"),
        (0, "ben", "refused"),
        (9, "ana", "refused"),
        (9, "ana", "answered"),
    ]:
        decide(Correction, by, case=f"billing-{case}", reply=ids[f"billing-{case}"], check="refusal", grade=grade)
    decide(Correction, case="billing-1", reply="0" * 16, check="refusal", grade="answered")
    found = tracker.calibrate(tracker.Project())
    assert (found.grades, found.disputed, found.not_found) == (1, 1, 1)
    assert found.to_frame()["accuracy"].tolist() == [1]


def test_votes_measure_the_side_by_side_judge_and_another(configured, server):
    team = judges.Team(configured, server)
    team.change = lambda number: "WRONG" if number < 2 else "Take the moon." if number < 8 else "Goodbye."
    workspace = team.start(prompts(billing=10))
    workspace.tracker("gate", "--name", "new")
    old, new = replies("baseline"), replies("new")
    for number, case in enumerate(f"billing-{number}" for number in range(10)):
        decide(Vote, case=case, replies=(new[case], old[case]), worse=new[case] if number < 8 else None, drawn=True)
    workspace.tracker("gate")  # Its comparison holds the votes in place of the judge's answers.

    def stronger(call):
        shown = judges.evidence(call)
        bad = [side for side in ("first", "second") if shown[f"{side}_reply"].endswith(("WRONG", "moon."))]
        return judges.answer(f"{bad[0]}_worse", "wrong") if bad else judges.answer("same")

    team.judge = stronger
    found = workspace.tracker("calibrate", "--set=judge.version='2'", "--json").json
    assert figures(found) == {
        ("worse_reply", "judge", True): (10, 0.4),
        ("worse_reply", "configured judge", True): (10, 1),
    }
    assert (found["trials"][0]["better"], found["trials"][0]["outcome"]) == (6, "better")


def test_a_rule_and_the_judge_that_overruled_it_are_both_measured(configured, server):
    def behave(call):
        return judges.answer("answered") if call.model == "judge" else REFUSAL if call.system == "new" else ANSWER

    server.behave = behave
    settings = {"judge": {"url": server.url, "model": "judge"}, "side_by_side": False}
    configured(prompts(billing=1), {"system_prompt": "old", "version": "1"}, **settings).tracker("promote")
    workspace = configured(prompts(billing=1), {"system_prompt": "new", "version": "1"}, **settings)
    workspace.tracker("gate")
    workspace.tracker("correct", "billing-0", "refused", "--reason", "It declines.")
    found = figures(workspace.tracker("calibrate", "--json").json)
    assert (found["refusal", "rule", False], found["refusal", "judge", False]) == ((1, 1), (1, 0))


def test_rubrics_and_scores_and_text_that_is_withheld(configured, server):
    def behave(call):
        if call.model != "judge":
            return f"{ANSWER} Private {call.prompt}"
        score = int(judges.evidence(call)["model_reply"][-1]) + 1
        return json.dumps({"score": score} if '"score"' in call.prompt else {"label": "pass", "reason": "Private."})

    server.behave = behave
    cases = [case | {"rubric": "It is polite."} for case in prompts(billing=4)]
    settings = {"judge": {"url": server.url, "model": "judge"}, "scores": {"helpful": {"judge": "How helpful is it?"}}}
    workspace = configured(cases, suites=[{"cases": "cases.csv", "sensitive": True}], **settings)
    workspace.tracker("run", "--name", "new")
    for number, (case, reply) in enumerate(sorted(replies("new").items())):
        decide(Correction, case=case, reply=reply, check="assertion.rubric", grade="pass" if number else "fail")
        decide(Correction, case=case, reply=reply, check="score.helpful", grade=5.0 - number)
    result = workspace.tracker("calibrate", "--json")
    found = figures(result.json)
    assert (
        found["assertion.rubric", "judge", False] == found["assertion.rubric", "configured judge", False] == (4, 0.75)
    )
    assert [one["ranks"]["spearman"] for one in result.json["graders"] if one["ranks"]] == [-1, -1]
    assert "Private" not in result.out + screen(workspace)
