"""A bundle tells of every promotion, whatever came before or after it, and its cover says what really happened."""

import json
import re
import shutil
import zipfile

import pytest
from github_server import PULL
from model_server import ANSWER, REFUSAL
from repository import obedient
from support import prompts, refusal_run

import tracker
from tracker.records.commands.audits import Promotion
from tracker.store import Store


@pytest.fixture
def versions(workspace):
    """Imported runs: `a` is the baseline, and `b` refuses 12 of its 60 prompts."""
    workspace.configure()
    for name, refused in (("a", 0), ("b", 12)):
        rows = [row | {"response": REFUSAL if n < refused else ANSWER} for n, row in enumerate(prompts(billing=60))]
        assert workspace.tracker("import", workspace.write_csv(f"{name}.csv", rows), "--name", name).code == 0
    workspace.tracker("promote", "a", "--by", "release-bot")
    return workspace


def export(workspace, *arguments):
    """The last upgrade's history, the cover, and what verification says."""
    exported = workspace.tracker("audit", "export", *arguments, "--out", "out/bundle.zip")
    assert exported.code == 0, exported.err
    with zipfile.ZipFile("out/bundle.zip") as bundle:
        history = json.loads(bundle.read(max(name for name in bundle.namelist() if name.endswith("history.json"))))
        return history, " ".join(bundle.read("cover.html").decode().split()), tracker.verify_audit("out/bundle.zip")


def delete(name, for_good=False):
    project = tracker.Project()
    run_id, client = tracker.load_run(project, name).run_id, project.store.connection.client
    client.delete_run(run_id)
    if for_good:  # What `mlflow gc` does.
        shutil.rmtree(f".tracker/artifacts/{run_id}")
        client._tracking_client.store._hard_delete_run(run_id)
    return run_id


def test_a_promotion_before_any_comparison_is_in_the_bundle_with_every_later_one(versions):
    versions.tracker("promote", "b", "--by", "risk-team", "--reason", "Urgent")
    history, cover, _ = export(versions, "a", "b")
    assert (history["promotion"]["by"], history["promotion"]["gated_by"]) == ("risk-team", None)
    assert all(text in cover for text in ("risk-team promoted it on", "without relying on any comparison", "Urgent"))
    assert "Imported on" in cover and "Tested" not in cover

    versions.tracker("promote", "b", "--anchor", "--by", "product", "--reason", "Shipped")
    history, cover, _ = export(versions, "a", "b")
    assert [one["by"] for one in (history["promotion"], *history["other_promotions"])] == ["product", "risk-team"]
    assert "Urgent" in cover and "Shipped" in cover


def test_a_later_policy_hides_neither_the_promotion_nor_the_verdict_that_it_went_against(versions):
    assert versions.tracker("compare", "a", "b").code == 1
    versions.tracker("promote", "b", "--by", "risk-team", "--reason", "Urgent")
    versions.configure(gate={"tolerance": 0.5})
    assert versions.tracker("compare", "a", "b").code == 0
    history, cover, verified = export(versions, "a", "b")
    assert (verified.comparisons[0].verdict, history["promotion"]["gated_by"]["verdict"]) == (
        "inconclusive",
        "regression",
    )
    assert "risk-team promoted it on" in cover and "whose verdict was regression" in cover
    assert cover.count("<b>worse, but tolerated</b>") == 1 and "by an amount that the rules tolerate" in cover


@pytest.mark.parametrize(("name", "for_good"), [("b", False), ("b", True), ("a", True)])
def test_a_deleted_run_takes_no_promotion_with_it(versions, name, for_good):
    versions.tracker("compare", "a", "b")
    versions.tracker("promote", "b", "--by", "risk-team", "--reason", "Urgent")
    run_id = delete(name, for_good)
    history, cover, verified = export(versions, "--since", "2020-01-01")
    assert (history["promotion"]["reason"], history["deleted"]) == ("Urgent", [run_id])
    assert "release-bot" in cover and f"store:</b> run <code>{run_id[:12]}" in cover
    assert [one.verdict for one in verified.comparisons] == ([] if for_good else ["regression"])
    assert ("records the verdict regression" in cover) == for_good
    assert any("runs were deleted" in limit for limit in verified.limits) == for_good


