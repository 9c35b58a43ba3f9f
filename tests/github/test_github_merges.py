"""Which pull request a commit of the default branch came from."""

from github_server import PULL


def test_only_the_commit_that_a_merge_left_has_a_pull_request(workspace, github):
    def found(commit):
        return workspace.tracker("github", "merged", commit, "--json").json["pull_request"]

    assert found(github.head) is None
    github.merge_commit = "d" * 40
    github.fail("GET .*/pulls", 502)
    assert [found(commit) for commit in (github.merge_commit, github.head, "e" * 40)] == [PULL, None, None]

    github.permissions = {}
    refused = workspace.tracker("github", "merged", github.merge_commit)
    assert refused.code and "permissions" in refused.err
