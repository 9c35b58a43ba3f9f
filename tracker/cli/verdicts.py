"""Commands that reach a verdict, or act on one."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracker.cli.common import ConfigOption, JsonOption, RunArgument, Screen, SetOption, command, open_project

if TYPE_CHECKING:
    from tracker.records import Comparison

OutOption = Annotated[Path | None, typer.Option(metavar="DIR", help="Write comparison.json and the reports here.")]
AllOption = Annotated[bool, typer.Option("--all", help="Show unchanged categories too.")]


def compare(
    baseline: Annotated[str, typer.Argument(help="A run's name, its id, or `baseline`.")],
    candidate: Annotated[str, typer.Argument(help="The run to judge.")],
    out: OutOption = None,
    every_check: AllOption = False,
    config: ConfigOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Give the verdict on stored runs. Calls no model."""
    with command(as_json) as screen:
        from tracker.workflows import comparing

        _conclude(
            screen,
            comparing.compare(open_project(config, assignments), baseline, candidate),
            out,
            every_check,
        )


def gate(
    baseline: Annotated[str, typer.Option(metavar="RUN", help="The stored run to compare with.")] = "baseline",
    name: Annotated[str | None, typer.Option(help="The name of the candidate's run, if one is made.")] = None,
    out: OutOption = None,
    every_check: AllOption = False,
    config: ConfigOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run what is not stored yet, and say whether the change is safe to merge."""
    with command(as_json) as screen:
        from tracker.workflows import gating

        with screen.progress() as progress:
            result = gating.gate(open_project(config, assignments), baseline, name=name, progress=progress)
        _conclude(screen, result, out, every_check)


def promote(
    run: RunArgument, config: ConfigOption = None, assignments: SetOption = None, as_json: JsonOption = False
) -> None:
    """Make a run the baseline."""
    with command(as_json) as screen:
        from tracker.reporting import terminal
        from tracker.workflows import comparing

        promoted = comparing.promote(open_project(config, assignments), run)
        screen.result(
            {"name": promoted.name, "run_id": promoted.run_id},
            terminal.plain(f"{promoted.name} is now the baseline of {promoted.project}."),
        )


def _conclude(screen: Screen, result: "Comparison", out: Path | None, every_check: bool) -> None:
    from tracker.reporting import terminal
    from tracker.reporting.files import write_reports

    written = write_reports(result, out) if out else []
    screen.result(
        result.model_dump(mode="json"),
        terminal.comparison(result, every_check=every_check, width=screen.out.width),
    )
    if written:
        screen.note(f"Wrote {', '.join(map(str, written))}")
    raise typer.Exit(result.exit_code)
