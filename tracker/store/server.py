"""MLflow's own UI: its server on loopback, and the addresses of its pages."""

import http.client
import json
import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode

from tracker import secrets
from tracker.errors import StoreError, UsageError
from tracker.store.connection import Connection

HOST = "127.0.0.1"
_SECONDS_TO_START = 180
# Without this the UI opens in its GenAI mode, which hides runs' charts.
_MODE = {"workflowType": "machine_learning"}


def address_of(connection: Connection) -> str | None:
    """Where the UI is, without any login, if the store is a server."""
    if not connection.uri.startswith(("http://", "https://")):
        return None
    return re.sub(r"(?<=://)[^/]*@", "", connection.uri).partition("?")[0].rstrip("/")


def runs_page(address: str, experiment: str) -> str:
    return f"{address}/#/experiments/{experiment}/runs?{urlencode(_MODE)}"


def run_page(address: str, experiment: str, run_id: str, tab: str = "") -> str:
    return f"{address}/#/experiments/{experiment}/runs/{run_id}{tab}?{urlencode(_MODE)}"


def side_by_side_page(address: str, experiment: str, run_ids: Sequence[str]) -> str:
    query = {"runs": json.dumps(run_ids, separators=(",", ":")), "experiments": json.dumps([experiment]), **_MODE}
    return f"{address}/#/compare-runs?{urlencode(query)}"


def free_port(wanted: int) -> int:
    """`wanted`, or any free port for 0."""
    try:
        with socket.create_server((HOST, wanted)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise UsageError(f"Port {wanted} cannot be used ({cause}). Choose another with --port.") from None


@contextmanager
def serving(connection: Connection, port: int, folder: Path) -> Iterator["subprocess.Popen[bytes]"]:
    """`mlflow server` on the store's database, once it answers. Its output goes to ui.log in `folder`."""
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
    """urllib would ask a proxy."""
    with suppress(OSError, http.client.HTTPException), closing(http.client.HTTPConnection(HOST, port, 5)) as server:
        server.request("GET", "/health")
        return server.getresponse().status == 200
    return False
