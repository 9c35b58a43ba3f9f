"""`tracker github publish` and `tracker github monitor`, against a loopback GitHub."""

import shutil

import pytest
from comparisons import LEAD, changed, compared, filled, reviewed
from github_server import BOT, TOKEN
from support import Workspace

from tracker.records.commands.monitor import Monitoring, MonitorPolicy
from tracker.reporting.files import write_failure, write_reports
from tracker.reporting.monitor_report import write_monitor_reports

STATUS = "tracker/test (info)"


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """With no store: publishing reads only the reports."""
    monkeypatch.chdir(tmp_path)
    return Workspace(tmp_path)


@pytest.fixture
def publish(workspace, github):
    """Publishes a verdict, a comparison, or whatever is in the folder."""
    workspace.configure()

    def run(result=None, *options):
        if result:
            comparison = compared(result) if isinstance(result, str) else result
            workspace.write("out/comparison.json", comparison.model_dump_json())
        outcome = workspace.tracker("github", "publish", "out", "--json", *options)
        assert outcome.code == 0, outcome.err
        assert TOKEN not in outcome.out + outcome.err + github.summary + "".join(github.comments())
        return outcome.json

    return run


def of_project(name, verdict):
    return changed(compared(verdict), candidate=changed(compared(verdict).candidate, project=name))


def headlines(github, **whose):
    return [body.splitlines()[1] for body in github.comments(**whose)]


def test_the_fix_turns_the_same_comment_and_the_status_green(github, publish):
    assert publish("regression")["comment"] == "created"
    assert (headlines(github), github.statuses()[STATUS]["state"]) == (["## ❌ Regression · `test`"], "failure")
    assert github.statuses()[STATUS]["description"].startswith("Regression. The new version refused 12 of 30")

    github.start_run(head="d" * 40)
    assert publish("pass", "--report-url", "https://ci/report")["comment"] == "updated"
    assert (headlines(github), github.statuses()[STATUS]["state"]) == (["## ✅ Pass · `test`"], "success")
    assert github.statuses("a" * 40)[STATUS]["state"] == "failure"
    assert "[Full report](https://ci/report)" in github.summary
    assert github.comments()[0].endswith(github.summary[:-1])


@pytest.mark.parametrize("login", [BOT, "our-app[bot]", "a-machine-user"])
def test_only_the_bots_own_comment_is_edited_on_any_page(github, publish, login):
    github.login = "mimic"
    publish("pass")
    github.login = login
    for number in range(120):
        github.add_comment(None if number % 2 else login, f"Quoting it:\n{github.comments('mimic')[0]}")
    assert [publish(verdict)["comment"] for verdict in ("invalid", "regression")] == ["created", "updated"]
    assert headlines(github, login="mimic") == ["## ✅ Pass · `test`"]
    assert headlines(github, login=login)[60:] == ["## ❌ Regression · `test`"]


def test_projects_keep_their_own_comment_and_status(github, publish):
    for name, verdict in (("shop", "pass"), ("shop --> 🙂", "pass"), ("shop", "regression")):
        publish(of_project(name, verdict))
    assert headlines(github) == ["## ❌ Regression · `shop`", "## ✅ Pass · `shop --> 🙂`"]
    assert [status["state"] for status in github.statuses().values()] == ["failure", "success"]


@pytest.mark.parametrize("older", [{"run_id": 999, "attempt": 3}, {"run_id": 1010, "attempt": 1}])
def test_an_older_run_overwrites_nothing(github, publish, older):
    github.start_run(run_id=1010, attempt=2)
    publish("regression")
    github.start_run(**older)
    done = publish("pass")
    assert (done["comment"], done["status"]) == ("superseded", "superseded")
    assert ("Regression" in headlines(github)[0], github.statuses()[STATUS]["state"]) == (True, "failure")


def test_a_run_of_a_commit_that_is_no_longer_the_head_marks_only_that_commit(github, publish):
    github.head = "d" * 40
    publish("pass")
    assert (github.comments(), github.statuses(), list(github.statuses("a" * 40))) == ([], {}, [STATUS])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda workspace: write_failure(f"The key {TOKEN} is wrong.", "out"),
        lambda workspace: shutil.rmtree("out"),
        lambda workspace: workspace.write("out/comparison.json", '{"verdict": "pass", "exit_code": 0}'),
        lambda workspace: workspace.write("out/comparison.json", '{"verdict": "pa'),
        lambda workspace: write_reports(reviewed(compared("pass")), "out"),  # Of the commit before.
    ],
)
def test_no_comparison_is_never_green(workspace, github, publish, spoil):
    publish("pass")
    github.start_run(head="d" * 40)
    spoil(workspace)
    publish()
    assert (headlines(github), github.statuses()[STATUS]["state"]) == (["## ⚠️ Not evaluated · `test`"], "error")


@pytest.mark.parametrize(
    ("result", "state", "said"), [("success", "success", "succeeded"), ("failure", "error", "failed")]
)
def test_reports_that_did_not_arrive_are_not_blamed_on_the_gate(workspace, github, result, state, said):
    workspace.configure()
    assert workspace.tracker("github", "publish", "out", "--job-result", result).code == 0
    (comment,) = github.comments()
    assert f"The gate {said}, and its report did not arrive" in comment and "storage is full" in comment
    assert ("did not block" in comment) == (result == "success")  # It may have been overridden.
    assert "Not evaluated" not in comment and github.statuses()[STATUS]["state"] == state


