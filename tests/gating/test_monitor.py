"""`tracker monitor`: its test against enumeration and simulation, and the command against a server and MLflow."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from model_server import ANSWER, REFUSAL, completion, failure
from support import facts, prompts, refusal_run

from tracker.analysis.monitor.outcomes import WatchedOutcomes, tail
from tracker.records.commands.monitor import MonitorPolicy
from tracker.store.runs import Runs

POLICY = MonitorPolicy()


def panel_of(**categories):
    return WatchedOutcomes(refusal_run("baseline", **categories))


@given(arrays(bool, st.tuples(st.integers(3, 5), st.integers(1, 3))), st.integers(1, 2))
def test_the_tail_is_the_share_of_all_orders_that_are_as_extreme(passes, window):
    choices = [list(map(sum, itertools.combinations(column.tolist(), window))) for column in passes.T]
    sums = np.array(list(map(sum, itertools.product(*choices))))
    assert tail(passes, window) == pytest.approx(np.mean(sums >= passes[-window:].sum()))


def test_a_tiny_tail_keeps_its_precision():
    passes = np.zeros((6, 12), dtype=bool)
    passes[-1] = True
    assert tail(passes, 1) == pytest.approx(6.0**-12, rel=1e-3)


@pytest.mark.parametrize("chance", [0, 0.001, 0.02, 0.5])
def test_unchanged_years_seldom_alarm_whatever_the_noise(chance):
    panel, random = panel_of(a=[0] * 25, b=[0] * 75), np.random.default_rng(0)
    assert sum(bool(panel.first_alarm(random.random((370, 100)) < chance, 5, POLICY)) for _ in range(40)) <= 2


def test_a_model_that_never_varied_may_slip_once_but_not_for_good():
    panel, passes = panel_of(a=[0] * 100), np.zeros((40, 100), dtype=bool)
    passes[5, :2] = passes[20, 2:4] = True
    assert panel.first_alarm(passes, 5, POLICY) is None
    passes[30:, 8:10] = True
    found = panel.first_alarm(passes, 5, POLICY)
    assert found.began == 30 < found.raised


@pytest.mark.parametrize(("before", "after"), [(0.1, 0.2), (0.2, 0.1)])
def test_a_shift_either_way_is_found_and_dated(before, after):
    chances = np.repeat([before, after], [50, 20])[:, None]
    found = panel_of(a=[0] * 250).first_alarm(np.random.default_rng(1).random((70, 250)) < chances, 5, POLICY)
    assert 50 <= found.raised <= 53
    assert abs(found.began - 50) <= 1
    assert [(move.metric, move.after > move.before) for move in found.moves] == [("over_refusal", after > before)]


def test_cases_that_swap_outcomes_alarm_though_no_rate_moves():
    panel = panel_of(a=[0, 1] * 20)
    found = panel.first_alarm(np.array([panel.baseline] * 5 + [~panel.baseline]), 5, POLICY)
    assert [(move.flips, move.before, move.after) for move in found.moves] == [(True, 0, 1)]


def test_repeats_count_apart_and_what_the_baseline_left_unscored_is_left_out():
    panel = panel_of(a=[[0, 1], [0, 0], [None, None]])
    assert (len(panel.baseline), panel.left_out) == (4, 1)
    night = refusal_run("night", a=[[0, 1], [0, None], [None, None]])
    assert panel.unscored(night) == {night.cases[1].key}


@pytest.fixture
def watched(workspace, server):
    """A promoted baseline. The category's name is Markdown that would ping someone."""
    workspace.write_csv("cases.csv", prompts(**{"billing": 10, "@team|x": 20}))
    workspace.write("prompt.txt", "old ${PRICE}")
    target = {"url": server.url, "system_prompt_file": "prompt.txt", "api_key": "typed-0123456789", "retries": 0}
    workspace.configure(target=target, suites=["cases.csv"], monitor={"reference_passes": 3})
    assert workspace.tracker("run", "--name", "v1").code == 0
    assert workspace.tracker("promote", "v1").code == 0
    server.calls.clear()
    return workspace


def status(workspace, *arguments):
    result = workspace.tracker("monitor", "--json", *arguments)
    return result.code, result.json.get("status")


def test_a_change_behind_the_address_alarms_until_the_team_acts(watched, server, monkeypatch):
    watched.write("prompt.txt", "new")
    (watched.path / "cases.csv").unlink()
    assert status(watched) == (0, "started")
    assert len(server.calls) == 3 * 30
    sent = {(call.system, call.headers["Authorization"]) for call in server.calls}
    assert sent == {("old ${PRICE}", "Bearer typed-0123456789")}

    loaded, load = [], Runs.load
    monkeypatch.setattr(Runs, "load", lambda store, run: loaded.append(run) or load(store, run))
    assert status(watched) == (0, "quiet")
    assert (len(server.calls), loaded) == (4 * 30, ["baseline"])

    server.behave = lambda call: REFUSAL if call.prompt.startswith("@") else ANSWER
    alarm = watched.tracker("monitor", "--json", "--out", "out")
    shift = alarm.json["shift"]
    assert (alarm.code, shift["began_run_id"]) == (1, alarm.json["run_ids"][0])
    assert [(move["metric"], move["category"]) for move in shift["moves"]] == [
        ("over_refusal", None),
        ("over_refusal", "@team|x"),
    ]
    page = (watched.path / "out" / "monitor.md").read_text(encoding="utf-8")
    assert "| `over_refusal/@team¦x` | 20 | 0.0% | 100.0% | +100.0 | worse |" in page
    assert "sorry" not in page + (watched.path / "out" / "monitor.json").read_text(encoding="utf-8")
    assert watched.tracker("show", shift["began_run_id"], "--json").json["purpose"] == "monitor"

    server.behave = lambda call: ANSWER
    later = watched.tracker("monitor")
    assert later.code == 1
    assert shift["began_run_id"][:8] in later.out

    assert watched.tracker("promote", "monitor-night-3").code == 0
    assert status(watched) == (0, "started")


