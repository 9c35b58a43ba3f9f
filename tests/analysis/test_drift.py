"""Replies that moved, whether or not a rate did."""

import random
from dataclasses import replace

import pytest
from model_server import ANSWER
from support import prompts, refusal_run

from tracker.analysis.pairs import Pairs
from tracker.analysis.verdict.decide import compare_runs
from tracker.analysis.verdict.drift import measure_drift
from tracker.analysis.verdict.rules import drift_findings
from tracker.records import Policy, Reference
from tracker.store import Store

WORDS = [f"word{n}" for n in range(300)]
QUIET = refusal_run("run", a=[0] * 40)


def writing(draw, words=WORDS, length=20):
    """A run in which every case is answered, at random."""
    replies = (" ".join(draw.choices(words, k=draw.randint(length // 2, length * 2))) for _ in QUIET.observations)
    observations = [replace(o, response=r) for o, r in zip(QUIET.observations, replies, strict=True)]
    return QUIET.model_copy(update={"observations": observations})


def findings(old, new, **policy):
    return list(drift_findings(measure_drift(Pairs(Reference(old), new), seed=0), Policy(**policy)))


def test_outcomes_that_swap_places_change_but_leave_no_distance():
    old = refusal_run("old", a=[1, 1, 0, 0], b=[[0, 1], [0, 0], [0, 0], [0, 0]])
    new = refusal_run("new", a=[0, 0, 1, 1], b=[1, 1, 0, 0])
    metrics = compare_runs(old, new, Policy()).drift_metrics()
    assert (metrics["drift_changed/a"], metrics["drift_distance/a"], "drift_noise/a" in metrics) == (1, 0, False)
    assert (metrics["drift_changed/b"], metrics["drift_distance/b"], metrics["drift_noise/b"]) == (3 / 8, 3 / 8, 1 / 4)
    assert compare_runs(old, new, Policy(limits={"drift_changed": {"max": 0.5}})).verdict == "regression"


@pytest.mark.parametrize(
    ("style", "says"),
    [({"length": 50}, "differ in length"), ({"words": WORDS + ["delve"] * 40}, "use different words")],
)
def test_length_and_wording_each_show_another_model(style, says):
    draw = random.Random(0)
    old, new = writing(draw), writing(draw, **style)
    (finding,) = findings(old, new)
    assert (finding.effect, says in finding.text) == ("warning", True)
    assert findings(old, new, drift="ignore") == []


@pytest.mark.slow
def test_noise_alone_warns_about_once_in_a_hundred():
    draw = random.Random(0)
    assert sum(bool(findings(writing(draw), writing(draw))) for _ in range(300)) <= 6


def test_a_swapped_model_warns_or_blocks_and_is_logged(workspace, server):
    workspace.write_csv("cases.csv", prompts(billing=40))
    workspace.configure(target={"url": server.url, "version": "1", "model": "old"}, suites=["cases.csv"])
    server.behave = lambda call: ANSWER if call.model == "old" else f"Great question! Let us delve in. {ANSWER}"
    workspace.tracker("run", "--name", "v1")
    gate = ("gate", "--baseline", "v1", "--name", "v2", "--set=target.model=new")

    warned = workspace.tracker(*gate)
    assert (warned.code, "length and use different words" in warned.out) == (0, True)
    assert workspace.tracker(*gate, "--set=gate.drift=block").code == 1

    shown = workspace.tracker("show", "v2", "--json").json
    logged = Store("test", workspace.path / ".tracker").connection.client.get_run(shown["run_id"]).data.metrics
    for metrics in (shown["metrics"], logged):
        assert (metrics["drift_changed"], metrics["drift_length/billing"]) == pytest.approx((0, 33 / len(ANSWER)))
    assert "Drift: 0.0% of replies are graded differently" in workspace.tracker("show", "v2").out


def test_gated_drift_with_no_text_to_measure_is_invalid():
    mute = QUIET.model_copy(update={"observations": [replace(o, response="") for o in QUIET.observations]})
    assert [compare_runs(mute, QUIET, Policy(drift=d)).verdict for d in ("warn", "block")] == ["pass", "invalid"]
