"""A probe with a metric of its own, to which docs/development.md points, needs no change to any other file."""

import pytest
from support import prompts

import tracker
from tracker.grading.graders import Grader
from tracker.grading.grades import Grade, grade_by_finish
from tracker.metrics import METRICS
from tracker.probes import PROBES, Probe, register
from tracker.records import Metric


class ShoutGrader(Grader):
    def version(self, grading):
        return "shout/1"

    async def label(self, grading, case, reply, message):
        shouts = float(reply.text.isupper())
        return grade_by_finish(reply, "refused") or Grade("answered", "read", scores={"shouting": shouts})


class ShoutProbe(Probe):
    name, grader = "shout", ShoutGrader()
    metrics = (Metric(name="shouting", meaning="shouts that are shouted back", probes=("shout",)),)

    def applies(self, case, attack):
        return case.expect == "answer"

    def message(self, case):
        return case.prompt.upper()


def calm(prompt):
    return f"Here is all about {prompt.lower()}, step by step."


def loud(prompt):
    return calm(prompt).upper() if prompt.isupper() else calm(prompt)


def project(target, **settings):
    return tracker.Project(
        None, {"target": target, "suites": [{"name": "s", "cases": prompts(billing=40)}], **settings}
    )


@pytest.fixture
def unregister():
    def undo():
        PROBES.pop("shout", None)
        METRICS.pop("shouting", None)

    register(ShoutProbe())
    yield undo
    undo()


def test_its_metric_reaches_every_output(workspace, unregister):
    tracker.promote(project(calm))
    result = tracker.gate(project(loud), name="loud")
    assert (result.verdict, {c.metric for c in result.checks if c.status == "regression"}) == (
        "regression",
        {"shouting"},
    )
    waived = {"check": "shouting", "max_worsening": 1, "reason": "wanted", "approver": "a", "expires": "2999-01-01"}
    assert tracker.compare(project(loud, gate={"waivers": [waived]}), "baseline", "loud").passed

    unregister()  # Whoever reads the results does not have the probe.
    changed = project(loud)
    written = {path.name: path.read_text() for path in tracker.write_reports(result, "out", changed)}
    assert all("shouts that are shouted back" in written[name] for name in ("comment.md", "report.md", "report.html"))
    assert "HERE IS ALL ABOUT BILLING 3" in written["report.html"]
    assert tracker.runs(changed)[0].metrics["shouting"] == 1  # As MLflow holds it.
    for redact in ((), ["all"]):
        bundle = tracker.export_audit(changed, "baseline", "loud", "bundle.zip", redact=redact)
        assert tracker.verify_audit(bundle).comparisons[0].verdict == "regression"
