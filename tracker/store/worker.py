"""What a worker does for the store, so that MLflow loads while a run's calls are made."""

import logging
import sys
from logging.handlers import BufferingHandler
from pathlib import Path
from threading import Lock

from tracker.store import Store
from tracker.store.outbox import PendingUpload

_one_at_a_time = Lock()


def check_writable(project: str, home: str) -> None:
    with _one_at_a_time:
        Store(project, Path(home)).runs.check_writable()


def upload(project: str, home: str, folder: str) -> tuple[list[str], list[str]]:
    """The ids of the parcel's runs, and any warnings."""
    logging.getLogger("tracker").addHandler(log := BufferingHandler(sys.maxsize))
    parcel = PendingUpload.read(Path(folder))
    with _one_at_a_time:
        return Store(project, Path(home)).outbox.upload(parcel), [record.getMessage() for record in log.buffer]
