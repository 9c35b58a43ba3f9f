"""The `tracker` command. Each command imports what it needs, so that none waits for the others' libraries."""

import atexit
import gc
import os
import signal
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from tracker import ci_log
from tracker.cli import audit, github, runs, setup, studies, verdicts
from tracker.workers.libraries import Library, usable_cores
from tracker.workers.server import GC_THRESHOLD


class _Commands(TyperGroup):
    def main(self, *arguments: Any, **options: Any) -> Any:
        ci_log.escape_output()  # Before the arguments are read, since a usage error quotes them.
        return super().main(*arguments, **options)


app = typer.Typer(
    name="tracker",
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Exit codes: 0 pass or inconclusive, 1 regression, 2 usage, 3 invalid, 4 inconclusive and looks worse, "
    "130 interrupted.",
)

for _module in (setup, runs, verdicts, studies, github, audit):
    app.add_typer(_module.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("llm-regression-tracker"))
        raise typer.Exit


@app.callback()
def _tracker(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """A regression gate for LLM applications: run two versions, log them in MLflow, get a verdict."""


def main() -> None:
    gc.set_threshold(*GC_THRESHOLD)
    atexit.register(gc.freeze)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # The matrices are small, and idle threads spin.
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A cancelled CI job stops as on Ctrl-C.
    if os.environ.get("TRACKER_SIDECARS") != "0":
        Library.cores = usable_cores()
    app()
