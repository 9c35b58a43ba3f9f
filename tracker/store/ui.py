"""Opens a project in MLflow's own UI."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlencode

import httpx

from tracker import secrets
from tracker.errors import StoreError, UsageError
from tracker.store import Store
from tracker.store.trend import Trend

HOST = "127.0.0.1"
_SECONDS_TO_START = 180
# Without this the UI opens in its GenAI mode, which hides runs' charts.
_MODE = {"workflowType": "machine_learning"}


@contextmanager
def ui(store: Store, port: int) -> Iterator[tuple[dict[str, str], Callable[[], int] | None]]:
    """The links to its pages, and a wait for the end of the server that it starts on loopback, if the store is none."""
    if not store.runs.history(1):
        raise UsageError(f"The project {store.project} has no runs yet. Make one with `tracker run`.")
    if address := store.connection.ui_address:
        yield _links(store, address), None
        return
    port = _free_port(port)
    links = _links(store, f"http://{HOST}:{port}")
    with _serving(store, port) as process:
        yield links, process.wait


def _links(store: Store, address: str) -> dict[str, str]:
    """The `trend`, the `newest` run, the baseline and that run `side_by_side`, and all `runs`: those that exist."""

    def page(path: str, **lists: list[str]) -> str:
        query = {name: json.dumps(ids, separators=(",", ":")) for name, ids in lists.items()}
        return f"{address}/#/{path}?{urlencode(query | _MODE)}"

    experiment, links = store.runs.experiment_id, {}
    if main_line := [run.run_id for run in store.runs.main_line(2)]:
        trend, newest = Trend(store.connection, store.project).complete(), main_line[-1]
        links["trend"] = page(f"experiments/{trend.experiment_id}/runs/{trend.run_id}/model-metrics")
        links["newest"] = page(f"experiments/{experiment}/runs/{newest}")
        # Where the newest is the baseline, or there is none, the version before it stands in.
        if others := [one for one in (store.runs.marked("baseline"), *main_line) if one and one != newest]:
            links["side_by_side"] = page("compare-runs", runs=[others[0], newest], experiments=[experiment])
    return links | {"runs": page(f"experiments/{experiment}/runs")}


def _free_port(wanted: int) -> int:
    """`wanted`, or any free port for 0."""
    try:
        with socket.create_server((HOST, wanted)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise UsageError(f"Port {wanted} cannot be used ({cause}). Choose another with --port.") from None


@contextmanager
def _serving(store: Store, port: int) -> Iterator["subprocess.Popen[bytes]"]:
    """`mlflow server` on the store's database, once it answers. Its output goes to ui.log."""
    connection, folder = store.connection, store.home
    if connection.uri.startswith("databricks"):
        raise UsageError("This store is a Databricks workspace. Open the experiment in the workspace's own UI.")
    settings = {  # In the environment, since a database's address can hold its password.
        "MLFLOW_BACKEND_STORE_URI": f"sqlite:///{connection.database}" if connection.database else connection.uri,
        "MLFLOW_ARTIFACTS_DESTINATION": (folder / "artifacts").as_uri(),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
    }
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1"]
    log = folder / "ui.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, cwd=folder, env=os.environ | settings, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + _SECONDS_TO_START
        while not _answers(port):
            if process.poll() is not None or time.monotonic() > deadline:
                last = log.read_text(errors="replace").strip().rpartition("\n")[2]
                raise StoreError(f"MLflow's server did not start; see {log}. {secrets.scrub(last)}")
            time.sleep(0.2)
        yield process
    finally:
        process.terminate()
        process.wait()


def _answers(port: int) -> bool:
    with suppress(httpx.HTTPError):
        return httpx.get(f"http://{HOST}:{port}/health", trust_env=False).is_success  # Not by way of a proxy.
    return False
