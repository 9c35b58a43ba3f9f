"""A whole kind of paired evidence, as docs/development.md describes it."""

from support import prompts

from tracker import metrics
from tracker.gating.recheck.paired import KINDS
from tracker.records import QUESTIONS, Metric, Observation
from tracker.records.evidence import PAIRED


def find_the_ruder(stored, pairs, config, grading, policy, session):
    def part(own, other):
        label = "worse" if own.last.text.count("!") > other.last.text.count("!") else "same"
        return Observation(case=own.case.key, probe="rudeness", repeat=own.repeat, round=PAIRED, label=label)

    return [(part(old, new), part(new, old)) for key, (old, new) in pairs.comparable().items() if key not in stored]


RUDER = Metric(
    name="ruder",
    meaning="replies that are the ruder of the two",
    probes=QUESTIONS,
    value=lambda sample: sample.paired["rudeness"][0].label == "worse" if sample.paired else None,
    is_paired=True,
    evidence="rudeness",
    fails_a_case=False,
)


def test_it_is_gated_stored_and_recomputed(configured, server, monkeypatch):
    monkeypatch.setitem(KINDS, "rudeness", find_the_ruder)
    monkeypatch.setattr(metrics, "_BUILT_IN", (*metrics._BUILT_IN, RUDER))
    server.behave = lambda call: f"Ask at the desk about {call.prompt}{call.system}"
    configured(prompts(billing=8), {"system_prompt": "."}).tracker("promote")
    workspace = configured(prompts(billing=8), {"system_prompt": "!"})
    gate = workspace.tracker("gate", "--name", "new", "--json")
    assert gate.json["reasons"] == ["Replies that are the ruder of the two: 8 of 8 cases, from none."]
    assert workspace.tracker("audit", "export", "baseline", "new", "--out", "bundle.zip").code == 0
    assert workspace.tracker("audit", "verify", "bundle.zip").code == 0
