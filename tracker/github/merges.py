"""Which pull request a commit came from."""

from tracker.github.client import Client, retried


@retried
def merged_as(repository: str, commit: str) -> int | None:
    """None for a direct push. After a merge, a squash or a rebase, `merge_commit_sha` is where it left the branch."""
    pulls = Client(repository).pages(f"commits/{commit}/pulls")
    return next((pull["number"] for pull in pulls if pull["merged_at"] and pull["merge_commit_sha"] == commit), None)
