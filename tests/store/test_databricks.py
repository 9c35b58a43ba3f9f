"""MLflow's real Databricks client, against a loopback stand-in that keeps the documented rules for names.

None of this has been run against a workspace.
"""

import json
import re
from collections import defaultdict
from urllib.parse import parse_qs, urlsplit

import pytest
from model_server import ANSWER, REFUSAL
from proxy import proxy
from support import prompts

from tracker.store import Store

PROMPTS = "/api/2.0/mlflow/unity-catalog/prompts"


def error(status, code):
    return status, json.dumps({"error_code": code, "message": code}).encode()


def unity_catalog(registry, path, body):
    name, _, rest = path.removeprefix(PROMPTS).lstrip("/").partition("/")
    if not re.fullmatch(r"\w+\.\w+\.\w+", name or body["name"], re.ASCII):
        return error(400, "INVALID_PARAMETER_VALUE")
    if not name:
        found = body["prompt"]
    elif rest == "versions":
        registry[name].append(found := body["prompt_version"] | {"version": str(len(registry[name]) + 1)})
    elif rest == "versions/search":
        found = {"prompt_versions": registry[name]}
    elif rest in ("versions/by-alias/production", "versions/2"):
        found = registry[name][1]
    else:
        return error(404, "RESOURCE_DOES_NOT_EXIST")
    return 200, json.dumps(found).encode()


@pytest.fixture
def databricks(mlflow_server, workspace, monkeypatch):
    """Gives its address, and the versions of each prompt."""
    registry = defaultdict(list)

    def answer(request, forward):
        url, body = urlsplit(request.path), json.loads(request.body or "{}")
        if url.path.startswith(PROMPTS):
            return unity_catalog(registry, url.path, body)
        if "registered-models" in url.path or "model-versions" in url.path or "/datasets" in url.path:
            return error(403, "PERMISSION_DENIED")
        if url.path.endswith(("experiments/create", "experiments/get-by-name")):
            if not (body.get("name") or parse_qs(url.query)["experiment_name"][0]).startswith("/"):
                return error(400, "INVALID_PARAMETER_VALUE")
            if body:
                request.body = json.dumps(body | {"artifact_location": (workspace.path / "dbfs").as_uri()}).encode()
        return forward() if url.path.startswith(("/api/2.0/", "/api/3.0/")) else error(404, "ENDPOINT_NOT_FOUND")

    with proxy(mlflow_server, answer) as address:
        settings = {"HOST": address, "TOKEN": "dapi-for-a-test", "AUTH_TYPE": "pat", "CONFIG_FILE": "none"}
        for name, value in settings.items():
            monkeypatch.setenv(f"DATABRICKS_{name}", value)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", "databricks")
        yield address, registry


def test_experiments_prompts_traces_and_links_fit_a_workspace(databricks, workspace, server, monkeypatch, caplog):
    address, registry = databricks
    monkeypatch.setenv("TRACKER_TRACES", "2")
    server.behave = lambda call: REFUSAL if "Refuse" in call.system else ANSWER
    workspace.write_csv("cases.csv", prompts(billing=10))
    workspace.configure(project="Help-bot", target={"url": server.url}, suites=["cases.csv"])

    def run(name, prompt):
        return workspace.tracker("run", "--name", name, "--set", f"target.system_prompt={prompt}", "--json").json

    assert ("/Users/YOU/Help-bot" in run("v0", "Help.")["error"], server.calls) == (True, [])
    store = Store("/Shared/Help-bot", workspace.path)  # Where an earlier release put it.
    client, experiment = store.connection.client, store.runs.experiment_id
    run("v0", "Help.")
    assert ([one.name for one in store.runs.history()], registry) == (["v0"], {})

    client.set_experiment_tag(experiment, "mlflow.promptRegistryLocation", "main.bots")
    for name, prompt in (("v1", "Help."), ("v2", "Refuse."), ("v2", "Refuse.")):
        run(name, prompt)
        workspace.tracker("promote", name)
    ((name, versions),) = registry.items()
    assert (bool(re.fullmatch(r"main\.bots\.help_bot_\w+_system_prompt", name)), len(versions)) == (True, 2)
    newest = run("v3", f"prompts:/{name}@production")
    assert newest["version"]["system_prompt"] == "Refuse."

    workspace.tracker("promote", "v1")
    result = workspace.tracker("compare", "baseline", "v3", "--json")
    page = f"{address}/ml/experiments/{experiment}/runs/{newest['run_id']}"
    assert (result.code, result.json["links"]["candidate"]) == (1, page)
    assert workspace.tracker("ui", "--json").json["newest"] == page
    traced = client.search_traces(locations=[experiment], run_id=newest["run_id"])
    assert [trace.data.spans[0].outputs for trace in traced[1:]] == [REFUSAL] * 2
    assert not [one.message for one in caplog.records if one.name == "tracker" and "looks broken" not in one.msg]
