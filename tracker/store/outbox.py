"""Keeps what a gate made while the MLflow server was down, and uploads it later.

A run that waits has a provisional id. MLflow chooses the real one, which replaces it wherever it is stored.
Reports keep the provisional one, so that still finds the run.
"""

import logging
import shutil
import time
import uuid
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from tracker.errors import StoreError
from tracker.records import Comparison, Recheck, Run, digest
from tracker.store import index, layout
from tracker.store.runs import Store

FORMAT = 1


@dataclass
class Parcel:
    """What one gate could not upload, in the order in which it was made."""

    runs: list[Run] = field(default_factory=list)
    rechecks: dict[tuple[str, str], Recheck] = field(default_factory=dict)
    comparisons: list[Comparison] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.runs or self.rechecks or self.comparisons)

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        for number, run in enumerate(self.runs):
            layout.write_run(run, folder / f"run-{number:04}")
        for ids, recheck in self.rechecks.items():
            layout.write_recheck(recheck, folder.joinpath("rechecks", *ids))
        for number, comparison in enumerate(self.comparisons):
            (folder / f"comparison-{number:04}.json").write_text(comparison.model_dump_json(), encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> "Parcel":
        return cls(
            [layout.read_run(path) for path in sorted(folder.glob("run-*"))],
            {(pair.parent.name, pair.name): layout.read_recheck(pair) for pair in folder.glob("rechecks/*/*")},
            [Comparison.model_validate_json(path.read_bytes()) for path in sorted(folder.glob("comparison-*"))],
        )


class Outbox:
    """The parcels that wait for one project on one server."""

    def __init__(self, store: Store, home: Path) -> None:
        self._store = store
        self._folder = home / f"outbox-{FORMAT}" / digest([store.connection.shown_uri, store.project])

    def add(self, parcel: Parcel) -> None:
        """It gets its name last, so that half a parcel is never sent."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self._folder / "lock"):
            draft = self._folder / f"{time.time_ns()}-{uuid.uuid4().hex}.scrap"
            parcel.write(draft)
            draft.rename(draft.with_suffix(".parcel"))

    def send(self) -> None:
        """It can be stopped anywhere and repeated. A failure only warns, since the command has other work."""
        if not self._folder.is_dir():
            return
        with FileLock(self._folder / "lock"):
            for folder in sorted(self._folder.glob("*.parcel")):
                try:
                    self._upload(Parcel.read(folder))
                    folder.rename(folder.with_suffix(".scrap"))
                except (StoreError, OSError, ValueError, LookupError, TypeError) as error:
                    logging.getLogger("tracker").warning("The upload of %s is still pending. %s", folder, error)
            for folder in self._folder.glob("*.scrap"):  # Sent, or left half written by a process that was killed.
                shutil.rmtree(folder, ignore_errors=True)

    def _upload(self, parcel: Parcel) -> None:
        comparisons = self._store.comparisons
        ids: dict[str | None, str] = {}
        for run in parcel.runs:
            origins = {key: ids[old] for key in ("derived_from", "replies_from") if (old := getattr(run, key)) in ids}
            ids[run.run_id] = self._log_once(run.model_copy(update=origins))
            with self._store.connection.translating():
                self._store.connection.client.set_tag(ids[run.run_id], index.PROVISIONAL_TAG, run.run_id)
        for pair, recheck in parcel.rechecks.items():
            baseline_id, candidate_id = (ids.get(run_id, run_id) for run_id in pair)
            if comparisons.recheck(baseline_id, candidate_id) is None:
                comparisons.add_recheck(baseline_id, candidate_id, recheck)
        for comparison in parcel.comparisons:
            document = comparison.model_dump_json()
            for provisional, real in ids.items():
                document = document.replace(str(provisional), real)
            comparison = Comparison.model_validate_json(document)
            run_ids = {side: getattr(comparison, side).run_id for side in layout.SIDES}
            links = {side: link for side, run_id in run_ids.items() if (link := self._store.link(run_id))}
            comparisons.add(comparison.model_copy(update={"links": links}))  # Its time names it, so it is there once.

    def _log_once(self, run: Run) -> str:
        """An earlier try may have stored a part of the run, or all of it with no word back."""
        store, started = self._store, int(run.created.timestamp() * 1000)
        query = f"attributes.start_time = {started} AND tags.`{index.FINGERPRINT_TAG}` = '{run.version.fingerprint}'"
        with store.connection.translating():
            for found in [one.info for one in store.connection.search(store.project, query)]:
                if found.status != "FINISHED":
                    if found.run_name == run.name:
                        store.connection.client.delete_run(found.run_id)
                elif store.load(found.run_id).header == run.header.model_copy(update={"run_id": found.run_id}):
                    return str(found.run_id)
        return store.log(run).run_id


def open_store(project: str, home: Path) -> Store:
    """The project's store, with all that waited for it uploaded."""
    store = Store(project, home)
    Outbox(store, home).send()
    return store
