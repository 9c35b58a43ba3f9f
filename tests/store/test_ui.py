"""`tracker ui`, MLflow's own pages in Chromium, and a store that is a server."""

import socket
from urllib.parse import urlsplit

import pytest
from model_server import ANSWER, REFUSAL
from playwright.sync_api import expect
from proxy import proxy
from support import prompts, refusal_run
from ui_server import REFUSED

from tracker.store import Store

PATIENCE = 120_000


def test_the_links_show_the_trend_the_newest_run_and_two_versions(tracker_ui, mlflow_server, page):
    links, hosts = tracker_ui.links, set()
    page.context.on("request", lambda request: hosts.add(urlsplit(request.url.removeprefix("blob:")).netloc))
    page.set_default_timeout(PATIENCE)

    page.goto(links["trend"])
    cards = page.get_by_test_id("experiment-view-compare-runs-card")
    for card, title, cases in ((cards.nth(0), "over_refusal", 40), (cards.nth(1), "billing", 20)):
        card.scroll_into_view_if_needed()
        path = card.locator(".js-line").first.get_attribute("d")
        assert card.inner_text().startswith(title)
        assert (path.count("M"), path.count("L")) == (1, 5)  # One stroke through six points.
        drawn = card.locator(".js-plotly-plot").evaluate("plot => plot.data[0]")
        assert (drawn["x"], drawn["y"]) == ([1, 2, 3, 4, 5, 6], [refused / cases for refused in REFUSED.values()])

    page.goto(links["side_by_side"])
    expect(page.get_by_role("row").filter(has_text="Run Name")).to_contain_text("v5v6", timeout=PATIENCE)

    page.goto(links["newest"])
    page.get_by_text("regression", exact=False).first.wait_for()
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("replies.json").first.click()
    page.get_by_text("billing-0", exact=True).wait_for()
    page.get_by_text("report.html").first.click()
    expect(page.frame_locator("iframe").locator("h1")).to_contain_text("Regression", timeout=PATIENCE)

    assert hosts - {""} == {f"127.0.0.1:{tracker_ui.port}"}
    assert tracker_ui.opened.read_text().split() == [links[name] for name in ("side_by_side", "newest", "trend")]
    assert page.request.get(f"{mlflow_server}/ajax-api/3.0/mlflow/ui-telemetry").json()["disable_ui_telemetry"]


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
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_server.replace("://", "://ci:hunter2-hunter2@"))
    for name, prompt in (("v1", "Help."), ("v2", "Refuse."), ("v3", "prompts:/remote.system_prompt/2")):
        assert workspace.tracker("run", "--name", name, "--set", f"target.system_prompt={prompt}").code == 0
    assert workspace.tracker("promote", "v1").code == 0
    assert workspace.tracker("compare", "baseline", "v3").code == 1

    result = workspace.tracker("ui", "--json")
    assert (result.code, list(result.json)) == (0, ["trend", "newest", "side_by_side", "runs"])
    assert all(link.startswith(f"{mlflow_server}/#/") for link in result.json.values())
    store = Store("remote", workspace.path)
    client, newest = store.connection.client, store.runs.load("v3").run_id
    trend = client.get_metric_history(result.json["trend"].split("/")[-2], "1. Overall/over_refusal")
    assert sorted((point.step, point.value) for point in trend) == [(1, 0), (2, 1), (3, 1)]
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
    assert "The prompt was not linked" in caplog.text
    assert workspace.tracker("show", "v1", "--json").json["version"]["system_prompt"] == "Help."
