"""Change a prompt, and learn whether that is safe to merge: through litellm, MLflow and Great Expectations."""

import pytest
from model_server import ANSWER, REFUSAL, failure
from support import prompts


@pytest.fixture
def project(workspace, server):
    workspace.write_csv("cases.csv", prompts(billing=50, health=50))
    target = {"model": "openai/gpt-4o-mini", "api_base": server.base, "system_prompt": "old"}
    workspace.configure(target=target, suites=["cases.csv"])
    return workspace


@pytest.mark.slow
def test_a_regression_in_one_category_is_not_hidden_by_a_gain_in_another(project, server):
    refused = {("old", "billing"): 5, ("new", "billing"): 30, ("old", "health"): 30, ("new", "health"): 5}

    def behave(call):
        category, number = call.prompt.split()
        return REFUSAL if int(number) < refused[call.system, category] else ANSWER

    server.behave = behave
    assert project.tracker("run", "--name", "v1").code == 0
    assert project.tracker("promote", "v1").code == 0

    changed = project.tracker("gate", "--set", "target.system_prompt=new", "--json")
    assert changed.code == 1
    statuses = {check["category"]: check["status"] for check in changed.json["checks"][:3]}
    assert statuses == {None: "unchanged", "billing": "regression", "health": "improvement"}
    assert "billing" in changed.json["reasons"][0]

    unchanged = project.tracker("gate", "--baseline", "v1", "--json")
    assert (unchanged.code, unchanged.json["verdict"]) == (0, "pass")


def test_a_wrong_key_stops_the_run_at_once_and_is_not_shown(project, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-wrong-0123456789")
    server.behave = lambda call: failure(401, "Incorrect API key provided: sk-wrong-0123456789", "invalid_api_key")

    result = project.tracker("run")

    assert result.code == 3
    assert "authentication failed" in result.err
    assert "sk-wrong" not in result.err + result.out
    assert len(server.calls) <= 16
    assert project.tracker("runs", "--json").json == {"runs": []}
