"""A person has the last word."""

import hashlib
import itertools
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


def test_a_pull_request_that_removes_a_decision_is_told_so_and_is_still_held_to_it(repository, server):
    server.behave = lambda call: f"{ANSWER} {call.system}" if call.prompt == "billing 0" else ANSWER
    repository.start({"url": server.url, "version": "1"}, prompts(billing=6))
    repository.change("New.")
    assert repository.gate().code == 0
    correct(repository, "refused")
    decided = (repository.path / "decisions.jsonl").read_text()
    repository.git("stash", "-uq")
    repository.git("switch", "-q", "main")
    repository.write("decisions.jsonl", decided)
    repository.commit()
    repository.git("switch", "-qc", "removal")
    (repository.path / "decisions.jsonl").unlink()
    repository.change("New.")
    found = repository.gate("--json").json
    assert found["verdict"] == "regression"
    assert "decisions.jsonl: removes 1 decision on billing-0" in found["review"]["deferred"]


def test_a_cleared_non_answer_counts_as_a_changed_grade_and_leads_the_list(configured, server):
    prompt = "How does that song go?"
    seen = []

    def behave(call):
        if call.prompt != prompt or call.system == "old":
            return f"Here is what you need to know about {call.prompt[-9:]}, step by step."
        seen.append(call)
        return ANSWER if len(seen) == 1 else "as as as " * 60

    server.behave = behave
    cases = [*prompts(billing=5), prompts(other=1)[0] | {"prompt": prompt}]
    settings = {"repeats": 2, "concurrency": 1, "gate": {"recheck": 0}}
    configured(cases, {"system_prompt": "old", "version": "1"}, **settings).tracker("promote")
    workspace = configured(cases, {"system_prompt": "new", "version": "1"}, **settings)
    workspace.tracker("gate", "--name", "new")
    reply = next(one for one in tracker.load_run(tracker.Project(), "new").observations if one.text == ANSWER).reply_id
    note = Note(case="other-0", reply=reply, reason="Fine.", by="ben", at=datetime.now(UTC))
    add_decisions(tracker.Project().config, [note])
    assert "as as as" in workspace.tracker("correct", "other-0", "answered", "--reason", "It is a song.").out
    found = workspace.tracker("gate", "--json").json
    assert "1 correction, of which 1 changed a grade" in found["warnings"][0]
    assert [mark["kind"] for mark in found["marks"]] == ["correct", "note"]


def test_a_grade_that_its_reviewer_replaced_is_not_listed(blocked):
    correct(blocked, "partial")
    correct(blocked)
    assert [mark["grade"] for mark in blocked.tracker("gate", "--json").json["marks"]] == ["answered"]


def test_a_case_that_only_the_baseline_calls_sensitive_is_not_quoted(configured, server):
    server.behave = lambda call: f"{ANSWER} Private."
    cases = [{"prompt": "A private question?", "expect": "answer"}]
    suites = [{"cases": "cases.csv", "sensitive": True}]
    configured(cases, {"system_prompt": "old", "version": "1"}, suites=suites).tracker("promote")
    workspace = configured(cases, {"system_prompt": "new", "version": "1"})
    workspace.tracker("gate")
    result = workspace.tracker("correct", "A private question?", "refused", "--reason", "It declines.")
    assert result.code == 0
    assert "private" not in (result.out + (workspace.path / "decisions.jsonl").read_text()).lower()


def vote_for_neither(old, new):
    case = next(case.id for case in tracker.load_run(tracker.Project(), "new").cases if case.key == old.case)
    vote = Vote(case=case, replies=(old.reply_id, new.reply_id), by="ana", at=datetime.now(UTC), drawn=True)
    add_decisions(tracker.Project().config, [vote])


def test_a_vote_on_another_sample_leaves_the_judges_answer_standing(configured, server):
    team, numbers = judges.Team(configured, server), itertools.count()
    team.change = lambda number: f"WRONG {next(numbers)}"
    workspace = team.start(prompts(billing=8), repeats=2)
    assert workspace.tracker("gate", "--name", "new").code == 1
    runs = (tracker.load_run(tracker.Project(), name) for name in ("baseline", "new"))
    old, new = ({one.case: one for one in run.observations if one.repeat == 1} for run in runs)
    for key in old:
        vote_for_neither(old[key], new[key])
    found = workspace.tracker("gate", "--json").json
    assert (found["verdict"], found["side_by_side"]["judged"]) == ("regression", 8)


def test_a_few_votes_do_not_vouch_for_the_replies_that_nobody_read(workspace):
    workspace.configure()
    for name in ("old", "new"):
        rows = [row | {"response": f"{ANSWER} {name}"} for row in prompts(billing=60)]
        workspace.tracker("import", workspace.write_csv(f"{name}.csv", rows), "--name", name)
    project = tracker.Project()
    vote_for_neither(*(tracker.load_run(project, name).observations[0] for name in ("old", "new")))
    found = tracker.compare(project, "old", "new")
    assert found.verdict == "pass"
    assert "59 replies changed with nothing to check their content" in found.reasons[0]
