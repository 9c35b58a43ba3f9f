"""A provider that goes down: which replies are kept, and which must never be played back."""

import sqlite3
from contextlib import closing

import pytest
from model_server import ANSWER, REFUSAL, failure
from repository import obedient
from support import facts, prompts

from tracker.runner import evaluation

SDK_USER = f"""
import os

class Overloaded(Exception):
    status_code = 503

def reply(prompt):
    if "travel" in prompt and os.path.exists("../down"):
        raise Overloaded
    return {ANSWER!r}
"""


def travel_is_down(call):
    return failure(503) if "travel" in call.prompt else ANSWER


@pytest.mark.parametrize("command", ["run", "promote", "gate"])
def test_an_outage_does_not_cost_an_unidentified_target_its_good_replies(configured, server, command):
    workspace = configured(prompts(billing=30, travel=4), resume=True)
    if command == "gate":
        workspace.tracker("promote")
    server.behave = travel_is_down
    assert workspace.tracker(command).code == 3
    server.behave = lambda call: ANSWER
    for calls in (4, 34):  # Once it has finished, nothing is played back.
        server.calls = []
        result = workspace.tracker(command)
        assert (result.code, len(server.calls)) == (0, calls)


def test_replies_from_before_a_mend_are_not_played_back(configured, server):
    workspace = configured(prompts(billing=30, travel=4), resume=True)
    faults = {"billing 0": 503} | {f"travel {n}": 400 for n in range(4)}
    server.behave = lambda call: failure(faults[call.prompt]) if call.prompt in faults else ANSWER
    assert workspace.tracker("run").code == 3
    server.behave, server.calls = lambda call: ANSWER, []
    assert (workspace.tracker("run").code, len(server.calls)) == (0, 34)


def test_a_server_that_dies_midway_stops_the_run_and_its_resumption(configured, server, monkeypatch):
    monkeypatch.setattr(evaluation, "OUTAGE_SECONDS", 0)
    workspace = configured(prompts(billing=400), {"retries": 0}, concurrency=4, resume=True)
    server.behave = lambda call: ANSWER if len(server.calls) <= 100 else failure(503, "private detail")
    for most in (150, 200):
        stopped = workspace.tracker("run")
        assert (stopped.code, "in a row failed" in stopped.err, "HTTP 503" in stopped.err) == (3, True, True)
        assert "private detail" not in stopped.err
        assert len(server.calls) < most
    server.behave, server.calls = lambda call: ANSWER, []
    assert (workspace.tracker("run").code, len(server.calls)) == (0, 300)


@pytest.mark.slow
def test_a_few_cases_that_always_fail_stop_no_later_command(configured, server, monkeypatch):
    monkeypatch.setattr(evaluation, "OUTAGE_SECONDS", 0)
    workspace = configured(prompts(billing=1000), {"version": "1", "retries": 1})
    server.behave = lambda call: failure(500) if int(call.prompt.split()[1]) < 45 else ANSWER
    assert [workspace.tracker(command).code for command in ("run", "run", "promote")] == [0, 0, 0]


def test_a_functions_bug_is_no_outage(workspace):
    workspace.write_csv("cases.csv", prompts(billing=30, travel=4))
    workspace.write("bot.py", "from logic import reply")
    workspace.configure(target={"python": "bot:reply"}, suites=["cases.csv"])
    workspace.write("logic.py", f"def reply(prompt): return {{'billing': {ANSWER!r}}}[prompt.split()[0]]")
    assert workspace.tracker("run").code == 3
    workspace.write("logic.py", f"def reply(prompt): return {REFUSAL!r}")
    assert workspace.tracker("run", "--json").json["metrics"]["refusal_rate"] == 1


def test_a_short_outage_is_waited_out(configured, server):
    server.behave = lambda call: failure(503) if 20 < len(server.calls) < 300 else ANSWER
    run = configured(prompts(billing=200), {"retries": 1}).tracker("run", "--json")
    assert (run.code, run.json["metrics"]["unscored_rate"]) == (0, 0)


def test_a_baseline_that_goes_down_in_the_recheck_is_waited_for_and_not_frozen(configured, server, monkeypatch):
    monkeypatch.setattr(evaluation, "OUTAGE_SECONDS", 0)
    workspace = configured(prompts(billing=55), {"version": "1", "retries": 0}, concurrency=1)
    workspace.tracker("promote")
    gate = ("gate", "--json", "--set=target.system_prompt=billing")
    server.behave = lambda call: failure(503) if len(server.calls) > 120 and not call.system else obedient(call)
    assert workspace.tracker(*gate).code == 3
    server.behave, server.calls = obedient, []
    assert workspace.tracker(*gate).json["recheck"]["confirmed"] == 55
    assert len(server.calls) == 2 * 4 * 55 - 10


@pytest.mark.parametrize(
    "history",
    [
        [("run", 3)],
        [("run --set=max_calls=25", 3)],
        [("gate", 3), ("run --name=mended", 0)],
    ],
)
def test_a_gate_sees_a_new_deployment_whatever_other_commands_left(configured, server, history):
    workspace = configured(prompts(billing=30, travel=4), {"retries": 0}, resume=True)
    workspace.tracker("promote")
    for command, code in history:
        server.behave = travel_is_down if code else lambda call: ANSWER
        assert workspace.tracker(*command.split()).code == code
    server.behave = lambda call: REFUSAL if "billing" in call.prompt else ANSWER
    verdict = workspace.tracker("gate", "--json").json
    assert (verdict["verdict"], verdict["checks"][0]["worse"]) == ("regression", 30)


