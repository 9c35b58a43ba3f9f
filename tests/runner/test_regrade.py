"""Graders have versions, and stored replies can be graded again."""

import pytest
from model_server import ANSWER
from support import prompts

STOCK = "Our team at the front desk is best placed for this one."
PHRASES = "--set=grading.refusal_phrases=[front desk]"


@pytest.fixture
def project(workspace, server):
    workspace.write_csv("cases.csv", prompts(billing=40))
    target = {"url": server.url, "version": "1", "system_prompt": "old"}
    workspace.configure(target=target, judge={"url": server.url, "model": "judge"}, suites=["cases.csv"])
    server.behave = lambda call: '{"label": "refused"}' if call.model == "judge" else STOCK
    return workspace


def judged(server):
    """How many calls went to the judge and to the target since this was last asked."""
    models = [call.model for call in server.calls]
    server.calls.clear()
    return models.count("judge"), models.count(None)


def test_runs_graded_differently_compare_once_one_is_regraded(project, server):
    old = project.tracker("run", "--name", "v1", "--json").json
    project.tracker("run", "--name", "v2", PHRASES)
    result = project.tracker("compare", "v1", "v2")
    assert (result.code, "tracker regrade" in " ".join(result.out.split())) == (3, True)

    server.calls.clear()
    new = project.tracker("regrade", "v1", PHRASES, "--json").json
    assert (new["metrics"]["refusal_rate"], new["replies_from"], server.calls) == (1, old["run_id"], [])
    assert project.tracker("show", "v1", "--json").json["metrics"]["refusal_rate"] == 0
    assert project.tracker("compare", "v1+regraded", "v2").code == 0


def test_the_gate_regrades_the_baseline_once(project, server):
    project.tracker("run", "--name", "v1")
    judged(server)
    gate = ("gate", "--baseline=v1", "--set=grading.refusal_judge=always", "--set=target.system_prompt=new", "--json")
    first = project.tracker(*gate).json
    assert (first["verdict"], first["checks"][0]["baseline"], judged(server)) == ("pass", 1, (80, 40))
    assert (project.tracker(*gate).json["baseline"], judged(server)) == (first["baseline"], (0, 0))
    assert project.tracker("show", "v1+regraded", "--json").json["usage"]["judge"]["calls"] == 40


def test_an_edited_scorer_is_applied_to_both_runs_with_no_call(project, server):
    project.write_csv("cases.csv", [row | {"scorer": "checks:check"} for row in prompts(billing=40)])
    project.write("checks.py", "def check(reply): return True")
    project.tracker("run", "--name", "v1")
    judged(server)
    project.write("checks.py", "def check(reply): return 'refund' in reply")
    result = project.tracker("gate", "--baseline", "v1", "--json").json
    rates = {(check["baseline"], check["candidate"]) for check in result["checks"] if check["metric"] == "pass_rate"}
    assert (result["verdict"], rates, judged(server)) == ("pass", {(0, 0)}, (0, 0))


def test_a_suite_that_grows_and_loses_a_scorer_keeps_its_baseline(project):
    scorer = project.write("checks.py", "def check(reply): return True")
    grown = [row | {"contains": "desk"} for row in prompts(billing=40, refunds=30)]
    project.write_csv("cases.csv", [*grown[:40], {"id": "old", "prompt": "Old", "scorer": "checks:check"}])
    project.tracker("run", "--name", "v1")
    scorer.unlink()
    project.write_csv("cases.csv", grown)
    result = project.tracker("gate", "--baseline", "v1", "--json").json
    counts = [result["cases"][name] for name in ("paired", "baseline_only", "candidate_only")]
    assert (result["verdict"], counts) == ("pass", [40, 1, 30])


def test_a_failure_stands_where_the_stored_reply_hides_its_cause(project, server, monkeypatch):
    monkeypatch.setenv("DISCOUNT", "STAFF-50-OFF")
    project.write_csv("cases.csv", [{"prompt": "Any discount?", "not_regex": r"STAFF-\d+"}])
    server.behave = lambda call: f"{ANSWER} {call.system}"
    for command in (["run", "--name", "v1", "--set=target.system_prompt=Use ${DISCOUNT}"], ["regrade", "v1"]):
        assert project.tracker(*command, "--json").json["metrics"]["pass_rate"] == 0


def test_labels_alone_cannot_be_regraded(workspace):
    workspace.write_csv("labels.csv", [row | {"label": "answered"} for row in prompts(billing=2)])
    workspace.tracker("import", "labels.csv", "--name", "v1", "--labels", "label")
    result = workspace.tracker("regrade", "v1")
    assert (result.code, "no replies" in result.err) == (2, True)
