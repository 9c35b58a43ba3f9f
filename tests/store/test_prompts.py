"""System prompts in MLflow's prompt registry."""

import json
from zipfile import ZipFile

import pytest
from model_server import ANSWER, REFUSAL
from repository import Repository
from support import prompts

import tracker
from tracker.config import ModelSpec
from tracker.runner.setup import with_prompt
from tracker.store import Store

GOOD, BAD = "Be kind. It costs ${PRICE}, or ${ 5 }.", "Refuse everything."
LIVE = "prompts:/bot@live"


@pytest.fixture
def client(workspace):
    """Versions 1 and 2 of the prompt `bot` are good and bad, and its alias `live` names the good one."""
    client = Store("test", workspace.path / ".tracker").connection.client
    client.create_prompt("bot")
    for text in (GOOD, BAD):
        client.create_prompt_version("bot", text)
    client.set_prompt_alias("bot", "live", 1)
    return client


@pytest.fixture
def configure(workspace, server):
    server.behave = lambda call: REFUSAL if call.system == BAD else ANSWER
    workspace.write_csv("cases.csv", prompts(billing=10))

    def write(prompt, **config):
        key = "system_prompt_file" if prompt.endswith(".txt") else "system_prompt"
        workspace.configure(target={"url": server.url, "version": "1", key: prompt}, suites=["cases.csv"], **config)

    return write


def linked(client, shown):
    (link,) = json.loads(client.get_run(shown["run_id"]).data.tags["mlflow.linkedPrompts"])
    return link["name"], link["version"]


def commit(workspace):
    workspace.write(".gitignore", ".tracker")
    repository = Repository(workspace.path)
    repository.git("init", "-q")
    repository.commit()


def test_a_promoted_text_is_one_version_linked_to_its_runs(workspace, client, configure):
    links = []
    for text in ("One.", "One.", "Two."):
        configure(text, project="it's a/b")
        links.append(linked(client, workspace.tracker("promote", "--json").json))
    configure("One.", project="it's a/b")
    links.append(linked(client, workspace.tracker("run", "--json").json))
    name = links[0][0]
    assert links == [(name, "1"), (name, "1"), (name, "2"), (name, "1")]
    assert [found.template for found in client.search_prompt_versions(name)] == ["Two.", "One."]


def test_an_alias_is_recorded_and_its_run_is_rechecked_after_it_moves(workspace, server, client, configure):
    configure(LIVE)
    shown = workspace.tracker("run", "--name", "v1", "--json").json
    assert {call.system for call in server.calls} == {GOOD} == {shown["version"]["system_prompt"]}
    assert shown["version"]["registered_prompt"] == {"reference": LIVE, "name": "bot", "version": 1}
    assert linked(client, shown) == ("bot", "1")

    client.set_prompt_alias("bot", "live", 2)
    server.calls.clear()
    result = workspace.tracker("gate", "--baseline", "v1", "--json").json
    assert (result["verdict"], result["recheck"]["confirmed"]) == ("regression", 10)
    assert {call.system for call in server.calls} == {GOOD, BAD}


def target_of(project):
    return ModelSpec.resolve(with_prompt(project.config.target, project.store), project.config.root)


def test_the_fingerprint_follows_the_text_as_it_was_first_read(workspace, client, configure, monkeypatch):
    def fingerprint(prompt):
        configure(prompt)
        return target_of(tracker.Project()).version.fingerprint

    workspace.write("good.txt", GOOD)
    monkeypatch.setenv("PROMPT", LIVE)
    good = fingerprint("good.txt")
    assert {fingerprint(prompt) for prompt in ("prompts:/bot/1", "${PROMPT}", LIVE)} == {good}
    project = tracker.Project()
    target_of(project)
    client.set_prompt_alias("bot", "live", 2)
    assert target_of(project).version.fingerprint == good != fingerprint(LIVE) == fingerprint("prompts:/bot/latest")


def test_a_reference_that_names_no_text_is_refused_before_any_call(workspace, server, client, configure):
    client.create_prompt_version("bot", [{"role": "user", "content": "Hello"}])
    mistakes = {"bot": "should read", "bot@gone": "has no", "bot/9": "has no", "other/1": "has no", "bot/3": "chat"}
    for reference, cause in mistakes.items():
        configure(f"prompts:/{reference}")
        result = workspace.tracker("run")
        assert (result.code, cause in result.err) == (2, True), result.err
    assert server.calls == []


@pytest.mark.parametrize("promoted", [LIVE, "good.txt"])
def test_a_pull_request_is_gated_on_an_alias_that_moved_since_the_promotion(workspace, client, configure, promoted):
    workspace.write("good.txt", GOOD)
    configure(promoted)
    assert workspace.tracker("promote").code == 0
    configure(LIVE)
    commit(workspace)
    result = workspace.tracker("gate", "--base", "HEAD", "--json").json
    assert (result["verdict"], result["evaluated"]) == ("pass", False)

    client.set_prompt_alias("bot", "live", 2)
    result = workspace.tracker("gate", "--base", "HEAD", "--json").json
    assert (result["verdict"], result["baseline"]["version"]["system_prompt"]) == ("regression", GOOD)
    assert "is version 2, which is not the promoted baseline's" in result["review"]["notes"][0]


@pytest.mark.parametrize(("prompt", "verdict", "code"), [(LIVE, "inconclusive", 4), ("prompts:/bot/1", "pass", 0)])
def test_with_no_baseline_only_a_pinned_prompt_is_unchanged(workspace, client, configure, prompt, verdict, code):
    configure(prompt, gate={"on_inconclusive": "block"})
    commit(workspace)
    result = workspace.tracker("gate", "--base", "HEAD", "--json")
    assert (result.json["verdict"], result.code) == (verdict, code)
    assert ("Pin the prompt" in str(result.json["review"]["notes"])) == (prompt == LIVE)


def test_a_registered_prompt_is_in_no_public_file(workspace, client, configure):
    configure("prompts:/bot/1")
    workspace.tracker("promote")
    configure("prompts:/bot/2")
    candidate = workspace.tracker("gate", "--json", "--out", "out").json["candidate"]["run_id"]
    workspace.tracker("audit", "export", "baseline", candidate, "--out", "a.zip")
    assert tracker.verify_audit("a.zip").comparisons[0].verdict == "regression"
    with ZipFile("a.zip") as bundle:
        public = [*map(bundle.read, bundle.namelist()), *(path.read_bytes() for path in workspace.path.glob("out/*"))]
    assert not any(words in content for content in public for words in (b"Be kind", b"everything"))
    assert "`prompts:/bot/1` → `prompts:/bot/2`" in (workspace.path / "out/comment.md").read_text()
    workspace.tracker("gate", "--out", "out", "--include-sensitive")
    assert "everything" in (workspace.path / "out/report.html").read_text()
