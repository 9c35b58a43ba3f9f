"""A real MLflow server, behind a proxy that fails."""

import http.client
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from repository import obedient
from support import prompts

from tracker.workflows.project import Project


class Relay(BaseHTTPRequestHandler):
    def relay(self):
        proxy, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, reply = 503, b"down"
        if not proxy.is_down:
            far = http.client.HTTPConnection(proxy.upstream)
            far.request(self.command, self.path, body, dict(self.headers))
            response = far.getresponse()
            answer = response.status, response.read()
            far.close()
            proxy.is_down = bool(proxy.fails_after) and proxy.fails_after in self.path
            status, reply = (status, reply) if proxy.is_down else answer
        self.send_response(status)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

    def log_message(self, *arguments):
        pass


@pytest.fixture
def mlflow(mlflow_server, monkeypatch):
    """Set `is_down`; or `fails_after`, a part of the path of a request that is carried out and never answered."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.upstream, proxy.is_down, proxy.fails_after = mlflow_server.removeprefix("http://"), False, None
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{proxy.server_port}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        yield proxy
        proxy.shutdown()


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
    assert [run.finished for run in store.history()] == [True] * runs
    candidate = store.load(result.json["candidate"]["name"])
    (stored,) = store.comparisons.of(candidate.run_id)
    assert "pending" not in stored.model_dump_json()
    assert (stored.verdict, candidate.run_id in stored.links["candidate"]) == ("regression", True)
    again = project.tracker("compare", stored.baseline.run_id, candidate.run_id, "--json").json
    assert [again[key] for key in ("checks", "recheck")] == [result.json[key] for key in ("checks", "recheck")]
    assert not list(project.path.glob(".tracker/outbox-*/*/*.parcel"))


def test_the_verdict_keeps_its_anchor_and_its_reports(project, server, mlflow):
    project.tracker("promote", "--anchor")
    project.change("Refuse billing.")
    project.tracker("promote")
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
    assert project.tracker("run", "--no-cache").code == 3
    mlflow.is_down, mlflow.fails_after = False, None
    assert (project.tracker("run", "--no-cache").code, len(server.calls)) == (0, 16)
