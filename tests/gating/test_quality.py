"""Gates on scores, references, single assertions, cost and latency."""

import asyncio
import json
import re
import shutil
import zipfile
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from model_server import completion
from support import prompts

import tracker
from tracker.analysis.verdict.usage import _increase
from tracker.datasets.recorded_scores import ScoreColumn
from tracker.records import Policy

CASES = prompts(billing=30, travel=30)


def statuses(result):
    return {(check["metric"], check["category"]): check["status"] for check in result.json["checks"]}


def rated(reply):
    return float(found[1]) if (found := re.search(r"worth ([\d.]+)$", reply)) else 1


def rated_bot(loss):
    def bot(prompt):
        stars = 3 + zlib.crc32(prompt.encode()) % 20 / 10 - loss * prompt.startswith("billing")
        return f"About {prompt}, this is worth {stars:.1f}"

    scores = {"stars": {"python": rated, "range": [1, 5]}}
    target = {"python": bot, "version": str(loss)}
    return {"project": "test", "target": target, "suites": [{"name": "s", "cases": CASES}], "scores": scores}


def test_a_score_reaches_the_verdict_the_reports_mlflow_and_a_bundle(workspace):
    old, new = tracker.Project(None, rated_bot(0)), tracker.Project(None, rated_bot(1.5))
    baseline = tracker.promote(old)
    result = tracker.gate(new)
    checks = {check.category: check for check in result.checks if check.metric == "score.stars"}
    assert [checks[name].status for name in (None, "billing", "travel")] == ["regression", "regression", "unchanged"]
    assert checks["billing"].difference == pytest.approx(-1.5)
    assert 3 < checks["billing"].baseline < 5

    tracker.write_reports(result, "out", new)
    for name in ("report.md", "report.html", "comment.md", "junit.xml"):
        assert "score.stars" in Path("out", name).read_text(), name
    assert tracker.runs(new)[0].metrics["score.stars"] == pytest.approx(checks[None].candidate)
    assert (
        workspace.tracker(
            "audit", "export", baseline.run_id, result.candidate.run_id, "--out=a.zip", "--set=project=test"
        ).code
        == 0
    )
    assert workspace.tracker("audit", "verify", "a.zip").code == 0

    tolerant = tracker.Project(None, rated_bot(1.5) | {"gate": {"tolerance": {"score.stars": 0.5}}})
    assert tracker.gate(tolerant).passed  # 1.5 is 37.5% of the range.


