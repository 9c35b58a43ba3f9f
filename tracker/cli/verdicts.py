"""Commands that reach a verdict, or act on one."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracker.cli.common import (
    ConfigOption,
    ExecutorOption,
    FreshOption,
    JsonOption,
    NoCacheOption,
    Screen,
    SetOption,
    command,
    open_project,
    open_to_run,
)
from tracker.errors import UsageError
from tracker.reporting.files import COMPARISON_REPORTS, candidate_folder, placeholder_reports

if TYPE_CHECKING:
    from tracker.records import Comparison
    from tracker.workflows.project import Project

OutOption = Annotated[Path | None, typer.Option(metavar="DIR", help="Write comparison.json and the reports here.")]
AllOption = Annotated[bool, typer.Option("--all", help="Show unchanged categories too.")]
SensitiveOption = Annotated[
    bool,
    typer.Option(
        "--include-sensitive", help="Put attack text, should-refuse answers and sensitive suites in report.html."
    ),
]


def compare(
    baseline: Annotated[str, typer.Argument(help="A run's name, its id, `baseline` or `anchor`.")],
    candidates: Annotated[list[str], typer.Argument(metavar="CANDIDATE...", help="Several give one table.")],
    out: OutOption = None,
    include_sensitive: SensitiveOption = False,
    every_check: AllOption = False,
    config: ConfigOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Give the verdict on stored runs. Calls no model."""
    with (
        command(as_json, out, gives_verdict=True) as screen,
        placeholder_reports(out, COMPARISON_REPORTS, of_several=len(candidates) > 1),
    ):
        from tracker.workflows import comparing

        project = open_project(config, assignments)
        reference = comparing.load_run(project, baseline)
        results = [comparing.compare(project, reference, candidate) for candidate in candidates]
        if len(results) == 1:
            _conclude(screen, project, results[0], out, include_sensitive, every_check)
        _conclude_several(screen, project, results, out, include_sensitive)


def gate(
    base: Annotated[
        str | None, typer.Option(metavar="GIT_REF", help="Take the baseline and the policy from git.")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="RUN", help="A stored run; by default the promoted one.")
    ] = None,
    baseline_url: Annotated[
        str | None, typer.Option(metavar="URL", help="With --base: where the base is deployed.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The name of the candidate's run, if one is made.")] = None,
    out: OutOption = None,
    include_sensitive: SensitiveOption = False,
    every_check: AllOption = False,
    executor: ExecutorOption = None,
    no_cache: NoCacheOption = False,
    fresh: FreshOption = False,
    config: ConfigOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run what is not stored yet, and say whether the change is safe to merge."""
    with command(as_json, out, gives_verdict=True) as screen, placeholder_reports(out, COMPARISON_REPORTS):
        project = open_to_run(config, assignments, no_cache=no_cache, fresh=fresh, executor=executor)
        from tracker.workflows import gating

        started = datetime.now(UTC)
        with screen.progress() as progress:
            result = gating.gate(project, baseline, base=base, baseline_url=baseline_url, name=name, progress=progress)
        if result.evaluated and (result.candidate.created < started or result.candidate.replies_from):
            screen.note(f"This version is stored already, as {result.candidate.name}, and its scored replies stand.")
        if result.verdict == "invalid" and result.cases.candidate_unscored:
            screen.note("Once the fault is mended, the same command tries the unscored samples again.")
        _conclude(screen, project, result, out, include_sensitive, every_check)


def promote(
    run: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="By default, a run of the configured version.")
    ] = None,
    anchor: Annotated[
        bool, typer.Option("--anchor", help="Pin it as a release; the gate checks against both.")
    ] = False,
    drop_anchor: Annotated[bool, typer.Option("--drop-anchor", help="Unpin the release. Takes no RUN.")] = False,
    reason: Annotated[str | None, typer.Option(help="Why; needed to promote a regression.")] = None,
    by: Annotated[str | None, typer.Option(help="Who decides; by default the GitHub actor or git's user.")] = None,
    pull_request: Annotated[int | None, typer.Option(metavar="NUMBER", help="Whose gate allowed it.")] = None,
    no_cache: NoCacheOption = False,
    fresh: FreshOption = False,
    config: ConfigOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make a run the baseline."""
    with command(as_json) as screen:
        if drop_anchor and (run or anchor):
            raise UsageError("Give --drop-anchor alone. To move the anchor, use `tracker promote RUN --anchor`.")
        project = (open_project if run or drop_anchor else open_to_run)(
            config, assignments, no_cache=no_cache, fresh=fresh
        )
        from tracker.reporting import terminal
        from tracker.workflows import promoting

        if drop_anchor:
            dropped = promoting.drop_anchor(project)
            screen.result({"dropped": dropped}, "The gate now checks against the baseline alone.")
            return
        with screen.progress() as progress:
            promoted = promoting.promote(
                project, run, anchor=anchor, reason=reason, by=by, pull_request=pull_request, progress=progress
            )
        marks = [mark for mark in ("baseline", "anchor") if project.store.marked(mark) == promoted.run_id]
        screen.result(
            {"name": promoted.name, "run_id": promoted.run_id, "marks": marks},
            terminal.plain(f"{promoted.name} is now the {' and the '.join(marks)} of {promoted.project}."),
        )


def _conclude(
    screen: Screen,
    project: "Project",
    result: "Comparison",
    out: Path | None,
    include_sensitive: bool,
    every_check: bool,
) -> None:
    from tracker.reporting import terminal
    from tracker.workflows.reports import write_reports

    written = write_reports(result, out, project, include_sensitive=include_sensitive) if out else []
    screen.result(
        result.model_dump(mode="json"),
        terminal.comparison(result, every_check=every_check, width=screen.out.width),
    )
    screen.wrote(written)
    raise typer.Exit(result.exit_code)


def _conclude_several(
    screen: Screen, project: "Project", results: list["Comparison"], out: Path | None, include_sensitive: bool
) -> None:
    """Exits as the worst verdict does."""
    from tracker.analysis.verdict import worst
    from tracker.reporting import terminal
    from tracker.workflows.reports import write_reports

    verdict = worst([result.verdict for result in results])
    documents = [result.model_dump(mode="json") for result in results]
    screen.result({"verdict": verdict, "comparisons": documents}, terminal.successors(results))
    for number, result in enumerate(results if out else [], 1):
        folder = Path(out or "", candidate_folder(number, result.candidate.name))
        screen.wrote(write_reports(result, folder, project, include_sensitive=include_sensitive))
    raise typer.Exit(max(result.exit_code for result in results if result.verdict == verdict))
