"""A team's twelve tests: one that broke blocks, and `tracker accept` lets that change through and no other."""

import json
import shlex
from xml.etree import ElementTree

import pytest
from model_server import ANSWER, REFUSAL
from support import prompts

import tracker

RETURNS = "How long do I have to return an order?"


def cases(days=30, **more):
    return [{"id": "returns", "prompt": RETURNS, "contains": f"{days} days", **more}, *prompts(shop=11)]


def shop(call):
    """The system prompt's last word is the number of days."""
    return f"You can return it within {call.system.split()[-1]} days." if call.prompt == RETURNS else ANSWER


@pytest.fixture
def promoted(configured, server):
    server.behave = shop
    project = configured(cases(), {"system_prompt_file": "prompt.txt", "version": "1"})
    project.write("prompt.txt", "Days: 30")
    assert project.tracker("promote").code == 0
    return project


def gate(project, days):
    project.write("prompt.txt", f"Days: {days}")
    return project.tracker("gate", "--json")


def test_a_broken_test_is_named_everywhere_and_its_line_lets_only_that_change_through(promoted):
    promoted.write("prompt.txt", "Days: 14")
    blocked = promoted.tracker("gate", "--out", "out")
    assert blocked.code == 1
    [failure] = ElementTree.parse("out/junit.xml").findall(".//testcase[@name='returns']/failure")
    pages = [(promoted.path / "out" / name).read_text() for name in ("comment.md", "report.md", "report.html")]
    for text in (blocked.out, failure.text, *pages):
        assert all(part in text for part in ("returns", "within 30 days", "within 14 days", "5 of 5 samples"))
    assert promoted.tracker("bisect", "--json").json["culprits"][0]["added"] == "Days: 14"
    assert not tracker.gate(tracker.Project())

    line = next(line for line in blocked.out.splitlines() if "tracker accept" in line)
    assert "update what is expected" in promoted.tracker(*shlex.split(line)[1:]).out
    assert gate(promoted, 90).code == 1
    passed = gate(promoted, 14).json
    assert (passed["verdict"], passed["tests"], passed["decisions"][0]["case"]) == ("pass", 11, "returns")
    assert tracker.gate(tracker.Project())

    promoted.write_csv("cases.csv", cases(15))
    assert "accepted and edited case returns fails" in gate(promoted, 14).json["reasons"][0]
    promoted.write_csv("cases.csv", cases(14))
    assert gate(promoted, 14).code == promoted.tracker("promote").code == 0
    assert gate(promoted, 90).code == gate(promoted, 30).code == 1


def test_a_bundle_names_an_acceptance_and_recomputes_with_it(promoted):
    blocked = gate(promoted, 14).json
    promoted.tracker("accept", "How long do I have", "--reason", "Returns are now 14 days", "--by", "ana")
    runs = [blocked[side]["run_id"] for side in ("baseline", "candidate")]
    assert "ana accepted 1 case" in promoted.tracker("compare", *runs).out
    for options in ([], ["--redact", "all"]):
        assert promoted.tracker("audit", "export", *runs, "--out", "a.zip", *options).code == 0
        assert tracker.verify_audit("a.zip").comparisons[0].verdict == "pass"


def test_a_wrong_name_or_a_damaged_file_is_a_clear_error(promoted):
    wrong = promoted.tracker("accept", "retruns", "--reason", "Deliberate")
    assert (wrong.code, "Did you mean returns?" in wrong.err) == (2, True)
    assert not (promoted.path / "decisions.jsonl").exists()
    assert "No gate here has seen" in promoted.tracker("accept", "returns", "--reason", "Deliberate").out
    good = (promoted.path / "decisions.jsonl").read_text()
    for damage in ("{broken", "<<<<<<< HEAD", json.dumps({"case": "returns"})):
        promoted.write("decisions.jsonl", f"{good}{damage}\n")
        refused = promoted.tracker("gate")
        assert (refused.code, "decisions.jsonl, line 2" in refused.err) == (2, True)


@pytest.mark.parametrize(("failures", "exit_code"), [(8, 4), (3, 0)])
def test_where_the_baseline_cannot_be_called_eight_failures_block(configured, server, failures, exit_code):
    project = configured(prompts(shop=30))
    project.tracker("promote")
    bad = iter([REFUSAL] * failures)
    server.behave = lambda call: next(bad, ANSWER) if call.prompt == "shop 3" else ANSWER
    result = project.tracker("gate", "--json")
    assert (result.json["verdict"], result.code) == ("inconclusive", exit_code)
    assert sum(call.prompt == "shop 3" for call in server.calls) == 1 + min(8, failures + 1)
    again = project.tracker("compare", "baseline", result.json["candidate"]["run_id"], "--json")
    assert (again.code, again.json["reasons"]) == (exit_code, result.json["reasons"])


