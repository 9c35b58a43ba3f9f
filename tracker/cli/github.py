"""Commands that show a result on GitHub."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from tracker.cli.command import CONFIG, Context, command

app = Typer(name="github", help="Show a result on GitHub, from a job of GitHub Actions.", no_args_is_help=True)

JobResult = Annotated[
    str | None, Option(metavar="RESULT", help="success or failure: how that job ended, in case DIR did not arrive.")
]


@command(app, CONFIG)
def publish(
    cli: Context,
    folder: Annotated[Path, Argument(metavar="DIR", help="Where `gate --out` wrote.")],
    report_url: Annotated[
        str | None, Option(metavar="URL", help="Where the full report is; by default, the workflow run.")
    ] = None,
    job_result: JobResult = None,
) -> None:
    """Write the step summary, the comment and the status. Exits 0 whatever the verdict, even if GitHub refuses."""
    from tracker.github import publishing

    done = publishing.publish(folder, cli.config, cli.overrides(), report_url=report_url, job_result=job_result)
    cli.warn(done.problems)
    cli.result(done, f"Comment: {done.comment}. Status: {done.status}.")


@command(app, CONFIG)
def monitor(
    cli: Context,
    folder: Annotated[Path, Argument(metavar="DIR", help="Where `monitor --out` wrote.")],
    job_result: JobResult = None,
) -> None:
    """Open or update the project's issue on an alarm or an invalid night, and close it on a quiet one."""
    from tracker.github.publishing import publish_monitoring

    done = publish_monitoring(folder, cli.config, cli.overrides(), job_result=job_result)
    cli.result(done, f"Issue: {done.issue}. {done.url or ''}".strip())


@command(app)
def merged(cli: Context, commit: Annotated[str, Argument(help="A commit's full id.")]) -> None:
    """Find the pull request that was merged as a commit, for `promote --pull-request`."""
    from tracker.github.context import Job
    from tracker.github.pulls import merged_as

    number = merged_as(Job.current().repository, commit)
    cli.result({"pull_request": number}, f"Pull request: {number or 'none'}.")
