"""Runs, rechecks and comparisons are written here first, and then uploaded. What cannot be uploaded stays.

A run that waits has a provisional id. MLflow chooses the real one, which replaces it wherever it is stored.
Reports keep the provisional one, so that still finds the run.
"""

import logging
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from tracker.errors import StoreError, UsageError
from tracker.records import Comparison, Recheck, Run, digest
from tracker.store import disk, index, layout
from tracker.store.comparisons import Comparisons
from tracker.store.runs import Runs

FORMAT = 1


@dataclass
class PendingUpload:
    """Records to upload, in the order in which they were made."""

    runs: list[Run] = field(default_factory=list)
    rechecks: dict[tuple[str, str], Recheck] = field(default_factory=dict)
    comparisons: list[Comparison] = field(default_factory=list)

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        for number, run in enumerate(self.runs):
            layout.write_run(run, folder / f"run-{number:04}")
        for ids, recheck in self.rechecks.items():
            layout.write_recheck(recheck, folder.joinpath("rechecks", *ids))
        for number, comparison in enumerate(self.comparisons):
            (folder / f"comparison-{number:04}.json").write_text(comparison.model_dump_json(), encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> "PendingUpload":
        return cls(
            [layout.read_run(path) for path in sorted(folder.glob("run-*"))],
            {(pair.parent.name, pair.name): layout.read_recheck(pair) for pair in folder.glob("rechecks/*/*")},
            [Comparison.model_validate_json(path.read_bytes()) for path in sorted(folder.glob("comparison-*"))],
        )


class Outbox:
    """The parcels that wait for one project on one server."""

    def __init__(self, runs: Runs, comparisons: Comparisons, home: Path) -> None:
        self._runs, self._comparisons, self._home = runs, comparisons, home
        self._folder = home / f"outbox-{FORMAT}" / digest([runs.connection.shown_uri, runs.project])

    @property
    def is_waiting(self) -> bool:
        return any(self._folder.glob("*.parcel"))

    @contextmanager
    def holding(self, parcel: PendingUpload) -> Iterator[Path]:
        """Write it, and keep other commands from uploading it meanwhile. It stays unless it is `remove`d."""
        with disk.writing_to(disk.make_home(self._home)):
            self._folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self._folder / "lock"):
                draft = self._folder / f"{time.time_ns()}-{uuid.uuid4().hex}.scrap"
                parcel.write(draft)
                yield draft.rename(draft.with_suffix(".parcel"))  # Last, so that half a parcel is never sent.

    def remove(self, folder: Path) -> None:
        shutil.rmtree(folder.rename(folder.with_suffix(".scrap")), ignore_errors=True)

    def upload_waiting(self) -> None:
        """It can be stopped anywhere and repeated. A failure only warns, since the command has other work."""
        if not any(self._folder.glob("*.*")):
            return
        with FileLock(self._folder / "lock"):
            for folder in self._folder.glob("*.scrap"):  # A process was killed as it wrote or removed this.
                shutil.rmtree(folder, ignore_errors=True)
            for folder in sorted(self._folder.glob("*.parcel")):
                try:
                    self.upload(PendingUpload.read(folder), is_late=True)
                    self.remove(folder)
                except (StoreError, UsageError, OSError, ValueError, LookupError, TypeError) as error:
                    logging.getLogger("tracker").warning("The upload of %s is still pending. %s", folder, error)
                    if isinstance(error, StoreError):
                        return

    def upload(self, parcel: PendingUpload, *, is_late: bool = False) -> list[str]:
        """Returns its runs' real ids. A late parcel may have been uploaded in part before."""
        ids = []
        for run in parcel.runs:
            origins = {key: self._real(old) for key in ("derived_from", "replies_from") if (old := getattr(run, key))}
            run = run.model_copy(update=origins)
            ids.append(self._runs.upload_once(run) if is_late else self._runs.upload(run))
        for pair, recheck in parcel.rechecks.items():
            baseline_id, candidate_id = map(self._real, pair)
            is_there = is_late and self._comparisons.has_recheck(baseline_id, candidate_id)
            stored = self._comparisons.recheck(baseline_id, candidate_id) if is_there else None
            if stored is None or recheck.continues(stored):
                self._comparisons.upload_recheck(baseline_id, candidate_id, recheck)
        for comparison in parcel.comparisons:
            comparison = Comparison.model_validate_json(self._real(comparison.model_dump_json()))
            self._comparisons.upload(self._runs.with_links(comparison))  # Its time names it, so it is there once.
        return ids

    def _real(self, text: str) -> str:
        """With real run ids in place of provisional ones."""
        for provisional in set(re.findall(index.PROVISIONAL_ID, text)):
            text = text.replace(provisional, self._runs.find(provisional).info.run_id)
        return text