def test_the_other_commands_read_a_scores_declaration(workspace):
    project = tracker.Project(None, rated_bot(0))
    baseline = tracker.promote(project)
    outlook = next(one for one in tracker.plan(project).checks if one.metric == "score.stars")
    assert (outlook.range, outlook.n) == ((1, 5), 60)
    assert any("score.stars" in fault.caught_by for fault in tracker.selftest(project).faults)

    halved = rated_bot(0) | {"scores": {"stars": {"python": lambda reply: rated(reply) / 2, "range": [0, 5]}}}
    again = tracker.regrade(tracker.Project(None, halved), baseline)
    assert again.metrics["score.stars"] == pytest.approx(baseline.metrics["score.stars"] / 2)

    rows = [{"prompt": f"q{n}", "response": f"worth {1 + n / 5}", "label": n // 2} for n in range(20)]
    ranked = tracker.calibrate_score(project, workspace.write_csv("rated.csv", rows), "stars")
    assert (ranked.ordered_alike, round(ranked.spearman, 2)) == (1, 1)


def test_the_monitor_watches_a_score(workspace):
    settings, losses = rated_bot(0), [0]
    settings["target"]["python"] = lambda prompt: rated_bot(losses[0])["target"]["python"](prompt)
    project = tracker.Project(None, settings)
    tracker.promote(project)
    assert [tracker.monitor(project).exit_code for _ in range(2)] == [0, 0]
    losses[0] = 1
    night = tracker.monitor(project)
    assert night.exit_code == 1
    assert "score.stars" in night.model_dump_json()


def test_a_failing_assertion_hides_no_other(configured, server):
    server.behave = lambda call: f"On {call.prompt}: ask us." + " Take a voucher." * (call.system == "new")
    project = configured(
        [case | {"contains": "30 days", "not_contains": "voucher"} for case in CASES], {"version": "1"}
    )
    project.tracker("promote")
    result = project.tracker("gate", "--json", "--set=target.system_prompt=new")
    found = statuses(result)
    assert (found["pass_rate", None], found["assertion.contains", None]) == ("unchanged", "unchanged")
    assert (found["assertion.not_contains", None], result.code) == ("regression", 1)
    assert result.json["drift"][0]["changed"] == 1


def test_editing_expectations_calls_no_target_and_new_cases_call_it_once(configured, server):
    server.behave = lambda call: f"On {call.prompt}: you have 30 days."
    cases = prompts(billing=100)
    project = configured(cases, {"version": "1"}, cache=False)
    project.tracker("promote")
    server.calls.clear()
    project.write_csv("cases.csv", cases := [case | {"contains": "30 days"} for case in cases])
    result = project.tracker("gate", "--json")
    assert (result.json["verdict"], result.json["cases"]["paired"], server.calls) == ("pass", 100, [])
    assert statuses(result)["pass_rate", None] == "unchanged"

    project.write_csv("cases.csv", [*cases, {"id": "new", "prompt": "billing again", "contains": "60 days"}])
    result = project.tracker("gate", "--json")
    assert {call.prompt for call in server.calls} == {"billing again"}
    assert result.json["added"]["failing"] == ["new"]


def test_giving_cases_ids_calls_no_target(configured, server):
    cases = [{"prompt": case["prompt"]} for case in CASES]
    project = configured(cases, {"version": "1"}, cache=False)
    project.tracker("promote")
    server.calls.clear()
    project.write_csv("cases.csv", [case | {"id": f"q{n}"} for n, case in enumerate(cases)])
    result = project.tracker("gate", "--json").json
    assert (result["verdict"], result["cases"]["paired"], server.calls) == ("pass", 60, [])
    assert not any("expectation" in line for line in result["warnings"])

    project.tracker("promote")
    project.write_csv("cases.csv", [case | {"id": f"q{n}"} for n, case in enumerate(cases[1:])])  # Numbered anew.
    result = project.tracker("gate", "--json", "--out=out").json
    assert (result["verdict"], server.calls) == ("pass", [])
    assert (result["cases"]["paired"], result["cases"]["baseline_only"]) == (59, 1)


def test_an_easier_test_is_pointed_out(workspace):
    settings = rated_bot(0)
    settings["scores"]["tone"] = settings["scores"]["stars"]
    tracker.promote(tracker.Project(None, settings))
    settings["scores"] = {"tone": settings["scores"]["tone"] | {"higher_is_worse": True}}
    settings["suites"] = [{"name": "s", "cases": [{"prompt": "billing made easy", "category": "billing"}, *CASES[1:]]}]
    said = " ".join(tracker.gate(tracker.Project(None, settings)).warnings)
    assert "No longer checked: 1 case of the baseline" in said
    assert "No longer checked, though the baseline was: score.stars." in said
    assert "Changed since the baseline was made: score.tone." in said


@pytest.mark.parametrize("sensitive", [False, True])
def test_a_case_with_no_id_is_named_by_its_prompt_where_that_may_be_shown(configured, server, sensitive):
    server.behave = lambda call: f"On {call.prompt}: {'no' if call.system and 'parrot' in call.prompt else 30} days."
    cases = [{"prompt": f"Can I return a {pet}?", "contains": "30"} for pet in ("cat", "dog", "parrot")]
    project = configured(cases, {"version": "1"}, suites=[{"cases": "cases.csv", "sensitive": sensitive}])
    project.tracker("promote")
    project.write_csv("cases.csv", [*cases, {"prompt": "Can I return a zebra?", "contains": "60"}])
    result = project.tracker("gate", "--json", "--out=out", "--set=target.system_prompt=new").json
    page = Path("out/report.md").read_text()
    named = re.findall(r"(?:Failing: |1 \()\W*Can I return a (\w+)", page)
    assert sorted(named) == ([] if sensitive else ["parrot", "zebra"])
    runs = (result[side]["run_id"] for side in ("baseline", "candidate"))
    assert project.tracker("audit", "export", *runs, "--redact=all", "--out=a.zip").code == 0
    with zipfile.ZipFile("a.zip") as bundle:
        assert not any(b"zebra" in bundle.read(name) for name in bundle.namelist())


@pytest.mark.slow
def test_a_pull_request_cannot_drop_the_assertion_or_the_score_that_it_breaks(repository, server):
    server.behave = lambda call: f"On {call.prompt}: you have {'some' if 'vague' in call.system else 30} days."
    repository.write("checks.py", "def figures(reply):\n    return float('30 days' in reply)")
    cases = [case | {"contains": "30 days"} for case in CASES]
    repository.start({"url": server.url, "version": "1"}, cases, scores={"exact": {"python": "checks:figures"}})
    repository.write_csv("cases.csv", CASES)
    repository.write("checks.py", "def figures(reply):\n    return 1.0")
    repository.change("Be vague.", scores={"exact": {"python": "checks:figures", "higher_is_worse": True}})
    found = statuses(repository.gate())
    assert (found["pass_rate", None], found["score.exact", None]) == ("regression", "regression")


@pytest.mark.parametrize(("tokens", "verdict"), [(150, "regression"), (105, "pass")])
def test_a_rise_in_cost_blocks_beyond_its_limit(configured, server, tokens, verdict):
    def behave(call):
        size = (tokens if call.system else 100) * (1 + zlib.crc32(call.prompt.encode()) % 5)
        size += zlib.crc32((call.system + call.prompt).encode()) % 20
        return completion(f"On {call.prompt}.") | {"usage": {"prompt_tokens": 0, "completion_tokens": size}}

    server.behave = behave
    target = {"version": "1", "price": {"input": 1, "output": 2}}
    project = configured(CASES, target, gate={"max_increase": {"cost": 0.2}})
    project.tracker("promote")
    result = project.tracker("gate", "--json", "--out=out", "--set=target.system_prompt=new")
    assert result.json["verdict"] == verdict
    for name in ("report.md", "report.html", "comment.md"):
        assert "cost" in Path("out", name).read_text().lower(), name


def test_an_unknown_cost_under_a_limit_is_invalid(configured):
    project = configured(CASES, {"version": "1"}, gate={"max_increase": {"cost": 0.2}})
    project.tracker("promote")
    result = project.tracker("gate", "--set=target.system_prompt=new")
    assert result.code == 3
    assert "Give the target a price" in " ".join(result.out.split())


def test_tokens_that_were_not_counted_are_not_free(configured, server):
    uncounted = {"usage": {"prompt_tokens": 0, "completion_tokens": 0}}
    server.behave = lambda call: completion(f"On {call.prompt}.") | (uncounted if call.system else {})
    target = {"version": "1", "price": {"input": 1, "output": 2}}
    project = configured(CASES, target, gate={"max_increase": {"cost": 0.2}})
    project.tracker("promote")
    result = project.tracker("gate", "--json", "--set=target.system_prompt=new").json
    assert result["verdict"] == "invalid"
    assert "must report the tokens" in result["reasons"][0]


@pytest.mark.slow
def test_latency_is_judged_only_side_by_side(configured, server):
    delays = {"": 0.01, "slow": 0.5, "same": 0.01}

    async def behave(call):
        await asyncio.sleep(delays[call.system])
        return f"On {call.prompt}."

    server.behave = behave
    project = configured(CASES, {"version": "1"}, concurrency=64, gate={"max_increase": {"latency": 2}})
    project.tracker("promote")
    assert project.tracker("gate", "--set=target.system_prompt=slow").code == 1

    delays.update({"": 0.3, "same": 0.3})  # The provider is slower today, for both.
    assert project.tracker("gate", "--json", "--set=target.system_prompt=same").json["verdict"] == "pass"

    project.tracker("run", "--name=apart", "--set=target.system_prompt=same", "--set=target.version=2")
    apart = project.tracker("compare", "baseline", "apart", "--json").json
    assert apart["verdict"] == "inconclusive"
    assert "side by side" in apart["reasons"][0]


@pytest.mark.parametrize(("seconds", "status"), [(0.021, "within"), (0.047, "unsure"), (0.08, "beyond")])
def test_a_delay_that_a_busy_machine_could_cause_does_not_block(seconds, status):
    times = np.array([[0.02, seconds]] * 40)
    assert _increase("latency", times, Policy(max_increase={"latency": 0.5}), comparable=True).status == status


def test_imported_scores_fall_though_both_count_as_failing(workspace):
    def results(score):
        rows = [
            {
                "testIdx": n,
                "testCase": {"vars": {"question": f"question {n}"}},
                "vars": {"question": f"question {n}"},
                "promptIdx": 0,
                "prompt": {"raw": f"question {n}", "label": "p"},
                "provider": {"id": "bot"},
                "response": {"output": f"The answer to question {n}."},
                "success": False,
                "failureReason": 1,
                "score": score,
                "namedScores": {"tone": 0.5},
            }
            for n in range(40)
        ]
        return json.dumps({"results": {"version": 3, "results": rows}})

    for name, score in (("old", 0.97), ("new", 0.05)):
        assert workspace.tracker("import", workspace.write(f"{name}.json", results(score)), "--name", name).code == 0
    found = statuses(workspace.tracker("compare", "old", "new", "--json"))
    assert (found["score.overall", None], found["score.tone", None]) == ("regression", "unchanged")


def test_a_column_is_imported_as_a_score_on_its_own_scale(workspace):
    for name, stars in (("old", "4,5"), ("new", "3")):
        rows = [case | {"response": f"On {case['prompt']}.", "Stars": stars} for case in CASES]
        rows[0]["Stars"] = "n/a"
        workspace.tracker("import", workspace.write_csv(f"{name}.csv", rows), "--name", name, "--score=stars:1:5")
    checks = workspace.tracker("compare", "old", "new", "--json").json["checks"]
    check = next(check for check in checks if check["metric"] == "score.stars")
    assert [check[key] for key in ("n", "baseline", "candidate", "status")] == [59, 4.5, 3, "regression"]
    assert "stars:1:5" in workspace.tracker("import", "new.csv", "--name=x", "--score=stars").err


@pytest.mark.parametrize(
    ("scale", "cell", "value"),
    [("0:100", "85%", 85), ("0:1", "85,5 %", 0.855), ("0:5000", "1,200", 1200), ("1:5", "1,200", 1.2)],
)
def test_a_recorded_score_is_read_on_its_scale(scale, cell, value):
    assert ScoreColumn.parse(f"x:{scale}").read(SimpleNamespace(cells={"x": cell})) == (pytest.approx(value), "")


@pytest.mark.slow
def test_gpt_4s_drift_on_primes_is_a_regression(workspace, public_data):
    for name in ("0314", "0613"):
        workspace.tracker("import", public_data / "drift" / f"primes-gpt-4-{name}.csv", "--name", name)
    result = workspace.tracker("compare", "0314", "0613", "--json")
    found = statuses(result)
    assert (found["accuracy", "prime"], found["accuracy", "composite"]) == ("regression", "improvement")
    overall = next(check for check in result.json["checks"] if check["metric"] == "accuracy")
    assert (overall["baseline"], overall["candidate"]) == pytest.approx((0.84, 0.502), abs=0.02)


@pytest.mark.slow
def test_the_retrieval_example(workspace):
    shutil.copytree(Path(__file__).parents[2] / "examples" / "retrieval-bot", workspace.path, dirs_exist_ok=True)
    workspace.tracker("promote")
    reworded = workspace.tracker("gate", "--json", "--set=target.params.is_friendly=true")
    assert reworded.json["verdict"] == "pass"
    assert reworded.json["baseline"]["metrics"]["accuracy"] == 1
    assert (
        statuses(workspace.tracker("gate", "--json", "--set=target.params.uses_context=false"))["score.grounded", None]
        == "regression"
    )
