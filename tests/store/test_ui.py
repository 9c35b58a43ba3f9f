"""`tracker ui`, MLflow's own pages in Chromium, and a store that is a server."""

import re
import socket
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from model_server import ANSWER, REFUSAL
from playwright.sync_api import expect
from proxy import proxy
from support import prompts, refusal_run
from ui_server import REFUSED

from tracker.store import Store

PATIENCE = 120_000


@pytest.fixture
def mlflow(tracker_ui, page):
    """A page that is checked to have asked no other host."""
    hosts = set()
    page.context.on("request", lambda request: hosts.add(urlsplit(request.url.removeprefix("blob:")).netloc))
    page.set_viewport_size({"width": 1900, "height": 1000})
    page.set_default_timeout(PATIENCE)
    expect.set_options(timeout=PATIENCE)
    yield page
    expect.set_options(timeout=None)
    assert hosts - {""} == {f"127.0.0.1:{tracker_ui.port}"}


def test_one_page_opens_with_named_versions_the_baseline_and_what_moved(tracker_ui, mlflow_server, mlflow):
    mlflow.goto(tracker_ui.links["trend"])
    rows = mlflow.locator(".eval-runs-table-row")
    expect(rows).to_contain_text([re.compile("v5.*Baseline", re.I), "v6", "v4", "v3", "v2", "v1"])
    expect(rows).to_have_count(6)
    expect(mlflow.get_by_text("v6 against v5: regression")).to_contain_text("over_refusal overall went from 7.5% to 50")
    expect(mlflow.locator(".recharts-line")).to_have_count(5)
    expect(mlflow.get_by_role("columnheader").filter(has_text="_")).to_contain_text(
        ["over_refusal", "refusal_rate", "unscored_rate", "over_refusal/billing"]
    )
    chart = mlflow.locator(".recharts-wrapper").bounding_box()
    mlflow.mouse.move(chart["x"] + chart["width"] * 0.95, chart["y"] + 70, steps=5)
    expect(mlflow.locator(".recharts-tooltip-wrapper")).to_contain_text(re.compile(r"v6.*over_refusal : 50%"))

    mlflow.get_by_text("Agent versions").click()
    for name in REFUSED:
        expect(mlflow.get_by_role("link", name=name, exact=True).first).to_be_visible()
    mlflow.get_by_text("Datasets", exact=True).click()
    mlflow.get_by_role("link", name="s (d)").click()
    expect(mlflow.get_by_text('{"prompt":"travel ').first).to_be_visible()

    assert tracker_ui.opened.read_text().split() == [tracker_ui.links["trend"]]
    assert mlflow.request.get(f"{mlflow_server}/ajax-api/3.0/mlflow/ui-telemetry").json()["disable_ui_telemetry"]


def test_side_by_side_pairs_the_replies_and_names_only_the_settings_that_differ(tracker_ui, mlflow):
    mlflow.goto(tracker_ui.links["newest"])
    expect(mlflow.get_by_text("What differs")).to_contain_text("What differs: top_p 0.15 → 1.0. ")
    link = mlflow.get_by_role("link", name="side by side").evaluate("link => link.href")
    assert link == tracker_ui.links["side_by_side"]

    mlflow.goto(link)
    expect(mlflow.get_by_text("Largest changes")).to_contain_text("no over_refusal -")
    mlflow.get_by_role("tab", name="Details").click()
    expect(mlflow.get_by_text("20 comparison rows")).to_be_visible()
    expect(mlflow.get_by_role("row").filter(has_text="billing 10").first).to_contain_text("answered")
    expect(mlflow.get_by_text("refused", exact=True)).to_have_count(23)


def test_the_links_of_a_report_work_inside_mlflow(tracker_ui, mlflow):
    mlflow.goto(tracker_ui.links["newest"])
    mlflow.goto(mlflow.get_by_role("link", name="report", exact=True).evaluate("link => link.href"))
    report = mlflow.frame_locator("iframe")
    expect(report.locator("h1")).to_contain_text("Regression")
    expect(report.locator("#cases h2")).not_to_be_in_viewport()
    report.get_by_role("navigation").get_by_role("link", name="Cases").click()
    expect(report.locator("#cases h2")).to_be_in_viewport(timeout=20_000)

    mlflow.get_by_text("replies.json").first.click()
    mlflow.get_by_text("billing-0", exact=True).wait_for()


def test_an_empty_project_and_a_taken_port_are_named(workspace):
    workspace.configure()
    result = workspace.tracker("ui")
    assert (result.code, "has no runs yet" in result.err) == (2, True)
    Store("test", workspace.path / ".tracker").add_run(refusal_run("v1", a=[0]))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = workspace.tracker("ui", "--port", taken.getsockname()[1])
    assert (result.code, "already in use). Choose another with --port" in result.err) == (2, True)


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
    assert len(client.search_traces(locations=[store.runs.experiment_id], run_id=newest)) == 10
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
        return (404, b"No such page") if is_registry else forward()

    with proxy(mlflow_server, answer) as address:
        yield address


def test_a_server_with_no_registry_still_takes_runs(workspace, bot, without_registry, monkeypatch, caplog):
    bot("no-registry")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", without_registry)
    assert workspace.tracker("run", "--name", "v1", "--set", "target.system_prompt=Help.").code == 0
    assert workspace.tracker("promote", "v1").code == 0
    assert "The prompt was not added" in caplog.text
    assert workspace.tracker("show", "v1", "--json").json["version"]["system_prompt"] == "Help."
