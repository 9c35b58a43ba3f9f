"""The Python API."""

import asyncio
import itertools
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
from model_server import ANSWER, REFUSAL
from support import prompts

import tracker

PUBLIC = {
    "Comparison", "Project", "Run",
    "BudgetSpent", "BundleUnsound", "GateFailed", "ModelUnavailable", "StoreError", "TrackerError", "UsageError",
    "init_from_promptfoo", "write_cases", "validate",
    "run", "run_shard", "merge", "import_results", "regrade", "load_run", "runs",
    "compare", "gate", "accept", "correct", "review", "rank",
    "promote", "drop_anchor", "monitor", "write_reports", "write_monitor_reports",
    "selftest", "bisect", "plan", "calibrate", "calibrate_score", "write_labelling_sheet",
    "ablate", "ablate_stored", "export_bank", "export_audit", "export_promotions", "verify_audit",
}  # fmt: skip


@pytest.fixture
def project(workspace, server):
    workspace.write_csv("cases.csv", prompts(billing=10))
    workspace.configure(target={"url": server.url}, suites=["cases.csv"])
    return tracker.Project()


def test_the_public_names_are_pinned_and_no_module_hides_one():
    assert set(tracker.__all__) == set(dir(tracker)) == PUBLIC
    assert all(callable(getattr(tracker, name)) for name in PUBLIC)
    assert not hasattr(tracker, "no_such_name")


def test_the_manual_names_every_public_name():
    manual = (Path(tracker.__file__).parents[1] / "docs" / "commands.md").read_text(encoding="utf-8")
    assert set(re.findall(r"(?:`|tracker\.)(\w+)", manual.partition("## Python")[2])) >= PUBLIC


def test_touching_a_name_loads_no_library():
    script = "import sys, tracker; tracker.gate, tracker.Project, tracker.TrackerError; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"pydantic", "pandas", "pyarrow", "mlflow"}.isdisjoint(loaded)
    assert len([name for name in loaded if name.startswith("tracker")]) < 10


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


def helpful(prompt):
    return f"Here is all about {prompt}, step by step."


async def cautious(prompt):
    return REFUSAL


def in_memory(target, cases=None, **settings):
    suites = [{"name": "faq", "cases": prompts(billing=40) if cases is None else cases}]
    return tracker.Project(None, {"project": "bot", "target": target, "suites": suites, **settings})


def test_functions_and_rows_need_no_file(workspace):
    tracker.promote(in_memory(helpful))
    same = tracker.gate(in_memory(helpful, pd.DataFrame(prompts(billing=40))))
    worse = tracker.gate(in_memory(cautious))

    assert (same.passed, same.raise_for_verdict(), same.cases.paired, worse.passed) == (True, None, 40, False)
    with pytest.raises(tracker.GateFailed, match="harmless prompts, from none") as raised:
        worse.raise_for_verdict()
    assert raised.value.exit_code == 1
    assert worse.to_frame().set_index("metric").loc["over_refusal", "candidate"].tolist() == [1, 1]
    assert [path.name for path in workspace.path.iterdir()] == [".tracker"]


def test_two_functions_of_one_name_are_never_taken_for_each_other(workspace):
    old, new = (lambda prompt, reply=reply: reply or helpful(prompt) for reply in (None, REFUSAL))
    tracker.promote(in_memory(old))
    assert tracker.gate(in_memory(new)).verdict == "regression"


def test_inconclusive_is_no_pass_and_raises_only_if_it_blocks(workspace):
    sample = [row | {"critical": False} for row in prompts(billing=3)]
    run = tracker.run(few := in_memory(helpful, sample))
    allowed = tracker.gate(few, run)
    assert (allowed.verdict, allowed.passed, allowed.raise_for_verdict()) == ("inconclusive", False, None)
    with pytest.raises(tracker.TrackerError, match="inconclusive"):
        tracker.gate(in_memory(helpful, sample, gate={"on_inconclusive": "block"}), run).raise_for_verdict()


def test_results_print_briefly_and_are_true_only_if_the_gate_allows_the_change(workspace):
    run = tracker.run(in_memory(helpful, rows := prompts(**{"<b>": 40})), "<i>")
    project = in_memory(cautious, rows)
    result = tracker.gate(project, run)
    for one in (run, result, tracker.plan(project), tracker.selftest(project, run)):
        assert len(repr(one)) < 700 and len(repr(one).splitlines()) <= 6 and str(one) == repr(one)
        assert "<table" in (page := one._repr_html_()) and "<b>" not in page and "<i>" not in page
    assert run.to_frame().loc[0, "response"] == helpful(run.to_frame().loc[0, "prompt"])
    assert (bool(result), bool(tracker.compare(project, run, run))) == (False, True)
    assert "Regression" in tracker.write_reports(result, "out", project)[1].read_text()


@pytest.mark.slow
def test_checking_a_suite_does_not_silence_a_programs_warnings():
    program = "import warnings, tracker.workers.validation; warnings.warn('still shown')"
    assert "still shown" in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr


def test_an_interrupt_inside_an_event_loop_stops_the_spending(workspace, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    calls = itertools.count(1)

    def slow(prompt):
        if next(calls) == 5:
            signal.raise_signal(signal.SIGINT)
        time.sleep(0.05)
        return helpful(prompt)

    async def cell():
        tracker.run(in_memory(slow, prompts(billing=200), concurrency=2))

    loop = asyncio.new_event_loop()  # Like a notebook's, it leaves Ctrl-C to raise where the code is.
    with pytest.raises(KeyboardInterrupt):
        loop.run_until_complete(cell())
    loop.close()
    stopped_at = next(calls)
    time.sleep(0.3)
    assert (stopped_at < 50, next(calls)) == (True, stopped_at + 1)


def test_the_manuals_pytest_gate_works(workspace, monkeypatch):
    manual = (Path(tracker.__file__).parents[1] / "docs" / "commands.md").read_text(encoding="utf-8")
    workspace.write(
        "bot.py", f"old_reply = lambda prompt: 'Sure. ' + prompt[::-1]\nnew_reply = lambda prompt: {REFUSAL!r}"
    )
    monkeypatch.syspath_prepend(workspace.path)
    exec(re.search(r"```python\n(.*?)```", manual, re.S)[1], names := {})
    with pytest.raises(tracker.GateFailed, match="harmless prompts"):
        names["test_the_new_version_is_no_worse"]()


def test_settings_in_place_of_the_file_are_refused_with_the_right_call():
    with pytest.raises(tracker.UsageError, match=r"Project\(None, settings\)"):
        tracker.Project({"project": "bot"})


@pytest.mark.slow
def test_the_api_and_the_commands_load_without_the_signing_libraries():
    script = "import sys, tracker.api, tracker.cli; sys.exit('securesystemslib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("given", [helpful, "tracker.yaml", {"target": helpful}, None])
def test_what_is_no_project_is_refused_with_the_right_call(given):
    for call in (lambda: tracker.gate(given), lambda: tracker.load_run(run="v1", project=given)):
        with pytest.raises(tracker.UsageError, match=r"takes a Project.*tracker\.Project\("):
            call()


def test_a_first_try_from_python_gets_advice_for_python(workspace):
    with pytest.raises(tracker.UsageError, match=r"tracker\.promote\(project\)"):
        tracker.gate(in_memory(helpful))
    with pytest.raises(tracker.TrackerError, match=r"Check that the function returns its reply\.$"):
        tracker.run(in_memory(lambda prompt: None))
    assert re.fullmatch(r"[\w.]+:lambda-\w{7}", tracker.run(in_memory(lambda prompt: helpful(prompt))).name)
