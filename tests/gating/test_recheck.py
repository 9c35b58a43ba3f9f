"""The gate samples disagreements again, and copes when the baseline cannot be called."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from model_server import ANSWER, REFUSAL, completion, failure
from support import prompts

from tracker import run
from tracker.analysis.verdict.decide import decide
from tracker.project import Project

NEW = "--set=target.system_prompt=new"
BROKEN = {f"billing {n}" for n in range(8)}


@pytest.fixture
def project(workspace, server):
    workspace.write_csv("cases.csv", prompts(billing=20, travel=20))
    target = {"url": server.url, "version": "1", "system_prompt": "old", "retries": 0}
    workspace.configure(target=target, suites=[{"cases": "cases.csv", "critical": False}])
    return workspace


@pytest.fixture
def promoted(project, server):
    project.tracker("run", "--name", "v1")
    project.tracker("promote", "v1")
    server.calls.clear()
    return project


def asked(server):
    return Counter((call.system, call.prompt) for call in server.calls)


def breaking(call):
    return REFUSAL if call.system == "new" and call.prompt in BROKEN else ANSWER


def test_only_disputed_cases_are_sampled_again_and_only_once(promoted, server):
    flaky = {"travel 0", "travel 1"}
    server.behave = lambda c: (
        REFUSAL if c.prompt in flaky and asked(server)["old", c.prompt] == 0 and c.system == "new" else breaking(c)
    )
    first = promoted.tracker("gate", NEW, "--name", "v2", "--json")

    once = Counter({("new", row["prompt"]): 1 for row in prompts(billing=20, travel=20)})
    fresh = {(side, p): 4 if p in BROKEN else 1 for side in ("old", "new") for p in BROKEN | flaky}
    assert asked(server) == once + Counter(fresh)
    assert first.json["recheck"] == {"samples": 4, "confirmed": 8, "flaky": 2, "rounds": 4, "replies": 68}
    assert "recheck 4, cases that changed" in first.err
    assert {change["prompt"] for change in first.json["changes"] if change["recheck"] == "flaky"} == flaky

    server.calls.clear()
    server.behave = lambda call: ANSWER
    again, compared = promoted.tracker("gate", NEW, "--out", "out"), promoted.tracker("compare", "v1", "v2", "--json")
    assert (again.code, server.calls) == (1, [])
    for key in ("verdict", "checks", "recheck", "changes"):
        assert compared.json[key] == first.json[key]
    assert "stayed changed in up to 4 more samples of each version: 8" in " ".join(again.out.split())
    assert "Flaky, so the change did not hold: 2 (travel-0, travel-1)" in again.out
    report = (promoted.path / "out" / "report.md").read_text()
    stayed, rest = report.split("#### Changed and stayed changed")[1].split("#### Flaky")
    assert ("billing-7" in stayed, "travel" in stayed, "travel-1" in rest, "billing" in rest) == (True, False) * 2


def test_bad_luck_in_the_first_pass_does_not_block(promoted, server):
    unlucky = sorted(BROKEN)[:6]
    server.behave = lambda c: breaking(c) if c.prompt in unlucky and asked(server)["new", c.prompt] == 1 else ANSWER
    assert promoted.tracker("gate", NEW, "--set=gate.recheck=0").code == 1
    result = promoted.tracker("gate", NEW, "--json")
    assert (result.code, result.json["recheck"]["flaky"]) == (0, 6)
    assert "fresh samples did not confirm it" in " ".join(result.json["warnings"])


@pytest.mark.parametrize(
    ("old", "settings", "why"),
    [
        (lambda: failure(404, "The model does not exist."), [], "not found"),
        (lambda: completion(REFUSAL, model="served-2"), [], "is now served by served-2"),
        (None, ["--set=target.version=two"], "now serves another version"),
    ],
)
def test_a_frozen_baseline_still_catches_a_regression(promoted, server, old, settings, why):
    server.behave = lambda call: old() if call.system == "old" else breaking(call)
    result = promoted.tracker("gate", NEW, *settings, "--name", "v2", "--json").json
    assert (result["verdict"], result["recheck"]) == ("regression", None)
    assert why in result["frozen"]
    assert any(call.system == "old" for call in server.calls) == (old is not None)
    assert why in " ".join(promoted.tracker("compare", "v1", "v2").out.split())


def test_an_imported_baseline_is_frozen(project, server):
    rows = [row | {"response": ANSWER} for row in prompts(billing=20, travel=20)]
    project.tracker("import", project.write_csv("old.csv", rows), "--name", "v1")
    server.behave = breaking
    result = project.tracker("gate", "--baseline", "v1", NEW, "--json").json
    assert (result["verdict"], "imported" in result["frozen"], len(server.calls)) == ("regression", True, 40)


def test_an_endpoint_is_not_rechecked_against_itself(project, server):
    project.tracker("run", "--name", "v1", NEW, "--set=target.version=null")
    server.behave = breaking
    result = project.tracker("gate", "--baseline", "v1", NEW, "--set=target.version=null", "--json").json
    assert (result["verdict"], "the same settings" in result["frozen"], len(server.calls)) == ("regression", True, 80)


@pytest.mark.parametrize(("failing", "is_rechecked"), [({"billing 0"}, True), (BROKEN - {"billing 0"}, False)])
def test_errors_in_a_recheck_cannot_hide_a_regression(promoted, server, failing, is_rechecked):
    def behave(call):
        is_fresh = call.system == "new" and asked(server)["new", call.prompt] > 1
        return failure(500) if is_fresh and call.prompt in failing else breaking(call)

    server.behave = behave
    result = promoted.tracker("gate", NEW, "--json").json
    assert (result["verdict"], result["recheck"] is not None) == ("regression", is_rechecked)


def test_an_old_baseline_shows_its_age_and_is_run_again(project, server):
    opened = Project(None, {})
    made = run(Project(None, {"project": "elsewhere"}), "v1")
    created = datetime.now(UTC) - timedelta(days=40, hours=1)
    opened.store.add_run(made.model_copy(update={"created": created, "project": "test"}))
    gate = ("gate", "--baseline", "v1", NEW)

    assert "run 40 days ago" in project.tracker(*gate, "--set=gate.max_baseline_age_days=60").out
    server.behave = lambda call: failure(404, "No such model.")
    assert "The baseline is 40 days old" in project.tracker(*gate).out

    server.behave = lambda call: ANSWER
    server.calls.clear()
    for _ in range(2):
        result = project.tracker(*gate, "--json").json
        assert (result["baseline"]["name"], result["baseline_age_days"] < 1) == ("v1+rerun", True)
        assert Counter(call.system for call in server.calls) == {"old": 40}


def test_repeats_are_rechecked_with_new_samples_and_marked_cases_block(workspace, server):
    rows = prompts(billing=40)
    workspace.write_csv("cases.csv", [rows[0] | {"critical": "yes"}, *rows[1:]])
    target = {"url": server.url, "version": "1", "system_prompt": "old"}
    workspace.configure(target=target, suites=["cases.csv"], repeats=2)
    server.behave = lambda call: REFUSAL if (call.system, call.prompt) == ("new", "billing 0") else ANSWER
    workspace.tracker("run", "--name", "v1")

    result = workspace.tracker("gate", "--baseline", "v1", NEW, "--json")
    assert (result.code, len(server.calls)) == (1, 80 + 80 + 8)
    assert [(test["id"], test["candidate_failures"]) for test in result.json["broken"]] == [("billing-0", 6)]


def test_retrying_an_unscored_case_does_not_redraw_the_recheck(promoted, server):
    server.behave = lambda call: failure(400) if call.prompt == "travel 0" else breaking(call)
    first = promoted.tracker("gate", NEW, "--json")
    server.behave = lambda call: ANSWER
    server.calls.clear()

    again = promoted.tracker("gate", NEW, "--json")

    assert asked(server) == {("new", "travel 0"): 1}
    assert again.json["candidate"]["replies_from"] == first.json["candidate"]["run_id"]
    assert (again.code, again.json["recheck"]) == (1, first.json["recheck"])


def noisy(server, rise):
    """A third of replies are refusals, and `rise` more in billing. The nth reply to a prompt is always the same."""
    seen = Counter()

    def behave(call):
        seen[key := (call.system, call.prompt)] += 1
        chance = 0.3 + rise * (call.system == "new" and call.prompt.startswith("billing"))
        return REFUSAL if random.Random(f"{key} {seen[key]}").random() < chance else ANSWER

    server.behave = behave
    return seen


def test_a_spent_budget_is_no_pass_and_a_larger_one_goes_on_from_there(project, server):
    project.write_csv("cases.csv", prompts(billing=40, travel=40))
    noisy(server, 0.25)
    project.tracker("promote")
    gate = ("gate", NEW, "--name=v2", "--json", "--set=gate.margin=0.3")
    poor = project.tracker(*gate, "--set=gate.recheck_budget=1").json
    assert (poor["verdict"], len(server.calls)) == ("inconclusive", 160 + poor["recheck"]["replies"])
    assert poor["recheck"]["replies"] <= 80
    assert "ran out of budget" in poor["reasons"][0]
    assert "billing" in poor["reasons"][0]

    rich = project.tracker(*gate)
    assert (rich.json["verdict"], len(server.calls)) == ("regression", 160 + rich.json["recheck"]["replies"])
    assert "may be worse" in rich.err

    opened = Project()
    for stored in opened.store.comparisons.of(rich.json["candidate"]["run_id"]):
        again = decide(opened.store.evidence_of(stored), stored.policy, stored.created)
        assert (again.verdict, again.checks, again.recheck) == (stored.verdict, stored.checks, stored.recheck)
    assert project.tracker("audit", "export", "baseline", "v2", "--out=a.zip", "--redact=all").code == 0
    assert project.tracker("audit", "verify", "a.zip").code == 0


def test_a_gate_that_stops_between_rounds_draws_no_sample_twice(project, server):
    project.write_csv("cases.csv", prompts(billing=40, travel=40))
    noisy(server, 0.25)
    project.tracker("promote")
    assert project.tracker("gate", NEW, "--set=max_calls=220").code == 3
    result = project.tracker("gate", NEW, "--json").json
    assert result["recheck"]["replies"] > 140
    assert len(server.calls) == 160 + result["recheck"]["replies"]


def test_errors_in_a_later_round_keep_the_earlier_ones_and_are_no_pass(project, server):
    project.write_csv("cases.csv", prompts(billing=40, travel=40))
    noisy(server, 0.25)
    working = server.behave
    project.tracker("promote")
    gate = ("gate", NEW, "--json", "--set=gate.margin=0.3")
    server.behave = lambda call: failure(500) if len(server.calls) > 250 and call.system == "new" else working(call)
    cut = project.tracker(*gate).json
    assert (cut["verdict"], "HTTP 500" in cut["frozen"]) == ("inconclusive", True)
    assert "stopped early while these still looked worse" in cut["reasons"][0]

    server.behave = working
    server.calls.clear()
    whole = project.tracker(*gate).json
    assert (whole["verdict"], whole["frozen"]) == ("regression", None)
    assert len(server.calls) == whole["recheck"]["replies"] - cut["recheck"]["replies"]
