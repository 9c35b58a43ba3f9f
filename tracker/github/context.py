"""What a job of GitHub Actions knows about itself."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from tracker import files
from tracker.errors import UsageError
from tracker.github.client import Client, author, retried
from tracker.records import PullRequest

_QUEUE_BRANCH = re.compile(r"/pr-(\d+)-[0-9a-f]+$")


@dataclass(frozen=True)
class Job:
    repository: str
    run: tuple[int, int]
    """The workflow run's id and its attempt. Later runs have larger ones."""
    url: str

    @classmethod
    def current(cls) -> Self:
        try:
            repository = os.environ["GITHUB_REPOSITORY"]
            run = int(os.environ["GITHUB_RUN_ID"]), int(os.environ.get("GITHUB_RUN_ATTEMPT", "1"))
        except (KeyError, ValueError):
            raise UsageError(
                "This works only in GitHub Actions, which sets GITHUB_REPOSITORY and GITHUB_RUN_ID. "
                "Elsewhere, use the comment.md and junit.xml that --out writes."
            ) from None
        server = os.environ.get("GITHUB_SERVER_URL", "https://github.com")
        return cls(repository, run, f"{server}/{repository}/actions/runs/{run[0]}/attempts/{run[1]}")


@dataclass(frozen=True)
class Branch:
    repository: str
    name: str
    sha: str
    """Where it stood at some time near the event. It may have moved on since."""


def add_to_summary(page: str) -> None:
    """The job's own page, which needs no token."""
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(path).open("a", encoding="utf-8", errors="replace") as summary:
            summary.write(f"{page}\n")


def current_pull_request() -> PullRequest | None:
    """None outside Actions, and on an event that is about no pull request."""
    repository, event_path = os.environ.get("GITHUB_REPOSITORY"), os.environ.get("GITHUB_EVENT_PATH")
    if not repository or not event_path:
        return None
    if number := os.environ.get("TRACKER_PULL_REQUEST", "").strip():
        return _named_by_a_maintainer(repository, number)
    event = _event()
    if pull := event.get("pull_request"):
        author = pull["user"]["login"]
        return PullRequest(repository=repository, number=pull["number"], head_sha=pull["head"]["sha"], author=author)
    if group := event.get("merge_group"):
        if queued := _QUEUE_BRANCH.search(group["head_ref"]):
            return _fetch(repository, int(queued[1]))
        raise UsageError(f"The merge queue's branch {group['head_ref']} names no pull request.")
    return None


def target_branch() -> Branch | None:
    """The branch that the event's pull request is to be merged into."""
    about = _event().get("pull_request", {}).get("base")
    return Branch(os.environ["GITHUB_REPOSITORY"], about["ref"], str(about["sha"])) if about else None


def commit_before_push() -> str | None:
    """Where the branch stood before the push that started this job. None for any other event, or a new branch."""
    before = str(_event().get("before", "")) if os.environ.get("GITHUB_EVENT_NAME") == "push" else ""
    return before if before.strip("0") else None


def numbered_pull_request(number: int) -> PullRequest | None:
    """None outside Actions."""
    repository = os.environ.get("GITHUB_REPOSITORY")
    return _fetch(repository, number) if repository else None


def head_seen_at(pull: PullRequest) -> str | None:
    """A time, by GitHub's clock, at which the pull request had this head. A re-run keeps its first event."""
    about = _event().get("pull_request")
    return about.get("updated_at") if about and about["head"]["sha"] == pull.head_sha else None


def _event() -> Any:
    """Empty outside Actions."""
    path = os.environ.get("GITHUB_EVENT_PATH")
    return files.typed(files.parse_json(files.read_text(Path(path)), path)) if path else {}


def _named_by_a_maintainer(repository: str, number: str) -> PullRequest:
    """The commit is the one that they read, whatever has been pushed since."""
    commit = os.environ.get("TRACKER_HEAD_SHA", "").strip().lower()
    if not re.fullmatch(r"[0-9]+", number):
        raise UsageError(f"TRACKER_PULL_REQUEST is {number!r}. Give the pull request's number.")
    if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", commit):
        raise UsageError("With TRACKER_PULL_REQUEST, set TRACKER_HEAD_SHA to the full id of the commit you reviewed.")
    return _fetch(repository, int(number)).model_copy(update={"head_sha": commit})


def _fetch(repository: str, number: int) -> PullRequest:
    pull = retried(Client(repository).get)(f"pulls/{number}")
    return PullRequest(repository=repository, number=number, head_sha=pull["head"]["sha"], author=author(pull))
