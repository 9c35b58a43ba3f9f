"""Commands that reach a verdict, or act on one."""

import webbrowser
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from tracker import api
from tracker.cli.command import CACHE, CALLS, CONFIG, RESUME, Context, command
from tracker.errors import UsageError
from tracker.project import Project
from tracker.reporting.files import COMPARISON_REPORTS, INDEX, MONITOR_REPORTS, placeholder_reports
from tracker.words import counted

if TYPE_CHECKING:
    from tracker import Comparison
    from tracker.records.decisions import Entry

app = Typer()

OutOption = Annotated[Path | None, Option(metavar="DIR", help="Write comparison.json and the reports here.")]
AllOption = Annotated[bool, Option("--all", help="Show unchanged categories too.")]
SensitiveOption = Annotated[
    bool,
    Option("--include-sensitive", help="Put attack text, should-refuse answers and sensitive suites in report.html."),
]


@command(app, CONFIG, gives_verdict=True)
def compare(
    cli: Context,
    baseline: Annotated[str, Argument(help="A run's name, its id, `baseline` or `anchor`.")],
    candidates: Annotated[list[str], Argument(metavar="CANDIDATE...", help="Several are rechecked and ranked.")],
    out: OutOption = None,
    include_sensitive: SensitiveOption = False,
    every_check: AllOption = False,
) -> None:
    """Give the verdict on stored runs, or rank several."""
    with placeholder_reports(out, COMPARISON_REPORTS, of_several=len(candidates) > 1):
        project = cli.project()
        if len(candidates) == 1:
            result = api.compare_without_pages(project, baseline, candidates[0], cli.progress)
            _report_and_exit(cli, project, result, out, include_sensitive, every_check)
        from tracker.reporting import terminal

        ranking = api.rank(
            project, baseline, candidates, out=out, include_sensitive=include_sensitive, progress=cli.progress
        )
        cli.result(ranking, terminal.successors(ranking))
        if out:
            cli.wrote([out / INDEX])
        _exit(cli, project, ranking.exit_code)


@command(app, CALLS, gives_verdict=True)
def gate(
    cli: Context,
    base: Annotated[str | None, Option(metavar="GIT_REF", help="Take the baseline and the policy from git.")] = None,
    baseline: Annotated[str | None, Option(metavar="RUN", help="A stored run; by default the promoted one.")] = None,
    baseline_url: Annotated[str | None, Option(metavar="URL", help="With --base: where the base is deployed.")] = None,
    name: Annotated[str | None, Option(help="The name of the candidate's run, if one is made.")] = None,
    out: OutOption = None,
    include_sensitive: SensitiveOption = False,
    every_check: AllOption = False,
) -> None:
    """Run what is not stored yet, and say whether the change is safe to merge."""
    with placeholder_reports(out, COMPARISON_REPORTS):
        project, started = cli.project_to_run(), datetime.now(UTC)
        result = api.gate_without_pages(project, baseline, base, baseline_url, name, cli.progress)
        if result.evaluated and (result.candidate.created < started or result.candidate.replies_from):
            cli.note(f"This version is stored already, as {result.candidate.name}, and its scored replies stand.")
        if result.verdict == "invalid" and result.cases.candidate_unscored:
            again = cli.same_command(result.candidate.version)
            cli.note(f"Once the fault is mended, {again} tries only the unscored samples again.")
        _report_and_exit(cli, project, result, out, include_sensitive, every_check)


@command(app, CONFIG)
def accept(
    cli: Context,
    cases: Annotated[list[str], Argument(metavar="CASE...", help="A case's id, or the start of its prompt.")],
    reason: Annotated[str, Option(help="Why the new behaviour is right. It goes on the record.")],
    by: Annotated[str | None, Option(help="Who decides; by default the GitHub actor or git's user.")] = None,
) -> None:
    """Accept what some cases now do, for this change only."""
    accepted = api.accept(cli.project(), cases, reason, by=by)
    said = f"Accepted {counted(len(accepted.entries), 'case')} in {accepted.file}. Commit it with the change."
    cli.result(accepted, said, *accepted.notes)


@command(app, CONFIG)
def correct(
    cli: Context,
    case: Annotated[str, Argument(help="A case's id, or the start of its prompt.")],
    grade: Annotated[str, Argument(help="answered, partial or refused; correct or wrong; pass or fail; or a score.")],
    reason: Annotated[str, Option(help="Why the grade was wrong. It goes on the record.")],
    run: Annotated[
        str | None, Option("--run", metavar="RUN", help="Whose reply; by default the newest candidate's.")
    ] = None,
    check: Annotated[str | None, Option(help="Which rubric or score, if the case has several.")] = None,
    by: Annotated[str | None, Option(help="Who decides; by default the GitHub actor or git's user.")] = None,
) -> None:
    """Correct the grade of one reply."""
    decided = api.correct(cli.project(), case, grade, reason, run=run, check=check, by=by)
    cli.result(decided, f"Corrected in {decided.file}. Commit it, and run the gate again.", *decided.notes)