def test_an_acceptance_keeps_its_case_out_of_the_check_against_an_older_anchor(promoted):
    promoted.tracker("promote", "baseline", "--anchor")
    gate(promoted, 14)
    promoted.tracker("accept", "returns", "--reason", "Deliberate")
    assert gate(promoted, 14).code == promoted.tracker("promote").code == 0
    promoted.write("prompt.txt", "Be kind. Days: 14")
    later = promoted.tracker("gate", "--json").json
    assert (later["verdict"], later["anchor"]["verdict"]) == ("pass", "pass")
    assert "Both versions fail 1 test" in later["warnings"][0]


def test_an_edit_that_was_taken_back_is_the_one_that_is_accepted_and_bisected(promoted):
    assert [gate(promoted, days).code for days in (14, 90, 14)] == [1, 1, 1]
    assert promoted.tracker("bisect", "--json").json["culprits"][0]["added"] == "Days: 14"
    for _ in range(2):
        promoted.tracker("accept", "returns", "--reason", "Deliberate")
    passed = gate(promoted, 14)
    assert (passed.code, len(passed.json["decisions"]), gate(promoted, 90).code) == (0, 1, 1)


def test_the_line_works_for_a_gate_with_another_configuration_and_overrides(promoted):
    (promoted.path / "tracker.yaml").rename("shop.yaml")
    promoted.write("prompt.txt", "Days: 31")
    promoted.write("new.txt", "Days: 14")
    command = ("gate", "--config", "shop.yaml", "--set", "target.system_prompt_file=new.txt")
    line = next(line for line in promoted.tracker(*command).out.splitlines() if "tracker accept" in line)
    assert promoted.tracker(*shlex.split(line)[1:]).code == promoted.tracker(*command).code == 0


def test_a_block_that_came_from_overrides_alone_is_accepted_without_them(promoted):
    promoted.write("new.txt", "Days: 14")
    command = ("gate", "--set", "target.system_prompt_file=new.txt")
    assert promoted.tracker(*command).code == 1
    assert promoted.tracker("accept", "returns", "--reason", "Deliberate").code == promoted.tracker(*command).code == 0


def test_the_cases_of_two_imported_files_can_be_accepted(workspace):
    for name, days in (("old", 30), ("new", 14)):
        rows = [case | {"response": f"You have {days} days."} for case in cases()[:2]]
        workspace.write_csv(f"{name}.csv", rows)
        workspace.tracker("import", f"{name}.csv", "--name", name)
    assert workspace.tracker("compare", "old", "new").code == 4
    workspace.tracker("accept", "returns", "--reason", "Deliberate")
    assert workspace.tracker("compare", "old", "new").code == 0


def test_editing_a_test_excuses_only_a_reply_that_meets_its_new_or_its_old_form(promoted, server):
    server.behave = lambda call: f"{shop(call)} ({len(server.calls)})"
    promoted.write_csv("cases.csv", cases(14))
    wrong = gate(promoted, 90).json
    assert "neither the old form nor the new" in wrong["reasons"][0]
    runs = [wrong[side]["run_id"] for side in ("baseline", "candidate")]
    promoted.tracker("audit", "export", *runs, "--out", "a.zip", "--redact", "all")
    assert tracker.verify_audit("a.zip").comparisons[0].verdict == "regression"
    assert gate(promoted, 14).code == gate(promoted, "still 30").code == 0


@pytest.mark.parametrize("is_steady", [True, False])
def test_an_accepted_reply_stands_in_for_an_expectation_that_was_not_updated(promoted, server, is_steady):
    server.behave = shop if is_steady else lambda call: f"{shop(call)} ({len(server.calls)})"
    gate(promoted, 14)
    promoted.tracker("accept", "returns", "--reason", "Deliberate")
    assert gate(promoted, 14).code == promoted.tracker("promote").code == gate(promoted, "still 14").code == 0
    if is_steady:
        promoted.write("prompt.txt", "Days: 90")
        blocked = promoted.tracker("gate")
        assert (blocked.code, "tracker accept returns" in blocked.out) == (1, True)
        promoted.tracker("accept", "returns", "--reason", "Deliberate")
        assert gate(promoted, 90).code == 0


