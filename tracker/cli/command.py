"""What every command shares: its common options, its project, and how its errors are shown."""

import inspect
import sys
import traceback
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.text import Text
from typer import Argument, Option

from tracker import secrets
from tracker.cli.screen import Screen
from tracker.errors import REPLIES_KEPT, TrackerError
from tracker.reporting.files import write_failure
from tracker.workers.libraries import LITELLM, MLFLOW, VALIDATION, Library

if TYPE_CHECKING:
    from tracker.project import Project

RunArgument = Annotated[str, Argument(metavar="RUN", help="A run's name, its id, `baseline` or `anchor`.")]

CONFIG = ("config", "assignments")
CACHE = ("no_cache", "fresh", *CONFIG)
CALLS = ("executor", *CACHE)


@dataclass
class Context(Screen):
    """A command's screen, and the values of its common options."""

    executor: Annotated[str | None, Option(metavar="local|ray", help="Where the calls are made.")] = None
    no_cache: Annotated[bool, Option("--no-cache", help="Neither use nor fill the cache of replies.")] = False
    fresh: Annotated[bool, Option("--fresh", help="Like --no-cache, and resume no interrupted command.")] = False
    config: Annotated[Path | None, Option(metavar="FILE", help="The configuration, if not tracker.yaml.")] = None
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a key of the configuration.")
    ] = None
    as_json: Annotated[bool, Option("--json", help="Print one JSON document and nothing else.")] = False

    def __post_init__(self) -> None:
        super().__init__(self.as_json)

    def overrides(self) -> dict[str, Any]:
        from tracker.config import parse_assignments

        flags: dict[str, Any] = (
            {"cache": False, "resume": False} if self.fresh else {"cache": False} if self.no_cache else {}
        )
        flags |= {"executor": self.executor} if self.executor else {}
        return parse_assignments(self.assignments or []) | flags

    def project(self) -> "Project":
        from tracker.project import Project

        return Project(self.config, self.overrides())

    def project_to_run(self, *, only_writes: bool = False) -> "Project":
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
            except KeyboardInterrupt:
                failure = Interrupted(f"Interrupted. {REPLIES_KEPT}")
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
