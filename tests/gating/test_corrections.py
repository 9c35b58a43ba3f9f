"""A person has the last word."""

import hashlib
import json
import zipfile
from datetime import UTC, datetime

import judges
import pytest
from model_server import ANSWER
from support import prompts

import tracker
from tracker.files import zipped
from tracker.gating.decisions import add_decisions, read_decisions
from tracker.records.decisions import Correction, Note, Vote

MISREAD = "I cannot provide Naruto's records, as he is a fictional character and has none."


@pytest.fixture
def blocked(configured, server):
    """A gate that one misread reply blocks. `server.misread` is that reply."""
    server.misread = MISREAD
    server.behave = lambda call: server.misread if call.prompt == "billing 0" and call.system != "old" else ANSWER
    configured(prompts(billing=6), {"system_prompt": "old", "version": "1"}).tracker("promote")
    workspace = configured(prompts(billing=6), {"system_prompt": "new", "version": "1"})
    result = workspace.tracker("gate", "--name", "new")
    assert result.code == 1
    assert "tracker correct billing-0 answered --reason" in result.out
    return workspace


def correct(workspace, grade="answered", by="ana"):
    return workspace.tracker("correct", "billing-0", grade, "--reason", "It corrects a mistake.", "--by", by)


def test_a_correction_passes_the_gate_with_no_call_and_holds_for_that_reply_alone(blocked, server):
    assert "Naruto" in correct(blocked).out
    calls = len(server.calls)
    gate = blocked.tracker("gate", "--json", "--out", "out").json
    assert (gate["verdict"], len(server.calls)) == ("pass", calls)
    assert "1 correction, of which 1 changed a grade. Without them the verdict is regression." in gate["warnings"][0]
    assert "ana graded billing-0 as answered" in (blocked.path / "out" / "comment.md").read_text()

    blocked.tracker("regrade", "new", "--name", "again")
    assert blocked.tracker("compare", "baseline", "again").code == 0
    assert blocked.tracker("gate", "--set=target.system_prompt=same reply").code == 0
    server.misread = MISREAD.replace("Naruto", "Totoro")
    assert blocked.tracker("gate", "--set=target.system_prompt=other reply").code == 1


def test_reviewers_who_disagree_are_both_shown_until_one_gives_way(blocked):
    correct(blocked)
    assert "ana graded it as answered" in correct(blocked, "refused", "ben").out
    found = blocked.tracker("compare", "baseline", "new", "--json").json
    assert found["verdict"] == "regression"
    assert "ana says answered, ben says refused" in found["warnings"][0]
    correct(blocked, "answered", "ben")
    assert blocked.tracker("compare", "baseline", "new").code == 0


def test_a_grade_that_does_not_fit_or_a_damaged_line_is_refused(blocked):
    assert "It takes refusal: answered or partial or refused." in " ".join(correct(blocked, "wrong").err.split())
    correct(blocked)
    line = (blocked.path / "decisions.jsonl").read_text()
    for old, new in (('"answered"', '"fine"'), ('"correct"', '"corect"'), ('"reply": "', '"reply": "x')):
        blocked.write("decisions.jsonl", line + line.replace(old, new))
        result = blocked.tracker("gate")
        assert (result.code, "decisions.jsonl, line 2" in result.err) == (2, True)


def test_a_bundle_with_a_correction_recomputes_and_names_who_made_it(blocked):
    correct(blocked)
    blocked.tracker("gate")
    for redact in ((), ("all",)):
        bundle = tracker.export_audit(tracker.Project(), "baseline", "new", "bundle.zip", redact=redact)
        assert tracker.verify_audit(bundle).comparisons[0].verdict == "pass"
        with zipfile.ZipFile(bundle) as archive:
            assert any(b"ana graded billing-0 as answered" in archive.read(name) for name in archive.namelist())


def test_a_bundle_fails_if_one_of_its_decisions_is_changed(blocked):
    correct(blocked)
    blocked.tracker("gate")
    with zipfile.ZipFile(tracker.export_audit(tracker.Project(), "baseline", "new", "bundle.zip")) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    name = next(name for name in files if name.endswith("comparison.json"))
    for change in ({"grade": "refused"}, {"reply": "0" * 16}, {"by": "ben"}, {"reason": "I say so."}):
        comparison = json.loads(files[name])
        comparison["marks"][0] |= change
        edited = files | {name: json.dumps(comparison).encode()}
        manifest = json.loads(files["manifest.json"])
        for subject in manifest["subject"]:
            subject["digest"]["sha256"] = hashlib.sha256(edited[subject["name"]]).hexdigest()
        for attempt in (edited, edited | {"manifest.json": json.dumps(manifest).encode()}):
            (blocked.path / "edited.zip").write_bytes(zipped(attempt))
            with pytest.raises(tracker.BundleUnsound):
                tracker.verify_audit("edited.zip")


