"""Lets a gate finish while the MLflow server is down."""

import uuid
from collections.abc import Callable, Iterator
from itertools import count, islice
from typing import TypeVar

from tracker.errors import StoreError
from tracker.records import Comparison, Purpose, Recheck, Run
from tracker.store.comparisons import Comparisons
from tracker.store.index import PROVISIONAL
from tracker.store.outbox import Parcel
from tracker.store.runs import Store

Result = TypeVar("Result")


class Standby(Store):
    """A store for the length of one gate. Once the server fails, writes go in `parcel` and reads come from memory.

    A read that the verdict rests on, and that was not made in time, raises. It never finds nothing instead.
    """

    def __init__(self, store: Store) -> None:
        super().__init__(store.project, store.connection)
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

    experiment_id = prepare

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
        super().__init__(standby.connection, standby.project)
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