def test_a_broken_configuration_still_finds_its_comment(workspace, github, publish):
    publish(of_project("other", "pass"), "--config", "other/tracker.yaml")
    publish("pass")
    workspace.write("tracker.yaml", "project: [")
    write_failure("tracker.yaml is not valid YAML.", "out")
    publish()
    assert headlines(github) == ["## ✅ Pass · `other`", "## ⚠️ Not evaluated · `tracker.yaml`"]
    publish("pass")
    assert headlines(github) == ["## ✅ Pass · `other`", "## ✅ Pass · `test`"]


def test_an_override_is_green_and_says_so(github, publish):
    publish(reviewed(compared("regression"), override=LEAD))
    status = github.statuses()[STATUS]
    assert (status["state"], status["description"][:23]) == ("success", "Regression, overridden.")


def test_a_huge_comparison_is_within_every_limit(publish):
    done = publish(filled("🙂" * 2_000, 20))
    assert (done["comment"], done["status"], done["problems"]) == ("created", "created", [])


def test_a_lost_reply_posts_nothing_twice(github, publish):
    for request in ("POST .*/comments", "POST .*/statuses/.*"):
        github.fail(request, 429, headers={"Retry-After": "7"})
        github.fail(request, 502, applied=True)
    assert publish("regression")["problems"] == []
    assert (len(github.comments()), len(github.status_history()), github.waits) == (1, 1, [7, 2, 7, 2])


def test_a_read_only_token_leaves_the_summary(github, publish):
    github.read_only()
    done = publish("regression")
    assert (done["comment"], done["status"], github.comments(), github.waits) == ("forbidden", "forbidden", [], [])
    assert github.summary.startswith("## ❌ Regression")
    assert "read-only token" in github.summary


def test_a_refusal_names_the_request(github, publish):
    github.fail("POST /api/graphql", 403, message="Your address is not allowed")
    done = publish("pass")
    assert (done["comment"], done["status"]) == ("forbidden", "created")
    assert "graphql with 403: Your address is not allowed" in done["problems"][0]


def test_an_outage_of_comments_costs_neither_the_status_nor_the_job(github, publish):
    github.fail("GET .*/comments", 500, times=5, message=f"Echo: {TOKEN}")
    done = publish("pass")
    assert (done["comment"], done["status"]) == ("failed", "created")
    assert "with 500" in github.summary


def test_with_no_pull_request_there_is_only_the_summary(github, publish):
    github.start_run("push")
    assert (publish("pass")["comment"], github.requests) == ("skipped", [])
    assert github.summary.startswith("## ✅ Pass")


def test_outside_actions_it_says_what_to_use(workspace):
    outcome = workspace.tracker("github", "publish", "out")
    assert (outcome.code, "junit.xml" in outcome.err) == (2, True)


@pytest.fixture
def night(workspace, github):
    """Publishes a night with this status, or one that left no report."""
    workspace.configure()

    def run(status, project="test", **job):
        github.start_run("schedule", **job)
        shutil.rmtree("out", ignore_errors=True)
        if status:
            baseline = changed(compared("pass").baseline, project=project)
            reasons = (f"Run {github.run_id}.",)
            result = Monitoring(status=status, reasons=reasons, baseline=baseline, policy=MonitorPolicy())
            write_monitor_reports(result, "out")
        outcome = workspace.tracker("github", "monitor", "out", "--json")
        return outcome.json.get("issue", outcome.code)

    return run


def test_one_issue_follows_an_alarm_until_it_is_quiet(github, night):
    statuses = ["quiet", "invalid", "alarm", "alarm", None]
    assert [night(status) for status in statuses] == ["none", "opened", "updated", "updated", "unchanged"]
    (issue,) = github.issues
    assert (issue["title"], f"Run {github.run_id - 1}." in issue["body"]) == ("test: The model has changed", True)
    assert night("alarm", "other") == "opened"
    assert night("quiet", run_id=5) == "unchanged"
    assert night("quiet", run_id=2000) == "closed"
    assert [issue["state"] for issue in github.issues] == ["closed", "open"]
    assert headlines(github, number=issue["number"]) == [
        "## ❌ The model has changed: `v1`",
        "## ✅ No change found: `v1`",
    ]


def test_a_night_with_no_report_opens_one_issue_even_if_replies_are_lost(github, night):
    github.fail("POST .*/issues", 502, applied=True)
    night(None)
    (issue,) = github.issues
    assert "Not evaluated" in issue["body"]
    github.fail("POST .*/comments", 502, applied=True)
    assert (night("quiet"), len(github.comments(number=issue["number"]))) == ("closed", 1)


def test_a_quiet_night_whose_report_is_lost_raises_no_alarm(workspace, github, night):
    def lost(result):
        github.start_run("schedule")
        return workspace.tracker("github", "monitor", "nowhere", "--job-result", result, "--json").json["issue"]

    assert [lost("success"), night("alarm"), lost("failure"), lost("success")] == [
        "none",
        "opened",
        "unchanged",
        "closed",
    ]


def test_an_alarm_that_cannot_be_posted_is_an_error(github, night):
    github.read_only()
    assert (night("alarm"), github.issues) == (3, [])
    assert "The model has changed" in github.summary
