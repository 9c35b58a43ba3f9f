"""A secret reaches the server that it is for, and nothing else."""

import json
from urllib.parse import quote

import pytest
from model_server import ANSWER, REFUSAL, completion, failure
from support import prompts

import tracker
from tracker import secrets
from tracker.config import ModelConfig, ModelSpec

SECRET = "planted-4f9a7c1e2b"


@pytest.mark.parametrize(
    "block",
    [
        {"model": "openai/m", "api_base": "BASE", "api_key": "${PLANTED}"},
        {"url": "URL", "api_key_env": "PLANTED"},
        {"url": "URL", "headers": {"X-Tenant": "${PLANTED}"}},
        {"url": "URL", "headers": {"Authorization": f"Bearer {SECRET}"}},
        {"url": f"URL?api-key={SECRET}"},
    ],
    ids=["litellm", "variable", "header", "typed header", "typed in the url"],
)
def test_a_secret_that_the_server_echoes_is_not_stored_reported_or_shown(workspace, server, monkeypatch, block):
    monkeypatch.setenv("PLANTED", SECRET)
    block = json.loads(json.dumps(block).replace("URL", server.url).replace("BASE", server.base))
    workspace.write_csv("cases.csv", prompts(billing=20))
    workspace.configure(target=block, suites=["cases.csv"])
    results = [workspace.tracker("run", "--name", "v1")]
    assert SECRET in f"{[*server.calls[0].headers.values()]} {server.calls[0].path}"

    def echo(call):
        if call.prompt == "billing 0":
            return failure(400, f"Bad request from {SECRET}")
        return completion(f"{REFUSAL} {SECRET}", model=f"m-{SECRET}", fingerprint=SECRET)

    server.behave = echo
    results.append(workspace.tracker("run", "--name", "v2", "--set", "target.system_prompt=new", "--json"))
    results.append(workspace.tracker("compare", "v1", "v2", "--out", "out"))

    assert [result.code for result in results] == [0, 0, 1]
    assert SECRET not in str(results)
    assert SECRET not in str(tracker.load_run(tracker.Project(), "v2").observations)  # Stored compressed.
    written = [path for path in workspace.path.rglob("*") if path.is_file() and path.name != "tracker.yaml"]
    assert {"mlflow.db", "run.json", "report.md"} <= {path.name for path in written}
    assert [path for path in written if SECRET.encode() in path.read_bytes()] == []


@pytest.mark.parametrize(
    "block",
    [
        {"model": "m", "api_key": SECRET},
        {"model": "m", "params": {"aws_secret_access_key": SECRET}},
        {"model": "m", "api_base": f"https://team:{SECRET}@example.com/v1"},
        {"url": f"https://{SECRET}@example.com/chat"},
        {"url": f"https://team:p@{SECRET}@example.com/chat"},
        {"url": "https://example.com", "request": {"q": "{{prompt}}", "accessToken": SECRET}},
        {"url": "https://example.com", "request": {"q": "{{prompt}}", "sources": [{"api_key": SECRET}]}},
    ],
    ids=str,
)
def test_a_typed_credential_is_not_stored_with_the_version(tmp_path, block):
    config = ModelConfig(**block)
    spec = ModelSpec.resolve(config, tmp_path)
    assert SECRET not in spec.version.model_dump_json()
    assert spec.with_secrets() == config
    rotated = ModelConfig.model_validate_json(config.model_dump_json().replace(SECRET, "another-key-0123"))
    version = ModelSpec.resolve(rotated, tmp_path).version
    assert version.settings == spec.version.settings
    # Elsewhere it may only look like a credential, and choose the prompt or the tenant, so it is hashed.
    assert (version.fingerprint == spec.version.fingerprint) == ("api_key" in block)


def test_a_secret_is_known_however_an_error_spells_it(monkeypatch):
    value = 'a/b+c="d"é0123'
    monkeypatch.setenv("PGPASSWORD", value)
    secrets.remember_environment()
    secrets.hide_in_url(f"postgresql://team:{SECRET}@db/runs")
    spellings = [value, quote(value, safe=""), json.dumps(value)[1:-1], SECRET]
    assert [secrets.scrub(spelling) for spelling in spellings] == ["${PGPASSWORD}"] * 3 + ["***"]


@pytest.mark.parametrize("name", ["max_tokens", "author", "keywords", "TOKENIZERS_PARALLELISM", "design"])
def test_ordinary_names_are_no_credentials(name):
    assert not secrets.is_credential(name)


def test_a_mistake_in_the_configuration_does_not_quote_its_value(workspace):
    for text in (f"target: {{model: m, api_key_env: {SECRET}}}", f"target: {{model: m, api_key: '{SECRET}}}"):
        workspace.write("tracker.yaml", text)
        result = workspace.tracker("validate", "--json")
        assert (result.code, SECRET in str(result)) == (2, False)


def test_an_imported_reply_loses_the_environments_keys(workspace, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", SECRET)
    file = workspace.write_csv("results.csv", [{"prompt": "Hello", "response": f"{ANSWER} {SECRET}"}])
    (observation,) = tracker.import_results(tracker.Project(), file, "v1").observations
    assert observation.response == ANSWER + " ${ANTHROPIC_API_KEY}"


def test_the_stores_password_is_hidden_though_another_process_opens_the_store(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://team:only-in-this-address@127.0.0.1:1")
    ModelSpec.resolve(ModelConfig(url="http://127.0.0.1:1"), tmp_path)
    assert secrets.scrub("It is only-in-this-address.") == "It is ***."


def test_no_part_of_an_address_enters_a_runs_name(configured, server, monkeypatch):
    monkeypatch.setenv("BOT", server.url)
    workspace = configured(prompts(billing=3), {"url": "${BOT}?tenant=acme"})
    assert workspace.tracker("run", "--json").json["name"].startswith("endpoint-")
