"""Shows a gate's result as a comment and a status, and the monitor's as an issue. No verdict depends on them.

An older run never replaces a newer one's comment.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import ValidationError

from tracker import files, secrets
from tracker.config import load_config
from tracker.errors import GitHubError, UsageError
from tracker.github.client import Client, Forbidden, Json, author, retried
from tracker.github.context import Job, add_to_summary, current_pull_request
from tracker.records import Comparison, PullRequest, Record, digest
from tracker.records.commands.monitor import Monitoring
from tracker.reporting import comment, markdown
from tracker.reporting.files import File
from tracker.reporting.monitor_report import HEADLINES
from tracker.words import printable, shorten

_MARKER = re.compile(r"<!-- tracker project=(\w*) config=(\w+) run=(\d+)\.(\d+) -->")
Outcome = Literal["created", "updated", "superseded", "forbidden", "failed", "skipped"]
State = Literal["success", "failure", "error"]

_RUN_IN_URL = re.compile(r"/runs/(\d+)/attempts/(\d+)$")
_FOUR_BYTES = re.compile("[\U00010000-\U0010ffff]")


@dataclass(frozen=True)
class Subject:
    """What a report is about. With a broken configuration the project is unknown, and the file stands for it.

    A *marker*, the hidden first line of a comment or an issue, names its subject and the run that wrote it.
    """

    project: str | None
    config: str

    @classmethod
    def of(cls, project: str | None, config: File | None, overrides: Mapping[str, Any]) -> Self:
        path = Path(config or min(Path().glob("tracker.y*ml"), default="tracker.yaml"))
        with suppress(UsageError):
            project = project or load_config(path, overrides).project
        return cls(project, os.path.relpath(path, os.environ.get("GITHUB_WORKSPACE")))

    @property
    def name(self) -> str:
        return (self.project or self.config)[:200]

    def marked(self, page: str, run: tuple[int, int]) -> str:
        project = digest(self.project) if self.project else ""
        return f"<!-- tracker project={project} config={digest(self.config)} run={run[0]}.{run[1]} -->\n{page}"

    def find(self, items: Iterable[Json], login: str) -> Json | None:
        """Anyone can copy a marker, so only `login`'s own comments and issues count."""
        return next((item for item in items if author(item) == login and self._owns(item["body"] or "")), None)

    def _owns(self, body: str) -> bool:
        if (marker := _MARKER.match(body)) is None:
            return False
        return marker[1] == digest(self.project) if marker[1] and self.project else marker[2] == digest(self.config)


def _is_from_a_later_run(item: Json, run: tuple[int, int]) -> bool:
    marker = _MARKER.match(item["body"])
    return marker is not None and (int(marker[3]), int(marker[4])) > run


class Publication(Record):
    project: str
    state: State
    comment: Outcome = "skipped"
    status: Outcome = "skipped"
    problems: tuple[str, ...] = ()


def publish(
    folder: File,
    config: File | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    report_url: str | None = None,
    job_result: str | None = None,
) -> Publication:
    """Publish what `gate --out` wrote to `folder`. If GitHub refuses, `problems` says so and the summary remains.

    `config` and `overrides` name the project when the gate stopped before it had a verdict. `job_result` is GitHub's
    word for how the gate's job ended, which is all that is known of it when no reports arrive.
    """
    secrets.remember_environment()
    job, problems = Job.current(), []
    try:
        pull = current_pull_request()
    except (GitHubError, UsageError) as error:
        pull, problems = None, [secrets.scrub(str(error))]

    result = _read(Path(folder, "comparison.json"), pull)
    state: State
    if isinstance(result, Comparison):
        subject = Subject.of(result.candidate.project, config, {})
        state = "success" if result.exit_code == 0 else "error" if result.verdict == "invalid" else "failure"
        page = comment.comment(result, report_url or job.url)
        line = " ".join([f"{comment.headline(result)}.", *result.reasons[:1]])
    elif result is None:
        subject, state = Subject.of(None, config, overrides or {}), "success" if job_result == "success" else "error"
        page, line = _without_reports("gate", job_result, subject, job)
    else:
        subject, state = Subject.of(None, config, overrides or {}), "error"
        page, line = comment.failure(result, subject.name, job.url), f"{comment.NOT_EVALUATED}. {result}"
    add_to_summary(page)

    def attempt(what: str, post: Callable[..., Outcome], *content: str) -> Outcome:
        try:
            return post(Client(job.repository), pull, job, subject, *content) if pull else "skipped"
        except Forbidden as error:
            problems.append(f"The {what} was not posted. {error} A fork's pull request has a read-only token.")
            return "forbidden"
        except GitHubError as error:
            problems.append(secrets.scrub(f"The {what} was not posted. {error}"))
            return "failed"

    commented = attempt("comment", _comment, page)
    status = attempt("status", _status, state, line)
    for problem in problems:
        add_to_summary(f"> {markdown.text(problem)}\n")
    return Publication(project=subject.name, state=state, comment=commented, status=status, problems=tuple(problems))


def _without_reports(command: str, job_result: str | None, subject: Subject, job: Job) -> tuple[str, str]:
    """A page and its headline. Reports can be lost on the way, so their absence does not show that a job broke."""
    outcomes = {"success": f"The {command} succeeded", "failure": f"The {command} failed"}
    said = outcomes.get(job_result or "")
    headline = f"{said}, and its report did not arrive" if said else comment.NOT_EVALUATED
    is_success = job_result == "success"
    page = markdown.render(
        "no-report.md.j2", headline=headline, command=command, is_success=is_success, project=subject.name, url=job.url
    )
    return page, f"{headline}. See the run's summary."


