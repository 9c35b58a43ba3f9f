"""The handle that the Python API and the commands start from."""

import inspect
from collections.abc import Callable, Mapping
from functools import cached_property, wraps
from os import PathLike
from pathlib import Path
from typing import Any

from tracker.config import CONFIG_FILES, load_config
from tracker.errors import UsageError
from tracker.store import Store


class Project:
    """A configuration and its store. `config` defaults to tracker.yaml, if there is one.

    `overrides` are applied like `--set`: `{"target.params.temperature": 0}`. Here `target` can also be a function,
    and a suite's `cases` a list of dicts or a DataFrame.
    """

    def __init__(self, config: str | PathLike[str] | None = None, overrides: Mapping[str, Any] | None = None) -> None:
        if isinstance(config, Mapping):
            raise UsageError("The first argument names a file. For settings alone, write Project(None, settings).")
        path = Path(config) if config else next((path for path in map(Path, CONFIG_FILES) if path.exists()), None)
        self.config = load_config(path, overrides or {})

    @cached_property
    def store(self) -> Store:
        store = Store(self.config.project, self.config.home)
        store.outbox.upload_waiting()
        return store

    def __repr__(self) -> str:
        return f"<Project {self.config.project}>"


def checking_project(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, with a plain error where its `project` is something else, such as the target or a file's name."""
    signature = inspect.signature(function)

    @wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        default = signature.parameters["project"].default
        given = signature.bind_partial(*arguments, **keywords).arguments.get("project", default)
        if given is not default and not isinstance(given, Project):
            raise UsageError(
                f"tracker.{function.__name__} takes a Project, and was given a {type(given).__name__}. Make one with "
                'tracker.Project("tracker.yaml"), or tracker.Project(None, {"target": function, "suites": [...]}).'
            )
        return function(*arguments, **keywords)

    return checked if "project" in signature.parameters else function
