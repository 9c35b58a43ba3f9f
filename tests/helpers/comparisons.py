"""Comparisons for the tests of what shows them."""

from functools import cache

from support import refusal_run

from tracker.analysis.verdict.decide import compare_runs
from tracker.records import Decision, Policy, PullRequest, Reason, Review, Version, Waiver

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
