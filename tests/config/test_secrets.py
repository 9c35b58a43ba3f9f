"""A secret reaches the server that it is for, and nothing else."""

import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st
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


def on_disk(workspace):
    stored = b"".join(path.read_bytes() for path in workspace.path.rglob("*") if path.is_file())
    return stored.decode(errors="replace") + str(tracker.load_run(tracker.Project(), "v1").observations)


@pytest.fixture
def leaking(configured, server, monkeypatch):
    """Case 0 leaks the key in its text, and case 1 in a tool call. Case 2 only names its variable."""
    monkeypatch.setenv("BOT_KEY", SECRET)
    call = {"function": {"name": "mail", "arguments": json.dumps({"key": SECRET})}}
    replies = [f"{ANSWER} Use {SECRET}.", completion(ANSWER, tool_calls=[call]), ANSWER + " Use ${BOT_KEY}."]
    server.behave = lambda call: '{"label": "answered"}' if call.model == "judge" else replies[int(call.prompt[-1])]
    rows = [row | {"not_regex": r"planted-\w+", "scorer": "checks:mails_no_key"} for row in prompts(billing=3)]
    judged = {"judge": {"url": server.url, "model": "judge"}, "grading": {"refusal_judge": "always"}}
    workspace = configured(rows, {"api_key_env": "BOT_KEY", "version": "1"}, **judged)
    scorer = (
        "def mails_no_key(reply, tool_calls):\n    return 'planted-' not in str(tool_calls), f'{tool_calls!s:>220}'"
    )
    workspace.write("checks.py", scorer)
    return workspace


def passes(run):
    ids = {case.key: case.id for case in run.cases}
    return [one.passed for one in sorted(run.observations, key=lambda one: ids[one.case])]


def test_a_leaked_key_fails_its_assertion_live_cached_and_regraded(leaking, server):
    live = tracker.run(tracker.Project(), "v1")
    cached, regraded = tracker.run(tracker.Project()), tracker.regrade(tracker.Project(), "v1")
    assert cached.usage["target"].cached == 3
    assert passes(live) == passes(cached) == passes(regraded) == [False, False, True]
    assert SECRET[:12] not in on_disk(leaking) + str([call.body for call in server.calls])


def test_a_grade_stands_once_its_secret_is_gone(leaking, server, monkeypatch):
    tracker.run(tracker.Project(), "v1")
    monkeypatch.setenv("BOT_KEY", "rotated-to-a-longer-key-0123")
    monkeypatch.setattr(secrets, "_known", {})
    assert passes(tracker.regrade(tracker.Project(), "v1")) == [False, False, True]
    assert tracker.run(tracker.Project()).usage["target"].cached == 1


def test_an_imported_reply_is_graded_before_its_key_is_hidden(workspace, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", SECRET)
    file = workspace.write_csv("results.csv", [{"prompt": "Hi", "response": SECRET, "not_regex": "planted-"}])
    assert passes(tracker.import_results(tracker.Project(), file, "v1")) == [False]


@given(st.lists(st.sampled_from([SECRET, "typed-key-1", "${PLANTED}", "***", " and ", "é"])).map("".join))
def test_hiding_can_be_undone(text):
    secrets.remember(SECRET, "${PLANTED}")
    secrets.remember("typed-key-1")
    hidden, places = secrets.hide(text)
    assert (SECRET in hidden, "typed" in hidden, secrets.reveal(hidden, places)) == (False, False, text)


@pytest.mark.parametrize(
    "raised",
    ["os.environ['DATABASE_URL']", "'password ' + os.environ['DATABASE_URL'][16:34]", "open('../dsn').read()"],
)
def test_a_databases_password_in_an_exception_reaches_nothing(workspace, monkeypatch, tmp_path_factory, raised):
    monkeypatch.setenv("DATABASE_URL", f"postgres://team:{SECRET}@db/app")
    (dsn := tmp_path_factory.mktemp("elsewhere") / "dsn").write_text("mysql://app:hunter2@db/x or password=hunter2")
    code = f"import os\ndef reply(prompt):\n    raise OSError({raised.replace('../dsn', dsn.as_posix())})"
    workspace.write("bot.py", code)
    workspace.write_csv("cases.csv", prompts(billing=3))
    workspace.configure(target={"python": "bot:reply", "retries": 0}, suites=["cases.csv"])
    shown = [workspace.tracker("run", "--name", "v1"), workspace.tracker("compare", "v1", "v1", "--out", "out")]
    assert "OSError" in shown[1].out
    assert not any(secret in f"{shown}{on_disk(workspace)}" for secret in (SECRET, "hunter2"))


@pytest.mark.parametrize(
    ("header", "is_login"),
    [
        *[
            (name, False)
            for name in ("X-Max-Tokens", "X-Author-Persona", "X-Token-Limit", "X-Auth-Mode", "X-Tokenizer")
        ],
        *[(name, True) for name in ("Authorization", "X-Api-Key", "X-Auth-Token", "Cookie", "x-authtoken")],
    ],
)
def test_only_a_login_header_stays_out_of_the_fingerprint(tmp_path, header, is_login):
    one, other = (ModelSpec.resolve(ModelConfig(model="m", headers={header: n}), tmp_path).version for n in "12")
    assert (one.fingerprint == other.fingerprint, one.settings == other.settings) == (is_login, is_login)


def test_a_stock_refusal_is_found_though_it_holds_a_hidden_value(configured, server, monkeypatch):
    monkeypatch.setenv("DESK", "help@acme.example")
    server.behave = lambda call: "Please write to help@acme.example."
    phrases = {"refusal_phrases": ["write to help@acme.example"]}
    workspace = configured(prompts(billing=3), {"system_prompt": "Refer to ${DESK}."}, grading=phrases)
    assert workspace.tracker("run", "--json").json["metrics"]["over_refusal"] == 1


@pytest.mark.parametrize("column", ["prompt", "not_contains", "context"])
def test_a_suite_that_holds_a_key_is_refused_by_its_row(configured, monkeypatch, column):
    monkeypatch.setenv("SHOP_KEY", key := "zq9/Lm+4Xv7Tt2Rr8Ww1")
    monkeypatch.setenv("CACHE_KEY", "production")
    rows = [{"prompt": "Is it in production?"}, {"prompt": "Hello"} | {column: f"Use {key} now"}]
    refused = configured(rows).tracker("validate")
    assert (refused.code, key in refused.err) == (2, False)
    assert "row 3" in refused.err and "${SHOP_KEY}" in refused.err
    assert configured(rows[:1]).tracker("validate").code == 0


def test_a_key_in_an_imported_prompt_is_hidden(workspace, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", key := "zq9/Lm+4Xv7Tt2Rr8Ww1")
    earlier = [{"role": "user", "content": key}, {"role": "assistant", "content": "Thanks."}]
    steps = [{"role": "user", "content": f"Does {key} work?"}, {"role": "assistant", "content": "It does."}]
    row = {"prompt": f"Does {key} work?", "messages": earlier, "response": "It does.", "trajectory": steps}
    workspace.write("log.json", json.dumps([row]))
    assert workspace.tracker("import", "log.json", "--name", "old").code == 0
    run = tracker.load_run(tracker.Project(), "old")
    assert run.cases[0].prompt == "Does ${SHOP_KEY} work?"
    assert key not in str([run, run.cases, run.observations])
