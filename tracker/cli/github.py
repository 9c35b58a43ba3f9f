"""Commands that show a result on GitHub."""

from pathlib import Path
from typing import Annotated

import typer

from tracker.cli.common import ConfigOption, JsonOption, SetOption, command

app = typer.Typer(name="github", help="Show a result on GitHub, from a job of GitHub Actions.", no_args_is_help=True)


@app.command()
def publish(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where `gate --out` wrote.")],
    report_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Where the full report is; by default, the workflow run.")
    ] = None,
    config: ConfigOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the step summary, the comment and the status. Exits 0 whatever the verdict, even if GitHub refuses."""
    with command(as_json) as screen:
        from tracker.config import parse_assignments
        from tracker.github import publishing

        done = publishing.publish(folder, config, parse_assignments(assignments or []), report_url=report_url)
        for problem in done.problems:
            screen.note(f"Warning: {problem}", "yellow")
        screen.result(done.model_dump(mode="json"), f"Comment: {done.comment}. Status: {done.status}.")


@app.command()
def monitor(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where `monitor --out` wrote.")],
    config: ConfigOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Open or update the project's issue on an alarm or an invalid night, and close it on a quiet one."""
    with command(as_json) as screen:
        from tracker.config import parse_assignments
        from tracker.github.alarms import publish_monitoring

        done = publish_monitoring(folder, config, parse_assignments(assignments or []))
        screen.result(done.model_dump(mode="json"), f"Issue: {done.issue}. {done.url or ''}".strip())


@app.command()
def merged(
    commit: Annotated[str, typer.Argument(help="A commit's full id.")],
    as_json: JsonOption = False,
) -> None:
    """Find the pull request that was merged as a commit, for `promote --pull-request`."""
    with command(as_json) as screen:
        from tracker.github.context import Job
        from tracker.github.merges import merged_as

        number = merged_as(Job.current().repository, commit)
        screen.result({"pull_request": number}, f"Pull request: {number or 'none'}.")
