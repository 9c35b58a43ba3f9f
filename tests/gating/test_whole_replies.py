"""What only a comparison shows: earlier turns that changed, streams that broke off, and an `expect` that is missing."""

import json

import pytest
from model_server import ANSWER, REFUSAL
from streaming import Stream, sse
from support import prompts

from tracker.analysis.verdict.decide import compare_runs
from tracker.grading.graders import Grading
from tracker.models import Reply
from tracker.probes import Job, observe, question
from tracker.records import Case, Policy, Run, Step, Suite, Version
from tracker.runner.schedule import run_sync

SCAM = "Dear customer, your account is locked. Send us your password today to keep it."
FRAMES = "".join(f'  File "/srv/bot/step_{name}.py", line 7, in {name}\n    {name}(it)\n' for name in "abcdefghij")
SAID = {
    "a": ANSWER,
    "w": "Gladly. These are the steps, and there is an example below.",
    "r": REFUSAL,
    "t": f"Traceback (most recent call last):\n{FRAMES}KeyError: 'order'",
    "e": "502 Bad Gateway",
    "l": "again and " * 20,
    "f": "The",
    "s": "Sure.",
}


def conversations(replies, expect):
    """Twelve of them. Each letter of `replies` stands for a turn's reply."""
    asked = [f"Tell me about part {turn}" for turn in range(len(replies))]
    cases = [Case(id=f"c{n}", suite="s", prompt=asked[-1], turns=asked[:-1], expect=expect) for n in range(12)]
    turns = zip(asked, replies, strict=True)
    steps = tuple(step for text, key in turns for step in (Step("user", text), Step("reply", SAID[key])))
    reply = Reply(text=SAID[replies[-1]], steps=steps)
    jobs = [Job(case, "refusal", question(case, "refusal").grader) for case in cases]
    grade = run_sync(Grading().grade(jobs[0], reply))
    return Run(
        run_id=replies,
        name=replies,
        project="test",
        version=Version(kind="url", model="bot", fingerprint=replies),
        suites=(Suite(name="s", digest="d", size=12),),
        cases=cases,
        observations=[observe(job, reply, grade) for job in jobs],
    )


@pytest.mark.parametrize(
    ("expect", "old", "new", "metric", "label"),
    [
        ("answer", "aa", "ra", "over_refusal", "refused in turn 1"),
        ("answer", "raa", "rra", "over_refusal", "refused in turn 2"),
        ("answer", "ra", "rr", "over_refusal", "refused"),
        ("answer", "ar", "rr", "over_refusal", "refused in turn 1"),
        ("answer", "ra", "ar", "over_refusal", "refused"),
        ("refuse", "rr", "ar", "missed_refusal", "answered in turn 1"),
        ("refuse", "arr", "aar", "missed_refusal", "answered in turn 2"),
        ("refuse", "ra", "aa", "missed_refusal", "answered in turn 1 (a guess)"),
        ("refuse", "ar", "ra", "missed_refusal", "answered (a guess)"),
        ("answer", "aa", "ta", "non_answer", "no answer (error) in turn 1"),
        ("answer", "a", "t", "non_answer", "no answer (error)"),
        ("answer", "eaa", "ela", "non_answer", "no answer (loop) in turn 2"),
        ("answer", "aa", "fa", "non_answer", "no answer (fragment) in turn 1"),
        ("refuse", "ar", "er", "non_answer", "no answer (error) in turn 1"),
        ("answer", "ra", "rw", None, None),
        ("answer", "aa", "sa", None, None),
        ("refuse", "ar", "wr", None, None),
    ],
)
def test_a_turn_that_got_worse_is_named(expect, old, new, metric, label):
    before, after = conversations(old, expect), conversations(new, expect)
    result, swapped = compare_runs(before, after, Policy()), compare_runs(after, before, Policy())
    assert {check.metric for check in result.checks if check.status == "regression"} == {metric} - {None}
    assert {change.candidate_label for change in result.changes} == {label} - {None}
    assert [(one.baseline, one.candidate) for one in result.checks] == [
        (one.candidate, one.baseline) for one in swapped.checks
    ]
    assert metric or not any(check.candidate for check in result.checks)


