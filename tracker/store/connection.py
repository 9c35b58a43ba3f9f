"""Opens MLflow, quietly and safely, and translates its errors."""

import os

# MLflow reads these as it is imported. Without them it sends telemetry and fetches a catalogue of models.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")
os.environ.setdefault("MLFLOW_DISABLE_AGENT_HINT", "1")
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
# By default a server that is down holds a command for four minutes, and one that hangs for twenty.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "1")

import logging
import socket
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from sqlalchemy import make_url
from sqlalchemy.exc import SQLAlchemyError

from tracker import secrets
from tracker.errors import StoreError
from tracker.store import database

_SQLITE = "sqlite:///"
_KIND = {"mlflow.experimentKind": "custom_model_development"}  # The UI then shows runs, not traces.


class Connection:
    """The server or database at `MLFLOW_TRACKING_URI`, or else SQLite in `folder`."""

    def __init__(self, folder: Path) -> None:
        secrets.remember_environment()
        chosen = os.environ.get("MLFLOW_TRACKING_URI")
        self.uri = chosen or _uri_of((folder / "mlflow.db").resolve())
        self.shown_uri = secrets.hide_in_url(self.uri)
        self.database = Path(make_url(self.uri).database or "").resolve() if self.uri.startswith(_SQLITE) else None
        with self.translating():
            self.client: Any = (
                self._open(self.database, is_ours=not chosen) if self.database else MlflowClient(self.uri, self.uri)
            )

    def _open(self, file: Path, *, is_ours: bool) -> MlflowClient:
        file.parent.mkdir(parents=True, exist_ok=True)
        # Processes that create one database at once crash in its migrations.
        with self.lock(), database.whole_or_not_at_all(file):
            try:
                client = MlflowClient(self.uri, self.uri)
            except MlflowException as error:
                if not (is_ours and "out-of-date database schema" in error.message and database.upgrade(file)):
                    raise
                client = MlflowClient(self.uri, self.uri)
            if is_ours:
                database.follow_move(file, str(self._artifact_folder()))
        return client

    def experiment(self, name: str, *, create: bool) -> Any:
        with self.lock():
            found = self.client.get_experiment_by_name(name)
            if found is None and create:
                try:
                    self.client.create_experiment(name, self._artifact_folder(), _KIND)
                except MlflowException as error:
                    if error.error_code != "RESOURCE_ALREADY_EXISTS":  # Another machine was quicker.
                        raise
                found = self.client.get_experiment_by_name(name)
        if found is not None and found.lifecycle_stage != "active":
            raise StoreError(f"The MLflow experiment {name} is deleted. Restore it, or choose another project name.")
        return found

    def search(self, project: str, query: str) -> Iterator[Any]:
        """A project's MLflow runs, newest first."""
        if (experiment := self.experiment(project, create=False)) is None:
            return
        token, size = None, 4  # A run comes with all its metrics, and most callers want only the first.
        while True:
            page = self.client.search_runs(
                [experiment.experiment_id], query, max_results=size, order_by=["start_time DESC"], page_token=token
            )
            yield from page
            if not (token := page.token):
                return
            size = min(size * 3, 100)

    @contextmanager
    def translating(self) -> Iterator[None]:
        try:
            yield
        except (MlflowException, SQLAlchemyError, sqlite3.Error, OSError, ImportError) as error:
            cause = " ".join(secrets.scrub(secrets.hide_in_url(_cause(error))).split())[:400]
            raise StoreError(f"MLflow at {self.shown_uri} failed: {cause}") from None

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

    def _artifact_folder(self) -> str | None:
        """Beside a SQLite database, not under whatever the current folder is."""
        return (self.database.parent / "artifacts").as_uri() if self.database else None


def _cause(error: BaseException) -> str:
    """What the network said, if it is to blame: three libraries wrap that in their own words."""
    root = error
    while root.__context__:
        root = root.__context__
    return str(root if isinstance(root, ConnectionError | TimeoutError | socket.gaierror) else error)


def _uri_of(file: Path) -> str:
    uri = f"{_SQLITE}{file.as_posix()}"
    if make_url(uri).database != file.as_posix():
        raise StoreError(f"MLflow cannot open {file}, as its path holds ? or %. Rename the folder.")
    return uri
