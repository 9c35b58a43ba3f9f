"""What a command prints. Results go to standard output, as JSON or for people; all else goes to standard error."""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.console import Console, RenderableType
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn
from rich.text import Text

from tracker import secrets
from tracker.words import printable


class Screen:
    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        # A log has no width of its own, and is usually read in a wide window.
        width = None if sys.stdout.isatty() or "COLUMNS" in os.environ else 120
        self.out = Console(file=sys.stdout, highlight=False, markup=False, emoji=False, width=width)
        self.err = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
        columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        self._bars = Progress(*columns, console=self.err, transient=True, redirect_stdout=False, refresh_per_second=4)
        self._tasks: dict[str, TaskID] = {}
        self._has_bars = self.err.is_terminal

    def result(self, document: Any, *shown: RenderableType) -> None:
        """`document` is a record, or plain JSON values."""
        self.show(*shown)
        if self.as_json:
            plain = document.model_dump(mode="json") if hasattr(document, "model_dump") else document
            print(json.dumps(plain, indent=2, allow_nan=False), file=self.out.file)

    def show(self, *shown: RenderableType) -> None:
        self.end_progress()
        for part in () if self.as_json else shown:
            self.out.print(printable(part) if isinstance(part, str) else part, soft_wrap=isinstance(part, str | Text))

    def note(self, message: str, style: str = "dim") -> None:
        self.err.print(Text(printable(secrets.scrub_error(message)), style))

    def wrote(self, paths: Sequence[Path]) -> None:
        if paths:
            self.note(f"Wrote {', '.join(map(str, paths))}")

    def progress(self, task: str, done: int, total: int) -> None:
        """Bars on a terminal; in a log, a line for each quarter."""
        if self._has_bars:
            if task not in self._tasks:
                self._bars.start()
                self._tasks[task] = self._bars.add_task(task, total=total)
            self._bars.update(self._tasks[task], completed=done, total=total)
        elif done and done * 4 // total > (done - 1) * 4 // total:
            self.note(f"{task}: {done}/{total}")

    def end_progress(self) -> None:
        while self._tasks:
            self._bars.stop()
            self._bars.remove_task(self._tasks.popitem()[1])
