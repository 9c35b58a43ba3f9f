"""What an earlier release stored must open whole. Add a fixture for each new format, and never change an old one."""

import shutil
from pathlib import Path

import tracker
from tracker.analysis.metrics import run_metrics
from tracker.models import Replies
from tracker.records.audits import Promotion
from tracker.store import layout

FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"


def test_a_bundle_of_format_1_verifies():
    result = tracker.verify_audit(FORMAT_1 / "bundle.zip", FORMAT_1 / "key.pub")
    assert (result.signature, [one.verdict for one in result.comparisons]) == ("verified", ["regression"])


def test_a_run_of_format_1_opens_whole():
    run = layout.read_run(FORMAT_1 / "run" / "record")
    assert (run.name, len(run.cases), len(run.observations)) == ("v2", 40, 50)
    assert {observation.case for observation in run.observations} == {case.key for case in run.cases}
    assert run_metrics(run).items() >= run.metrics.items()

    (comparison,) = (FORMAT_1 / "run" / "comparisons").glob("*.json")
    assert tracker.Comparison.model_validate_json(comparison.read_bytes()).candidate == run.header
    (promotion,) = (FORMAT_1 / "run" / "promotions").glob("*.json")
    assert Promotion.model_validate_json(promotion.read_bytes()).gated_by.verdict == "regression"
    rechecks = [list(layout.read_observations(path)) for path in (FORMAT_1 / "run" / "rechecks").rglob("*.parquet")]
    assert [len({(one.case, one.repeat) for one in side}) for side in rechecks] == [84, 84]


def test_replies_of_format_1_are_still_found(tmp_path):
    shutil.copy(FORMAT_1 / "replies.db", tmp_path)
    replies = Replies(tmp_path, cache_days=1e6)
    assert replies.get("", "key").text == "Northtown"
    replies.close()
