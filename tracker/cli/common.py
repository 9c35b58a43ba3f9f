"""The options and the output that commands share."""

import json
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console, RenderableType
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn
from rich.text import Text

from tracker import secrets, sidecars
from tracker.errors import KEPT, TrackerError, without_body
from tracker.reporting.files import write_failure

if TYPE_CHECKING:
    from tracker.workflows.project import Project

ConfigOption = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="The configuration, if not tracker.yaml.")
]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a key of the configuration.")
]
NoCacheOption = Annotated[bool, typer.Option("--no-cache", help="Neither use nor fill the cache of replies.")]
FreshOption = Annotated[bool, typer.Option("--fresh", help="Like --no-cache, and resume nothing from the journal.")]
ExecutorOption = Annotated[str | None, typer.Option(metavar="local|ray", help="Where the calls are made.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run's name, its id, `baseline` or `anchor`.")]


class Screen:
    """Results go to standard output, as JSON or for people. All else goes to standard error."""

    def __init__(self, as_json: bool, reports: Path | None = None, *, gives_verdict: bool = False) -> None:
        self.reports, self._gives_verdict = reports, gives_verdict
        self.as_json = as_json
        self.out = Console(file=sys.stdout, highlight=False, markup=False, emoji=False, width=_width())
        self.err = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)

    def result(self, document: Any, *shown: RenderableType) -> None:
        if self.as_json:
            print(json.dumps(document, indent=2, allow_nan=False), file=self.out.file)
        else:
            self.show(*shown)

    def show(self, *shown: RenderableType) -> None:
        for part in () if self.as_json else shown:
            self.out.print(part, soft_wrap=isinstance(part, str | Text))

    def note(self, message: str, style: str = "dim") -> None:
        from tracker.reporting.phrases import printable

        self.err.print(Text(printable(secrets.scrub_error(message)), style))

    def wrote(self, paths: Sequence[Path]) -> None:
        if paths:
            self.note(f"Wrote {', '.join(map(str, paths))}")

    def fail(self, message: str, exit_code: int) -> typer.Exit:
        self.note(f"Error: {message}", "red")
        if self.reports:
            with suppress(TrackerError):
                write_failure(without_body(secrets.scrub_error(message)), self.reports)
        if self._gives_verdict and exit_code == 3:
            self.show(Text(" INVALID: NO VERDICT ", "bold reverse magenta"))
        self.result({"error": secrets.scrub_error(message)} | ({"verdict": "invalid"} if exit_code == 3 else {}))
        return typer.Exit(exit_code)

    @contextmanager
    def progress(self) -> Iterator[Callable[[str, int, int], None]]:
        """Bars on a terminal; in a log, a line for each quarter."""
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
        )
        bars = Progress(*columns, console=self.err, transient=True, redirect_stdout=False, refresh_per_second=4)
        tasks: dict[str, TaskID] = {}
        is_terminal = self.err.is_terminal

        def tell(task: str, done: int, total: int) -> None:
            if not is_terminal:
                if done and done * 4 // total > (done - 1) * 4 // total:
                    self.note(f"{task}: {done}/{total}")
                return
            if task not in tasks:
                bars.start()
                tasks[task] = bars.add_task(task, total=total)
            bars.update(tasks[task], completed=done, total=total)

        try:
            yield tell
        finally:
            if tasks:
                bars.stop()


@contextmanager
def command(as_json: bool, reports: Path | None = None, *, gives_verdict: bool = False) -> Iterator[Screen]:
    """Turns errors into a message and an exit code. No crash may look like a pass or a regression."""
    screen = Screen(as_json, reports, gives_verdict=gives_verdict)
    try:
        with redirect_stdout(sys.stderr):  # Libraries print.
            yield screen
    except typer.Exit:
        raise
    except TrackerError as error:
        raise screen.fail(str(error), error.exit_code) from None
    except KeyboardInterrupt:
        raise screen.fail(f"Interrupted. {KEPT}", 130) from None
    except OSError as error:
        raise screen.fail(str(error), 3) from None
    except Exception as error:
        screen.note(traceback.format_exc())
        raise screen.fail(f"Unexpected {type(error).__name__}: {error}", 3) from None


def open_project(
    config: Path | None,
    assignments: list[str] | None,
    *,
    no_cache: bool = False,
    fresh: bool = False,
    executor: str | None = None,
) -> "Project":
    from tracker.config import parse_assignments
    from tracker.workflows.project import Project

    flags = {"cache": False, "resume": False} if fresh else {"cache": False} if no_cache else {}
    return Project(config, parse_assignments(assignments or []) | flags | ({"executor": executor} if executor else {}))


def open_to_run(
    config: Path | None, assignments: list[str] | None, *, only_logs: bool = False, **flags: Any
) -> "Project":
    """Like `open_project`, and the slow libraries that a run will need start to load side by side."""
    if not ((config.parent if config else Path()) / ".tracker" / "checked").exists():
        sidecars.start(sidecars.VALIDATION)
    project = open_project(config, assignments, **flags)
    project.check_home(store=only_logs)
    settings = project.config
    kinds = {model.kind for model in (settings.target, settings.judge, settings.attacker) if model}
    if "litellm" in kinds and settings.executor == "local":
        sidecars.start(sidecars.PROVIDERS)
    project.only_logs = only_logs
    sidecars.when_idle[:] = [
        *[partial(import_module, "tracker.models.http")] * ("url" in kinds),
        partial(sidecars.start, sidecars.STORE) if only_logs else partial(import_module, "tracker.store"),
    ]
    return project


def _width() -> int | None:
    """A log has no width of its own, and is usually read in a wide window."""
    return None if sys.stdout.isatty() or "COLUMNS" in os.environ else 120