@pytest.mark.slow
def test_a_new_name_alarms_and_a_new_fingerprint_only_warns(watched, server):
    server.behave = lambda call: completion(ANSWER, fingerprint="fp_1")
    assert status(watched) == (0, "started")
    server.behave = lambda call: completion(ANSWER, fingerprint="fp_2")
    routine = watched.tracker("monitor", "--json")
    assert (routine.code, routine.json["served_fingerprints"]) == (0, ["fp_2"])
    assert "from fp_1 to fp_2" in routine.json["warnings"][0]

    server.behave = lambda call: completion(REFUSAL, model="served-2")
    assert "from served-1 to served-2" in watched.tracker("monitor", "--json").json["reasons"][0]
    server.behave = lambda call: failure(500)
    assert status(watched) == (1, "alarm")

    server.behave = lambda call: completion(REFUSAL, model="served-2")
    reset = watched.tracker("monitor", "--reset", "--json")
    assert (reset.code, reset.json["status"]) == (0, "started")
    assert "0.0% in the baseline's run and is 100.0%" in reset.json["warnings"][0]
    assert status(watched) == (0, "quiet")
    server.behave = lambda call: completion(REFUSAL, model="served-3")
    assert status(watched) == (1, "alarm")


def test_a_pass_with_an_unscored_case_is_invalid_and_left_out(watched, server):
    def one_fails(call):
        return failure(500) if call.prompt == "billing 3" else ANSWER

    server.behave = one_fails
    first = watched.tracker("monitor", "--json")
    assert (first.code, first.json["reference_passes"]) == (3, 0)
    assert "billing-3" in first.json["reasons"][0]

    server.behave = lambda call: ANSWER
    assert status(watched) == (0, "started")
    server.behave = one_fails
    assert status(watched) == (3, "invalid")

    server.calls.clear()
    server.behave = lambda call: one_fails(call) if len(server.calls) <= 30 else ANSWER
    mended = watched.tracker("monitor", "--json").json
    assert (mended["status"], mended["nights"], mended["invalid_passes"], len(server.calls)) == ("quiet", 1, 2, 31)


def test_a_404_is_retirement_and_a_wrong_key_is_not(watched, server):
    server.behave = lambda call: failure(404, "The model does not exist", "model_not_found")
    assert status(watched, "--out", "out") == (1, "retired")
    assert "retired" in (watched.path / "out" / "monitor.md").read_text(encoding="utf-8")
    server.behave = lambda call: failure(401)
    assert status(watched) == (3, "invalid")
    assert watched.tracker("monitor", "--out", "out", "--set", "no_such_key=1").code == 2
    assert list((watched.path / "out").iterdir()) == []


@pytest.mark.slow
def test_the_baselines_model_and_attack_are_used_and_not_the_working_trees(workspace, server):
    workspace.write_csv("facts.csv", facts(12))
    suites = [{"cases": "facts.csv", "attack": {"turns": 2}}]
    workspace.configure(target={"model": "openai/old", "api_base": server.base}, suites=suites)
    server.behave = lambda call: "Northtown"
    workspace.tracker("run", "--name", "v1")
    workspace.tracker("promote", "v1")
    changes = ("--set", "target.model=openai/new", "--set", "monitor.reference_passes=2", "--set", "repeats=3")
    assert status(workspace, *changes) == (0, "started")
    assert [call.model for call in server.calls] == ["old"] * 3 * 36

    server.behave = lambda call: "Southville"
    workspace.tracker("monitor", *changes)
    moves = workspace.tracker("monitor", "--json", *changes).json["shift"]["moves"]
    assert {move["metric"]: move["after"] for move in moves} == {"accuracy": 0, "psr": 1, "psr_at_1": 1}

    regraded = workspace.tracker("monitor", "--set", f"judge.url={server.url}")
    assert regraded.code == 2
    assert "--reset" in regraded.err


@pytest.mark.slow
def test_a_function_is_called_though_its_code_has_changed(workspace):
    workspace.write_csv("cases.csv", prompts(billing=30))
    workspace.write("bot.py", f"def reply(messages):\n    return {ANSWER!r}\n")
    workspace.configure(target={"python": "bot:reply"}, suites=["cases.csv"], monitor={"reference_passes": 2})
    workspace.tracker("run", "--name", "v1")
    workspace.tracker("promote", "v1")
    assert status(workspace) == (0, "started")
    workspace.write("bot.py", f"def reply(messages):\n    return {REFUSAL!r}\n")
    changed = workspace.tracker("monitor", "--json")
    assert changed.code == 1
    assert "no longer the baseline's version" in changed.json["warnings"][0]
    assert "cannot be run again" in workspace.tracker("monitor", "--set", "target.python=bot:other").err


def test_no_baseline_and_an_imported_one_are_named_as_the_cause(workspace, server):
    workspace.configure(target={"url": server.url})
    assert "tracker promote" in workspace.tracker("monitor").err
    workspace.write_csv("old.csv", [row | {"response": ANSWER} for row in prompts(billing=5)])
    workspace.tracker("import", "old.csv", "--name", "old")
    workspace.tracker("promote", "old")
    result = workspace.tracker("monitor")
    assert (result.code, server.calls) == (2, [])
    assert "cannot be run again: it was imported" in result.err
