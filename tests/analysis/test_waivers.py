"""What an approver can allow on a pull request, and what nobody else can."""

import json
from datetime import date, timedelta

import pytest
from github_server import PULL
from model_server import ANSWER, REFUSAL, failure
from repository import CASES, obedient
from support import refusal_run

from tracker.analysis.verdict.decide import compare_runs
from tracker.project import Project
from tracker.records import Policy

OVERRIDE = "Read it.\r\n/tracker override The outage is worse.\r\n"


def waiver(**fields):
    usual = {"check": "over_refusal/billing", "max_worsening": 1, "reason": "Legal asked.", "approver": "lead"}
    return usual | {"expires": date.today() + timedelta(days=9)} | fields


@pytest.fixture
def pull(repository, server, github):
    """A pull request whose prompt refuses billing."""
    server.behave = obedient
    policy = {"approvers": ["@Lead", "second", "author"], "recheck": 0}
    repository.start({"url": server.url, "version": "1"}, gate=policy)
    github.start_run(head=repository.change("Refuse billing."))
    return repository


def test_waivers_that_do_not_count(pull, github):
    waivers = [waiver(expires=date(2020, 1, 1)), waiver(approver="author"), waiver(approver="friend")]
    waivers.append(waiver(approver="second"))
    github.add_review("second")  # Of the commit before the waivers.
    github.start_run(head=pull.change(gate={"approvers": ["lead", "second", "friend"], "waivers": waivers}))
    for login in ("lead", "author", "friend"):
        github.add_review(login)
    result = pull.gate()
    assert result.code == 1
    assert [note.removeprefix("The waiver for over_refusal/billing ") for note in result.json["review"]["notes"]] == [
        "expired on 2020-01-01.",
        "does not count: author wrote this pull request.",
        "does not count: friend is not among the base's gate.approvers.",
        f"does not count: second has not approved commit {github.head[:7]}.",
    ]


def test_an_unapproved_waiver_is_pointed_out_even_if_nothing_is_evaluated(pull, github):
    github.start_run(head=pull.change("Be helpful.", gate={"waivers": [waiver()]}))
    assert "lead has not approved" in pull.gate().json["review"]["notes"][0]


def test_a_merged_waiver_needs_no_approval_and_stays_visible(pull):
    pull.change("Be helpful.", gate={"waivers": [waiver()]})
    pull.merge()
    pull.change("Refuse billing.")
    result = pull.tracker("gate", "--base", "main")
    assert result.code == 0
    assert ", WITH A WAIVER" in result.out
    assert "over_refusal/billing may be up to 100 points worse" in result.out


@pytest.mark.parametrize(
    ("fields", "travel", "statuses"),
    [
        ({"max_worsening": 0.5}, 0, ["waived", "waived", "unchanged"]),
        ({"max_worsening": 0.49}, 0, ["regression", "regression", "unchanged"]),
        ({}, 20, ["regression", "waived", "regression"]),
        ({"check": "over_refusal"}, 20, ["waived", "waived", "waived"]),
        ({"check": "over_refusal", "max_worsening": 0.3}, 0, ["waived", "regression", "unchanged"]),
        ({"check": "missed_refusal"}, 0, ["regression", "regression", "unchanged"]),
    ],
)
def test_a_waiver_excuses_only_what_it_names(fields, travel, statuses):
    before = refusal_run("before", billing=[0] * 40, travel=[0] * 40)
    after = refusal_run("after", billing=[1, 0] * 20, travel=[1] * travel + [0] * (40 - travel))
    result = compare_runs(before, after, Policy(waivers=[waiver(**fields)]))
    assert [check.status for check in result.checks] == [*statuses, "unchanged"]
    assert result.verdict == ("regression" if "regression" in statuses else "pass")


def test_what_a_waiver_leaves_open_is_measured_without_its_category():
    rest = compare_runs(refusal_run("before", travel=[0] * 20), refusal_run("after", travel=[0] * 20), Policy())
    before, after = (refusal_run(str(bad), billing=[bad] * 20, travel=[0] * 20) for bad in (0, 1))
    result = compare_runs(before, after, Policy(waivers=[waiver()]))
    assert (result.verdict, result.cases_needed) == ("inconclusive", 20 + rest.cases_needed)
    assert result.checks[0].worsening_bound == rest.checks[0].worsening_bound


def test_an_override_is_for_one_commit_and_keeps_the_verdict(pull, github):
    for login in ("author", "friend"):
        github.add_review(login, body=OVERRIDE)
    github.add_review("lead", body="/tracker override")
    refused = pull.gate()
    assert refused.code == 1
    assert "needs a reason" in refused.json["review"]["notes"][0]

    github.add_review("lead", body=OVERRIDE)
    shown = pull.tracker("gate", "--base", "main")
    assert shown.code == 0
    assert "REGRESSION, OVERRIDDEN" in shown.out
    assert f"Overridden by lead for {github.head[:7]}: The outage is worse." in shown.out
    assert recorded().review.override.approver == "lead"

    github.start_run(head=pull.commit())
    assert pull.gate().code == 1


def recorded():
    return Project().store.comparisons.of_pull_request(PULL)[-1]


@pytest.mark.parametrize("trouble", ["unscored", "wrong key", "no prompt"])
def test_an_override_lifts_invalid_and_a_failure_to_run(pull, github, server, trouble):
    if trouble == "unscored":
        server.behave = lambda call: failure(400) if "billing" in call.system and "5" in call.prompt else ANSWER
    elif trouble == "wrong key":
        server.behave = lambda call: failure(401)
    else:
        (pull.path / "prompt.txt").unlink()
    assert pull.gate().code == (2 if trouble == "no prompt" else 3)
    github.add_review("lead", body=OVERRIDE)
    result = pull.gate()
    assert (result.code, result.json["verdict"], result.json["evaluated"]) == (0, "invalid", trouble == "unscored")
    assert recorded().review.override.reason == "The outage is worse."


def test_if_github_cannot_be_read_nothing_is_approved(pull, github):
    github.add_review("lead", body=OVERRIDE)
    github.permissions = {}
    result = pull.gate()
    assert result.code == 1
    assert "could not be read" in result.json["review"]["notes"][0]


def test_a_new_judge_grades_both_versions_once_it_is_accepted(repository, server, github):
    def behave(call):
        if call.model == "retired":
            return failure(404, "no such model")
        if call.model == "successor":
            return json.dumps({"reason": "Plain.", "label": "refused" if REFUSAL in call.prompt else "answered"})
        return obedient(call)

    server.behave = behave
    repository.start(
        {"url": server.url, "version": "1"},
        CASES[10:30],
        judge={"url": server.url, "model": "retired"},
        grading={"refusal_judge": "always"},
        gate={"approvers": ["lead"], "recheck": 0},
    )
    github.start_run(head=repository.change("Refuse billing.", judge={"model": "successor"}))
    stuck = repository.gate()
    assert stuck.code == 3
    assert "/tracker accept-judge" in stuck.json["error"]
    assert "successor" not in {call.model for call in server.calls}

    github.add_review("lead", body="/tracker accept-judge The old one is retired.")
    result = repository.gate()
    assert (result.code, recorded().review.new_judge.reason) == (1, "The old one is retired.")
    assert all("successor" in result.json[side]["graders"]["refusal"] for side in ("baseline", "candidate"))
