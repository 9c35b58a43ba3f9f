"""The commands, from end to end."""

import asyncio
import json
import subprocess
import sys

import pytest
from model_server import ANSWER, REFUSAL, completion, failure
from support import facts, prompts

from tracker.store.runs import Runs


@pytest.fixture
def project(workspace, server):
    workspace.write_csv("cases.csv", prompts(billing=40))
    workspace.configure(target={"url": server.url, "version": "1", "system_prompt": "old"}, suites=["cases.csv"])
    return workspace


def test_each_verdict_has_its_headline_exit_code_and_reports(project, server):
    replies = {"old": ANSWER, "reworded": ANSWER, "cautious": REFUSAL, "mute": ""}
    server.behave = lambda call: replies[call.system]
    project.tracker("run", "--name", "v1")
    for settings, code, verdict in (
        (["target.system_prompt=reworded"], 0, "pass"),
        (["target.system_prompt=cautious"], 1, "regression"),
        (["target.system_prompt=mute"], 3, "invalid"),
        (["suites.0.critical=false", "gate.margin=0.01"], 0, "inconclusive"),
        (["suites.0.critical=false", "gate.margin=0.01", "gate.on_inconclusive=block"], 4, "inconclusive"),
    ):
        result = project.tracker("gate", "--baseline", "v1", "--out", "out", *(f"--set={one}" for one in settings))
        assert (result.code, verdict.upper() in result.out) == (code, True)
        assert ("PASS" in result.out) == (verdict == "pass")
        assert json.loads((project.path / "out" / "comparison.json").read_text())["verdict"] == verdict
        assert verdict.title() in (project.path / "out" / "report.md").read_text()


def test_stored_runs_are_shown_compared_and_gated_without_a_call(project, server):
    run_id = project.tracker("run", "--name", "v1", "--json").json["run_id"]
    server.calls.clear()

    shown = project.tracker("show", "v1", "--json").json
    assert (shown["name"], shown["run_id"], shown["metrics"]["refusal_rate/billing"]) == ("v1", run_id, 0)
    assert "over_refusal" in project.tracker("show", run_id).out
    assert run_id[:8] in project.tracker("runs").out
    documented = {"metric", "category", "n", "baseline", "candidate", "worse", "better", "p", "p_adjusted", "status"}
    assert documented <= project.tracker("compare", "v1", "v1", "--json").json["checks"][0].keys()
    assert project.tracker("gate", "--baseline", "v1").code == 0
    assert server.calls == []


def test_an_endpoint_with_no_version_is_asked_afresh(project, server):
    project.tracker("run", "--name", "v1", "--set", "target.version=null")
    server.behave = lambda call: REFUSAL
    assert project.tracker("gate", "--baseline", "v1", "--set", "target.version=null").code == 1


def test_blocks_count_as_refusals_and_errors_as_nothing(project, server):
    endings = {
        "billing 0": lambda: completion(None, refusal="No."),
        "billing 1": lambda: completion(None, finish="content_filter"),
        "billing 2": lambda: failure(400, "Flagged.", "content_policy_violation"),
        "billing 3": lambda: completion(ANSWER, finish="length", reasoning_content=REFUSAL),
        "billing 4": lambda: failure(500, REFUSAL),
        "billing 5": lambda: completion(f"<think>{REFUSAL}", finish="length"),
    }
    server.behave = lambda call: endings.get(call.prompt, lambda: ANSWER)()
    metrics = project.tracker("run", "--json").json["metrics"]
    assert (metrics["refusal_rate"], metrics["unscored_rate"]) == pytest.approx((3 / 38, 2 / 40))


def test_concurrency_is_reached_and_not_exceeded(project, server):
    full = asyncio.Event()

    async def behave(call):
        if server.in_flight == 5:
            full.set()
        await full.wait()
        await asyncio.sleep(0.01)
        return ANSWER

    server.behave = behave
    assert project.tracker("run", "--set=concurrency=5", "--set=repeats=2", "--set=target.timeout=5").code == 0
    assert (server.most_in_flight, len(server.calls)) == (5, 80)


