"""The Python API."""

import asyncio

import pytest
from model_server import ANSWER, REFUSAL
from support import prompts

import tracker

PUBLIC = {
    "Case", "Check", "Comparison", "Observation", "Project", "Run", "RunSummary",
    "ExpectationsFailed", "ModelUnavailable", "StoreError", "TrackerError", "UsageError",
    "compare", "gate", "import_results", "load_run", "promote", "run", "runs", "validate", "write_reports",
    "Monitoring", "monitor", "write_monitor_reports",
    "regrade", "write_labelling_sheet", "BudgetSpent", "drop_anchor", "merge", "run_shard",
    "BundleUnsound", "Verification",
    "export_audit", "export_promotions", "verify_audit",
    "Plan", "plan", "publish", "Publication", "GoldenSet", "ExportedBank", "Outage",
    "Ablation", "Calibration", "ablate", "ablate_stored", "calibrate", "export_bank", "SelfTest", "selftest",
}  # fmt: skip


@pytest.fixture
def project(workspace, server):
    workspace.write_csv("cases.csv", prompts(billing=10))
    workspace.configure(target={"url": server.url}, suites=["cases.csv"])
    return tracker.Project()


def test_the_public_names_are_pinned_and_no_module_hides_one():
    assert set(tracker.__all__) == PUBLIC
    assert all(callable(getattr(tracker, name)) for name in PUBLIC)
    assert not hasattr(tracker, "no_such_name")


def test_the_main_job_from_python(project, server):
    server.behave = lambda call: REFUSAL if call.system else ANSWER
    told = []
    baseline = tracker.promote(project, tracker.run(project, "v1", progress=lambda *step: told.append(step)))
    result = tracker.gate(tracker.Project("tracker.yaml", {"target.system_prompt": "Be careful."}), name="v2")

    assert (told[-1], baseline.metrics["over_refusal"]) == (("v1", 10, 10), 0)
    assert (result.verdict, result.baseline.run_id) == ("regression", baseline.run_id)
    assert [run.name for run in tracker.runs(project)] == ["v2", "v1"]
    assert tracker.compare(project, "baseline", "v2").checks == result.checks
    written = {path.name: path for path in tracker.write_reports(result, "out")}
    assert tracker.Comparison.model_validate_json(written["comparison.json"].read_bytes()) == result
    with pytest.raises(tracker.UsageError, match="no run v3"):
        tracker.load_run(project, "v3")


def test_it_works_inside_a_notebooks_event_loop(project):
    async def cell():
        return tracker.run(project)

    assert len(asyncio.run(cell()).observations) == 10
