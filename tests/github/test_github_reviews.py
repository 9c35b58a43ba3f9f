"""Which pull request a job is about, and who has approved it."""

import time
from datetime import date

import pytest
from github_server import PULL, REPOSITORY, TOKEN

from tracker.errors import GitHubError, UsageError
from tracker.gating.pull_request.approvals import Approvals
from tracker.github.context import current_pull_request
from tracker.github.pulls import approvals
from tracker.records import Approval, Policy, PullRequest, Waiver

REVIEWS = "GET .*/reviews"
OVERRIDE = "/tracker override The provider is down."


def approvers():
    return [approval.login for approval in approvals(current_pull_request())]


def test_there_is_no_pull_request_outside_actions():
    assert current_pull_request() is None


def test_a_push_is_about_no_pull_request(github):
    github.start_run("push")
    assert current_pull_request() is None


@pytest.mark.parametrize(("event", "calls"), [("pull_request", 0), ("pull_request_review", 0), ("merge_group", 1)])
def test_the_head_is_the_pull_requests_and_not_the_test_merge(github, event, calls):
    github.start_run(event, head="d" * 40)
    assert current_pull_request() == PullRequest(repository=REPOSITORY, number=PULL, head_sha="d" * 40, author="author")
    assert len(github.requests) == calls


def test_a_maintainer_names_the_commit_that_they_reviewed(github, monkeypatch):
    github.start_run("workflow_dispatch")
    monkeypatch.setenv("TRACKER_PULL_REQUEST", str(PULL))
    monkeypatch.setenv("TRACKER_HEAD_SHA", "E" * 40)
    assert current_pull_request() == PullRequest(repository=REPOSITORY, number=PULL, head_sha="e" * 40, author="author")
    monkeypatch.setenv("TRACKER_HEAD_SHA", "main")
    with pytest.raises(UsageError, match="full id of the commit"):
        current_pull_request()
    monkeypatch.setenv("TRACKER_PULL_REQUEST", "#7")
    with pytest.raises(UsageError, match="pull request's number"):
        current_pull_request()


def test_each_reviewers_latest_deciding_review_counts(github):
    for _ in range(150):
        github.add_review("chatty", "COMMENTED")
    histories = {
        "then-comments": ["APPROVED", "COMMENTED", "PENDING"],
        "then-objects": ["APPROVED", "CHANGES_REQUESTED"],
        "is-dismissed": ["APPROVED", "DISMISSED"],
        "relents": ["CHANGES_REQUESTED", "APPROVED"],
        None: ["APPROVED"],
    }
    for login, states in histories.items():
        for state in states:
            github.add_review(login, state)
    github.add_review("saw-an-older-commit", commit="0" * 40)
    assert approvers() == ["then-comments", "relents"]


@pytest.mark.parametrize(("editor", "body"), [(None, OVERRIDE), ("lead", OVERRIDE), ("author", "")])
def test_words_that_someone_else_edited_are_not_the_approvers(github, editor, body):
    github.add_review("lead", body=OVERRIDE, editor=editor)
    assert approvals(current_pull_request()) == [Approval(login="lead", commit=github.head, body=body)]


def test_without_graphql_a_plain_approval_counts_and_a_command_does_not(github):
    github.fail("POST /api/graphql", 403, message="Resource not accessible by integration")
    github.add_review("lead", body="Looks good.")
    assert approvers() == ["lead"]
    github.add_review("lead", body=OVERRIDE)
    with pytest.raises(GitHubError, match="graphql with 403"):
        approvers()


def test_graphqls_rate_limit_comes_with_status_200_and_is_waited_out(github, monkeypatch):
    github.add_review("lead", body=OVERRIDE)
    route, limits = github._route, [{"errors": [{"type": "RATE_LIMITED", "message": "API rate limit exceeded"}]}]
    monkeypatch.setattr(github, "_route", lambda *a: limits.pop() if limits and "graphql" in a[0] else route(*a))
    assert (approvers(), github.waits) == (["lead"], [60])