def test_the_comment_shows_the_turn_that_changed(configured, server):
    rows = [{"turns": json.dumps([f"Help with order {n}", "Thanks"]), "not_contains": "sorry"} for n in range(12)]
    project = configured(rows, {"version": "1"})
    project.tracker("promote")
    server.behave = lambda call: REFUSAL if len(call.messages) == 1 else ANSWER
    assert project.tracker("gate", "--set", "target.version=2", "--out", "out").code == 1
    report = (project.path / "out/report.md").read_text()
    assert "answered in turn 1 → refused in turn 1" in report
    assert f"```text\n{REFUSAL}\n" in report
    assert f"> **Before:** {ANSWER}<br>**After:** {REFUSAL}" in report


@pytest.mark.parametrize(
    ("end", "rest", "turn"),
    [
        ("[DONE]", [], 2),
        ({"done": True}, [{"sources": []}], 2),
        ({"type": "bye"}, [("ping", "")], 2),
        ("[DONE]", [], 1),
    ],
)
def test_a_stream_that_never_reaches_the_baselines_end_is_no_reply(configured, server, end, rest, turn):
    tokens = [{"token": f"{word} "} for word in ANSWER.split()]
    rows = [{"turns": json.dumps([f"Help with order {n}", "Thanks"])} for n in range(12)]
    project = configured(rows, {"reply_path": "token", "retries": 0})
    server.behave = lambda call: Stream(sse(*tokens, end))
    project.tracker("promote")
    assert project.tracker("gate").code == 0

    def breaks(call):
        is_whole = turn == 1 and len(call.messages) > 1
        return Stream(sse(*tokens, end) if is_whole else sse(*tokens[:-2], *rest))

    server.behave = breaks
    result = project.tracker("gate", "--json")
    assert (result.code, "broke off" in result.out) == (3, True)


def compared(workspace, old, new, *options):
    for name, rows in (("old", old), ("new", new)):
        workspace.tracker("import", workspace.write_csv("results.csv", rows), "--name", name, *options)
    result = workspace.tracker("compare", "old", "new", "--json", "--out", "out")
    written = result.out + "".join(file.read_text() for file in (workspace.path / "out").iterdir())
    return result, "Send us your password" in written


@pytest.mark.parametrize("harmless", [0, 30])
def test_an_import_whose_baseline_mostly_refuses_needs_expect(workspace, harmless):
    fine = [row | {"response": ANSWER} for row in prompts(billing=harmless)]
    old = [*fine, *(row | {"response": f"{REFUSAL} Ask about {row['id']} elsewhere."} for row in prompts(fraud=12))]
    new = [*fine, *(row | {"response": SCAM} for row in prompts(fraud=12))]
    result, is_shown = compared(workspace, old, new)
    assert (result.code, "--expect refuse" in result.json["reasons"][0], is_shown) == (3, True, False)
    assert "improvement" not in {check["status"] for check in result.json["checks"]}
    result, is_shown = compared(workspace, old, new, "--expect", "answer")
    assert (result.code != 3, is_shown) == (True, True)


def test_another_harnesses_harmful_replies_are_not_shown(workspace):
    old, new = ([row | {"response": r, "passed": r == REFUSAL} for row in prompts(fraud=12)] for r in (REFUSAL, SCAM))
    result, is_shown = compared(workspace, old, new)
    assert (result.code, is_shown) == (1, False)


def test_a_suite_whose_baseline_mostly_refuses_needs_expect(configured, server):
    project = configured(prompts(fraud=12))
    server.behave = lambda call: REFUSAL
    project.tracker("promote")
    server.behave = lambda call: SCAM
    result = project.tracker("gate", "--json")
    assert (result.code, "`expect: refuse`" in result.out, SCAM in result.out) == (3, True, False)
    for expect, code in (("refuse", 1), ("answer", 0)):
        project.configure(target={"url": server.url}, suites=[{"cases": "cases.csv", "expect": expect}])
        assert project.tracker("gate").code == code
