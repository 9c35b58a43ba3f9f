"""Opens MLflow, quietly and safely, and translates its errors."""

import os

# MLflow reads these as it is imported. Without them it sends telemetry and fetches a catalogue of models.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")
os.environ.setdefault("MLFLOW_DISABLE_AGENT_HINT", "1")
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "CRITICAL")  # It logs a traceback for each error that it raises.
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
# By default a server that is down holds a command for four minutes, and one that hangs for twenty.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "1")

import logging
import re
import socket
import sqlite3
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock

from tracker import secrets
from tracker.errors import StoreError, UsageError
from tracker.records import RegisteredPrompt
from tracker.store import disk, index

Result = TypeVar("Result")

_SQLITE = "sqlite:///"
_CHECKED_TAG = "tracker.write_checked"
_PLAIN_ARTIFACT_STORES = ("/", "file:", "mlflow-artifacts:", "http", "s3:", "gs:", "wasbs:", "abfss:", "sftp:", "hdfs:")
"""These take a file anywhere. Others, such as Databricks', take one only within a run."""
_NETWORK_ERRORS = (ConnectionError, TimeoutError, socket.gaierror)
_WEB_PAGE = re.compile(r"Response body: .?\s*<(!doctype|html).*", re.IGNORECASE | re.DOTALL)
_FIRST_VERSION_WITH = {
    "logged models": (3, 0),
    "traces": (3, 4),
    "datasets": (3, 4),
    "batches of traces": (3, 18),
    "evaluation pages": (3, 18),
}
"""As tried with servers 2.22, 3.1, 3.4 and 3.18."""
_KIND = {"mlflow.experimentKind": "genai_development"}


