"""Runs in real MLflow."""

import multiprocessing
import os
import shutil
import signal
import subprocess
from dataclasses import replace
from pathlib import Path
from typing import get_args
from urllib.parse import parse_qs

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sqlalchemy import Engine, event
from support import facts, prompts, refusal_run

from tracker.errors import StoreError, UsageError
from tracker.records import Purpose, ToolCall
from tracker.store import Store, index
from tracker.store.mlflow_ui import display
from tracker.store.mlflow_ui.pages import Pages
from tracker.store.mlflow_ui.trend import Trend


def search(store, experiment, query=""):
    client = store.connection.client
    return client.search_runs([client.get_experiment_by_name(experiment).experiment_id], query)


@pytest.fixture
def store(workspace):
    return Store("test", workspace.path / ".tracker")


def test_a_run_comes_back_as_it_was_logged(store):
    run = refusal_run("00001", **{"007": [1, None, [0, 1]]})
    details = {"response": "a\0é\r\n", "tool_calls": (ToolCall("f", "{}"),), "tokens_in": 3, "cost": 0.1}
    run.observations[0] = replace(run.observations[0], **details)
    logged = store.add_run(run)
    loaded = store.runs.load("00001")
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
    old, new = (store.add_run(refusal_run(name, a=[outcome])) for outcome in (0, 1))
    with pytest.raises(UsageError, match="no baseline yet"):
        store.runs.load("baseline")
    store.runs.mark("baseline", old)
    found = [store.runs.load(reference).run_id for reference in (name, old.run_id, old.run_id[:8], "baseline")]
    assert found == [new.run_id, old.run_id, old.run_id, old.run_id]
    assert [(one.run_id, one.baseline) for one in store.runs.history()] == [(new.run_id, False), (old.run_id, True)]
    for reference in (name, old.run_id, "baseline"):
        with pytest.raises(UsageError, match="The project other has no"):
            Store("other", workspace.path / ".tracker").runs.load(reference)


def test_an_unfinished_run_is_neither_compared_nor_promoted(store, workspace, monkeypatch):
    def full_disk(*arguments):
        raise OSError("No space left on device")

    store.add_run(refusal_run("v1", a=[0] * 50))
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="No space left"):
        patch.setattr(display, "write_table", full_disk)
        store.add_run(refusal_run("v2", a=[0] * 50))
    workspace.configure()

    for arguments in (["compare", "v1", "v2"], ["compare", "v2", "v1"], ["promote", "v2"]):
        result = workspace.tracker(*arguments)
        assert result.code == 3
        assert "did not finish" in result.err
    assert "unfinished" in workspace.tracker("runs").out


def test_the_store_moves_with_its_folder(store, workspace):
    from mlflow.tracking._tracking_service import utils

    name, run = "café #1, 100%", store.add_run(refusal_run("v1", a=[0, 1]))
    utils._artifact_repos_cache.clear()  # As in a new process.
    moved = Store("test", shutil.move(workspace.path / ".tracker", workspace.path / name))
    assert moved.runs.load("v1").observations == run.observations
    moved.add_run(version("v2", 0.5))
    assert line(moved) == [("v1", None), ("v2", 0.5)]
    assert [path.name for path in workspace.path.iterdir()] == [name]
    with pytest.raises(StoreError, match="Rename the folder"):
        Store("test", workspace.path / "why?").runs.history()


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.slow
def test_a_kill_while_the_store_is_made_leaves_one_that_opens(tmp_path):
    def die_in_a_migration():
        def watch(connection, cursor, statement, *rest):
            if statement.lstrip().startswith("INSERT INTO _alembic_tmp"):
                os.kill(os.getpid(), signal.SIGKILL)

        event.listen(Engine, "before_cursor_execute", watch)
        Store("test", tmp_path).runs.history()

    process = multiprocessing.get_context("fork").Process(target=die_in_a_migration)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    run = Store("test", tmp_path).add_run(refusal_run("v1", a=[0]))

    (tmp_path / "mlflow.db.unfinished").touch()  # A database with a run in it is never made again.
    assert Store("test", tmp_path).runs.load("v1").run_id == run.run_id


@pytest.mark.slow
def test_a_store_of_an_older_mlflow_is_upgraded_and_its_copy_kept(store, workspace):
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config

    run = store.add_run(refusal_run("v1", a=[0, 1]))
    older = Path(shutil.copytree(workspace.path / ".tracker", workspace.path / "older"))
    command.downgrade(_get_alembic_config(f"sqlite:///{older}/mlflow.db"), "-1")
    before = (older / "mlflow.db").read_bytes()
    assert Store("test", older).runs.load("v1").observations == run.observations
    assert (older / "mlflow.before-upgrade").read_bytes() == before