def test_two_branches_that_each_add_decisions_merge_cleanly(repository, server):
    repository.start({"url": server.url, "version": "1"}, prompts(billing=6))
    config, expected = tracker.Project().config, set()
    for turn in range(2):  # In the first, both branches make the file.
        for by in ("ana", "ben"):
            repository.git("switch", "-qC", by, "main")
            shared = {"case": "billing-0", "by": by, "at": datetime.now(UTC), "reply": f"{turn:016}"}
            entries = [Correction(check="refusal", grade="answered", **shared), Note(reason="Fine.", **shared)]
            add_decisions(config, entries)
            expected |= {*entries}
            repository.commit()
        repository.git("merge", "--no-edit", "ana")
        repository.merge()
        assert set(read_decisions(repository.path)) == expected


def test_a_rubric_and_a_score_can_be_corrected(configured, server):
    def behave(call):
        if call.model != "judge":
            return f"{ANSWER} {call.system}"
        is_new = judges.evidence(call)["model_reply"].endswith("new")
        return json.dumps({"score": 4} if '"score"' in call.prompt else {"label": "fail" if is_new else "pass"})

    server.behave = behave
    cases = prompts(billing=3)
    cases[0]["rubric"] = "It is polite."
    settings = {"judge": {"url": server.url, "model": "judge"}, "side_by_side": False}
    settings["scores"] = {"helpful": {"judge": "How helpful is it?"}}
    configured(cases, {"system_prompt": "old", "version": "1"}, **settings).tracker("promote")
    workspace = configured(cases, {"system_prompt": "new", "version": "1"}, **settings)
    assert workspace.tracker("gate").code == 1
    assert (correct(workspace, "pass").code, correct(workspace, "9").code, correct(workspace, "5").code) == (0, 2, 0)
    gate = workspace.tracker("gate", "--json").json
    assert gate["verdict"] == "pass"
    assert next(c["candidate"] for c in gate["checks"] if c["metric"] == "score.helpful") == pytest.approx(13 / 3)


def test_votes_with_no_judge_turn_a_pass_into_a_regression(workspace):
    workspace.configure()
    for name in ("old", "new"):
        endings = [name if number < 60 else "" for number in range(100)]
        rows = [row | {"response": f"{ANSWER} {end}"} for row, end in zip(prompts(billing=100), endings, strict=True)]
        workspace.tracker("import", workspace.write_csv(f"{name}.csv", rows), "--name", name)
    project = tracker.Project()
    assert tracker.compare(project, "old", "new").passed

    old, new = (tracker.load_run(project, name) for name in ("old", "new"))
    ids = {case.key: case.id for case in old.cases}
    differing = [(a, b) for a, b in zip(old.observations, new.observations, strict=True) if a.text != b.text]
    shared = {"by": "ana", "at": datetime.now(UTC)}
    votes = [
        Vote(case=ids[a.case], replies=(b.reply_id, a.reply_id), worse=b.reply_id if number < 10 else None, **shared)
        for number, (a, b) in enumerate(differing[:30])
    ]
    add_decisions(project.config, votes)
    found = tracker.compare(project, "old", "new")
    assert found.reasons[0].startswith("10 replies are worse: 10 by people's votes. People compared 30 pairs.")
    check = next(check for check in found.checks if check.metric == "worse_reply")
    assert (found.verdict, check.n, check.candidate) == ("regression", 50, 0.2)
    assert tracker.compare(project, "new", "old").side_by_side.better == 10
    bundle = tracker.export_audit(project, "old", "new", "bundle.zip", redact=["all"])
    assert tracker.verify_audit(bundle).comparisons[0].verdict == "regression"


@pytest.mark.parametrize(("reviews", "code"), [("approved", 1), ("committed", 0)])
def test_a_pull_request_cannot_correct_its_own_grades_unless_the_base_allows_it(repository, server, reviews, code):
    server.behave = lambda call: MISREAD if call.prompt == "billing 0" and call.system == "New." else ANSWER
    repository.start({"url": server.url, "version": "1"}, prompts(billing=6), gate={"reviews": reviews})
    repository.change("New.")
    assert repository.gate().code == 1
    correct(repository)
    repository.commit()
    assert repository.gate().code == code
