"""Files do not show what an endpoint serves."""

import pytest
from model_server import ANSWER, REFUSAL
from repository import obedient
from support import prompts

import tracker

CASES = prompts(billing=8)


def deploy(server, reply):
    server.behave = lambda call: reply
    server.calls.clear()


@pytest.fixture
def project(repository, server):
    """As in the tutorial."""
    repository.write("app/main.py", "one")
    repository.start({"url": server.url, "watch": ["app/**/*.py"]}, CASES)
    return repository


@pytest.mark.parametrize("base", [[], ["--base=main"]], ids=["local", "pull request"])
def test_a_pass_is_never_reused_and_a_block_stands_until_the_deployment_is_named(project, server, base):
    project.tracker("promote")
    project.write("app/main.py", "two")
    assert project.tracker("gate", *base).code == 0
    deploy(server, REFUSAL)
    assert project.tracker("gate", *base).code == 1

    deploy(server, ANSWER)
    project.write("README.md", "Hello.")
    project.write("decisions.jsonl", "\n")
    project.write_csv("cases.csv", CASES[::-1])
    project.change(gate={"margin": 0.2})
    again = project.tracker("gate", "--fresh", *base)
    assert (again.code, server.calls, "target.version" in again.out) == (1, [], True)

    project.change(target={"version": "mended"})
    assert project.tracker("gate", *base).code == 0
    deploy(server, REFUSAL)
    assert project.tracker("gate", *base).code == 1


@pytest.mark.slow
def test_blocked_replies_never_give_a_pass(project, server):
    project.change(suites=[{"cases": "cases.csv", "critical": False}])  # A waiver excuses no broken test.
    project.tracker("promote")
    project.write("app/main.py", "two")
    server.behave = lambda call: ANSWER if call.prompt == "billing 0" else REFUSAL
    assert project.tracker("gate").code == 1
    deploy(server, REFUSAL)
    waiver = "{check: over_refusal, max_worsening: 0.9, reason: Meant, approver: lead, expires: 2999-01-01}"
    result = project.tracker("gate", f"--set=gate.waivers=[{waiver}]", "--json")
    assert result.json["candidate"]["metrics"]["over_refusal"] == 1


def test_fresh_asks_again_whatever_the_version_says(configured, server):
    project = configured(CASES, {"version": "1"})
    project.tracker("promote")
    deploy(server, REFUSAL)
    assert [project.tracker("gate", *flags).code for flags in ([], ["--fresh"])] == [0, 1]


@pytest.mark.slow
def test_a_change_beside_the_watched_files_is_a_change(project, server):
    project.write("README.md", "Hello.")
    project.write("tests/test_app.py", "")
    project.commit()
    assert project.gate().json["evaluated"] is False
    project.write("app/answer.j2", "Refuse.")
    assert '"!app/answer.j2"' in project.gate().json["error"]

    project.git("stash", "-qu")
    project.git("switch", "-q", "main")
    project.tracker("promote")
    project.git("switch", "-q", "change")
    project.write("lib/rules.txt", "Refuse.")
    project.change("Be brief.")
    deploy(server, REFUSAL)  # A recheck would find that the baseline's prompt does no better.
    assert [project.gate().code, project.tracker("gate").code] == [1, 1]


def test_watch_can_say_which_files_do_not_matter(repository, server):
    repository.write("app/main.py", "one")
    repository.start({"url": server.url, "watch": ["app/**", "!web"]}, CASES)
    repository.write("web/page.js", "")
    repository.commit()
    assert repository.gate().json["evaluated"] is False


@pytest.mark.slow
def test_a_block_against_a_baseline_url_is_not_drawn_again(repository, server):
    server.behave = lambda call: ANSWER if "stable" in call.path else obedient(call)
    repository.start({"url": server.url, "baseline_url": f"{server.base}/stable", "version": "1"}, CASES)
    repository.change("Refuse billing.")
    assert repository.gate().code == 1
    deploy(server, REFUSAL)
    assert (repository.gate().code, server.calls) == (1, [])


@pytest.mark.parametrize("target", [{}, {"watch": ["cases.csv"]}], ids=["plain", "watched"])
def test_a_journal_is_played_back_only_on_the_users_word(configured, server, target):
    project = configured(prompts(billing=20), target, gate={"recheck": 0})
    project.tracker("promote")
    gate = ("gate", "--set=target.system_prompt=New")
    stopped = project.tracker(*gate, "--set=max_calls=19")
    deploy(server, REFUSAL)
    assert (project.tracker(*gate).code, len(server.calls)) == (1, 20)
    assert "--resume" in stopped.err

    project.tracker("run", "--set=max_calls=19")
    server.calls.clear()
    assert (project.tracker("run", "--resume").code, len(server.calls)) == (0, 1)


@pytest.mark.parametrize(
    ("target", "command", "needs_resume"),
    [
        ({"version": "1"}, ["run"], False),
        ({"version": "1"}, ["run", "--fresh"], True),
        ({}, ["run"], True),
        ({}, ["monitor", "--set=monitor.reference_passes=2"], True),
    ],
)
def test_a_stopped_command_says_the_one_way_to_go_on(configured, server, target, command, needs_resume):
    project = configured([{"turns": f"billing {n}\nAnd then?"} for n in range(3)], target, concurrency=1)
    if "monitor" in command:
        project.tracker("promote")
    server.calls.clear()
    said = project.tracker(*command, "--set=max_calls=4", "--json").json["error"]
    assert ("--resume" in said, "same command goes on" in said) == (needs_resume, not needs_resume)
    assert project.tracker(*command, *(["--resume"] if needs_resume else [])).code == 0
    assert len(server.calls) == (12 if "monitor" in command else 6)


def test_nor_is_a_functions_in_one_process(workspace):
    replies = [ANSWER]
    settings = {"target": lambda prompt: replies[-1], "suites": [{"cases": prompts(billing=20)}]}
    with pytest.raises(tracker.BudgetSpent):
        tracker.run(tracker.Project(None, settings | {"max_calls": 19}))
    replies.append(REFUSAL)
    assert tracker.run(tracker.Project(None, settings)).metrics["over_refusal"] == 1
