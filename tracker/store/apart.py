"""All that `tracker run` asks of the store, for a sidecar: MLflow would otherwise hold the calls up as it loads."""

from functools import cache
from pathlib import Path

from tracker.records import Run
from tracker.store.outbox import open_store

_store = cache(open_store)


def prepare(project: str, home: Path) -> None:
    _store(project, home).prepare()


def log(project: str, home: Path, run: Run) -> str:
    return _store(project, home).log(run).run_id
