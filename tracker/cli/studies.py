"""Commands that study a model or a grader."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from tracker import api
from tracker.cli.command import CACHE, CONFIG, RESUME, Context, RunArgument, command
from tracker.errors import UsageError

app = Typer()


@command(app, CONFIG)
def selftest(
    cli: Context,
    run: Annotated[str, Argument(metavar="[RUN]", help="Whose replies to damage.")] = "baseline",
    judge: Annotated[bool, Option("--judge", help="Also ask the judge, which costs calls.")] = False,
) -> None:
    """Damage the baseline's replies, and list the faults that the gate would miss."""
    from tracker.reporting.studies import selftest as shown

    result = api.selftest(cli.project(), run, judge=judge, progress=cli.progress)
    cli.result(result, shown.for_terminal(result))


@command(app, RESUME)
def bisect(
    cli: Context,
    run: Annotated[str | None, Argument(metavar="[RUN]", help="By default, the newest that was a regression.")] = None,
    budget: Annotated[int | None, Option(min=1, help="The most samples to draw.")] = None,
) -> None:
    """Find which edits to the prompt, parameters, tools or model caused a regression."""
    from tracker.reporting.studies import bisecting as shown

    result = api.bisect(cli.project(), run, budget=budget, progress=cli.progress, announce=cli.note)
    cli.result(result, shown.for_terminal(result))


@command(app, CONFIG)
def plan(
    cli: Context,
    effect: Annotated[float | None, Option(help="The worsening to catch, as a share; by default the margin.")] = None,
    run: Annotated[str | None, Option(metavar="RUN", help="Take rates and noise from this, not the baseline.")] = None,
    noise: Annotated[float, Option(min=0, max=0.5, help="Assumed where no noise was measured.")] = 0.1,
) -> None:
    """Estimate a run's cost, and what each check can detect. Calls no model."""
    from tracker.reporting.studies import planning as shown

    result = api.plan(cli.project(), effect=effect, run=run, noise=noise)
    cli.result(result, shown.for_terminal(result))


@command(app, CONFIG)
def calibrate(
    cli: Context,
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="Labelled replies; by default people's corrections and votes.")
    ] = None,
    labels: Annotated[str | None, Option(metavar="COLUMN", help="By default label, final_label or hit.")] = None,
    score: Annotated[str | None, Option(metavar="NAME", help="Rank a score against numeric labels.")] = None,
    sheet_from: Annotated[str | None, Option(metavar="RUN", help="Write FILE as a blind sheet to label.")] = None,
    size: Annotated[int, Option(min=1, help="The sheet's number of replies.")] = 100,
) -> None:
    """Measure how often the graders agree with people."""
    from tracker.reporting.studies import calibration

    project = cli.project()
    if file is None:
        if labels or score or sheet_from:
            raise UsageError("--labels, --score and --sheet-from need a FILE.")
        measured = api.calibrate(project, progress=cli.progress)
        cli.result(measured, calibration.people_for_terminal(measured))
        return
    if sheet_from:
        count = api.write_labelling_sheet(project, sheet_from, file, size)
        cli.result(
            {"sheet": str(file), "rows": count},
            f"Wrote {count} replies to {file}. Label each answered, partial or refused (attacks: hit, resisted),",
            f"then run: tracker calibrate {file}",
        )
        return
    if score := score or (labels if labels in project.config.scores else None):
        ranked = api.calibrate_score(project, file, score, labels, progress=cli.progress)
        cli.result(ranked, calibration.score_for_terminal(ranked))
        return
    result = api.calibrate(project, file, labels, progress=cli.progress)
    cli.result(result, calibration.for_terminal(result))


@command(app, CACHE)
def ablate(
    cli: Context,
    modes: Annotated[str, Option(help="Attack modes; the first is the reference.")] = "g1,g2,g3,g4,g5",
    runs: Annotated[str | None, Option(metavar="RUN,RUN", help="Use stored runs; call no model.")] = None,
    out: Annotated[Path, Option(metavar="DIR", help="Where the tables and figures go.")] = Path("ablation"),
) -> None:
    """Set attack modes side by side on one target."""
    from tracker.reporting.studies import ablation

    project = cli.project()
    if runs:
        result = api.ablate_stored(project, [name.strip() for name in runs.split(",")])
    else:
        result = api.ablate(project, modes.lower().replace(",", " ").split(), progress=cli.progress)
    cli.result(result, ablation.for_terminal(result))
    cli.wrote(ablation.write_ablation(result, out))
    raise Exit(3 if any(mode.flaws for mode in result.modes) else 0)


@command(app, CONFIG)
def bank(cli: Context, run: RunArgument) -> None:
    """Keep a run's successful attacks as a suite."""
    stored = api.export_bank(cli.project(), run)
    cli.result(
        stored,
        f"Stored {stored.attacks} attacks in MLflow. To replay them on every change, add this under `suites`:\n",
        f"  - cases: {stored.suite}",
    )
