"""Asks GitHub who has approved a pull request's head commit, and which pull request a commit came from."""

from tracker.github.client import Client, Json, author, retried
from tracker.records import Approval, PullRequest

_DECIDING = ("APPROVED", "CHANGES_REQUESTED", "DISMISSED")
_EDITOR = "query($id: ID!) { node(id: $id) { ... on PullRequestReview { editor { login } } } }"


@retried
def approvals(pull: PullRequest) -> list[Approval]:
    """A reviewer's latest deciding review counts. One that only comments decides nothing."""
    client = Client(pull.repository)
    reviews = client.pages(f"pulls/{pull.number}/reviews")  # Oldest first.
    latest = {author(review): review for review in reviews if review["user"] and review["state"] in _DECIDING}
    return [
        Approval(login=login, commit=pull.head_sha, body=_own_commands(client, review))
        for login, review in latest.items()
        if review["state"] == "APPROVED" and review["commit_id"] == pull.head_sha
    ]


def _own_commands(client: Client, review: Json) -> str:
    """Anyone with write access can edit a review, and could put an override into an approver's mouth."""
    if "/tracker" not in (review["body"] or ""):  # Nothing else is read, so a plain approval needs no GraphQL.
        return ""
    editor = client.query(_EDITOR, id=review["node_id"])["node"]["editor"]
    return str(review["body"]) if editor is None or editor["login"] == author(review) else ""


@retried
def merged_as(repository: str, commit: str) -> int | None:
    """None for a direct push. After a merge, a squash or a rebase, `merge_commit_sha` is where it left the branch."""
    pulls = Client(repository).pages(f"commits/{commit}/pulls")
    return next((pull["number"] for pull in pulls if pull["merged_at"] and pull["merge_commit_sha"] == commit), None)
