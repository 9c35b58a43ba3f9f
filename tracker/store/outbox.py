"""Lets a gate finish while the MLflow server is down, and uploads what it made later.

A run that waits has a provisional id. MLflow chooses the real one, which replaces it wherever it is named.
"""

import logging
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count, islice
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from tracker.errors import StoreError
from tracker.records import Comparison, Purpose, Recheck, Run, digest
from tracker.store import index, layout
from tracker.store.comparisons import Comparisons
from tracker.store.runs import Store

FORMAT = 1
PROVISIONAL = "pending-"

Result = TypeVar("Result")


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
        draft = self._folder / f"{time.time_ns()}-{uuid.uuid4().hex}"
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
                    shutil.rmtree(folder.rename(folder.with_suffix(".sent")))
                except (StoreError, OSError, ValueError) as error:
                    logging.getLogger("tracker").warning("The upload of %s is still pending. %s", folder, error)

    def _upload(self, parcel: Parcel) -> None:
        comparisons = self._store.comparisons
        ids: dict[str | None, str] = {}
        for run in parcel.runs:
            origins = {key: ids[old] for key in ("derived_from", "replies_from") if (old := getattr(run, key)) in ids}
            ids[run.run_id] = self._log_once(run.model_copy(update=origins))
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


class Standby(Store):
    """A store for the length of one gate. Once the server fails, writes go in `parcel` and reads come from memory.

    A read that the verdict rests on, and that was not made in time, raises. It never finds nothing instead.
    """

    def __init__(self, store: Store) -> None:
        vars(self).update(vars(store))
        self.comparisons = _StandbyComparisons(self, store.comparisons)
        self.parcel = Parcel()
        self.made: list[Run] = []
        self._store, self._experiment = store, store.prepare()
        self._outage: StoreError | None = None
        self._marks: dict[str, str | None] = {}
        self._loaded: dict[str, Run] = {}
        self._searches: dict[tuple[str, ...], list[Run | None]] = {}

    def need(self, call: Callable[[], Result]) -> Result:
        """After one failure the server is left alone, since each try takes seconds."""
        if self._outage:
            raise self._outage
        try:
            return call()
        except StoreError as error:
            self._outage = error
            raise

    def attempt(self, call: Callable[[], Result], otherwise: Callable[[], Result]) -> Result:
        try:
            return self.need(call)
        except StoreError:
            if self.connection.database:  # A file has no outage to wait out.
                raise
            return otherwise()

    def prepare(self) -> str:
        return self._experiment

    def log(self, run: Run) -> Run:
        def hold() -> Run:
            self.parcel.runs.append(run.model_copy(update={"run_id": f"{PROVISIONAL}{uuid.uuid4().hex}"}))
            return self.parcel.runs[-1]

        self.made.append(self.attempt(lambda: self._store.log(run), hold))
        return self.made[-1]

    def load(self, reference: str) -> Run:
        if reference not in self._loaded:
            self._loaded[reference] = self.need(lambda: self._store.load(reference))
        return self._loaded[reference]

    def marked(self, mark: str) -> str | None:
        if mark not in self._marks:
            self._marks[mark] = self.need(lambda: self._store.marked(mark))
        return self._marks[mark]

    def of_version(self, fingerprint: str, *purposes: Purpose) -> Iterator[Run]:
        made = [run for run in self.made if run.version.fingerprint == fingerprint and run.purpose in purposes]
        yield from sorted(made, key=lambda run: run.created, reverse=True)
        seen = self._searches.setdefault((fingerprint, *purposes), [])
        rest = islice(self._store.of_version(fingerprint, *purposes), len(seen), None)

        def read() -> Run | None:
            return next(rest, None)

        for number in count():
            if number == len(seen):  # A derived run only saves work, which can be done again.
                seen.append(self.attempt(read, lambda: None) if purposes == ("derived",) else self.need(read))
            if (run := seen[number]) is None:
                return
            yield run

    def link(self, run_id: str) -> str | None:
        return self.attempt(lambda: self._store.link(run_id), lambda: None)


class _StandbyComparisons(Comparisons):
    def __init__(self, standby: Standby, comparisons: Comparisons) -> None:
        vars(self).update(vars(comparisons))
        self._standby, self._stored = standby, comparisons
        self._rechecks: dict[tuple[str, str], Recheck | None] = {}

    def add(self, comparison: Comparison) -> None:
        """An override of a failure to run has nothing but its record, so that cannot wait."""
        if not comparison.evaluated:
            return self._stored.add(comparison)
        standby = self._standby
        return standby.attempt(
            lambda: self._stored.add(comparison), lambda: standby.parcel.comparisons.append(comparison)
        )

    def show_report(self, candidate_id: str, render: Callable[[], str]) -> None:
        self._standby.attempt(lambda: self._stored.show_report(candidate_id, render), lambda: None)

    def of(self, candidate_id: str, baseline_id: str = "", *, last: int = 0) -> list[Comparison]:
        return self._standby.attempt(lambda: self._stored.of(candidate_id, baseline_id, last=last), list)

    def add_recheck(self, baseline_id: str, candidate_id: str, recheck: Recheck) -> None:
        pair, standby = (baseline_id, candidate_id), self._standby
        self._rechecks[pair] = recheck
        standby.attempt(
            lambda: self._stored.add_recheck(*pair, recheck), lambda: standby.parcel.rechecks.update({pair: recheck})
        )

    def recheck(self, baseline_id: str, candidate_id: str) -> Recheck | None:
        pair = baseline_id, candidate_id
        if pair not in self._rechecks and not any(run.run_id in pair for run in self._standby.made):
            self._rechecks[pair] = self._standby.need(lambda: self._stored.recheck(*pair))
        return self._rechecks.get(pair)