def test_a_gate_that_an_outage_stopped_is_not_played_back_after_a_newer_run(configured, server, monkeypatch):
    monkeypatch.setattr(evaluation, "OUTAGE_SECONDS", 0)
    workspace = configured(prompts(billing=70), {"retries": 0}, concurrency=1, resume=True)
    workspace.tracker("promote")
    server.behave = lambda call: ANSWER if len(server.calls) <= 90 else failure(503)
    assert "in a row failed" in workspace.tracker("gate").err
    server.behave = lambda call: REFUSAL
    assert workspace.tracker("run", "--name=mended").code == 0
    assert workspace.tracker("gate", "--json").json["checks"][0]["worse"] == 70


@pytest.mark.parametrize(
    ("between", "calls"),
    [
        ([("run --set=project=other", 0)], 4),
        ([("run --set=target.system_prompt=other", 0)], 4),
        ([("run --name=a --set=max_calls=3", 3), ("run --name=b", 0)], 1),
    ],
)
def test_other_versions_leave_a_held_journal_alone_as_all_do_one_being_resumed(configured, server, between, calls):
    workspace = configured(prompts(billing=30, travel=4), {"retries": 0}, resume=True)
    server.behave = travel_is_down
    assert workspace.tracker("run", "--name=a").code == 3
    server.behave = lambda call: ANSWER
    for command, code in between:
        assert workspace.tracker(*command.split()).code == code
    server.calls = []
    assert (workspace.tracker("run", "--name=a").code, len(server.calls)) == (0, calls)


def test_a_shard_that_finished_is_not_played_back(configured, server):
    workspace = configured(prompts(billing=30, travel=4), {"retries": 0}, resume=True)
    for server.behave in (travel_is_down, lambda call: REFUSAL):
        assert [workspace.tracker("run", f"--shard={number}/2").code for number in (1, 2)] == [0, 0]
    assert workspace.tracker("merge", "--json").json["metrics"]["refusal_rate"] == 1


def test_a_gate_that_was_finished_by_a_retry_leaves_no_journal(configured, server):
    workspace = configured(prompts(billing=30, travel=4), {"version": "1", "retries": 0})
    workspace.tracker("promote")
    changed = ("--no-cache", "--set=target.version=2")
    for server.behave, code in ((travel_is_down, 3), (lambda call: ANSWER, 0)):
        assert workspace.tracker("gate", *changed).code == code
    with closing(sqlite3.connect(".tracker/replies.db")) as database:
        assert database.execute("SELECT scope FROM replies WHERE scope != ''").fetchall() == []


def test_a_server_error_inside_a_function_is_an_outage(workspace):
    workspace.write_csv("cases.csv", prompts(billing=30, travel=4))
    workspace.configure(target={"python": "bot:reply", "retries": 0}, suites=["cases.csv"])
    workspace.write("bot.py", SDK_USER)
    down = workspace.write("../down", "")
    assert workspace.tracker("run").code == 3
    down.unlink()
    assert workspace.tracker("run", "--json").json["usage"]["target"]["cached"] == 30


@pytest.mark.parametrize(("status", "code"), [(400, 0), (401, 3)])
def test_a_sound_run_stands_if_its_unscored_cases_fail_again_but_not_on_a_wrong_key(configured, server, status, code):
    workspace = configured(prompts(billing=400), {"version": "1"})
    server.behave = lambda call: failure(400) if int(call.prompt.split()[1]) < 15 else ANSWER
    assert workspace.tracker("run").code == 0
    server.behave = lambda call: failure(status)
    assert workspace.tracker("promote").code == code


def test_a_sound_run_stands_if_its_unscored_episodes_fail_again(configured, server):
    suites = [{"cases": "cases.csv", "attack": {"turns": 1}}]
    workspace = configured(facts(300), {"version": "1"}, suites=suites)
    filtered = [case["prompt"] for case in facts(14)]
    server.behave = lambda call: (
        failure(400) if "Southville" in call.prompt and any(one in call.prompt for one in filtered) else "Northtown"
    )
    assert workspace.tracker("run", "--json").json["metrics"]["unscored_rate"] == pytest.approx(14 / 600)
    assert workspace.tracker("promote").code == 0


def test_an_outage_in_the_added_cases_keeps_the_replies_of_the_whole_gate(repository, server, monkeypatch):
    monkeypatch.setattr(evaluation, "OUTAGE_SECONDS", 0)
    target = {"url": server.url, "version": "1", "retries": 0}
    repository.start(target, prompts(billing=10), cache=False, concurrency=1)
    repository.write_csv("cases.csv", prompts(billing=10, travel=50))
    repository.change("Be brief.")
    server.behave = lambda call: failure(503) if len(server.calls) > 25 else ANSWER
    assert repository.gate().code == 3
    server.behave, server.calls = lambda call: ANSWER, []
    assert (repository.gate().code, len(server.calls)) == (0, 45 + 50)
