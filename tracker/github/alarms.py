"""Keeps one issue open for each project while its monitor has an alarm or no evidence."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from tracker import files
from tracker.errors import UsageError
from tracker.github.client import Client, Json, retried
from tracker.github.context import Job, add_to_summary
from tracker.github.markers import Subject, is_from_a_later_run
from tracker.records import Record
from tracker.records.monitoring import Monitoring
from tracker.reporting import comment, markdown
from tracker.reporting.monitoring import HEADLINES


class Alarm(Record):
    project: str
    issue: Literal["opened", "updated", "closed", "unchanged", "none"]
    url: str | None = None


def publish_monitoring(
    folder: str | PathLike[str], config: str | PathLike[str] | None = None, overrides: Mapping[str, Any] | None = None
) -> Alarm:
    """Publish what `monitor --out` wrote to `folder`. The issue is the only notice, so a refusal is an error."""
    job = Job.current()
    result: Monitoring | None
    try:
        result = Monitoring.model_validate_json(files.read_text(Path(folder, "monitor.json")))
        page = files.read_text(Path(folder, "monitor.md"))
    except (UsageError, ValidationError):
        subject, result = Subject.of(None, config, overrides or {}), None
        page = comment.failure("The monitor left no report, so it did not start or did not finish.", subject.name)
    else:
        subject = Subject.of(result.baseline.project, config, {})
        page = page if comment.fits(page) else f"## {HEADLINES[result.status]}\n\nThe report is too long to show.\n"
    page += f"\n{markdown.link('The run and its log', job.url)}\n"
    add_to_summary(page)
    return _keep_issue(Client(job.repository), job, subject, result, subject.marked(page, job.run))


@retried
def _keep_issue(client: Client, job: Job, subject: Subject, result: Monitoring | None, body: str) -> Alarm:
    listed = client.pages("issues", state="open", creator=client.login)
    issue = subject.find((one for one in listed if "pull_request" not in one), client.login)
    is_calm = result is not None and result.exit_code == 0
    title = f"{subject.name}: {HEADLINES['invalid' if result is None else result.status]}"
    if issue is None:
        if is_calm:
            return Alarm(project=subject.name, issue="none")
        return Alarm(
            project=subject.name, issue="opened", url=client.post("issues", title=title, body=body)["html_url"]
        )
    if result is None or is_from_a_later_run(issue, job.run):  # A night with no report must not erase an alarm.
        return Alarm(project=subject.name, issue="unchanged", url=issue["html_url"])
    if is_calm or title != issue["title"]:  # An edit notifies nobody.
        _comment_once(client, issue, body)
    change = {"state": "closed", "state_reason": "completed"} if is_calm else {"title": title, "body": body}
    client.patch(f"issues/{issue['number']}", **change)
    return Alarm(project=subject.name, issue="closed" if is_calm else "updated", url=issue["html_url"])


def _comment_once(client: Client, issue: Json, body: str) -> None:
    path, marker = f"issues/{issue['number']}/comments", body.partition("\n")[0]
    if not any(one["body"].startswith(marker) for one in client.pages(path)):
        client.post(path, body=body)
