"""Opens MLflow, quietly and safely, and translates its errors."""

import os

# MLflow reads these as it is imported. Without them it sends telemetry and fetches a catalogue of models.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")
os.environ.setdefault("MLFLOW_DISABLE_AGENT_HINT", "1")
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
# By default a server that is down holds a command for four minutes.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "1")

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from tracker import secrets
from tracker.errors import StoreError

_SQLITE = "sqlite:///"


class Connection:
    """The server or database at `MLFLOW_TRACKING_URI`, or else SQLite in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.uri = os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}{(folder / 'mlflow.db').resolve().as_posix()}"
        self.shown_uri = secrets.hide_in_url(self.uri)
        self.database = Path(self.uri.removeprefix(_SQLITE)).resolve() if self.uri.startswith(_SQLITE) else None
        with self.translating():
            if self.database:
                self.database.parent.mkdir(parents=True, exist_ok=True)
            with self._lock():  # Processes that create one database at once crash in its migrations.
                self.client: Any = MlflowClient(self.uri, self.uri)

    def experiment(self, name: str, *, create: bool) -> Any:
        with self._lock():
            found = self.client.get_experiment_by_name(name)
            if found is None and create:
                try:
                    self.client.create_experiment(name, self._artifact_folder())
                except MlflowException as error:
                    if error.error_code != "RESOURCE_ALREADY_EXISTS":  # Another machine was quicker.
                        raise
                found = self.client.get_experiment_by_name(name)
        if found is not None and found.lifecycle_stage != "active":
            raise StoreError(f"The MLflow experiment {name} is deleted. Restore it, or choose another project name.")
        return found

    @contextmanager
    def translating(self) -> Iterator[None]:
        try:
            yield
        except (MlflowException, SQLAlchemyError, OSError) as error:
            cause = " ".join(secrets.scrub(str(error)).split())[:400]
            raise StoreError(f"MLflow at {self.shown_uri} failed: {cause}") from None

    def _artifact_folder(self) -> str | None:
        """Beside a SQLite database, not under whatever the current folder is."""
        return (self.database.parent / "artifacts").as_uri() if self.database else None

    def _lock(self) -> Any:
        return FileLock(f"{self.database}.lock") if self.database else nullcontext()
