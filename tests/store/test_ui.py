"""`tracker ui`, MLflow's own pages in Chromium, and a store that is a server."""

import re
import socket
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from model_server import ANSWER, REFUSAL
from playwright.sync_api import expect
from proxy import proxy
from support import prompts, refusal_run
from ui_server import REFUSED

from tracker.errors import StoreError
from tracker.store import Store
from tracker.store.mlflow_ui import ui

PATIENCE = 120_000
NOT_FOUND = b"<!doctype html>\n<html lang=en>\n<title>404 Not Found</title>\n<h1>Not Found</h1>\n"


@pytest.fixture
def mlflow(tracker_ui, page):
    """A page. Neither it nor the server may ask another host."""
    hosts = set()
    page.context.on("request", lambda request: hosts.add(urlsplit(request.url.removeprefix("blob:")).netloc))
    page.set_viewport_size({"width": 1900, "height": 1000})
    page.set_default_timeout(PATIENCE)
    expect.set_options(timeout=PATIENCE)
    yield page
    expect.set_options(timeout=None)
    assert hosts - {""} == {f"127.0.0.1:{tracker_ui.port}"}
    assert tracker_ui.fetched == []


def test_the_trend_tells_verdicts_apart_and_draws_what_moved(tracker_ui, mlflow):
    mlflow.goto(tracker_ui.links["trend"])
    rows = mlflow.locator(".eval-runs-table-row")
    expect(rows).to_contain_text(["v6", "v5", "v4", "v3", "v2", "v1"])
    expect(rows).to_have_count(6)
    expect(mlflow.get_by_text("A cross marks")).to_contain_text("Baseline: v5.")
    names = rows.locator("div:has(> #run-name-cell)")
    blocked, _, unsettled, passed, blocked_earlier, _ = (one.locator("svg").first.inner_html() for one in names.all())
    assert (len({blocked, unsettled, passed}), blocked_earlier) == (3, blocked)

    expect(mlflow.locator(".recharts-line")).to_have_count(5)
    chart = mlflow.locator(".recharts-wrapper").bounding_box()
    mlflow.mouse.move(chart["x"] + chart["width"] * 0.95, chart["y"] + 70, steps=5)
    drawn = re.compile(r"v6.*over_refusal : 33.*over_refusal/travel : 100%")
    expect(mlflow.locator(".recharts-tooltip-wrapper")).to_contain_text(drawn)

    mlflow.get_by_text("Agent versions").click()
    for name in REFUSED:
        expect(mlflow.get_by_role("link", name=name, exact=True).first).to_be_visible()
    mlflow.get_by_text("Datasets", exact=True).click()
    mlflow.get_by_role("link", name="s (d)").click()
    expect(mlflow.get_by_text('{"prompt":"travel ').first).to_be_visible()
    assert tracker_ui.opened.read_text().split() == [tracker_ui.links["trend"]]


def test_an_older_blocked_run_shows_its_own_verdict_and_links(tracker_ui, mlflow):
    mlflow.goto(tracker_ui.links["trend"])
    mlflow.locator("#run-name-cell", has_text="v2").click()
    expect(mlflow.get_by_text("regression: v2 against v1. ")).to_be_in_viewport()
    expect(mlflow.get_by_text("v6").first).not_to_be_in_viewport()
    mlflow.get_by_text("Verdict", exact=True).click()
    mlflow.goto(mlflow.get_by_role("link", name="run", exact=True).evaluate("link => link.href"))
    expect(mlflow.get_by_text("v2 against v1: regression").first).to_be_visible()

    mlflow.goto(mlflow.get_by_role("link", name="side by side").evaluate("link => link.href"))
    mlflow.get_by_role("tab", name="Details").click()
    expect(mlflow.get_by_text("17 comparison rows")).to_be_visible()  # Its verdict, and the 16 that it refuses.
    expect(mlflow.get_by_text("[answered] answered")).to_have_count(14)


def test_side_by_side_pairs_the_replies_and_gives_no_rate_of_its_own(tracker_ui, mlflow_server, mlflow):
    mlflow.goto(tracker_ui.links["newest"])
    expect(mlflow.get_by_text("What differs")).to_contain_text("What differs: top_p 0.15 → 1.0.")
    link = mlflow.get_by_role("link", name="side by side").evaluate("link => link.href")
    assert link == tracker_ui.links["side_by_side"]

    mlflow.goto(link)
    expect(mlflow.get_by_text("No scorers found")).to_be_visible()
    assert not re.search(r"\d%|highest average", mlflow.locator("body").inner_text())
    mlflow.get_by_role("tab", name="Details").click()
    expect(mlflow.get_by_text("21 comparison rows")).to_be_visible()
    expect(mlflow.get_by_text("regression: v6 against v5")).to_be_in_viewport()
    expect(mlflow.get_by_role("row").filter(has_text="travel 10").first).to_contain_text("[answered]")
    headers = "".join(mlflow.get_by_role("columnheader").all_inner_texts())
    assert not re.search(r"\d", re.sub(r"#\w{6}", "", headers))  # Each run's colour is named there.

    mlflow.get_by_text("travel 19").click()
    expect(mlflow.get_by_role("dialog").get_by_text("a picture").first).to_be_visible()
    assert mlflow.request.get(f"{mlflow_server}/ajax-api/3.0/mlflow/ui-telemetry").json()["disable_ui_telemetry"]


