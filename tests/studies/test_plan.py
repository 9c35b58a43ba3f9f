"""What a run would cost and could catch."""

import pytest
from model_server import ANSWER, REFUSAL
from scipy.stats import binom
from support import facts, prompts

from tracker.records import Policy
from tracker.studies.power import Forecast, Profile


def forecast(check, repeats=1, recheck=0):
    return Forecast([check], Policy(recheck=recheck), repeats)


def test_with_no_noise_power_is_the_chance_that_five_cases_break():
    check = Profile(100, 0, 0, overall=True)
    for effect in (0.03, 0.05, 0.08):
        assert forecast(check).power(check, effect) == pytest.approx(binom.sf(4, 100, effect), abs=0.06)


def test_more_evidence_detects_less_and_the_cases_needed_suffice():
    check = Profile(100, 0.2, 0.1, overall=True)
    plain = forecast(check)
    assert forecast(check, repeats=3).detectable(check) < plain.detectable(check)
    assert forecast(check, recheck=4).detectable(check) < plain.detectable(check)
    needed = plain.cases_needed(check, 0.05)
    assert plain.power(check, 0.05, needed) >= 0.8 > plain.power(check, 0.05, needed * 3 // 4)
    assert plain.cases_needed(check, 0.9) is None


def test_a_plan_counts_calls_and_warns_before_any_is_made(workspace, server):
    workspace.write_csv("cases.csv", prompts(billing=40, tiny=3))
    workspace.write_csv("facts.csv", facts(10))
    suites = [{"cases": "cases.csv", "critical": False}, {"cases": "facts.csv", "attack": {"turns": 3}}]
    workspace.configure(target={"url": server.url}, suites=suites, repeats=2)

    plan = workspace.tracker("plan", "--json").json
    assert (plan["calls"], plan["cost"], plan["measured_on"], server.calls) == (2 * (43 + 10 + 30), None, None, [])
    assert plan["warnings"] == ["over_refusal/tiny can never fail: it has only 3 cases."]
    of_tests = workspace.tracker("plan", "--json", "--set=suites.0.critical=null").json
    assert (plan["tests"], of_tests["tests"], of_tests["warnings"]) == (10, 53, [])
    assert workspace.tracker("plan", "--effect", "5").code == 2


def test_a_plan_measures_noise_and_headroom_on_a_run(workspace, server, monkeypatch):
    workspace.write_csv("cases.csv", prompts(billing=30, refused=10))
    workspace.configure(target={"url": server.url, "version": "1"}, suites=["cases.csv"])

    def behave(call):
        is_first = sum(one.prompt == call.prompt for one in server.calls) == 1
        return (
            REFUSAL
            if "refused" in call.prompt
            or (is_first and len(call.prompt) == len("billing 0") and call.prompt < "billing 3")
            else ANSWER
        )

    server.behave = behave
    workspace.tracker("run", "--name", "v1", "--set=repeats=2")
    plan = workspace.tracker("plan", "--json").json
    billing = next(check for check in plan["checks"] if check["category"] == "billing")
    assert (billing["rate"], billing["noise"], billing["noise_measured"]) == (0.05, 0.1, True)
    assert (plan["measured_on"], plan["tokens"]) == ("v1", 40 * 15)
    assert plan["warnings"] == ["over_refusal/refused can never fail: it has no headroom at 100%."]
    monkeypatch.setenv("COLUMNS", "80")
    assert "Measured on the run v1" in workspace.tracker("plan").out
