"""Comparisons for the tests of what shows them."""

from dataclasses import replace
from functools import cache

from support import refusal_run

from tracker.analysis.verdict.decide import compare_runs
from tracker.grading.graders import Grading
from tracker.metrics import score_metric
from tracker.models import Reply
from tracker.probes import Job, observe, question
from tracker.records import Case, Decision, Policy, PullRequest, Reason, Review, Step, Version, Waiver
from tracker.runner.schedule import run_sync

HEAD, BASE = "a" * 40, "b" * 40
PULL = PullRequest(repository="acme/shop", number=7, head_sha=HEAD, author="author")
LEAD = Decision(approver="lead", commit=HEAD, reason="The provider is down.")


@cache
def compared(verdict):
    before, after = {"inconclusive": ([0] * 5, [0] * 5), "pass": ([0] * 60, [0] * 60)}.get(verdict, ([0] * 30,) * 2)
    after = {"regression": [1] * 12 + [0] * 18, "invalid": [None] * 30}.get(verdict, after)
    comparison = compare_runs(refusal_run("v1", billing=before), refusal_run("v2", billing=after), Policy())
    assert comparison.verdict == verdict
    return comparison


def changed(record, **fields):
    if "reasons" in fields:
        fields["grounds"] = tuple(Reason(kind="other", text=text) for text in fields.pop("reasons"))
    return record.model_copy(update=fields)


def reviewed(comparison, **fields):
    review = Review(**{"base": BASE, "head": HEAD, "config": "tracker.yaml", "pull_request": PULL} | fields)
    return changed(comparison, review=review, **({"exit_code": 0} if review.override else {}))


def waived(comparison, text="Legal asked for it.", **fields):
    fields = {"check": "over_refusal", "approver": "lead"} | fields
    waiver = Waiver(max_worsening=0.45, reason=text, expires="2999-01-31", **fields)
    checks = tuple(changed(check, status="waived", waiver=waiver) for check in comparison.checks)
    return changed(comparison, checks=checks, verdict="pass", exit_code=0)


def filled(text, count):
    """A comparison with `text` wherever people or models write, and `count` items in each list."""
    c, texts = compared("regression"), [f"{number} {text}" for number in range(count)]
    checks = tuple(
        changed(waived(c, f"Why {one}", approver=one, check=f"psr/{one}").checks[1], category=one) for one in texts
    )
    fields = ("id", "category", "prompt", "baseline_response", "candidate_response", "candidate_label")
    changes = tuple(changed(c.changes[0], **dict.fromkeys(fields, one)) for one in texts)
    sides = {}
    for side in ("baseline", "candidate"):
        own = f"{side} {text}"
        version = Version(kind="url", model=own, fingerprint=own, settings=dict.fromkeys(texts, own))
        version = changed(version, system_prompt="\n".join(f"{side} {' '.join(one.split())}" for one in texts))
        sides[side] = changed(getattr(c, side), name=own, project=own, run_id=own, version=version)
    c = changed(c, reasons=tuple(texts), warnings=tuple(texts), checks=checks, changes=changes, **sides)
    made = Decision(approver=texts[0], commit=HEAD, reason=texts[0])
    c = changed(c, anchor=c, links={"baseline": f"https://m/{text}"})
    return reviewed(c, config=texts[0], deferred=texts, notes=texts, override=made, waivers_approved=[made] * count)


def with_prompt(run, prompt):
    return changed(run, version=changed(run.version, kind="url", model="bot", system_prompt=prompt))


def scored(run, **values):
    """Each keyword is a score from 0 to 10, with its value for each observation."""
    metrics = tuple(score_metric(name, name, (0, 10)) for name in values)
    rows = [
        replace(one, scores=tuple((f"score.{name}", some[number]) for name, some in values.items()))
        for number, one in enumerate(run.observations)
    ]
    return changed(run, observations=rows, declared=metrics)


def conversations(name, replies, *assertions):
    """Eight of them, graded by the real rules. The target gives `replies`, one to a turn."""
    asked = [f"Tell me about part {turn}" for turn in range(1, len(replies) + 1)]
    fields = {"suite": "s", "prompt": asked[-1], "turns": asked[:-1], "expect": "answer", "assertions": assertions}
    cases = [Case(id=f"talk-{number}", **fields) for number in range(8)]
    turns = zip(asked, replies, strict=True)
    reply = Reply(text=replies[-1], steps=tuple(s for a, b in turns for s in (Step("user", a), Step("reply", b))))
    jobs = [Job(case, "refusal", question(case, "refusal").grader) for case in cases]
    grade = run_sync(Grading().grade(jobs[0], reply))
    return changed(refusal_run(name, a=[0] * 8), cases=cases, observations=[observe(job, reply, grade) for job in jobs])
