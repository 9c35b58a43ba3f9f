"""What every command shares: its common options, its project, and how its results and errors are shown."""

import inspect
import json
import os
import sys
import traceback
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console, RenderableType
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn
from rich.text import Text
from typer import Argument, Option

from tracker import secrets
from tracker.errors import REPLIES_KEPT, TrackerError, UsageError
from tracker.project import Project
from tracker.reporting.files import write_failure
from tracker.words import printable
from tracker.workers.libraries import LITELLM, MLFLOW, VALIDATION, Library

if TYPE_CHECKING:
    from tracker.records import Version

RunArgument = Annotated[str, Argument(metavar="RUN", help="A run's name, its id, `baseline` or `anchor`.")]

CONFIG = ("config", "assignments")
RESUME = ("resume", *CONFIG)
CACHE = ("no_cache", "fresh", *RESUME)
CALLS = ("executor", *CACHE)


class Screen:
    """Results go to standard output, as JSON or for people; all else goes to standard error."""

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
        if self.as_json:
            return
        for part in shown:
            if isinstance(part, str | Text):
                self.out.print(printable(part) if isinstance(part, str) else part, soft_wrap=True)
            elif self.out.is_terminal:
                self.out.print(part)
            else:
                with self.out.capture() as padded:  # Rich fills each cell of a table with spaces.
                    self.out.print(part)
                self.out.file.write("\n".join(line.rstrip(" ") for line in padded.get().split("\n")))
                self.out.file.flush()

    def note(self, message: str, style: str = "dim") -> None:
        self.err.print(Text(printable(secrets.scrub_error(message)), style))

    def wrote(self, paths: Sequence[Path]) -> None:
        if paths:
            self.note(f"Wrote {', '.join(map(str, paths))}")

    def progress(self, task: str, done: int, total: int) -> None:
        """Bars on a terminal; in a log, a line for each quarter of a long task."""
        if self._has_bars:
            if task not in self._tasks:
                self._bars.start()
                self._tasks[task] = self._bars.add_task(task, total=total)
            self._bars.update(self._tasks[task], completed=done, total=total)
        elif done and (done == total or (total >= 40 and done * 4 // total > (done - 1) * 4 // total)):
            self.note(f"{task}: {done}/{total}")

    def end_progress(self) -> None:
        while self._tasks:
            self._bars.stop()
            self._bars.remove_task(self._tasks.popitem()[1])


@dataclass
class Context(Screen):
    """A command's screen, and the values of its common options."""

    executor: Annotated[str | None, Option(metavar="local|ray", help="Where the calls are made.")] = None
    no_cache: Annotated[bool, Option("--no-cache", help="Neither use nor fill the cache of replies.")] = False
    fresh: Annotated[bool, Option("--fresh", help="Ask again: use no kept reply, and no run that passed.")] = False
    resume: Annotated[bool, Option("--resume", help="Go on, as the endpoint has not been deployed since.")] = False
    config: Annotated[Path | None, Option(metavar="FILE", help="The configuration, if not tracker.yaml.")] = None
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a key of the configuration.")
    ] = None
    as_json: Annotated[bool, Option("--json", help="Print one JSON document and nothing else.")] = False

    def __post_init__(self) -> None:
        super().__init__(self.as_json)

    def overrides(self) -> dict[str, Any]:
        from tracker.config import parse_assignments

        flags: dict[str, Any] = {"cache": False} if self.fresh or self.no_cache else {}
        flags |= {"resume": self.resume} if self.fresh or self.resume else {}
        flags |= {"fresh": True} if self.fresh else {}
        flags |= {"executor": self.executor} if self.executor else {}
        return parse_assignments(self.assignments or []) | flags

    def version_options(self) -> list[str]:
        """The options that another command needs in order to mean the same version."""
        options = ["--config", str(self.config)] if self.config else []
        for assignment in self.assignments or ():
            if assignment.startswith(("target", "project")):
                options += ["--set", secrets.scrub_error(assignment)]
        return options

    def same_command(self, version: "Version") -> str:
        """In words, the command that keeps this version's replies."""
        resumes = self.resume or (version.is_proven and not self.fresh)
        return "the same command" if resumes else "the same command with --resume"

    def warn(self, warnings: Iterable[str]) -> None:
        for warning in warnings:
            self.note(f"Warning: {warning}", "yellow")

    def project(self) -> Project:
        return Project(self.config, self.overrides())

    def project_to_run(self, *, only_writes: bool = False) -> Project:
        """Starts to load slow libraries on other cores; MLflow only if the command reads nothing from it."""
        has_cores = Library.cores > 1
        if has_cores and not (self.config or Path("tracker.yaml")).with_name(".tracker").joinpath("checked").exists():
            VALIDATION.start()
        config = (project := self.project()).config
        kinds = {model.kind for model in (config.target, config.judge, config.attacker) if model}
        if has_cores and "litellm" in kinds and config.executor == "local":
            LITELLM.start()
        if has_cores and only_writes:
            MLFLOW.start()
        return project

    def fail(self, error: TrackerError, reports: Path | None, gives_verdict: bool) -> typer.Exit:
        self.end_progress()
        self.note(f"Error: {error}", "red")
        if reports:
            with suppress(TrackerError):
                write_failure(secrets.scrub_error(error.message), reports)
        verdict = {"verdict": "invalid"} if error.exit_code == 3 else {}
        banner = [Text(" INVALID: NO VERDICT ", "bold reverse magenta")] if gives_verdict and verdict else []
        self.result({"error": secrets.scrub_error(str(error))} | verdict, *banner)
        return typer.Exit(error.exit_code)


def column_pairs(options: list[str] | None) -> dict[str, str]:
    """The values of `--column`."""
    pairs = {}
    for option in options or ():
        ours, equals, theirs = option.partition("=")
        if not equals:
            raise UsageError(f"--column takes OURS=THEIRS. Write {ours}=NAME, or {ours}= to set that column aside.")
        pairs[ours] = theirs
    return pairs


class Interrupted(TrackerError):
    exit_code = 130


def command(app: typer.Typer, options: tuple[str, ...] = (), *, gives_verdict: bool = False) -> Callable[..., None]:
    """Makes a function a command of `app`, with `--json` and these `options` of `Context`, its first argument.

    Errors become a message and an exit code: no crash may look like a pass or a regression.
    """
    shared = [one for name, one in inspect.signature(Context).parameters.items() if name in (*options, "as_json")]

    def decorate(function: Callable[..., None]) -> None:
        @wraps(function)
        def run(**arguments: Any) -> None:
            cli = Context(**{one.name: arguments.pop(one.name) for one in shared})
            try:
                with redirect_stdout(sys.stderr):  # Libraries print.
                    return function(cli, **arguments)
            except typer.Exit:
                raise
            except TrackerError as error:
                failure = error
            except KeyboardInterrupt as error:
                way_on = getattr(error, "__notes__", [REPLIES_KEPT])[-1]
                failure = Interrupted(f"Interrupted. {way_on}")
            except OSError as error:
                failure = TrackerError(str(error))
            except Exception as error:
                cli.note(traceback.format_exc())
                failure = TrackerError(f"Unexpected {type(error).__name__}: {error}")
            raise cli.fail(failure, arguments["out"] if gives_verdict else None, gives_verdict)

        _, *own = inspect.signature(function).parameters.values()
        run.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
        app.command(function.__name__.rstrip("_"))(run)

    return decorate
