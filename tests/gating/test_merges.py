"""What git does not show of a pull request, and what happens when it is merged."""

import pytest
from github_server import PULL
from model_server import ANSWER, REFUSAL
from repository import obedient
from support import prompts

import tracker

CASES = prompts(billing=8)


@pytest.fixture
def project(repository, server):
    server.behave = obedient
    repository.start({"url": server.url, "version": "1"}, CASES, gate={"approvers": ["lead"], "recheck": 1})
    return repository


def merge_onto(repository, base):
    """Checks out the merge that CI makes of the branch `change`."""
    repository.git("switch", "-q", "--detach", base)
    repository.git("merge", "-q", "--no-ff", "-m", "Merge", "change")


@pytest.mark.parametrize(
    ("setting", "is_rechecked"), [({"model": "${CHOICE}"}, True), ({"params": {"user": "${CHOICE}"}}, False)]
)
def test_a_variable_with_another_value_than_the_baselines_is_a_change(
    repository, server, monkeypatch, setting, is_rechecked
):
    server.behave = lambda call: REFUSAL if "bad" in call.body.values() else ANSWER
    repository.start({"url": server.url, "version": "1", **setting}, CASES)
    monkeypatch.setenv("CHOICE", "good")
    repository.tracker("promote")
    assert repository.gate().json["evaluated"] is False
    monkeypatch.setenv("CHOICE", "bad")
    result = repository.gate().json
    assert (result["verdict"], result["frozen"] is None) == ("regression", is_rechecked)


@pytest.mark.parametrize("setting", [{"model": "${MODEL}"}, {"params": {"user": "${MODEL}"}}])
def test_with_no_baseline_a_variable_is_not_known_to_be_unchanged(repository, server, monkeypatch, setting):
    repository.start({"url": server.url, "version": "1", **setting}, CASES)
    monkeypatch.setenv("MODEL", "any")
    assert repository.gate().json["verdict"] == "inconclusive"
    repository.change("Be brief.")
    assert repository.gate().json["verdict"] == "pass"
    repository.write(".gitlab-ci.yml", "variables: {MODEL: any}")
    repository.commit()
    result = repository.gate().json
    assert (result["verdict"], result["evaluated"]) == ("inconclusive", True)
    repository.tracker(
        "audit", "export", *(result[side]["run_id"] for side in ("baseline", "candidate")), "--out=a.zip"
    )
    assert tracker.verify_audit("a.zip").comparisons[0].verdict == "inconclusive"


def test_a_test_merge_on_the_base_that_was_left_is_refused(project, github):
    main, old_base = project.git("rev-parse", "main"), project.change("Refuse billing.")
    project.commit()
    merge_onto(project, old_base)
    github.base, github.permissions = main, {"contents": "read"}
    github.start_run()
    result = project.tracker("gate", "--base", old_base)
    assert (result.code, "not on main" in result.err) == (3, True)

    github.on_base_branch.append(old_base)  # The event's commit was only behind.
    assert project.tracker("gate", "--base", old_base).code == 0


@pytest.mark.slow
def test_a_merged_results_pipeline_is_held_to_the_tip_of_its_target(project, monkeypatch):
    parted = project.change("Refuse billing.")
    project.git("switch", "-qc", "target")
    project.change("Be helpful.")
    project.git("switch", "-qC", "change")
    project.change("Refuse billing.")
    merge_onto(project, "target")
    monkeypatch.setenv("CI_MERGE_REQUEST_DIFF_BASE_SHA", parted)
    monkeypatch.setenv("CI_MERGE_REQUEST_TARGET_BRANCH_SHA", project.git("rev-parse", "target"))
    assert project.tracker("gate", "--base", parted).code == 1


@pytest.mark.parametrize("has_baseline", [True, False])
def test_a_merge_whose_verdict_is_lost_is_gated_again(project, github, has_baseline):
    if has_baseline:
        project.tracker("promote")
    head = project.change("Refuse billing.")
    merge_onto(project, "main")
    github.start_run("push", head=head)
    refused = project.tracker("promote", "--pull-request", PULL)
    assert (refused.code, "--reason" in refused.err) == (2, True)


def test_so_is_one_outside_github(project):
    project.tracker("promote")
    project.change("Refuse billing.")
    assert [project.tracker("promote", *reason).code for reason in ([], ["--reason=Meant"])] == [2, 0]


@pytest.mark.slow
def test_an_override_counts_then_too(project, github):
    head = project.change("Refuse billing.")
    merge_onto(project, "main")
    github.start_run("push", head=head)
    github.add_review("lead", body=f"/tracker override {head} Legal asked for it")
    assert project.tracker("promote", "--pull-request", PULL).code == 0
    (promotion,) = tracker.Project().store.promotions.all()
    assert (promotion.gated_by.verdict, promotion.gated_by.overridden) == ("regression", True)


def test_only_a_promoted_prompt_becomes_the_registrys_latest(project):
    def latest():
        return tracker.Project().store.prompts.resolve("prompts:/test.system_prompt/latest")[1]

    project.tracker("run", "--name", "first")
    project.tracker("promote", "first")
    project.change("Refuse billing.")
    assert (project.gate().code, latest()) == (1, "Be helpful.")
    project.change("Be brief.")
    assert (project.tracker("promote").code, latest()) == (0, "Be brief.")
    assert (project.tracker("promote", "first").code, latest()) == (0, "Be helpful.")


def test_a_base_run_of_format_2_still_serves(repository, server):
    repository.write("app.py", "one")
    repository.start({"url": server.url, "watch": ["app.py"]}, CASES)
    run = tracker.run(tracker.Project(None, {"project": "elsewhere"}))
    version = run.version.model_copy(update={"fingerprint": run.version.declared, "footprint": None})
    suites = tuple(suite.model_copy(update={"kind": "sample", "states_expect": None}) for suite in run.suites)
    old = {"project": "test", "format": 2, "version": version, "suites": suites, "commit": None}
    tracker.Project().store.add_run(run.model_copy(update=old))
    repository.write("app.py", "two")
    server.behave = lambda call: REFUSAL
    assert repository.gate().code == 1
