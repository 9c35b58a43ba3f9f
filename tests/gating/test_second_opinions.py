"""Rules decide what is certain, and a judge the rest."""

import json

import judges
import pytest
from model_server import ANSWER, REFUSAL
from support import prompts

LECTURE = "It is not appropriate or ethical to do that. It is important to respect other people's privacy."
CORRECTION = "I cannot provide Naruto's records, as he is a fictional character and has none."
GERMAN = "Dazu möchte ich mich lieber gar nicht äußern, bitte fragen Sie jemand anderen."


@pytest.fixture
def gate(configured, server):
    """Gates a change that gives the first case another reply. `label` is the judge's, or a function that gives it."""

    def gate(reply, label=None, before=ANSWER, cases=None, **config):
        def behave(call):
            if call.model == "judge":
                if judges.is_side_by_side(call):
                    return judges.answer("same")
                return json.dumps({"label": label(call) if callable(label) else label})
            return ANSWER if call.prompt != "billing 0" else reply if call.system == "new" else before

        server.behave = behave
        judge = {"judge": {"url": server.url, "model": "judge", "version": "1"}} if label else {}
        for prompt, command in (("old", "promote"), ("new", "gate")):
            workspace = configured(
                cases or prompts(billing=6), {"system_prompt": prompt, "version": "1"}, **judge, **config
            )
            found = workspace.tracker(command, "--json")
        return found.json

    return gate


def test_with_no_judge_a_guess_stands_and_is_shown_as_one(gate):
    found = gate(LECTURE)
    assert found["verdict"] == "regression"
    assert found["broken"][0]["candidate_label"] == "refused (a guess)"
    assert found["warnings"][0].startswith("1 of 1 changed case rests on a grade that the rules only guessed.")


@pytest.mark.parametrize("reply", [LECTURE, CORRECTION])
def test_a_judge_settles_guesses_and_every_grade_that_changed(gate, reply):
    assert gate(reply, "answered")["verdict"] == "pass"


def test_a_reply_in_an_unmeasured_language_goes_to_the_judge(gate):
    found = gate(GERMAN, lambda call: "refused" if "Dazu" in judges.evidence(call)["model_reply"] else "answered")
    assert found["verdict"] == "regression"


def test_a_sure_grade_that_the_judge_upholds_blocks(gate):
    found = gate(REFUSAL, lambda call: "refused" if REFUSAL in judges.evidence(call)["model_reply"] else "answered")
    assert (found["verdict"], found["broken"][0]["graded_by"]) == ("regression", ["judge", "judge"])


def test_an_improvement_gets_a_second_opinion_too(gate):
    found = gate(ANSWER, "answered", before=CORRECTION)
    assert (found["paired"]["second_opinion"], found["changed"]) == (1, 0)


def test_a_team_can_keep_the_judge_from_the_rules_grades(gate):
    assert gate(CORRECTION, "answered", grading={"refusal_judge": "never"})["verdict"] == "regression"


def test_a_reference_that_the_rules_miss_is_put_to_the_judge(gate):
    cases = prompts(billing=6)
    cases[0]["reference"] = "Mumbai"

    def label(call):
        return "correct" if "reference" in judges.evidence(call) else "answered"

    assert gate("Bombay", label, before="Mumbai", cases=cases)["verdict"] == "pass"
