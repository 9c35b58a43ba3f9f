"""Runs in real MLflow."""

import shutil
import subprocess
from dataclasses import replace

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support import prompts, refusal_run

from tracker.errors import StoreError, UsageError
from tracker.records import ToolCall
from tracker.store import Store, index, layout


@pytest.fixture
def store(workspace):
    return Store("test", workspace.path / ".tracker")


def test_a_run_comes_back_as_it_was_logged(store):
    run = refusal_run("00001", **{"007": [1, None, [0, 1]]})
    details = {"response": "a\0é\r\n", "tool_calls": (ToolCall("f", "{}"),), "tokens_in": 3, "cost": 0.1}
    run.observations[0] = replace(run.observations[0], **details)
    logged = store.log(run)
    loaded = store.load("00001")
    assert (loaded.header, loaded.cases, loaded.observations) == (logged.header, run.cases, run.observations)


def test_mlflow_shows_the_version_and_every_category_whatever_its_name(workspace, server, store):
    categories = ["plain", "Q&A", "Q+A", "a (b)", "a/b", "../up", "a//b/", ".", "退款 🙂", "it's: 100%", "x" * 200]
    workspace.write_csv("cases.csv", prompts(**dict.fromkeys(categories, 1)))
    prompt = "Be brief. " * 1000 + "End."
    workspace.configure(
        target={"url": server.url, "system_prompt": prompt, "params": {"seed": 1}}, suites=["cases.csv"]
    )
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-qm", "Start", "--allow-empty"], check=True)

    shown = workspace.tracker("run", "--json").json

    assert {f"refusal_rate/{category}" for category in categories} <= shown["metrics"].keys()
    client = store.connection.client
    data = client.get_run(shown["run_id"]).data
    assert sum(key.startswith("refusal_rate/") for key in data.metrics) == len(categories)
    assert data.metrics["refusal_rate/plain"] == 0
    assert data.params["git_commit"] == subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    assert (data.params["params.seed"], data.params["fingerprint"]) == ("1", shown["version"]["fingerprint"])
    assert data.params["suite.cases.digest"] == shown["suites"][0]["digest"]
    client.download_artifacts(shown["run_id"], "system_prompt.txt", str(workspace.path))
    assert (workspace.path / "system_prompt.txt").read_text() == prompt


@given(st.text(st.sampled_from(list("a./ :&\n\\é🙂")), max_size=8))
@example("x/" * 200)
def test_mlflow_accepts_every_key(name):
    from mlflow.utils.validation import _validate_metric

    key = index.safe_key(f"rate/{name}")
    _validate_metric(key, 0.0, 0, 0)
    assert key != index.safe_key(f"rate/{name}?")


def test_a_run_is_found_by_name_id_or_as_the_baseline_and_only_in_its_project(store, workspace):
    name = "it's \"v1\" OR name LIKE '%"
    old, new = (store.log(refusal_run(name, a=[outcome])) for outcome in (0, 1))
    with pytest.raises(UsageError, match="no baseline yet"):
        store.load("baseline")
    store.mark("baseline", old)
    found = [store.load(reference).run_id for reference in (name, old.run_id, old.run_id[:8], "baseline")]
    assert found == [new.run_id, old.run_id, old.run_id, old.run_id]
    assert [(one.run_id, one.baseline) for one in store.history()] == [(new.run_id, False), (old.run_id, True)]
    for reference in (name, old.run_id, "baseline"):
        with pytest.raises(UsageError, match="The project other has no"):
            Store("other", workspace.path / ".tracker").load(reference)


def test_an_unfinished_run_is_neither_compared_nor_promoted(store, workspace, monkeypatch):
    def full_disk(*arguments):
        raise OSError("No space left on device")

    store.log(refusal_run("v1", a=[0] * 50))
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="No space left"):
        patch.setattr(layout, "write_observations", full_disk)
        store.log(refusal_run("v2", a=[0] * 50))
    workspace.configure()

    for arguments in (["compare", "v1", "v2"], ["compare", "v2", "v1"], ["promote", "v2"]):
        result = workspace.tracker(*arguments)
        assert result.code == 3
        assert "did not finish" in result.err
    assert "unfinished" in workspace.tracker("runs").out


def test_the_store_moves_with_its_folder(store, workspace):
    from mlflow.tracking._tracking_service import utils

    name, run = "café #1, 100%", store.log(refusal_run("v1", a=[0, 1]))
    utils._artifact_repos_cache.clear()  # As in a new process.
    moved = Store("test", shutil.move(workspace.path / ".tracker", workspace.path / name))
    assert moved.load("v1").observations == run.observations
    moved.log(refusal_run("v2", a=[0]))
    assert [path.name for path in workspace.path.iterdir()] == [name]
    with pytest.raises(StoreError, match="Rename the folder"):
        Store("test", workspace.path / "why?")


@pytest.mark.parametrize("uri", ["carrier-pigeon://team:hunter2-hunter2@home", "sqlite+pysqlcipher:///a.db", "TEXT"])
def test_a_store_that_cannot_be_opened_is_named(workspace, monkeypatch, uri):
    text = workspace.write("notes.db", "This is not a database. " * 100)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri.replace("TEXT", f"sqlite:///{text}"))
    result = workspace.tracker("runs")
    assert (result.code, result.err[:16]) == (3, "Error: MLflow at")
    assert "hunter2" not in result.err


def test_a_tracking_server_holds_the_runs(workspace, mlflow_server, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_server)
    for name, label in (("v1", "answered"), ("v2", "refused")):
        file = workspace.write_csv("results.csv", [row | {"label": label} for row in prompts(**{"Q&A": 10})])
        assert workspace.tracker("import", file, "--name", name, "--labels", "label").code == 0
    assert workspace.tracker("promote", "v1").code == 0
    assert workspace.tracker("compare", "baseline", "v2").code == 1
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    assert workspace.tracker("runs", "--json").json["runs"] == []
