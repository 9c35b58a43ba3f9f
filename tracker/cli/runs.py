"""Commands that make runs and show them."""

import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from tracker import api
from tracker.cli.command import CALLS, CONFIG, Context, RunArgument, column_pairs, command
from tracker.errors import StoreError, UsageError
from tracker.project import Project

if TYPE_CHECKING:
    from tracker import Run

app = Typer()


@command(app, CALLS)
def run(
    cli: Context,
    name: Annotated[str | None, Option(help="By default, the model and a code for its settings.")] = None,
    shard: Annotated[str | None, Option(metavar="I/N", help="Evaluate one part, for `tracker merge`.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Where a shard goes; by default, shards.")] = None,
) -> None:
    """Evaluate the configured version and log it."""
    if out and shard is None:
        raise UsageError("run takes --out only with --shard. `gate --out` and `compare --out` write reports.")
    project, out = cli.project_to_run(only_writes=shard is None), out or Path("shards")
    if shard is None:
        _report(cli, project, api.run(project, name, progress=cli.progress))
    else:
        folder = api.run_shard(project, shard, out=out, name=name, progress=cli.progress)
        cli.result({"shard": str(folder)}, f"Wrote {folder}. When all are there, run: tracker merge {out}")


@command(app, CONFIG)
def merge(
    cli: Context,
    folders: Annotated[list[Path] | None, Argument(metavar="[DIR]...", help="By default, shards.")] = None,
    name: Annotated[str | None, Option(help="By default, the name that the shards have.")] = None,
) -> None:
    """Log the shards of a run as one run."""
    project = cli.project()
    _report(cli, project, api.merge(project, folders or ["shards"], name=name), "run the shards again")


@command(app, CONFIG)
def import_(
    cli: Context,
    file: Annotated[Path, Argument(help="A table of replies, promptfoo results or an Inspect log.")],
    name: Annotated[str, Option(help="The run's name.")],
    labels: Annotated[str | None, Option(metavar="COLUMN", help="Take labels from here; do not grade.")] = None,
    model: Annotated[str | None, Option(help="Which one, if the file holds several.")] = None,
    column: Annotated[list[str] | None, Option(metavar="OURS=THEIRS", help="Map a column: prompt=Question.")] = None,
    score: Annotated[
        list[str] | None, Option(metavar="COLUMN[:LOW:HIGH]", help="Gate on a numeric column; by default from 0 to 1.")
    ] = None,
    expect: Annotated[str | None, Option(metavar="answer|refuse", help="For the rows that do not say.")] = None,
) -> None:
    """Log recorded replies as a run."""
    columns, project = column_pairs(column), cli.project()
    run = api.import_results(
        project,
        file,
        name,
        labels=labels,
        model=model,
        columns=columns,
        scores=score or (),
        expect=expect,
        progress=cli.progress,
    )
    _report(cli, project, run)


@command(app, CONFIG)
def regrade(
    cli: Context,
    run: RunArgument,
    name: Annotated[str | None, Option(help="By default, the old name with +regraded.")] = None,
) -> None:
    """Grade a run's stored replies again, as a new run. Calls no target."""
    project = cli.project()
    _report(cli, project, api.regrade(project, run, name, progress=cli.progress), "run that version again")


@command(app, CONFIG)
def show(cli: Context, run: RunArgument) -> None:
    """Show one run's metrics."""
    project = cli.project()
    found = project.store.runs.load(run)
    if compared := project.store.comparisons.shown(found.run_id):
        found = found.model_copy(update={"metrics": found.metrics | compared.paired_metrics()})
    _show(cli, project, found, categories=True)


@command(app, CONFIG)
def runs(cli: Context, limit: Annotated[int | None, Option(min=1, help="Only the newest.")] = None) -> None:
    """List the project's runs, newest first."""
    from tracker.reporting import terminal

    store = cli.project().store
    history = store.runs.history(limit)
    none = terminal.plain(f"The project {store.project} has no runs yet. `tracker run` makes one.")
    cli.result(
        {"runs": [one.model_dump(mode="json") for one in history]}, terminal.history(history) if history else none
    )


@command(app, CONFIG)
def ui(
    cli: Context,
    port: Annotated[int, Option(min=0, max=65535, help="The port on 127.0.0.1; 0 takes any free one.")] = 5000,
    browser: Annotated[bool, Option("--open/--no-open", help="Open the first page in a browser.")] = True,
) -> None:
    """Open the trend and the runs in MLflow's UI."""
    from tracker.store.mlflow_ui.ui import ui

    titles = {"trend": "Trend", "newest": "Newest version", "side_by_side": "Side by side", "runs": "All runs"}
    store = cli.project().store
    cli.note("Opening MLflow...")
    with suppress(KeyboardInterrupt), ui(store, port) as (links, wait):
        cli.result(links, *(f"{titles[page]:<16}{link}" for page, link in links.items()))
        cli.out.file.flush()
        if wait is None:
            return
        cli.note("Press Ctrl-C to stop.")
        if browser:
            webbrowser.open(next(iter(links.values())))
        wait()
        raise StoreError(f"MLflow's server stopped. See {store.home / 'ui.log'}.")


def _report(cli: Context, project: Project, run: "Run", retry: str | None = None) -> None:
    cli.warn(problem for result in run.expectations if result.severity == "warning" for problem in result.problems)
    if _show(cli, project, run, categories=False):
        if run.version.kind != "imported" and any(one.finish == "error" for one in run.observations):
            retry = retry or f"{cli.same_command(run.version)} tries the unscored samples again"
            cli.note(f"Once the fault is mended, {retry}.")
        raise Exit(3)


def _show(cli: Context, project: Project, run: "Run", *, categories: bool) -> list[str]:
    """Returns the run's problems."""
    from tracker.analysis.health import idle_checks
    from tracker.analysis.persuasion import attacker_warnings
    from tracker.analysis.summary import rates
    from tracker.analysis.verdict.validity import run_problems
    from tracker.reporting import terminal

    problems = run_problems(run, project.config.gate)
    shown = [] if cli.as_json else [terminal.run(run, rates(run), categories=categories)]
    cli.result(run.header.model_dump(mode="json") | {"cases": len(run.cases), "flaws": problems}, *shown)
    if not problems:
        cli.warn([*attacker_warnings("this run", run), *idle_checks(run)])
    for problem in problems:
        cli.note(f"Invalid: {problem}", "red")
    return problems