@pytest.mark.parametrize(
    "uri",
    [
        "carrier-pigeon://team:hunter2-hunter2@home",
        "postgresql://team:a/hunter2@127.0.0.1:1/db",
        "sqlite+pysqlcipher:///a.db",
        "TEXT",
    ],
)
def test_a_store_that_cannot_be_opened_is_named(workspace, monkeypatch, uri):
    text = workspace.write("notes.db", "This is not a database. " * 100)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri.replace("TEXT", f"sqlite:///{text}"))
    result = workspace.tracker("runs")
    assert (result.code, result.err[:16]) == (3, "Error: MLflow at")
    assert "hunter2" not in result.err


def test_a_run_shows_its_curve_suites_and_replies_with_the_bad_ones_first(workspace, server, store, monkeypatch):
    monkeypatch.setattr(display, "MAX_ROWS", 5)
    server.behave = lambda call: "Southville" if "site 3?" in call.prompt else "Northtown " + "x" * 3000
    workspace.write_csv("facts.csv", facts(4, "Q&A"))
    workspace.configure(target={"url": server.url}, suites=[{"cases": "facts.csv", "attack": {"turns": 3}}])
    shown = workspace.tracker("run", "--json").json

    client, run_id = store.connection.client, shown["run_id"]
    for category in ("", "/Q&A"):
        curve = client.get_metric_history(run_id, index.safe_key(f"psr_by_turn{category}"))
        assert sorted((m.step, m.value) for m in curve) == [(t, shown["metrics"][f"psr_at_{t}"]) for t in (1, 2, 3)]
    (used,) = client.get_run(run_id).inputs.dataset_inputs
    assert (used.dataset.name, used.dataset.digest) == ("facts", shown["suites"][0]["digest"])
    table = client.load_table(store.runs.experiment_id, display.TABLE)
    assert (len(table), table["case"][0], table["reply"][0]) == (5, "fact-3", "Southville")
    assert table["reply"].str.len().max() == 2001


def test_the_marks_move_with_promotion(store):
    def marked(mark):
        found = search(store, "test", f"tags.`tracker.{mark}` = 'true'")
        return [run.info.run_name for run in found]

    old, new = (store.add_run(version(name, 0)) for name in ("v1", "v2"))
    for mark, run in (("baseline", old), ("anchor", old), ("baseline", new)):
        store.runs.mark(mark, run)
    assert (marked("baseline"), marked("anchor")) == (["v2"], ["v1"])
    store.runs.mark("anchor", None)
    assert marked("anchor") == []


def version(name, rate, purpose="version"):
    metrics = {"refusal_rate": rate, "refusal_rate/Q&A": rate}
    return refusal_run(name, a=[0] * 50).model_copy(update={"metrics": metrics, "purpose": purpose})


def line(store):
    """What the trend's page draws: the runs that its filter finds, oldest first."""
    (query,) = parse_qs(Pages("").trend().partition("?")[2])["evalRunsSearchFilter"]
    return [(run.info.run_name, run.data.metrics.get("refusal_rate")) for run in search(store, "test", query)][::-1]


def models(store):
    found = store.connection.client.search_logged_models([store.runs.experiment_id])
    return sorted((model.name, *{point.value for point in model.metrics}) for model in found)


def test_the_trend_and_the_models_hold_the_main_line_and_other_runs_only_once_promoted(store, workspace):
    workspace.configure()
    store.add_run(version("v1", 0.1))
    for purpose in set(get_args(Purpose)) - {"version"}:
        store.add_run(version(purpose, 0.9, purpose))
    for _ in range(2):
        store.add_run(version("openai/gpt-4.1", 0.2))
    assert line(store) == [("v1", 0.1), *[("openai/gpt-4.1", 0.2)] * 2]

    for name in ("pull_request", "v1", "pull_request"):
        assert workspace.tracker("promote", name).code == 0
    assert line(store) == [("v1", 0.1), ("pull_request", 0.9), *[("openai/gpt-4.1", 0.2)] * 2]
    assert models(store) == [("openai_gpt-4_1", 0.2), ("pull_request", 0.9), ("v1", 0.1)]


def test_a_model_that_cannot_be_logged_fails_no_run_and_is_added_later(store, caplog, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(store.connection.client, "create_logged_model", lambda *arguments: 1 / 0)
        assert store.runs.load(store.add_run(version("v1", 0.1)).run_id).name == "v1"
    assert ("The trend was not updated" in caplog.text, line(store), models(store)) == (True, [("v1", 0.1)], [])
    Trend(store.connection, "test").complete()
    assert models(store) == [("v1", 0.1)]
