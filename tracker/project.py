"""The handle that the Python API and the commands start from."""

from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tracker.errors import UsageError

if TYPE_CHECKING:
    from tracker.store import Store


class Project:
    """A configuration and its store. `config` defaults to tracker.yaml, if there is one.

    `overrides` are applied like `--set`: `{"target.params.temperature": 0}`. Here `target` can also be a function,
    and a suite's `cases` a list of dicts or a DataFrame.
    """

    def __init__(self, config: str | PathLike[str] | None = None, overrides: Mapping[str, Any] | None = None) -> None:
        from tracker.config import CONFIG_FILES, load_config

        if isinstance(config, Mapping):
            raise UsageError("The first argument names a file. For settings alone, write Project(None, settings).")
        path = Path(config) if config else next((path for path in map(Path, CONFIG_FILES) if path.exists()), None)
        self.config = load_config(path, overrides or {})

    @cached_property
    def store(self) -> "Store":
        from tracker.store import Store

        store = Store(self.config.project, self.config.home)
        store.outbox.upload_waiting()
        return store

    def __repr__(self) -> str:
        return f"<Project {self.config.project}>"