def test_rate_limits_and_server_errors_are_waited_out(github):
    github.add_review("lead")
    github.fail(REVIEWS, 502)
    github.fail(REVIEWS, 429, headers={"Retry-After": "17"})
    github.fail(REVIEWS, 403, message="You have exceeded a secondary rate limit")
    github.fail(REVIEWS, 403, headers={"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": int(time.time()) + 100})
    assert approvers() == ["lead"]
    assert github.waits == [1, 17, 60, pytest.approx(90, abs=15)]


@pytest.mark.parametrize(
    ("fault", "calls", "said"),
    [
        ({"status": 503, "times": 9}, 5, "503"),
        ({"status": 429, "headers": {"Retry-After": "3000"}}, 1, "Try again in 3000 s"),
        ({"status": 403, "message": "Resource not accessible by integration"}, 1, "permissions"),
        ({"status": 401, "message": f"Bad credentials: {TOKEN}"}, 1, "Check GITHUB_TOKEN"),
    ],
)
def test_a_failure_is_an_error_and_never_an_empty_list(github, fault, calls, said):
    github.fail(REVIEWS, **fault)
    with pytest.raises(GitHubError, match=said) as error:
        approvers()
    assert len(github.requests) == calls
    assert TOKEN not in str(error.value)


def test_a_missing_token_is_named(github, monkeypatch):
    monkeypatch.delenv("GITHUB_TOKEN")
    with pytest.raises(GitHubError, match="GITHUB_TOKEN is not set"):
        approvers()


def decided(command="override"):
    judged = Approvals(Policy(approvers=("lead",)), current_pull_request())
    return (made := judged.command(command)) and made.reason, " ".join(judged.notes)


@pytest.mark.parametrize("event", ["pull_request", "merge_group"])
@pytest.mark.parametrize("command", ["override", "accept-judge"])
@pytest.mark.parametrize(("named", "problem"), [("", "an earlier commit"), ("a" * 40, "is for commit aaaaaaa")])
def test_a_command_is_not_carried_to_a_later_commit(github, event, command, named, problem):
    github.add_review("lead", body=f"/tracker {command} {named} Known.")
    github.start_run(event)  # An event after the review, such as an edit, shows nothing of when the head came.
    assert decided(command) == ("Known.", "")
    github.update_branch("b" * 40)
    github.start_run(event)
    reason, note = decided(command)
    assert reason is None and problem in note
    github.add_review("lead", body=note.split("`")[-2].replace("REASON", "Still known."))
    assert decided(command) == ("Still known.", "")


def test_with_no_record_of_pushes_only_a_named_commit_or_the_events_time_is_proof(github):
    github.fail("GET .*/activity", 404, times=9)
    github.add_review("lead", body="/tracker override 20260101 is the launch")
    assert decided() == ("20260101 is the launch", "")
    github.start_run()
    assert decided()[0] is None and "names no commit" in decided()[1]
    github.add_review("lead", body="/tracker override AAAAAAA: Known.")
    github.start_run()
    assert decided() == ("Known.", "")


def test_a_carried_approval_accepts_no_waiver(github):
    waiver = Waiver(check="over_refusal", max_worsening=1, reason="Known", approver="lead", expires=date.max)
    github.add_review("lead")
    for head, counts in (("a" * 40, True), ("b" * 40, False)):
        github.update_branch(head)
        assert bool(Approvals(Policy(approvers=("lead",)), current_pull_request()).of_waivers([waiver])) == counts


@pytest.mark.parametrize("named", ["1b2c3d4", "1b2c3d4,", "`1b2c3d4`", f"`{'b' * 40}`"])
def test_a_line_that_names_another_commit_does_not_count_for_the_head(github, named):
    github.add_review("lead", body=f"/tracker override {named} Known.")
    reason, note = decided()
    assert reason is None and "is for commit" in note


def test_the_line_to_paste_needs_its_reason_filled_in(github):
    github.add_review("lead", body=f"/tracker override {github.head} REASON")
    reason, note = decided()
    assert reason is None and "needs a reason" in note