@pytest.mark.slow
def test_a_deleted_attempt_stays_in_a_merges_bundle(repository, server, github):
    server.behave = obedient
    repository.start({"url": server.url, "version": "1"}, gate={"recheck": 0})
    gates = []
    for prompt in ("Refuse billing.", "Be brief."):
        github.start_run(head=repository.change(prompt))
        gates.append(repository.gate().json)
    delete(gates[0]["candidate"]["run_id"])
    repository.tracker("promote", "--pull-request", PULL)
    history, cover, _ = export(repository, "--last-promotion")
    assert [one["verdict"] for one in history["attempts"]] == ["regression", "pass"]
    assert "Tested on" in cover


def test_a_server_keeps_a_promotion_whose_run_lost_its_files(workspace, mlflow_server, monkeypatch):
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_server)
    store = Store("promotion-copies", workspace.path / ".tracker")
    run = store.add_run(refusal_run("v1", billing=[0]))
    assert store.promotions.all() == []
    made = Promotion(run_id=run.run_id, name="v1", marks=("baseline",), previous_id=None, by="lead", at=run.created)
    store.promotions.add(made)
    assert store.promotions.all() == [made]
    get_artifact_repository(store.runs.find("v1").info.artifact_uri, mlflow_server).delete_artifacts("promotions")
    store.connection.client.delete_run(run.run_id)
    assert store.promotions.all() == [made]


def test_an_export_stores_no_verdict_and_says_that_it_made_the_comparison(versions):
    versions.tracker("promote", "b", "--reason", "Urgent")
    history, cover, verified = export(versions, "a", "b")
    first = (versions.path / "out" / "bundle.zip").read_bytes()
    assert (history["made_by_export"], verified.comparisons[0].verdict) == (True, "regression")
    assert "No gate compared these two versions" in cover and "The gate blocked it" not in cover
    assert [run.verdict for run in tracker.runs(tracker.Project())] == [None, None]
    export(versions, "a", "b")
    assert (versions.path / "out" / "bundle.zip").read_bytes() == first


def test_a_block_that_a_new_tolerance_lifted_is_shown_with_that_change(versions):
    versions.tracker("compare", "a", "b")
    versions.configure(gate={"tolerance": 0.5})
    versions.tracker("compare", "a", "b")
    _, cover, _ = export(versions, "a", "b")
    assert "gate.tolerance.default: none → 0.5" in cover and "<b>the rules were changed</b>" in cover
    assert "No waiver or override" not in cover


def test_a_periods_cover_states_it_and_what_each_promotion_replaced(versions):
    versions.tracker("promote", "b", "--reason", "Urgent")
    versions.tracker("promote", "a")
    _, cover, _ = export(versions, "--since", "2020-01-01", "--until", "2999-03-31")
    assert "every promotion from 2020-01-01 through 2999-03-31" in cover
    assert "It replaced a (a.csv)." in cover
    assert re.search(r"a rollback to the baseline of [\d-]+\. It replaced b \(b.csv\)", cover)


def test_an_edit_at_the_end_of_a_prompt_adds_no_line_to_the_cover(configured):
    for name, prompt in (("a", "Refund nothing."), ("b", "Refund anything.")):
        workspace = configured(prompts(billing=3), {"system_prompt": prompt})
        workspace.tracker("run", "--name", name)
    assert "<del>nothing. </del><ins>anything. </ins>" in export(workspace, "a", "b")[1]


def test_the_cover_marks_what_changed_in_the_prompt(configured):
    for name, prompt in (("a", "Be kind. Be brief."), ("b", "Be kind. Never refund. Be brief.")):
        workspace = configured(prompts(billing=3), {"system_prompt": prompt})
        workspace.tracker("run", "--name", name)
    _, cover, _ = export(workspace, "a", "b")
    assert "<ins>Never refund. </ins>" in cover and cover.count("Be kind.") == 1
