"""A blocked version needs a reason to be promoted, whichever of its runs is named."""

import pytest
from github_server import PULL
from model_server import ANSWER, REFUSAL
from support import prompts

import tracker

pytestmark = pytest.mark.slow


@pytest.fixture
def blocked(configured, server):
    """Call it with the target's settings. v1 is then the baseline and v2 is blocked; later draws are lucky."""

    def block(**target):
        project = configured(prompts(billing=8), target, gate={"recheck": 0}, cache=False)
        project.tracker("run", "--name", "v1")
        project.tracker("promote", "v1")
        configured(prompts(billing=8), target and {"version": "2"}, gate={"recheck": 0}, cache=False)
        server.behave = lambda call: REFUSAL
        assert project.tracker("gate", "--name", "v2").code == 1
        server.behave = lambda call: ANSWER
        return project

    return block


def needs_reason(project, *run):
    result = project.tracker("promote", *run)
    assert result.code == (2 if "--reason" in result.err else 0), result.err
    return result.code == 2


def audited(project):
    assert project.tracker("audit", "export", "--last-promotion", "--out", "a.zip").code == 0
    return [(one.candidate, one.verdict) for one in tracker.verify_audit("a.zip").comparisons]


def test_no_new_run_of_an_identified_version_lifts_its_block(blocked):
    project = blocked(version="1")
    project.tracker("regrade", "v2", "--name", "regraded")
    project.tracker("run", "--name", "lucky")
    assert "has the fingerprint of v2" in project.tracker("promote", "lucky").err
    assert project.tracker("gate", "--set=gate.seed=1").code == 0
    project.tracker("run", "--name", "v1-again", "--set=target.version=1")
    assert not needs_reason(project, "v1-again")
    assert [needs_reason(project, *run) for run in (["lucky"], ["regraded"], [])] == [True] * 3

    assert project.tracker("promote", "lucky", "--reason", "Accepted").code == 0
    assert audited(project) == [("v2", "regression")]
    project.tracker("run", "--name", "next-month")
    assert not needs_reason(project, "next-month")


@pytest.mark.parametrize("change", ["gate.tolerance=0.2", "suites=[more.csv]"])
def test_a_verdict_under_another_policy_or_other_suites_does(blocked, change):
    project = blocked(version="1")
    project.write_csv("more.csv", prompts(billing=9))
    project.tracker("run", "--name", "v3", f"--set={change}")
    assert project.tracker("gate", f"--set={change}").code == 0
    assert not needs_reason(project, "v3")
    assert audited(project) == [("v3", "pass")]


def test_a_recheck_of_the_same_runs_does(configured, server):
    project = configured(prompts(billing=8), {"version": "1"})
    project.tracker("promote")
    server.behave = lambda call: REFUSAL
    project.tracker("run", "--name", "v2", "--set=target.system_prompt=New")
    assert project.tracker("compare", "baseline", "v2").code == 1
    server.behave = lambda call: ANSWER
    assert project.tracker("gate", "--set=target.system_prompt=New").code == 0
    assert not needs_reason(project, "v2")


def test_an_endpoint_that_nothing_identifies_is_blocked_until_a_gate_passes(blocked):
    project = blocked()
    assert needs_reason(project)
    assert project.tracker("gate", "--set=suites.0.sample=1").code != 0 and needs_reason(project)
    assert project.tracker("gate").code == 0
    assert (needs_reason(project, "v2"), needs_reason(project)) == (True, False)
    assert [verdict for _, verdict in audited(project)] == ["pass"]  # The run that was promoted was gated first.


def test_the_same_file_imported_again_is_blocked_also_once_the_baseline_is_deleted(workspace):
    for name, label in (("v1", "answered"), ("v2", "refused"), ("renamed", "refused")):
        file = workspace.write_csv(f"{name}.csv", [row | {"label": label} for row in prompts(billing=8)])
        workspace.tracker("import", file, "--name", name, "--labels", "label")
    baseline = workspace.tracker("promote", "v1", "--json").json["run_id"]
    assert workspace.tracker("compare", "v1", "v2").code == 1
    assert needs_reason(workspace, "renamed")
    tracker.Project().store.connection.client.delete_run(baseline)
    assert needs_reason(workspace, "renamed")


def test_a_pull_requests_second_draw_does_not_lift_it_and_an_override_does(repository, server, github):
    repository.start(
        {"url": server.url, "version": "1"}, prompts(billing=8), gate={"approvers": ["lead"], "recheck": 0}
    )
    github.start_run(head=repository.change("New."))
    server.behave = lambda call: REFUSAL if call.system == "New." else ANSWER
    assert repository.gate().code == 1
    server.behave = lambda call: ANSWER
    repository.tracker("run", "--no-cache")
    assert repository.gate().code == 0
    assert needs_reason(repository, "--pull-request", PULL)

    server.behave = lambda call: REFUSAL
    repository.tracker("run", "--no-cache")
    github.add_review("lead", body="/tracker override Legal asked for it")
    assert repository.gate().json["review"]["override"]
    assert not needs_reason(repository, "--pull-request", PULL)
