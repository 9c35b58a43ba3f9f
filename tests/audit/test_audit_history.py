"""A bundle tells of every promotion, whatever came before or after it, and its cover says what really happened."""

import json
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
    assert cover.count("<b>worse, but tolerated</b>") == 2 and "by an amount that the rules tolerate" in cover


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
