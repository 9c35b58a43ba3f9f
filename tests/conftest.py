import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # As the command does. NumPy reads it as it is imported.

import atexit
import gc
import shutil
import socket
from pathlib import Path

import databases
import pytest
from filelock import FileLock
from github_server import GitHubServer
from hypothesis import settings
from model_server import ModelServer
from repository import Repository
from support import Workspace
from ui_server import UiServer

from tracker import secrets
from tracker.models import model
from tracker.workers.server import GC_THRESHOLD

gc.set_threshold(*GC_THRESHOLD)  # Or collecting among the libraries' objects takes minutes.
atexit.register(gc.freeze)
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a costly fixture go to one xdist worker: those of a file, and all that need MLflow's server."""
    for item in items:
        needs_server = "tracker_ui" in item.fixturenames
        if needs_server or "browser" in item.fixturenames:
            item.add_marker("slow")
        item.add_marker(pytest.mark.xdist_group("mlflow_server" if needs_server else item.path.stem))


@pytest.fixture(autouse=True)
def _isolated(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("MLFLOW_TRACKING_", "OPENAI_", "GITHUB_", "TRACKER_PULL_", "TRACKER_HEAD_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("TRACKER_TRACES", "0")  # They would add half a second to every gate. test_views.py has them.
    monkeypatch.setattr(secrets, "_known", {})
    monkeypatch.setattr(model, "FIRST_WAIT", 0.001)


@pytest.fixture
def server():
    running = ModelServer()
    yield running
    running.close()


@pytest.fixture
def github(tmp_path_factory, monkeypatch):
    """A job of GitHub Actions, started by a `pull_request` event. Waits are listed in `github.waits`, and skipped."""
    running = GitHubServer(tmp_path_factory.mktemp("runner"), monkeypatch.setenv)
    monkeypatch.setattr("tracker.github.client.sleep", running.waits.append)
    yield running
    running.close()


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """MLflow takes seconds to create its tables, so tests start from a copy. All xdist workers share it."""
    from tracker.store import Store

    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "empty-store"
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            Store("unused", folder).runs.history()
    return folder / "mlflow.db"


@pytest.fixture
def workspace(request, tmp_path, monkeypatch, empty_database):
    """An empty current folder with an empty store. After the test, it is in the test's `tmp_path`.

    Tests take turns at one path, since for each new one MLflow checks the schema and compiles all its SQL again.
    """
    is_new = request.node.get_closest_marker("new_store")
    folder = (tmp_path if is_new else tmp_path.parent) / "workspace"
    (folder / ".tracker").mkdir(parents=True)
    shutil.copy(empty_database, folder / ".tracker")
    # Many tests check the same rows, and Great Expectations takes half a second each time.
    (checked := empty_database.parent / "checked").mkdir(exist_ok=True)
    (folder / ".tracker" / "checked").symlink_to(checked)
    monkeypatch.chdir(folder)
    yield Workspace(folder)
    databases.disconnect()
    folder.rename(tmp_path / "workspace")


@pytest.fixture
def repository(workspace):
    return Repository(workspace.path)


@pytest.fixture(scope="session")
def tracker_ui(tmp_path_factory, empty_database):
    """`tracker ui` on six versions of the project `test`, in a store that has been moved."""
    running = UiServer(tmp_path_factory.mktemp("ui"), empty_database)
    yield running
    assert running.interrupt() == 0
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", running.port))


@pytest.fixture(scope="session")
def mlflow_server(tracker_ui):
    """A real `mlflow server` with proxied artifacts. Tests share it, so each needs a project name of its own."""
    return f"http://127.0.0.1:{tracker_ui.port}"


@pytest.fixture(scope="session")
def public_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder


@pytest.fixture
def node():
    if not shutil.which("node"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("node is not on PATH")


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium. It lasts for one module, as Playwright holds the thread's event loop while it runs."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        # Only loopback resolves, so neither a page nor Chromium's own services can reach another host.
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        )


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        yield context.new_page()


@pytest.fixture(scope="module")
def firefox_tab(tmp_path_factory):
    from firefox import firefox
    from tabs import FirefoxTab

    with firefox(downloads := tmp_path_factory.mktemp("downloads")) as driver:
        yield FirefoxTab(driver, downloads)


@pytest.fixture(params=[pytest.param(name, marks=pytest.mark.slow) for name in ("chromium", "firefox")])
def tab(request):
    from tabs import ChromiumTab

    if request.param == "chromium":
        return ChromiumTab(request.getfixturevalue("page"))
    return request.getfixturevalue("firefox_tab")


@pytest.fixture
def configured(workspace, server):
    """Call it with cases, settings of a `url` target and other settings. It gives the workspace."""

    def configure(cases, target=(), **config):
        workspace.write_csv("cases.csv", cases)
        workspace.configure(**{"target": {"url": server.url, **dict(target)}, "suites": ["cases.csv"], **config})
        return workspace

    return configure
