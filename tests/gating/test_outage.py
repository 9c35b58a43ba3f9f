"""A real MLflow server, behind a proxy that fails."""

import os
import socket
import uuid
from importlib import import_module
from types import SimpleNamespace

import pytest
from proxy import proxy
from repository import obedient
from support import prompts

from tracker.project import Project


@pytest.fixture
def mlflow(mlflow_server, monkeypatch):
    """Set `is_down`; or `fails_after`, a part of the path of a request that is carried out and never answered."""
    state = SimpleNamespace(is_down=False, fails_after=None)

    def answer(request, forward):
        if not state.is_down:
            reply = forward()
            state.is_down = bool(state.fails_after) and state.fails_after in request.path
            if not state.is_down:
                return reply
        return 503, b"down"

    with proxy(mlflow_server, answer) as address:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        yield state


@pytest.fixture
def project(repository, server, mlflow):
    server.behave = obedient
    repository.start({"url": server.url, "version": "1"}, prompts(billing=8, travel=8), project=uuid.uuid4().hex)
    return repository


def fail_at_the_first_call(server, mlflow):
    server.behave = lambda call: setattr(mlflow, "is_down", True) or obedient(call)


def assert_pending(result):
    assert (result.code, result.json.get("verdict")) == (1, "regression"), result.err
    assert "upload is pending" in result.json["warnings"][0]
    assert result.json["recheck"]["confirmed"] == 8


def assert_uploaded_once(project, result, runs):
    store = Project().store
    assert [run.finished for run in store.runs.history()] == [True] * runs
    candidate = store.runs.load(result.json["candidate"]["name"])
    (stored,) = store.comparisons.of(candidate.run_id)
    assert "pending" not in stored.model_dump_json()
    assert (stored.verdict, candidate.run_id in stored.links["candidate"]) == ("regression", True)
    as_reported = [result.json[side]["run_id"] for side in ("baseline", "candidate")]
    again = project.tracker("compare", *as_reported, "--json").json
    assert [again[key] for key in ("checks", "recheck")] == [result.json[key] for key in ("checks", "recheck")]
    assert not list(project.path.glob(".tracker/outbox-*/*/*.parcel"))


def test_the_verdict_keeps_its_anchor_and_its_reports(project, server, mlflow):
    project.tracker("promote", "--anchor")
    project.change("Refuse billing.")
    project.tracker("promote", "--reason", "Deliberate")
    project.change("Refuse billing, politely.")
    fail_at_the_first_call(server, mlflow)
    result = project.tracker("gate", "--json", "--out", "out")
    assert (result.code, result.json["anchor"]["recheck"]["confirmed"]) == (1, 8)
    assert "upload is pending" in (project.path / "out" / "report.md").read_text()
    assert "billing 7" in (project.path / "out" / "report.html").read_text()
    assert project.tracker("runs").code == 3
    mlflow.is_down = False
    assert_uploaded_once(project, result, runs=3)


def test_an_upload_that_is_cut_off_again_and_again_stores_each_thing_once(project, server, mlflow):
    project.change("Refuse billing.")
    fail_at_the_first_call(server, mlflow)
    assert_pending(result := project.gate("--out", "out"))
    for mlflow.fails_after in ("runs/create", "runs/update", "baseline.parquet", "comparisons/"):
        mlflow.is_down = False
        assert project.tracker("runs").code == 3
    mlflow.is_down, mlflow.fails_after, server.calls = False, None, []
    assert_uploaded_once(project, result, runs=2)
    assert (project.gate().code, server.calls) == (1, [])


def test_a_run_that_was_stored_with_no_word_back_is_not_stored_again(project, mlflow):
    project.tracker("promote")
    project.change("Refuse billing.")
    mlflow.fails_after = "runs/update"
    assert_pending(result := project.tracker("gate", "--json"))
    mlflow.is_down, mlflow.fails_after = False, None
    assert_uploaded_once(project, result, runs=2)


def test_a_run_exits_3_and_the_same_command_stores_it(project, server, mlflow):
    mlflow.is_down = True
    assert (project.gate("--set=target.version=2").code, server.calls) == (3, [])
    mlflow.is_down, mlflow.fails_after = False, "runs/create"
    stopped = project.tracker("run", "--no-cache")
    assert (stopped.code, "replies so far are kept" in stopped.err) == (3, True)
    mlflow.is_down, mlflow.fails_after = False, None
    assert (project.tracker("run", "--no-cache").code, len(server.calls)) == (0, 16)


@pytest.mark.parametrize(("listens", "cause"), [(True, "timed out"), (False, "Connection refused")])
def test_a_server_that_hangs_or_is_gone_is_named_in_few_words(workspace, monkeypatch, listens, cause):
    import_module("tracker.store")
    assert os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"] == "20"  # MLflow's own is 120.
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
        result = workspace.tracker("runs")
    assert (result.code, cause in result.err, len(result.err) < 100) == (3, True, True)
