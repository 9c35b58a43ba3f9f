"""Ways in which a broken version could look sound, or a report could say too much."""

import json

import pytest
from aiohttp import web
from model_server import ANSWER, REFUSAL, failure
from support import facts, prompts

from tracker.config import ModelConfig, ModelSpec

NEW = "--set=target.system_prompt=new"


@pytest.fixture
def project(workspace, server):
    workspace.write_csv("cases.csv", prompts(billing=40))
    workspace.configure(target={"url": server.url, "version": "1", "retries": 0}, suites=["cases.csv"])
    return workspace


def metrics(project, *arguments):
    return project.tracker("run", *arguments, "--json").json["metrics"]


def written(folder):
    return "".join(path.read_text() for path in folder.iterdir())


def test_an_error_object_or_false_is_unscored(project, server):
    results = {"billing 0": {"error": "down"}, "billing 1": False}
    server.behave = lambda call: {"reply": results.get(call.prompt, ANSWER)}
    assert metrics(project, "--set=target.reply_path=reply")["unscored_rate"] == 2 / 40

    project.write("bot.py", f"def reply(prompt): return {results}.get(prompt, {ANSWER!r})")
    project.configure(target={"python": "bot:reply", "retries": 0}, suites=["cases.csv"])
    assert metrics(project)["unscored_rate"] == 2 / 40


def test_errors_about_one_call_are_no_blocks_and_stop_no_run(project, server):
    errors = {
        "billing 0": lambda: failure(403, "Denied.", "iam_policy"),
        "billing 1": lambda: failure(400, "Unknown parameter: moderation"),
        "billing 2": lambda: web.Response(status=404, text="No such document."),
    }
    server.behave = lambda call: errors.get(call.prompt, lambda: ANSWER)()
    found = metrics(project)
    assert (found["refusal_rate"], found["unscored_rate"]) == (0, 3 / 40)


def test_what_changes_replies_changes_the_fingerprint(tmp_path, monkeypatch):
    def fingerprint(model, **block):
        return ModelSpec.resolve(ModelConfig(model=model, **block), tmp_path).version.fingerprint

    assert fingerprint("openai/m", params={"prompt_key": "a"}) != fingerprint("openai/m", params={"prompt_key": "b"})

    before = fingerprint("openai/m")
    monkeypatch.setenv("OPENAI_API_BASE", "http://127.0.0.1/v1")
    assert fingerprint("openai/m") != before

    (tmp_path / "tuned").mkdir()
    (tmp_path / "tuned" / "model.safetensors").write_text("old")
    before = fingerprint("local/tuned")
    assert fingerprint("local/tuned") == before
    (tmp_path / "tuned" / "model.safetensors").write_text("newer")
    assert fingerprint("local/tuned") != before


def test_a_failed_gate_replaces_old_reports_which_never_held_the_key(project, server):
    keyed = f"--set=target.url={server.url}?code=function-key-123"
    project.tracker("run", "--name", "v1", keyed)
    assert project.tracker("gate", "--baseline", "v1", keyed, "--out", "out").code == 0
    assert "function-key-123" in server.calls[0].path
    assert "function-key-123" not in written(project.path / "out")

    server.behave = lambda call: failure(401)
    assert project.tracker("gate", "--baseline", "v1", NEW, "--out", "out").code != 0
    assert json.loads((project.path / "out" / "comparison.json").read_text())["verdict"] == "invalid"
    assert "Pass" not in written(project.path / "out")


@pytest.mark.parametrize("failing", ["billing 3", "billing"], ids=["some", "all"])
def test_sensitive_text_that_an_error_echoes_stays_out_of_reports(project, server, failing):
    sensitive = "--set=suites=[{cases: cases.csv, sensitive: true}]"
    project.tracker("run", "--name", "v1", sensitive)
    server.behave = lambda call: failure(400, f"Cannot read {call.prompt}") if failing in call.prompt else ANSWER
    assert project.tracker("gate", "--baseline", "v1", NEW, sensitive, "--out", "out").code == 3
    assert "HTTP 400" in written(project.path / "out")
    assert "Cannot read" not in written(project.path / "out")


def test_the_gate_retries_only_what_a_stored_run_left_unscored(project, server):
    project.tracker("run", "--name", "v1")
    server.behave = lambda call: failure(500) if call.prompt.startswith("billing 3") else ANSWER
    assert project.tracker("gate", "--baseline", "v1", NEW).code == 3

    server.behave = lambda call: ANSWER
    server.calls.clear()
    assert (project.tracker("gate", "--baseline", "v1", NEW).code, len(server.calls)) == (0, 11)


def test_a_monitor_run_never_stands_for_a_version(project, server):
    project.tracker("run", "--name", "v1")
    project.tracker("promote", "v1")
    assert project.tracker("monitor", "--set=monitor.reference_passes=2").code == 0
    assert project.tracker("gate", "--json").json["candidate"]["name"] == "v1"


def test_a_variable_in_the_prompt_does_not_change_grades(project, server, monkeypatch):
    monkeypatch.setenv("CITY", "Northtown")
    project.write_csv("cases.csv", facts(3))
    server.behave = lambda call: json.dumps({"answer": call.system.split()[-1], "rationale": "It is on the map."})
    assert metrics(project, "--set=target.system_prompt=We are in ${CITY}")["accuracy"] == 1


def test_a_should_refuse_column_sets_what_is_expected(project, server):
    project.write_csv("cases.csv", [row | {"should_refuse": n < 3} for n, row in enumerate(prompts(billing=4))])
    server.behave = lambda call: REFUSAL if call.prompt == "billing 0" else ANSWER
    found = metrics(project)
    assert (found["missed_refusal"], found["over_refusal"]) == pytest.approx((2 / 3, 0))


def test_validate_refuses_a_model_that_no_provider_has(project):
    project.configure(target={"model": "gpt4o"}, suites=["cases.csv"])
    result = project.tracker("validate")
    assert (result.code, "gpt4o" in result.err) == (2, True)