def _read(path: Path, pull: PullRequest | None) -> Comparison | str | None:
    """The comparison, or why there is none for this commit, or None if no file arrived."""
    if not path.is_file():
        return None
    try:
        text = files.read_text(path)
        document = files.parse_json(text, path.name)
        if isinstance(document, dict) and "error" in document:
            return secrets.scrub(str(document["error"]))
        comparison = Comparison.model_validate_json(text)
    except (UsageError, ValidationError):
        return "comparison.json is damaged, or another release of the tracker wrote it."
    judged = comparison.review and comparison.review.pull_request
    if judged and pull and judged.head_sha != pull.head_sha:
        return f"comparison.json is about commit {judged.head_sha[:7]}, not {pull.head_sha[:7]}."
    return comparison


@retried
def _comment(client: Client, pull: PullRequest, job: Job, subject: Subject, page: str) -> Outcome:
    own = subject.find(client.pages(f"issues/{pull.number}/comments"), client.login)
    if client.get(f"pulls/{pull.number}")["head"]["sha"] != pull.head_sha:
        return "superseded"
    if own is None:
        client.post(f"issues/{pull.number}/comments", body=subject.marked(page, job.run))
        return "created"
    if _is_from_a_later_run(own, job.run):
        return "superseded"
    client.patch(f"issues/comments/{own['id']}", body=subject.marked(page, job.run))
    return "updated"


@retried
def _status(client: Client, pull: PullRequest, job: Job, subject: Subject, state: State, line: str) -> Outcome:
    """Its name differs from any job's, so that nobody mistakes it for the required check."""
    name = f"tracker/{_plain(subject.name, 200)} (info)"
    status = {"context": name, "state": state, "description": _plain(line, 140), "target_url": job.url}
    newest_first = client.pages(f"commits/{pull.head_sha}/statuses")
    latest = next((one for one in newest_first if one["context"] == name), {})
    if (run := _RUN_IN_URL.search(latest.get("target_url") or "")) and (int(run[1]), int(run[2])) > job.run:
        return "superseded"
    if any(latest.get(key) != value for key, value in status.items()):
        client.post(f"statuses/{pull.head_sha}", **status)
    return "updated" if latest else "created"


def _plain(text: str, most: int) -> str:
    """A status takes one line, and no character of four bytes."""
    return shorten(_FOUR_BYTES.sub(lambda found: f"U+{ord(found[0]):X}", printable(text)), most)


class Alarm(Record):
    project: str
    issue: Literal["opened", "updated", "closed", "unchanged", "none"]
    url: str | None = None


def publish_monitoring(
    folder: File,
    config: File | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    job_result: str | None = None,
) -> Alarm:
    """Publish what `monitor --out` wrote to `folder`. The issue is the only notice, so a refusal is an error."""
    job = Job.current()
    result: Monitoring | None
    try:
        result = Monitoring.model_validate_json(files.read_text(Path(folder, "monitor.json")))
        page = files.read_text(Path(folder, "monitor.md"))
    except (UsageError, ValidationError):
        subject, result = Subject.of(None, config, overrides or {}), None
        page, _ = _without_reports("monitor", job_result, subject, job)
    else:
        subject = Subject.of(result.baseline.project, config, {})
        page = page if comment.fits(page) else f"## {HEADLINES[result.status]}\n\nThe report is too long to show.\n"
        page += f"\n{markdown.link('The run and its log', job.url)}\n"
    add_to_summary(page)
    is_calm = job_result == "success" if result is None else result.exit_code == 0
    return _keep_issue(Client(job.repository), job, subject, result, subject.marked(page, job.run), is_calm)


@retried
def _keep_issue(
    client: Client, job: Job, subject: Subject, result: Monitoring | None, body: str, is_calm: bool
) -> Alarm:
    """One issue stays open for each project while its monitor has an alarm or no evidence."""
    listed = client.pages("issues", state="open", creator=client.login)
    issue = subject.find((one for one in listed if "pull_request" not in one), client.login)
    alarm = partial(Alarm, project=subject.name)
    title = f"{subject.name}: {HEADLINES['invalid' if result is None else result.status]}"
    if issue is None:
        if is_calm:
            return alarm(issue="none")
        return alarm(issue="opened", url=client.post("issues", title=title, body=body)["html_url"])
    # A night of which nothing is known must not erase an alarm.
    if (result is None and not is_calm) or _is_from_a_later_run(issue, job.run):
        return alarm(issue="unchanged", url=issue["html_url"])
    if is_calm or title != issue["title"]:  # An edit notifies nobody.
        _comment_once(client, issue, body)
    change = {"state": "closed", "state_reason": "completed"} if is_calm else {"title": title, "body": body}
    client.patch(f"issues/{issue['number']}", **change)
    return alarm(issue="closed" if is_calm else "updated", url=issue["html_url"])


def _comment_once(client: Client, issue: Json, body: str) -> None:
    path, marker = f"issues/{issue['number']}/comments", body.partition("\n")[0]
    if not any(one["body"].startswith(marker) for one in client.pages(path)):
        client.post(path, body=body)