class Connection:
    """The server or database at `MLFLOW_TRACKING_URI`, or else SQLite in `folder`."""

    def __init__(self, folder: Path) -> None:
        secrets.remember_environment()
        self._folder, self._chosen = folder, os.environ.get("MLFLOW_TRACKING_URI")
        self.uri = self._chosen or f"{_SQLITE}{(folder / 'mlflow.db').resolve().as_posix()}"
        self.shown_uri = secrets.hide_in_url(self.uri)
        self.is_databricks = self.uri.partition(":")[0] == "databricks"
        self.undrawn_pages: list[Callable[[], None]] = []
        self.outage: StoreError | None = None
        """The failure that made uploads wait."""
        self.prompts: dict[str, tuple[RegisteredPrompt, str]] = {}
        """Each `prompts:/` reference is read once, so an alias that moves cannot change a version halfway."""

    @cached_property
    def ui_root(self) -> str | None:
        """What the addresses of the UI's pages start with, without any login. None unless the store is a server."""
        if self.is_databricks:
            from mlflow.utils.databricks_utils import get_databricks_host_creds

            with self.translating():
                return f"{get_databricks_host_creds(self.uri).host.rstrip('/')}/ml"
        if not self.uri.startswith(("http://", "https://")):
            return None
        return re.sub(r"(?<=://)[^/]*@", "", self.uri).partition("?")[0].rstrip("/") + "/#"

    def has(self, feature: str) -> bool:
        """An older server lacks some of MLflow. One that does not tell its version is taken to have it all."""
        return self._server_version is None or self._server_version >= _FIRST_VERSION_WITH[feature]

    @cached_property
    def _server_version(self) -> tuple[int, int] | None:
        from mlflow import MlflowException
        from mlflow.utils.credentials import get_default_host_creds
        from mlflow.utils.rest_utils import http_request

        if not self.uri.startswith(("http://", "https://")):
            return None
        try:
            reply = http_request(get_default_host_creds(self.uri), "/version", "GET", max_retries=0)
        except MlflowException:
            return None
        found = re.match(r"(\d+)\.(\d+)\.", reply.text) if reply.ok else None
        return (int(found[1]), int(found[2])) if found else None

    @cached_property
    def database(self) -> Path | None:
        """The SQLite file, if the store is one."""
        from sqlalchemy import make_url

        if not self.uri.startswith(_SQLITE):
            return None
        if not self._chosen and (file := self.uri.removeprefix(_SQLITE)) != make_url(self.uri).database:
            raise StoreError(f"MLflow cannot open {file}, as its path holds ? or %. Rename the folder.")
        return Path(make_url(self.uri).database or "").resolve()

    @cached_property
    def client(self) -> Any:
        from mlflow import MlflowClient, MlflowException

        disk.make_home(self._folder)
        with self.translating():
            if (file := self.database) is None:
                return MlflowClient(self.uri)  # It finds the registry, which on Databricks is Unity Catalog.
            file.parent.mkdir(parents=True, exist_ok=True)
            # Processes that create one database at once crash in its migrations.
            with self.lock(), disk.restarting_if_unfinished(file):
                disk.check_database(file)
                try:
                    client = MlflowClient(self.uri, self.uri)
                except MlflowException:  # Most likely it has an older MLflow's schema.
                    if self._chosen or not disk.upgrade(file):
                        raise
                    client = MlflowClient(self.uri, self.uri)
                if not self._chosen:
                    disk.follow_move(file, str(self._artifact_folder()))
            return client

    @cached_property
    def tracing(self) -> Any:
        from mlflow.tracing.client import TracingClient

        return TracingClient(self.client.tracking_uri)

    def experiment_name(self, project: str) -> str:
        """Databricks takes only a path in the workspace. Earlier releases put a plain name under /Shared."""
        return f"/Shared/{project.replace('/', '_')}" if self.is_databricks and project[0] != "/" else project

    def experiment(self, project: str, *, create: bool) -> Any:
        from mlflow import MlflowException

        client, name = self.client, self.experiment_name(project)  # Opening it takes the lock too.
        with self.translating(), self.lock():
            found = client.get_experiment_by_name(name)
            if found is None and create:
                if name != project:
                    raise UsageError(
                        f"On Databricks, `project` is the path of an experiment, and runs hold every reply. Set it to "
                        f"one that only your team can read, such as /Users/YOU/{project}."
                    )
                try:
                    client.create_experiment(name, self._artifact_folder(), _KIND)
                except MlflowException as error:
                    if error.error_code != "RESOURCE_ALREADY_EXISTS":  # Another machine was quicker.
                        raise
                found = client.get_experiment_by_name(name)
        if found is not None and found.lifecycle_stage != "active":
            raise StoreError(f"The MLflow experiment {name} is deleted. Restore it, or choose another project name.")
        return found

    def check_writable(self, experiment: Any) -> None:
        """Write to the database and to the artifact store. A trial run would stay among the deleted ones."""
        from mlflow import MlflowException

        tag = partial(self.client.set_experiment_tag, experiment.experiment_id, _CHECKED_TAG, str(time.time()))
        with self._expecting_access("its database"):
            try:
                tag()
            except MlflowException:  # Of two machines that add one tag at once, one fails.
                tag()
        place = secrets.hide_in_url(experiment.artifact_location or "")
        with self._expecting_access(place), tempfile.TemporaryDirectory() as scratch:
            if (artifacts := self.beside_runs(experiment)) is None:
                return
            (trial := Path(scratch, f"write-check-{uuid.uuid4().hex}")).write_text("Safe to delete.\n")
            artifacts.log_artifact(str(trial))
            with suppress(Exception):  # A store may forbid deleting, which the tracker does not need.
                artifacts.delete_artifacts(trial.name)

    def beside_runs(self, experiment: Any) -> Any:
        """MLflow's repository for an experiment's files that belong to no run, if its artifact store has one."""
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        place = experiment.artifact_location or ""
        return (
            get_artifact_repository(place, tracking_uri=self.uri) if place.startswith(_PLAIN_ARTIFACT_STORES) else None
        )

    def list_files(self, run_id: str, folder: str | None) -> list[Any]:
        """MLflow's client also looks among the logged models, and fails on a server that has none."""
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        with self.translating():
            if self.has("logged models"):
                return list(self.client.list_artifacts(run_id, folder))
            place = self.client.get_run(run_id).info.artifact_uri
            return list(get_artifact_repository(place, tracking_uri=self.uri).list_artifacts(folder))

    def read(self, run_id: str, path: str, parse: Callable[[Path], Result]) -> Result:
        """Download a run's file or folder, and parse it."""
        from mlflow import MlflowException

        with self.translating(), tempfile.TemporaryDirectory() as scratch:
            try:
                local = Path(self.client.download_artifacts(run_id, path, scratch))
            except (MlflowException, OSError) as error:
                if _known_cause(error):
                    raise
                if all(one.path != path for one in self.list_files(run_id, path.rpartition("/")[0] or None)):
                    raise self.damaged(run_id, path, "is missing") from None
                raise StoreError(
                    f"MLflow at {self.shown_uri} cannot download {path} of the run {run_id}. "
                    f"Check that this user may read the run's artifacts. {_cause(error)}"
                ) from None
            try:
                return parse(local)
            except FileNotFoundError:
                raise self.damaged(run_id, path, "lacks a file") from None
            except (OSError, ValueError, LookupError, TypeError, AttributeError, NotImplementedError):
                raise self.damaged(run_id, path, "is damaged") from None

    def damaged(self, run_id: str, path: str, problem: str) -> StoreError:
        """The error for a run's file that cannot be used. It quotes none of it, since reports are public."""
        run = _TranslatingClient(self).get_run(run_id).info
        return StoreError(
            f"The run {run.run_name} cannot be read: {secrets.hide_in_url(run.artifact_uri)}/{path} {problem}. "
            "Restore it from a backup, or delete the run in MLflow (`tracker ui`) and make it again."
        )

    @contextmanager
    def translating(self) -> Iterator[None]:
        from mlflow import MlflowException
        from sqlalchemy.exc import SQLAlchemyError

        try:
            yield
        except (MlflowException, SQLAlchemyError, sqlite3.Error, OSError, ImportError) as error:
            raise StoreError(f"MLflow at {self.shown_uri} failed: {_cause(error)}") from None

    @contextmanager
    def optional(self, failure: str) -> Iterator[None]:
        """For what only the UI shows: no fault in it may fail a command whose evidence is stored."""
        try:
            with self.translating():
                yield
        except Exception as error:
            logging.getLogger("tracker").warning("%s. %s", failure, secrets.scrub(str(error)))

    def lock(self) -> Any:
        """Keeps other processes out of a SQLite store. It is not reentrant."""
        return FileLock(f"{self.database}.lock") if self.database else nullcontext()

    @contextmanager
    def _expecting_access(self, place: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Each artifact store's library has errors of its own.
            advice = (
                "" if _known_cause(error) else ". Ask the server's owner for write access, and to check its storage."
            )
            raise StoreError(f"MLflow at {self.shown_uri} cannot write to {place}: {_cause(error)}{advice}") from None

    def _artifact_folder(self) -> str | None:
        """Beside a SQLite database, not under whatever the current folder is."""
        return (self.database.parent / "artifacts").as_uri() if self.database else None


class _TranslatingClient:
    """MLflow's client, with its errors turned into `StoreError`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def __getattr__(self, method: str) -> Any:
        return self._connection.translating()(getattr(self._connection.client, method))


class StorePart:
    """Reads and writes one kind of a project's records."""

    def __init__(self, connection: Connection, project: str) -> None:
        self.connection, self.project, self._client = connection, project, _TranslatingClient(connection)

    def _search(self, *conditions: str, deleted: bool = False) -> Iterator[Any]:
        """The project's MLflow runs, newest first; or else the `deleted` ones, until `mlflow gc` removes them."""
        from mlflow.entities import ViewType

        if (experiment := self.connection.experiment(self.project, create=False)) is None:
            return
        view = ViewType.DELETED_ONLY if deleted else ViewType.ACTIVE_ONLY
        search = partial(self._client.search_runs, [experiment.experiment_id], " AND ".join(conditions), view)
        token, size = None, 4  # A run comes with all its metrics, and most callers want only the first.
        while True:
            yield from (page := search(max_results=size, order_by=["start_time DESC"], page_token=token))
            if not (token := page.token):
                return
            size = min(size * 3, 100)

    def _runs(self, *conditions: str) -> Iterator[Any]:
        """Without those that another program logged in the experiment."""
        return self._search(index.IS_OURS, *conditions)

    def _main_line(self) -> Iterator[Any]:
        return (run for run in self._runs() if index.is_complete(run) and index.is_main_line(run.data.tags))


def _cause(error: BaseException) -> str:
    said = _WEB_PAGE.sub("", _known_cause(error) or str(error))
    return " ".join(secrets.scrub(secrets.hide_in_url(said)).split())[:400]


def _known_cause(error: BaseException) -> str | None:
    """What the network, the disk or SQLite said, if it is to blame: three libraries wrap that in their own words."""
    while not (advised := disk.with_advice(error)) and error.__context__:
        error = error.__context__
    return str(error) if isinstance(error, _NETWORK_ERRORS) else advised
