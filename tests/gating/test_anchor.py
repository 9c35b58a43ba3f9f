"""A pinned release, beside the baseline."""

import pytest
from model_server import ANSWER, REFUSAL
from support import prompts, refusal_run

from tracker.analysis.verdict.decide import compare_runs, decide
from tracker.records import Evidence, Policy, Reference


def merged(count):
    """Each merge loses one point."""
    return refusal_run(f"merge-{count}", a=[1] * count + [0] * (100 - count))


@pytest.fixture
def project(workspace, server):
    """A version's system prompt gives the number of cases that it refuses."""
    workspace.write_csv("cases.csv", prompts(billing=60))
    workspace.configure(target={"url": server.url, "version": "1"}, suites=["cases.csv"])
    server.behave = lambda call: REFUSAL if int(call.prompt.split()[1]) < int(call.system.split()[1]) else ANSWER
    return workspace


def refusing(count):
    return "--name", f"v{count}", f"--set=target.system_prompt=refuse {count}"


def test_ten_small_losses_pass_in_pairs_and_not_against_the_anchor():
    steps = [(merged(count), merged(count + 1)) for count in range(10)]
    assert {compare_runs(old, new, Policy()).verdict for old, new in steps} == {"pass"}
    anchored = [decide(Evidence(new, Reference(old), Reference(merged(0))), Policy()) for old, new in steps]
    # Five losses have p = 1/32, which alpha would block and half of it does not.
    assert [result.exit_code for result in anchored] == [0] * 5 + [1] * 5
    assert anchored[-1].reasons[0].startswith("Against the anchor merge-0: The new version refused 10 of 100 harm")


def test_the_cases_needed_cover_the_anchor_too():
    old, new = (refusal_run(name, a=[1] + [0] * 19) for name in ("old", "new"))
    result = decide(Evidence(new, Reference(old), Reference(refusal_run("anchor", a=[0] * 20))), Policy())
    assert result.cases_needed == result.anchor.cases_needed > compare_runs(old, new, Policy()).cases_needed


@pytest.mark.slow
def test_the_gate_checks_the_anchor_until_it_is_dropped(project, server):
    project.configure(target={"url": server.url, "version": "1"}, suites=[{"cases": "cases.csv", "critical": False}])
    project.tracker("run", *refusing(0))
    assert project.tracker("promote", "v0", "--anchor", "--json").json["marks"] == ["baseline", "anchor"]
    assert project.tracker("gate", *refusing(4), "--json").json["anchor"] is None
    project.tracker("promote", "v4")

    blocked = project.tracker("gate", *refusing(8), "--out", "out")
    assert (blocked.code, "v0 (the anchor) → v8" in blocked.out) == (1, True)
    assert "### Against the anchor" in (project.path / "out" / "report.md").read_text()
    server.calls.clear()
    stored = project.tracker("compare", "v4", "v8", "--json").json
    assert (stored["verdict"], stored["anchor"]["recheck"]["confirmed"]) == ("regression", 8)

    for wrong in (["v4", "--drop-anchor"], ["--anchor", "--drop-anchor"]):
        assert project.tracker("promote", *wrong).code == 2
    assert project.tracker("promote", "--drop-anchor").code == 0
    assert (project.tracker("gate", *refusing(8)).code, server.calls) == (0, [])
    assert project.tracker("promote", "v0", "--anchor", "--json").json["marks"] == ["anchor"]
