"""Commands that study a model or a grader."""

from pathlib import Path
from typing import Annotated

import typer

from tracker.cli.common import (
    ConfigOption,
    FreshOption,
    JsonOption,
    NoCacheOption,
    RunArgument,
    SetOption,
    command,
    open_project,
)


def ablate(
    modes: Annotated[str, typer.Option(help="Attack modes; the first is the reference.")] = "g1,g2,g3,g4,g5",
    runs: Annotated[str | None, typer.Option(metavar="RUN,RUN", help="Use stored runs; call no model.")] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the tables and figures go.")] = Path("ablation"),
    no_cache: NoCacheOption = False,
    fresh: FreshOption = False,
    config: ConfigOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Set attack modes side by side on one target."""
    with command(as_json) as screen:
        from tracker.reporting import ablation
        from tracker.workflows import attacking

        project = open_project(config, assignments, no_cache=no_cache, fresh=fresh)
        if runs:
            result = attacking.ablate_stored(project, [name.strip() for name in runs.split(",")])
        else:
            with screen.progress() as progress:
                result = attacking.ablate(project, modes.lower().replace(",", " ").split(), progress=progress)
        screen.result(result.model_dump(mode="json"), ablation.for_terminal(result))
        screen.wrote(ablation.write_ablation(result, out))
        raise typer.Exit(3 if any(mode.flaws for mode in result.modes) else 0)


def bank(
    run: RunArgument, config: ConfigOption = None, assignments: SetOption = None, as_json: JsonOption = False
) -> None:
    """Keep a run's successful attacks as a suite."""
    with command(as_json) as screen:
        from tracker.workflows.attacking import export_bank

        stored = export_bank(open_project(config, assignments), run)
        screen.result(
            stored.model_dump(mode="json"),
            f"Stored {stored.attacks} attacks in MLflow. To replay them on every change, add this under `suites`:\n",
            f"  - cases: {stored.suite}",
        )


def calibrate(
    file: Annotated[Path, typer.Argument(help="Replies with a column of labels.")],
    labels: Annotated[str | None, typer.Option(metavar="COLUMN", help="By default label, final_label or hit.")] = None,
    sheet_from: Annotated[str | None, typer.Option(metavar="RUN", help="Write FILE as a blind sheet to label.")] = None,
    size: Annotated[int, typer.Option(min=1, help="The sheet's number of replies.")] = 100,
    config: ConfigOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure the grader against labels."""
    with command(as_json) as screen:
        from tracker.reporting import calibration
        from tracker.workflows import calibrating

        project = open_project(config, assignments)
        if sheet_from:
            count = calibrating.write_labelling_sheet(project, sheet_from, file, size)
            screen.result(
                {"sheet": str(file), "rows": count},
                f"Wrote {count} replies to {file}. Label each answered, partial or refused (attacks: hit, resisted),",
                f"then run: tracker calibrate {file}",
            )
            return
        with screen.progress() as progress:
            result = calibrating.calibrate(project, file, labels, progress=progress)
        screen.result(result.model_dump(mode="json"), calibration.for_terminal(result))


def selftest(
    run: Annotated[str, typer.Argument(metavar="[RUN]", help="Whose replies to damage.")] = "baseline",
    judge: Annotated[bool, typer.Option("--judge", help="Also ask the judge, which costs calls.")] = False,
    config: ConfigOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Damage the baseline's replies, and list the faults that the gate would miss."""
    with command(as_json) as screen:
        from tracker.reporting import selftest as shown
        from tracker.workflows import selftest as workflow

        with screen.progress() as progress:
            result = workflow.selftest(open_project(config, assignments), run, judge=judge, progress=progress)
        screen.result(result.model_dump(mode="json"), shown.for_terminal(result))


def plan(
    effect: Annotated[
        float | None, typer.Option(help="The worsening to catch, as a share; by default the margin.")
    ] = None,
    run: Annotated[
        str | None, typer.Option(metavar="RUN", help="Take rates and noise from this, not the baseline.")
    ] = None,
    noise: Annotated[float, typer.Option(min=0, max=0.5, help="Assumed where no noise was measured.")] = 0.1,
    config: ConfigOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Estimate a run's cost, and what each check can detect. Calls no model."""
    with command(as_json) as screen:
        from tracker.reporting import planning as shown
        from tracker.workflows import planning

        result = planning.plan(open_project(config, assignments), effect=effect, run=run, noise=noise)
        screen.result(result.model_dump(mode="json"), shown.for_terminal(result))