def test_one_unlucky_sample_of_a_case_that_must_pass_is_asked_again_with_no_baseline_to_call(configured, server):
    project = configured([{"id": "key", "prompt": "key 1", "must_pass": "true"}, *prompts(shop=11)])
    server.behave = lambda call: REFUSAL if call.prompt == "key 1" else ANSWER
    project.tracker("promote")
    bad = iter([REFUSAL])
    server.behave = lambda call: next(bad, ANSWER) if call.prompt == "key 1" else ANSWER
    assert project.tracker("gate").code == 0


def start(repository, server, **gate):
    server.behave = shop
    repository.start({"url": server.url, "version": "1"}, cases(), gate=gate)
    repository.change("Days: 30")
    repository.merge()


def test_a_pull_request_is_accepted_once_approved_and_the_next_is_not(repository, server, github):
    def checked():
        github.start_run("pull_request", head=repository.git("rev-parse", "HEAD"))
        return repository.gate()

    start(repository, server, approvers=["lead"])
    repository.write_csv("cases.csv", cases(14))
    repository.tracker("accept", "returns", "--reason", "Returns are now 14 days")
    head = repository.change("Days: 14")
    waiting = checked()
    assert (waiting.code, "Not counted yet: 1 new decision" in str(waiting.json["review"]["notes"])) == (1, True)
    github.add_review("lead", commit=head)
    approved = checked()
    assert (approved.code, approved.json["review"]["decisions_approved"]["approver"]) == (0, "lead")
    repository.merge()
    github.add_review("lead", commit=repository.change("Days: 90"))
    assert [test["id"] for test in checked().json["broken"]] == ["returns"]


def test_committed_decisions_count_at_once_but_the_new_form_must_hold(repository, server):
    start(repository, server, reviews="committed")
    repository.write_csv("cases.csv", cases(14))
    repository.tracker("accept", "returns", "--reason", "Returns are now 14 days")
    repository.change("Days: 90")
    assert repository.gate().json["reasons"] == ["The new or edited case returns must pass, and does not."]
    repository.change("Days: 14")
    assert repository.gate().code == 0


def test_a_reworded_case_with_no_id_is_accepted_by_its_old_prompt_and_its_new_form_must_hold(repository, server):
    def without_ids(days, prompt):
        return [{"prompt": prompt, "contains": f"{days} days"}, *({"prompt": f"shop {n}"} for n in range(11))]

    server.behave = lambda call: f"Within {call.system.split()[-1]} days." if "return" in call.prompt else ANSWER
    repository.start({"url": server.url, "version": "1"}, without_ids(30, RETURNS), gate={"reviews": "committed"})
    repository.change("Days: 30")
    repository.merge()
    repository.write_csv("cases.csv", without_ids(14, "When must I return it?"))
    repository.change("Days: 90")
    assert repository.tracker("accept", "long", "--reason", "Deliberate").code == 2
    assert repository.tracker("accept", RETURNS, "--reason", "Deliberate").code == 0
    assert "must pass, and does not" in repository.gate().json["reasons"][0]
    repository.change("Days: 14")
    assert repository.gate().code == 0


def test_a_pull_request_says_when_another_reply_was_accepted(repository, server):
    start(repository, server, reviews="committed")
    repository.change("Days: 14")
    repository.gate()
    repository.tracker("accept", "returns", "--reason", "Deliberate")
    repository.change("Days: 90")
    blocked = repository.gate()
    assert (blocked.code, "Accepted with another reply" in str(blocked.json["review"]["notes"])) == (1, True)


def test_a_pull_request_cannot_make_its_own_decisions_count(repository, server):
    start(repository, server)
    repository.tracker("accept", "returns", "--reason", "Deliberate")
    repository.change("Days: 14", gate={"reviews": "committed"})
    assert repository.gate().code == 1


def test_two_branches_that_each_accept_merge_cleanly(repository, server):
    start(repository, server)
    for name in ("shop-1", "shop-2"):
        repository.git("switch", "-qc", name, "main")
        repository.tracker("accept", name, "--reason", "Deliberate")
        repository.commit()
    repository.git("merge", "-q", "--no-edit", "shop-1")
    lines = (repository.path / "decisions.jsonl").read_text().splitlines()
    assert sorted(json.loads(line)["case"] for line in lines) == ["shop-1", "shop-2"]
