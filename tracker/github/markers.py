"""The hidden first line of a comment or an issue, which says whose it is and which run wrote it."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from tracker.config import load_config
from tracker.errors import UsageError
from tracker.github.client import Json, author
from tracker.records import digest
from tracker.reporting.files import File

_LINE = re.compile(r"<!-- tracker project=(\w*) config=(\w+) run=(\d+)\.(\d+) -->")


@dataclass(frozen=True)
class Subject:
    """What a report is about. With a broken configuration the project is unknown, and the file stands for it."""

    project: str | None
    config: str

    @classmethod
    def of(cls, project: str | None, config: File | None, overrides: Mapping[str, Any]) -> Self:
        path = Path(config or min(Path().glob("tracker.y*ml"), default="tracker.yaml"))
        with suppress(UsageError):
            project = project or load_config(path, overrides).project
        return cls(project, os.path.relpath(path, os.environ.get("GITHUB_WORKSPACE")))

    @property
    def name(self) -> str:
        return (self.project or self.config)[:200]

    def marked(self, page: str, run: tuple[int, int]) -> str:
        project = digest(self.project) if self.project else ""
        return f"<!-- tracker project={project} config={digest(self.config)} run={run[0]}.{run[1]} -->\n{page}"

    def find(self, items: Iterable[Json], login: str) -> Json | None:
        """Anyone can copy a marker, so only `login`'s own comments and issues count."""
        return next((item for item in items if author(item) == login and self._owns(item["body"] or "")), None)

    def _owns(self, body: str) -> bool:
        if (marker := _LINE.match(body)) is None:
            return False
        return marker[1] == digest(self.project) if marker[1] and self.project else marker[2] == digest(self.config)


def is_from_a_later_run(item: Json, run: tuple[int, int]) -> bool:
    marker = _LINE.match(item["body"])
    return marker is not None and (int(marker[3]), int(marker[4])) > run
