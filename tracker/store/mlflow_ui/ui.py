"""Opens a project in MLflow's own UI."""

import logging
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import httpx

from tracker import secrets
from tracker.errors import StoreError, UsageError
from tracker.records import Evidence, Reference
from tracker.store import Store
from tracker.store.mlflow_ui.trend import Trend

HOST = "127.0.0.1"
_SLOW_START = 60
"""Seconds."""
_REDRAWN_PAIRS = 10
"""Older ones get only their verdict, since their cases take seconds each."""
_OFFLINE = {  # Without these, MLflow and the litellm that it imports fetch lists of models and prices.
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",
}


@contextmanager
def ui(store: Store, port: int) -> Iterator[tuple[dict[str, str], Callable[[], int] | None]]:
    """The links to its pages, and a wait for the end of the server that it starts on loopback, if the store is none."""
    if not store.runs.history(1):
        raise UsageError(f"The project {store.project} has no runs yet. Make one with `tracker run`.")
    if root := store.connection.ui_root:
        yield _prepared_links(store, root), None
        return
    port = _free_port(port)
    with _serving(store, port) as process:
        links = _prepared_links(store, f"http://{HOST}:{port}/#")  # While the server starts.
        _wait_until_up(store, port, process)
        yield links, process.wait


def _prepared_links(store: Store, root: str) -> dict[str, str]:
    """The `trend`, the `newest` run, the baseline and that run `side_by_side`, and all `runs`: those that exist.

    Whatever those pages lack is added first.
    """
    pages, links = store.views.pages(root), {}
    Trend(store.connection, store.project).complete()
    for rank, run_id in enumerate(store.views.undrawn()):
        with store.connection.optional("MLflow's pages were not all updated"):
            store.views.show_verdict(run_id, comparison := store.comparisons.shown(run_id))
            if comparison and rank < _REDRAWN_PAIRS:
                store.views.show_pair(store.evidence_of(comparison), comparison)
    store.views.describe_project()
    if main_line := [run.run_id for run in store.runs.main_line(2)]:
        newest = main_line[-1]
        links = {"trend": pages.trend(), "newest": pages.run(newest)}
        if (other := _show_newest(store, newest, main_line[0])) != newest:
            links["side_by_side"] = pages.side_by_side(other, newest)
    return links | {"runs": pages.runs()}


def _show_newest(store: Store, run_id: str, previous_id: str) -> str:
    """Beside the run that its verdict is against, or else the baseline or the one before. Returns that run's id."""
    baseline = store.runs.marked("baseline")
    other = baseline if baseline and baseline != run_id else previous_id
    with store.connection.optional("MLflow's pages were not all updated"):
        if comparison := store.comparisons.shown(run_id):
            other = comparison.baseline.run_id
            store.views.show_pair(store.evidence_of(comparison), comparison)
        else:
            store.views.show_pair(Evidence(store.runs.load(run_id), Reference(store.runs.load(other))))
    return other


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
    """`mlflow server` on the store's database. Its output goes to ui.log."""
    connection, folder = store.connection, store.home
    settings = {  # In the environment, since a database's address can hold its password.
        "MLFLOW_BACKEND_STORE_URI": f"sqlite:///{connection.database}" if connection.database else connection.uri,
        "MLFLOW_ARTIFACTS_DESTINATION": (folder / "artifacts").as_uri(),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
        **_OFFLINE,
    }
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1"]
    with (folder / "ui.log").open("wb") as output:
        process = subprocess.Popen(
            command, cwd=folder, env=os.environ | settings, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


def _wait_until_up(store: Store, port: int, process: "subprocess.Popen[bytes]") -> None:
    """For as long as the server lives: on a busy machine it takes minutes."""
    started, log, has_said = time.monotonic(), store.home / "ui.log", False
    while not _answers(port):
        if not has_said and time.monotonic() - started > _SLOW_START:
            logging.getLogger("tracker").warning("MLflow's server is still starting. Its log is %s.", log)
            has_said = True
        if process.poll() is not None:
            last = log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise StoreError(f"MLflow's server did not start; see {log}. {secrets.scrub(last)}")
        time.sleep(0.2)


def _answers(port: int) -> bool:
    with suppress(httpx.HTTPError):
        return httpx.get(f"http://{HOST}:{port}/health", trust_env=False).is_success  # Not by way of a proxy.
    return False
