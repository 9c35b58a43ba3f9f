"""Commands that make runs and show them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracker.cli.common import (
    ConfigOption,
    ExecutorOption,
    FreshOption,
    JsonOption,
    NoCacheOption,
    RunArgument,
    Screen,
    SetOption,
    command,
    open_project,
    open_to_run,
)
from tracker.errors import UsageError

if TYPE_CHECKING:
    from tracker.records import Run
    from tracker.workflows.project import Project


def run(
    name: Annotated[str | None, typer.Option(help="By default, the model and its fingerprint.")] = None,
    shard: Annotated[str | None, typer.Option(metavar="I/N", help="Evaluate one part, for `tracker merge`.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Where a shard goes; by default, shards.")] = None,
    executor: ExecutorOption = None,
    no_cache: NoCacheOption = False,
    fresh: FreshOption = False,
    config: ConfigOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Evaluate the configured version and log it."""
    with command(as_json) as screen:
        if out and shard is None:
            raise UsageError("run takes --out only with --shard. `gate --out` and `compare --out` write reports.")
        project = open_to_run(
            config, assignments, only_logs=shard is None, no_cache=no_cache, fresh=fresh, executor=executor
        )
        from tracker.workflows import running

        if shard is not None:
            from tracker.workflows.sharding import run_shard

            out = out or Path("shards")
            with screen.progress() as progress:
                folder = run_shard(project, shard, out=out, name=name, progress=progress)
            screen.result({"shard": str(folder)}, f"Wrote {folder}. When all are there, run: tracker merge {out}")
            return
        with screen.progress() as progress:
            result = running.run(project, name, progress=progress)
        report_new_run(screen, project, result)


def merge(
    folders: Annotated[list[Path] | None, typer.Argument(metavar="[DIR]...", help="By default, shards.")] = None,
    name: Annotated[str | None, typer.Option(help="By default, the name that the shards have.")] = None,
    config: ConfigOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Log the shards of a run as one run."""
    with command(as_json) as screen:
        from tracker.workflows import sharding

        project = open_project(config, assignments)
        report_new_run(
            screen, project, sharding.merge(project, folders or ["shards"], name=name), "run the shards again"
        )


def import_(
    file: Annotated[Path, typer.Argument(help="A table of replies, promptfoo results or an Inspect log.")],
    name: Annotated[str, typer.Option(help="The run's name.")],
    labels: Annotated[str | None, typer.Option(metavar="COLUMN", help="Take labels from here; do not grade.")] = None,
    model: Annotated[str | None, typer.Option(help="Which one, if the file holds several.")] = None,
    column: Annotated[
        list[str] | None, typer.Option(metavar="OURS=THEIRS", help="Map a column: prompt=Question.")
    ] = None,
    config: ConfigOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Log recorded replies as a run."""
    with command(as_json) as screen:
        from tracker.workflows.importing import import_results

        columns = dict(map(_column_pair, column or []))
        project = open_project(config, assignments)
        with screen.progress() as progress:
            result = import_results(project, file, name, labels=labels, model=model, columns=columns, progress=progress)
        report_new_run(screen, project, result)


def _column_pair(written: str) -> tuple[str, str]:
    ours, equals, theirs = written.partition("=")
    if not equals:
        raise UsageError(f"--column {ours} names no column of the file. Write {ours}=NAME, or {ours}= to set it aside.")
    return ours, theirs


def regrade(
    run: RunArgument,
    name: Annotated[str | None, typer.Option(help="By default, the old name with +regraded.")] = None,
    config: ConfigOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Grade a run's stored replies again, as a new run. Calls no target."""
    with command(as_json) as screen:
        from tracker.workflows import regrading

        project = open_project(config, assignments)
        with screen.progress() as progress:
            result = regrading.regrade(project, run, name, progress=progress)
        report_new_run(screen, project, result, "run that version again")


def show(
    run: RunArgument, config: ConfigOption = None, assignments: SetOption = None, as_json: JsonOption = False
) -> None:
    """Show one run's metrics."""
    with command(as_json) as screen:
        project = open_project(config, assignments)
        found = project.store.load(run)
        for compared in project.store.comparisons.of(found.run_id, last=1):
            if compared.baseline.run_id != found.run_id:
                found = found.model_copy(update={"metrics": found.metrics | compared.paired_metrics()})
        _show(screen, project, found, categories=True)


def runs(
    limit: Annotated[int | None, typer.Option(min=1, help="Only the newest.")] = None,
    config: ConfigOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the project's runs, newest first."""
    with command(as_json) as screen:
        from tracker.reporting import terminal

        project = open_project(config, assignments)
        history = project.store.history(limit)
        screen.result(
            {"runs": [one.model_dump(mode="json") for one in history]},
            terminal.history(history)
            if history
            else terminal.plain(f"The project {project.config.project} has no runs yet. `tracker run` makes one."),
        )


def report_new_run(
    screen: Screen, project: "Project", run: "Run", retry: str = "the same command tries the unscored samples again"
) -> None:
    for result in run.expectations:
        for warning in result.problems if result.severity == "warning" else ():
            screen.note(f"Warning: {warning}", "yellow")
    found = _show(screen, project, run, categories=False)
    if (
        found
        and any(observation.finish == "error" for observation in run.observations)
        and run.version.kind != "imported"
    ):
        screen.note(f"Once the fault is mended, {retry}.")
    raise typer.Exit(3 if found else 0)


def _show(screen: Screen, project: "Project", run: "Run", *, categories: bool) -> list[str]:
    from tracker.analysis.metrics import rates
    from tracker.reporting import terminal
    from tracker.workflows.running import flaws

    found = flaws(run, project.config.gate)
    shown = [] if screen.as_json else [terminal.run(run, rates(run), categories=categories)]
    screen.result(run.header.model_dump(mode="json") | {"cases": len(run.cases), "flaws": found}, *shown)
    for flaw in found:
        screen.note(f"Invalid: {flaw}", "red")
    return found
