"""A store that cannot be used gives one line with the cause and what to do, before any call."""

import ctypes
import os
import shutil
import sqlite3
import uuid
from contextlib import closing
from pathlib import Path

import pytest
from model_server import ANSWER, REFUSAL
from proxy import proxy
from support import prompts

from tracker.project import Project

pytestmark = pytest.mark.new_store

NEW = "--set=target.system_prompt=New"


@pytest.fixture
def unprivileged():
    """Root ignores a file's permissions, unless this thread sets its Linux capabilities aside."""
    if os.geteuid() != 0:
        yield
        return
    libc, header, sets = ctypes.CDLL(None), (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert libc.capget(header, sets) == 0
    effective, sets[0] = sets[0], 0
    assert libc.capset(header, sets) == 0
    yield
    sets[0] = effective
    libc.capset(header, sets)


@pytest.fixture
def project(configured):
    return configured(prompts(billing=8), {"version": "1"})


def error_of(project, *arguments):
    result = project.tracker(*arguments)
    assert (result.code, result.err.count("\n"), result.err[:7]) == (3, 1, "Error: "), result.err
    return result.err


def drop(table):
    with closing(sqlite3.connect(".tracker/mlflow.db")) as database:
        database.execute(f"DROP TABLE {table}")


def replace_with_a_file(folder):
    shutil.rmtree(folder, ignore_errors=True)
    Path(folder).touch()


@pytest.mark.parametrize(
    ("damage", "advice"),
    [
        (lambda: os.truncate(".tracker/mlflow.db", 50_000), "Restore it"),
        (lambda: Path(".tracker/mlflow.db").write_text("garbage " * 999), "Restore it"),
        (lambda: drop("tags"), "no such table: tags"),
        (lambda: drop("latest_metrics"), "no such table: latest_metrics"),
        (lambda: Path(".tracker/mlflow.db").chmod(0o444), "Give this user"),
        (lambda: Path(".tracker").chmod(0o555), "Give this user"),
        (lambda: Path(".tracker/artifacts").mkdir(0o555), "Give this user"),
        (lambda: replace_with_a_file(".tracker"), "Move away the file"),
        (lambda: replace_with_a_file(".tracker/artifacts"), "Move away the file"),
    ],
)
def test_a_local_store_is_tried_before_the_first_call(project, server, unprivileged, damage, advice):
    damage()
    for command in ("run", "gate", "promote"):
        assert advice in error_of(project, command)
    assert server.calls == []


@pytest.mark.slow
def test_each_damaged_or_missing_artifact_is_named(project, server):
    project.tracker("promote")
    server.behave = lambda call: REFUSAL if call.system else ANSWER
    run_id = project.tracker("gate", NEW, "--name", "v2", "--json").json["candidate"]["run_id"]
    project.tracker("promote", "v2", "--reason", "Accepted")
    folder = Path(".tracker/artifacts", run_id, "artifacts")
    export = ["audit", "export", "--last-promotion", "--out", "a.zip"]

    readers = {
        "record": ["show", "v2"],
        "rechecks": export,
        "comparisons": ["promote", "v2"],
        "promotions": export,
    }
    paths = [(part, path) for part in readers for path in (folder / part).rglob("*.*")]
    assert len(paths) == 7
    for part, path in paths:
        whole = path.read_bytes()
        for content in (whole[: len(whole) // 2], b"[]" * (path.suffix == ".json"), None):
            path.unlink() if content is None else path.write_bytes(content)
            said = error_of(project, *readers[part])
            assert "The run v2 cannot be read" in said and f"/{part}" in said
        path.write_bytes(whole)
    assert project.tracker(*export).code == 0

    os.truncate(".tracker/mlflow.db", 0)
    assert "Restore it" in error_of(project, "runs")


@pytest.mark.parametrize("refused", ["mlflow-artifacts", "set-experiment-tag"])
def test_a_server_that_refuses_writes_costs_no_call(project, server, mlflow_server, monkeypatch, refused):
    def answer(request, forward):
        is_refused = is_read_only and request.command != "GET" and refused in request.path
        return (403, b"Permission denied") if is_refused else forward()

    is_read_only = False
    project.configure(project=uuid.uuid4().hex, target={"url": server.url}, suites=["cases.csv"])
    with proxy(mlflow_server, answer) as address:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        assert project.tracker("promote").code == 0
        is_read_only, server.calls = True, []
        for command in ("gate", "promote", "monitor"):
            assert "for write access" in error_of(project, command)
        assert (server.calls, project.tracker("show", "baseline").code) == ([], 0)
        assert project.tracker("run").code == 3

        store = Project().store
        assert len(store.connection.client.search_runs([store.runs.experiment_id], run_view_type=3)) == 1


def test_the_check_leaves_no_file_behind(project):
    Project().store.check_writable()
    assert list(Path(".tracker/artifacts").iterdir()) == []