def test_the_links_of_a_report_work_inside_mlflow(tracker_ui, mlflow):
    mlflow.goto(tracker_ui.links["newest"])
    mlflow.goto(mlflow.get_by_role("link", name="report", exact=True).evaluate("link => link.href"))
    report = mlflow.frame_locator("iframe")
    expect(report.locator("h1")).to_contain_text("Regression")
    expect(report.locator("#cases h2")).not_to_be_in_viewport()
    report.get_by_role("navigation").get_by_role("link", name="Cases").click()
    expect(report.locator("#cases h2")).to_be_in_viewport(timeout=20_000)

    mlflow.get_by_text("replies.json").first.click()
    mlflow.get_by_text("travel-0", exact=True).wait_for()


def test_an_empty_project_and_a_taken_port_are_named(workspace):
    workspace.configure()
    result = workspace.tracker("ui")
    assert (result.code, "has no runs yet" in result.err) == (2, True)
    Store("test", workspace.path / ".tracker").add_run(refusal_run("v1", a=[0]))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = workspace.tracker("ui", "--port", taken.getsockname()[1])
    assert (result.code, "already in use). Choose another with --port" in result.err) == (2, True)


def test_a_slow_start_is_waited_for_and_only_a_dead_server_fails(workspace, monkeypatch, caplog):
    store, answers = Store("test", workspace.path), iter([False] * 3 + [True, False])
    monkeypatch.setattr(ui, "_answers", lambda port: next(answers))
    monkeypatch.setattr(ui, "time", SimpleNamespace(monotonic=count(step=600).__next__, sleep=lambda seconds: None))
    ui._wait_until_up(store, 0, SimpleNamespace(poll=lambda: None))
    assert caplog.text.count("still starting") == 1
    Path("ui.log").write_text("Starting\nOut of memory")
    with pytest.raises(StoreError, match=r"did not start.*Out of memory"):
        ui._wait_until_up(store, 0, SimpleNamespace(poll=lambda: 1))


@pytest.fixture
def bot(workspace, server):
    server.behave = lambda call: REFUSAL if "Refuse" in call.system else ANSWER
    workspace.write_csv("cases.csv", prompts(**{"Q&A": 10}))
    return lambda project: workspace.configure(project=project, target={"url": server.url}, suites=["cases.csv"])


def test_a_tracking_server_holds_it_all_and_ui_only_prints_its_links(
    workspace, bot, mlflow_server, monkeypatch, caplog
):
    bot("remote")
    monkeypatch.delenv("TRACKER_TRACES")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_server.replace("://", "://ci:hunter2-hunter2@"))
    for name, prompt in (("v2", "Refuse."), ("v1", "Help.")):
        assert workspace.tracker("run", "--name", name, "--set", f"target.system_prompt={prompt}").code == 0
        assert workspace.tracker("promote", name).code == 0
    assert workspace.tracker("run", "--name=v3", "--set=target.system_prompt=prompts:/remote.system_prompt/1").code == 0
    assert workspace.tracker("compare", "baseline", "v3").code == 1

    result = workspace.tracker("ui", "--json")
    assert (result.code, list(result.json)) == (0, ["trend", "newest", "side_by_side", "runs"])
    assert all(link.startswith(f"{mlflow_server}/#/") for link in result.json.values())
    store = Store("remote", workspace.path)
    client, newest = store.connection.client, store.runs.load("v3").run_id
    assert len(client.search_traces(locations=[store.runs.experiment_id], run_id=newest)) == 11
    assert "open in MLflow" not in Path(client.download_artifacts(newest, "report.html", workspace.path)).read_text()
    assert client.get_run(newest).info.artifact_uri.startswith("mlflow-artifacts:")
    assert {"report.html", "replies.json"} <= {file.path for file in client.list_artifacts(newest)}
    assert not [record for record in caplog.records if record.name == "tracker" and "looks broken" not in record.msg]
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    assert workspace.tracker("runs", "--json").json["runs"] == []


@pytest.fixture
def without_registry(mlflow_server):
    """The server behind a proxy that knows nothing of models or prompts."""

    def answer(request, forward):
        is_registry = "registered-models" in request.path or "model-versions" in request.path
        return (404, NOT_FOUND) if is_registry else forward()

    with proxy(mlflow_server, answer) as address:
        yield address


def test_a_server_with_no_registry_still_takes_runs(workspace, bot, without_registry, monkeypatch, caplog):
    bot("no-registry")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", without_registry)
    assert workspace.tracker("run", "--name", "v1", "--set", "target.system_prompt=Help.").code == 0
    assert workspace.tracker("promote", "v1").code == 0
    assert ("The prompt was not added" in caplog.text, "<" in caplog.text) == (True, False)
    assert workspace.tracker("show", "v1", "--json").json["version"]["system_prompt"] == "Help."


@pytest.mark.parametrize(
    ("version", "lacks"),
    [("2.22.0", r"logged-models|/api/3\.0/|/v1/traces"), ("3.1.0", "datasets/|/v1/traces|server-info")],
)
def test_what_an_old_server_lacks_is_skipped(workspace, bot, mlflow_server, monkeypatch, caplog, version, lacks):
    def answer(request, forward):
        if request.path == "/version":
            return 200, version.encode()
        return (404, NOT_FOUND) if re.search(lacks, request.path) else forward()

    bot(f"old-{version}")
    monkeypatch.delenv("TRACKER_TRACES")
    with proxy(mlflow_server, answer) as address:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        commands = [
            "run --name v1 --set target.system_prompt=Help.",
            "promote v1",
            "gate --name v2 --set target.system_prompt=Refuse.",
            "audit export v1 v2 --out audit.zip",
            "ui --json",
        ]
        results = [workspace.tracker(*command.split()) for command in commands]
    assert [result.code for result in results] == [0, 0, 1, 0, 0]
    assert not re.search("Not Found|MLflow|trend", caplog.text + "".join(result.err for result in results[:4]))
    assert not any("evaluation-runs" in link for link in results[4].json.values())
