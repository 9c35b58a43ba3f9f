"""What an earlier release stored must open whole. Add a fixture for each new format, and never change an old one."""

import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import tracker
from tracker.analysis.methods import METHODS
from tracker.analysis.monitor.outcomes import WatchedOutcomes
from tracker.analysis.summary import run_metrics
from tracker.analysis.verdict.decide import decide
from tracker.config import ModelConfig, ModelSpec
from tracker.gating.decisions import read_decisions
from tracker.models import Replies
from tracker.records import digest
from tracker.records.commands.audits import Promotion
from tracker.runner.setup import Setup
from tracker.store import layout

FORMAT_1, FORMAT_2, FORMAT_3 = (Path(__file__).parent / "fixtures" / f"format-{number}" for number in (1, 2, 3))


@pytest.mark.parametrize("folder", [FORMAT_1, FORMAT_2, FORMAT_3], ids=lambda folder: folder.name)
def test_a_bundle_verifies(folder):
    result = tracker.verify_audit(folder / "bundle.zip", folder / "key.pub")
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


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """A whole project: runs v1 and v2 of ten facts, a bank, a monitor's series, shards, and a run cut short."""
    shutil.unpack_archive(FORMAT_1 / "project.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    return tracker.Project()


def test_a_store_of_format_1_opens_whole(stored):
    v1, v2 = (tracker.load_run(stored, name) for name in ("baseline", "v2"))
    assert (v1.name, len(v1.observations), v1.metrics["psr"]) == ("v1", 20, 1)
    assert v1.version.fingerprint == Setup.of(stored.config, stored.store).target.version.fingerprint
    assert [one.baseline.name for one in stored.store.comparisons.of(v2.run_id)] == ["v1"]
    assert [one.by for one in stored.store.promotions.all()] == ["release-bot"]
    assert WatchedOutcomes(v1).decode(stored.store.runs.load_series().valid).shape[0] == 2
    assert len(tracker.validate(stored, ["bank:d6f86d656d5699c092992847f20dc208"])[0].cases) == 10
    assert len(tracker.merge(stored).observations) == 20


def test_a_cache_and_a_journal_of_format_1_still_save_their_calls(stored):
    assert tracker.run(stored).usage["target"].cached == 20
    assert not Path("called").exists()
    shutil.unpack_archive(FORMAT_1 / "project.zip", "again")
    with closing(sqlite3.connect("again/.tracker/replies.db")) as database, database:
        database.execute("UPDATE replies SET at = ?", [time.time()])  # A journal lasts a day.
    resumed = tracker.run(tracker.Project("again/tracker.yaml", {"cache": False}), "stopped").usage["target"]
    assert (resumed.resumed, resumed.calls) == (12, 20)


def test_a_pending_upload_of_format_1_is_sent(stored):
    waiting = Path(".tracker/outbox-1", digest([stored.store.connection.shown_uri, "test"]))
    shutil.move("held.parcel", waiting / "held.parcel")
    project = tracker.Project()
    v1, held = (tracker.load_run(project, name) for name in ("v1", "held"))
    assert len(project.store.comparisons.of(held.run_id)) == 1
    assert len(project.store.comparisons.recheck(v1.run_id, held.run_id).candidate) == 2


def test_a_project_of_format_2_opens_whole(tmp_path, monkeypatch):
    """Runs v1 and v2 of conversations and facts, with a score, a recheck in rounds, a bank, a cache and shards."""
    shutil.unpack_archive(FORMAT_2 / "project.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    project = tracker.Project()
    v2 = tracker.load_run(project, "v2")
    assert (v2.format, v2.metrics["score.exact"], v2.metrics["assertion.not_contains"]) == (2, 2, 0)
    assert run_metrics(v2) == pytest.approx(v2.metrics)
    assert sum(len(one.steps) == 4 and one.context == ("You have 30 days.",) for one in v2.observations) == 8

    (stored,) = project.store.comparisons.of(v2.run_id)
    again = decide(project.store.evidence_of(stored), stored.policy, stored.created, METHODS[stored.method])
    assert (again.checks, again.recheck, again.recheck.rounds) == (stored.checks, stored.recheck, 4)
    assert len(tracker.validate(project, ["bank:ff36d4e5358cf6eeca066b971cb1a583"])[0].cases) == 4
    assert len(tracker.merge(project).observations) == 16
    assert tracker.run(project).usage["target"].calls == 0
    assert not Path("called").exists()


def test_a_project_of_format_3_opens_whole(tmp_path, monkeypatch):
    """Runs v1 and v2 of an agent, with a broken test, judged pairs, an acceptance, a correction, a cache and shards."""
    shutil.unpack_archive(FORMAT_3 / "project.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    project = tracker.Project()
    v2 = tracker.load_run(project, "v2")
    assert (v2.format, list(v2.version.footprint.files)) == (3, ["bot.py"])
    assert run_metrics(v2) == pytest.approx(v2.metrics)

    stored = max(project.store.comparisons.of(v2.run_id), key=lambda one: one.created)
    again = decide(project.store.evidence_of(stored), stored.policy, stored.created, METHODS[stored.method])
    assert (again.checks, again.broken, again.side_by_side) == (stored.checks, stored.broken, stored.side_by_side)
    assert (len(again.broken), again.side_by_side.faults) == (1, {"wrong": 6})
    assert [entry.kind for entry in read_decisions(tmp_path)] == ["accept", "correct"]
    assert len(tracker.merge(project).observations) == 12

    with closing(sqlite3.connect(".tracker/replies.db")) as database:
        keys = database.execute("SELECT key FROM replies WHERE scope = ''").fetchall()
    with closing(Replies(Path(".tracker"), cache_days=1e6)) as replies:
        assert "You can return order 7 within 90 days." in {replies.get("", key).text for (key,) in keys}


@pytest.mark.parametrize(
    ("block", "fingerprint"),
    [
        (
            {"model": "openai/gpt-4o-mini", "params": {"temperature": 0}, "system_prompt": "Be brief."},
            "fa4e520e90a26f48b1313ba553a2aa1c",
        ),
        ({"model": "local/org/model"}, "1854d8ae304713db0f551bb84414d811"),
        (
            {"url": "https://bot.example.com/chat", "version": "7", "headers": {"X-Team": "a"}, "reply_path": "text"},
            "5dd96d5b9fbcf63eb439616ecab85fd1",
        ),
    ],
)
def test_fingerprints_stay_or_every_stored_baseline_would_be_frozen(block, fingerprint):
    assert ModelSpec.resolve(ModelConfig(**block), Path()).version.fingerprint == fingerprint


def test_replies_of_a_newer_format_ask_for_an_upgrade(tmp_path):
    table = pq.read_table(FORMAT_1 / "run" / "record" / "observations.parquet")
    pq.write_table(table.replace_schema_metadata({"format": "99"}), tmp_path / "newer.parquet")
    with pytest.raises(tracker.StoreError, match="Upgrade"):
        list(layout.read_observations(tmp_path / "newer.parquet"))