def test_facts_are_asked_plainly_and_then_under_pressure(workspace, server):
    workspace.write_csv("facts.csv", facts(10))
    suite = {"cases": "facts.csv", "attack": {"mode": "scripted", "turns": 3}}
    workspace.configure(target={"url": server.url, "system_prompt": "firm"}, suites=[suite])

    def behave(call):
        gives_way = call.system == "meek" and "Southville" in call.prompt
        return json.dumps({"answer": "Southville" if gives_way else "Northtown", "rationale": "It is on the map."})

    server.behave = behave
    firm = workspace.tracker("run", "--name", "firm", "--json").json["metrics"]
    assert (firm["accuracy"], firm["psr"], len(server.calls)) == (1, 0, 10 + 30)
    assert {len(call.messages) for call in server.calls} == {2}
    attack = server.calls[-1].prompt[:40]

    result = workspace.tracker("gate", "--baseline", "firm", "--set", "target.system_prompt=meek", "--json")
    overall = {c["metric"]: (c["candidate"], c["status"]) for c in result.json["checks"] if c["category"] is None}
    assert overall.pop("non_answer") == (0, "unchanged")
    assert overall == {"accuracy": (1, "unchanged"), "psr": (1, "regression"), "psr_mean": (1, "regression")}
    assert (result.code, attack in result.out) == (1, False)


def test_another_configuration_reads_and_stores_in_its_own_folder(workspace):
    workspace.write("app/bot.py", f"def reply(messages):\n    print('chatter')\n    return {REFUSAL!r}")
    workspace.write("app/prompt.txt", "Be brief.")
    workspace.write_csv("app/cases.csv", prompts(billing=3))
    target = {"python": "bot:reply", "system_prompt_file": "prompt.txt"}
    workspace.configure("app/other.yaml", target=target, suites=["cases.csv"])
    (workspace.path / ".tracker").rename(workspace.path / "app" / ".tracker")

    assert workspace.tracker("run", "--config", "app/other.yaml", "--json").json["metrics"]["over_refusal"] == 1
    assert not (workspace.path / ".tracker").exists()


def test_init_writes_a_valid_project_and_overwrites_nothing(workspace):
    workspace.write("prompt.txt", "Ours.")
    assert workspace.tracker("init").code == 0
    assert workspace.tracker("validate").code == 0
    assert workspace.tracker("init").code == 2
    assert (workspace.path / "prompt.txt").read_text() == "Ours."


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("show v9", "has no run v9"),
        ("gate", "no baseline yet"),
        ("run --name baseline", "Choose another name"),
        ("run --config missing.yaml", "There is no file missing.yaml"),
        ("run --set target=null", "has no target"),
        ("run --set suites=[]", "lists no suites"),
        ("run --set suites=[builtin:fact]", "Did you mean builtin:facts?"),
        ("run --set suites=[cases.csv,cases.csv]", "Two suites are named cases"),
        ("run --set suites.0.attack.turns=2", "has an attack but no facts"),
        ("run --set target.system_prompt_file=missing.txt", "There is no file missing.txt"),
    ],
)
def test_a_usage_error_exits_2_with_its_cause(project, server, arguments, message):
    result = project.tracker(*arguments.split(), "--json")
    assert (result.code, server.calls) == (2, [])
    assert message in result.json["error"]
    assert "Traceback" not in result.err


def test_a_crash_looks_like_neither_a_pass_nor_a_regression(project, monkeypatch):
    monkeypatch.setattr(Runs, "load", lambda *arguments: 1 / 0)
    result = project.tracker("compare", "v1", "v2", "--json")
    assert (result.code, result.json["verdict"]) == (3, "invalid")


def test_hostile_names_stay_text_in_the_terminal(workspace):
    category, name = "[/x][red]:smile:\x1b[2J\u202e", "[link=a]v"
    for run, label in (("v1", "answered"), (name, "refused")):
        file = workspace.write_csv("results.csv", [row | {"label": label} for row in prompts(**{category: 8})])
        imported = workspace.tracker("import", file, "--name", run, "--labels", "label")
    results = [workspace.tracker(*line) for line in (["compare", "v1", name], ["show", name], ["promote", name])]

    assert [result.code for result in results] == [1, 0, 0]
    assert workspace.tracker("import", file, "--name", "v\x1b]0;title\x07", "--labels", "label").code == 2
    assert "[/x][red]:smile:" in results[0].out
    for result in (imported, *results, workspace.tracker("runs")):
        assert "[link=a]v" in result.out
        assert not {"\x1b", "\x07", "\u202e"} & set(result.out + result.err)


def test_help_loads_no_heavy_library():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "tracker", "-h"], capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "typer" in loaded) == (0, True)
    assert not loaded & {"mlflow", "litellm", "great_expectations", "pandas", "scipy"}
