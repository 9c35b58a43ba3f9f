"""Asks GitHub who has approved a pull request's head commit, and which pull request a commit came from."""

from contextlib import suppress
from datetime import datetime
from functools import cache, partial
from urllib.parse import quote

from tracker.errors import GitHubError
from tracker.github.client import Client, Json, author, retried
from tracker.github.context import head_seen_at
from tracker.records import Approval, PullRequest

_DECIDING = ("APPROVED", "CHANGES_REQUESTED", "DISMISSED")
_EDITOR = "query($id: ID!) { node(id: $id) { ... on PullRequestReview { editor { login } } } }"


@retried
def approvals(pull: PullRequest) -> list[Approval]:
    """A reviewer's latest deciding review counts. One that only comments decides nothing."""
    client = Client(pull.repository)
    reviews = client.pages(f"pulls/{pull.number}/reviews")  # Oldest first.
    latest = {author(review): review for review in reviews if review["user"] and review["state"] in _DECIDING}
    pushes = cache(partial(_pushes, client, pull))

    def is_carried(review: Json) -> bool | None:
        """GitHub rewrites an approval's `commit_id` after a rebase or a merge that leaves the diff alone."""
        given = datetime.fromisoformat(review["submitted_at"])
        if (seen := head_seen_at(pull)) and datetime.fromisoformat(seen) < given:
            return False
        earlier = [push for push in pushes() if datetime.fromisoformat(push["timestamp"]) < given]
        return earlier[0]["after"] != pull.head_sha if earlier else None

    return [
        Approval(login=login, commit=pull.head_sha, body=_own_commands(client, review), carried=is_carried(review))
        for login, review in latest.items()
        if review["state"] == "APPROVED" and review["commit_id"] == pull.head_sha
    ]


def _pushes(client: Client, pull: PullRequest) -> list[Json]:
    """To its branch, newest first. A commit's own date is whatever its author says. A private fork shows none."""
    head = client.get(f"pulls/{pull.number}")["head"]
    if head["repo"]:
        with suppress(GitHubError):
            return retried(Client(head["repo"]["full_name"]).pages)("activity", ref=f"refs/heads/{head['ref']}")
    return []


def _own_commands(client: Client, review: Json) -> str:
    """Anyone with write access can edit a review, and could put an override into an approver's mouth."""
    if "/tracker" not in (review["body"] or ""):  # Nothing else is read, so a plain approval needs no GraphQL.
        return ""
    editor = client.query(_EDITOR, id=review["node_id"])["node"]["editor"]
    return str(review["body"]) if editor is None or editor["login"] == author(review) else ""


@retried
def is_on_branch(repository: str, commit: str, branch: str) -> bool:
    compared = Client(repository).get(f"compare/{commit}...{quote(branch)}?per_page=1")
    return compared["status"] in ("identical", "ahead")


@retried
def merged_as(repository: str, commit: str) -> int | None:
    """None for a direct push. After a merge, a squash or a rebase, `merge_commit_sha` is where it left the branch."""
    pulls = Client(repository).pages(f"commits/{commit}/pulls")
    return next((pull["number"] for pull in pulls if pull["merged_at"] and pull["merge_commit_sha"] == commit), None)