@command(app, CONFIG)
def review(
    cli: Context,
    run: Annotated[str | None, Argument(metavar="[RUN]", help="A candidate; by default the newest verdict's.")] = None,
    file: Annotated[
        Path | None, Option("--from", metavar="FILE", help="Add the decisions in a file that a report saved.")
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="The port on 127.0.0.1; by default any free one.")] = 0,
    browser: Annotated[bool, Option("--open/--no-open", help="Open the page in a browser.")] = True,
    include_sensitive: Annotated[
        bool, Option("--include-sensitive", help="Show the text that reports withhold.")
    ] = False,
) -> None:
    """Check grades and compare replies blind, in a browser."""
    from tracker.gating.people.review_file import tally
    from tracker.gating.people.review_server import ReviewServer, comparison_to_review

    def outcome(entries: Sequence["Entry"], path: object) -> str:
        return f"Added {tally(entries)} to {path}." + (" Commit it, and run the gate again." if entries else "")

    if file and run:
        raise UsageError("Give RUN or --from, not both. The file says which runs were reviewed.")
    project = cli.project()
    if file:
        decided = api.review(project, file)
        cli.result(decided, outcome(decided.entries, decided.file), *decided.notes)
        return
    comparison = comparison_to_review(project.config, project.store, api.load_run(project, run) if run else None)
    with ReviewServer(project.config, project.store, comparison, port, include_sensitive) as server:
        with suppress(KeyboardInterrupt):
            names = f"{comparison.baseline.name} → {comparison.candidate.name}"
            cli.result({"url": server.url}, f"Review {names} at {server.url}")
            cli.out.file.flush()
            cli.note("Decisions are saved as you go. Press Ctrl-C to stop.")
            if browser:  # Some browsers do not return until they are closed.
                Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
            server.serve_forever()
        cli.note(outcome(server.added(), server.file))


@command(app, CACHE)
def promote(
    cli: Context,
    run: Annotated[str | None, Argument(metavar="[RUN]", help="By default, a run of the configured version.")] = None,
    anchor: Annotated[bool, Option("--anchor", help="Pin it as a release; the gate checks against both.")] = False,
    drop_anchor: Annotated[bool, Option("--drop-anchor", help="Unpin the release. Takes no RUN.")] = False,
    reason: Annotated[str | None, Option(help="Why; needed to promote a regression.")] = None,
    by: Annotated[str | None, Option(help="Who decides; by default the GitHub actor or git's user.")] = None,
    pull_request: Annotated[int | None, Option(metavar="NUMBER", help="Whose gate allowed it.")] = None,
) -> None:
    """Make a run the baseline."""
    if drop_anchor and (run or anchor):
        raise UsageError("Give --drop-anchor alone. To move the anchor, use `tracker promote RUN --anchor`.")
    if drop_anchor:
        cli.result({"dropped": api.drop_anchor(cli.project())}, "The gate now checks against the baseline alone.")
        return
    project = cli.project() if run else cli.project_to_run()
    promoted = api.promote(
        project, run, anchor=anchor, reason=reason, by=by, pull_request=pull_request, progress=cli.progress
    )
    marks = [mark for mark in ("baseline", "anchor") if project.store.runs.marked(mark) == promoted.run_id]
    said = f"{promoted.name} is now the {' and the '.join(marks)} of {promoted.project}."
    cli.result({"name": promoted.name, "run_id": promoted.run_id, "marks": marks}, said)


@command(app, RESUME)
def monitor(
    cli: Context,
    reset: Annotated[bool, Option("--reset", help="Clear the alarm and make a new reference.")] = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write monitor.json and monitor.md here.")] = None,
) -> None:
    """Run the baseline's version again; exit 1 if the model has changed."""
    with placeholder_reports(out, MONITOR_REPORTS):
        from tracker.reporting.monitor_report import terminal

        result = api.monitor(cli.project(), reset=reset, progress=cli.progress)
        written = api.write_monitor_reports(result, out) if out else []
        cli.result(result, terminal(result))
        cli.wrote(written)
        raise Exit(result.exit_code)


def _report_and_exit(
    cli: Context, project: Project, result: "Comparison", out: Path | None, include_sensitive: bool, every_check: bool
) -> None:
    from tracker.reporting import terminal

    written = api.write_reports(result, out, project, include_sensitive=include_sensitive) if out else []
    shown = terminal.comparison(result, every_check=every_check, width=cli.out.width)
    cli.result(result, shown, *terminal.next_steps(result, cli.version_options()))
    cli.wrote(written)
    _exit(cli, project, result.exit_code)


def _exit(cli: Context, project: Project, code: int) -> None:
    """MLflow's pages are filled once the verdict is out. Ctrl-C then costs only those."""
    cli.out.file.flush()
    with suppress(KeyboardInterrupt):
        project.store.draw_pages()
    raise Exit(code)
