"""The only code that imports MLflow. It does so on first use, since that takes seconds."""

import logging
import os
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from tracker.errors import StoreError
from tracker.records import Comparison, Evidence, Recheck, Reference, Run
from tracker.store import disk
from tracker.store.comparisons import Comparisons, PromotionLog
from tracker.store.connection import Connection
from tracker.store.mlflow_ui.views import Views
from tracker.store.outbox import Outbox, PendingUpload
from tracker.store.prompts import Prompts
from tracker.store.runs import Runs
from tracker.workers.libraries import MLFLOW

Result = TypeVar("Result")


class Store:
    """One project's records. Its parts read them, and its `add_` methods write them by way of the outbox."""

    def __init__(
        self, project: str, home: Path, connection: Connection | None = None, *, survives_outage: bool = False
    ) -> None:
        self.project, self.home, self._survives_outage = project, home, survives_outage
        self.connection = connection or Connection(home)
        self.runs = Runs(self.connection, project)
        self.comparisons = Comparisons(self.connection, project)
        self.promotions = PromotionLog(self.connection, project)
        self.prompts = Prompts(self.connection, project)
        self.views = Views(self.connection, project)
        self.outbox = Outbox(self.runs, self.comparisons, home)

    @property
    def checked(self) -> Path:
        """The folder that remembers what Great Expectations found."""
        return disk.make_home(self.home) / "checked"

    def of_project(self, project: str) -> "Store":
        if project == self.project:
            return self
        other = Store(project, self.home, self.connection, survives_outage=self._survives_outage)
        other.outbox.upload_waiting()
        return other

    def surviving_outage(self) -> "Store":
        """The same records, for a gate: if a server fails, what is added stays in the outbox."""
        return Store(self.project, self.home, self.connection, survives_outage=True)

    def check_writable(self) -> None:
        """Call it before paying for replies. If a worker is to open a local store, the files are tried meanwhile."""
        self.end_outage()
        if self._has_worker() and not os.environ.get("MLFLOW_TRACKING_URI"):
            disk.check_database(self.home / "mlflow.db", write=True)
            disk.check_folder(self.home / "artifacts")
            MLFLOW.submit("check_writable", self.project, self.home)
        elif self._has_worker():
            MLFLOW.call("check_writable", self.project, self.home)
        else:
            self.runs.check_writable()

    def end_outage(self) -> None:
        """Try MLflow again, and upload what waited, if it failed in an earlier call with this store."""
        if self.connection.outage:
            self.connection.outage = None
            self.outbox.upload_waiting()

    def add_run(self, run: Run) -> Run:
        """Returns it with its id."""
        run = run.model_copy(update={"run_id": f"pending-{uuid.uuid4().hex}"})
        ids = self._add(PendingUpload(runs=[run]))
        return run.model_copy(update={"run_id": ids[0]}) if ids else run

    def add_recheck(self, baseline_id: str, candidate_id: str, recheck: Recheck) -> None:
        self._add(PendingUpload(rechecks={(baseline_id, candidate_id): recheck}))

    def add_comparison(self, comparison: Comparison) -> None:
        self._add(PendingUpload(comparisons=[comparison]))

    def draw_later(self, draw: Callable[[], None]) -> None:
        """Note something for MLflow's UI. No verdict waits for it."""
        self.connection.undrawn_pages.append(draw)

    def draw_pages(self) -> None:
        """Those that were noted, unless MLflow is down."""
        while self.connection.undrawn_pages:
            draw = self.connection.undrawn_pages.pop(0)
            if not self.connection.outage:
                draw()

    def read_or_default(self, read: Callable[[], Result], otherwise: Result) -> Result:
        """For a read that no verdict rests on. After one failure no more are tried, as each takes seconds."""
        try:
            return otherwise if self.connection.outage else read()
        except StoreError as error:
            if not self._survives_outage or self.connection.database:  # A file has no outage to wait out.
                raise
            self.connection.outage = error
            return otherwise

    def evidence_of(self, comparison: Comparison, *loaded: Run) -> Evidence:
        """All that a stored comparison rests on. `loaded` runs are not read again."""

        def run(run_id: str) -> Run:
            return next((one for one in loaded if one.run_id == run_id), None) or self.runs.load(run_id)

        def reference(one: Comparison) -> Reference:
            baseline = run(one.baseline.run_id)
            recheck = self.comparisons.recheck(baseline.run_id, candidate.run_id) if one.has_recheck else None
            return Reference.of(one, baseline, recheck and recheck.as_used_by(one))

        candidate = run(comparison.candidate.run_id)
        return Evidence(candidate, reference(comparison), reference(comparison.anchor) if comparison.anchor else None)

    def _add(self, parcel: PendingUpload) -> list[str]:
        """The ids of its runs, or none if it has to wait."""
        with self.outbox.holding(parcel) as folder:
            try:
                ids = self.read_or_default(lambda: self._upload(parcel, folder), None)
            except StoreError:
                self.outbox.remove(folder)  # The command fails, and running it again makes the records again.
                raise
            if ids is not None:
                self.outbox.remove(folder)
            return ids or []

    def _upload(self, parcel: PendingUpload, folder: Path) -> list[str]:
        if not self._has_worker():
            return self.outbox.upload(parcel)
        ids, warnings = MLFLOW.call("upload", self.project, self.home, folder)
        for warning in warnings:
            logging.getLogger("tracker").warning("%s", warning)
        return list(ids)

    def _has_worker(self) -> bool:
        """A command that reads nothing can start one, and need not load MLflow at all."""
        return MLFLOW.is_started and "mlflow" not in sys.modules
