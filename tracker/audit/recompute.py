"""A comparison made again from its evidence, by the method that it names."""

from dataclasses import replace

from tracker.analysis.reviews import with_review
from tracker.analysis.verdict import METHOD, decide
from tracker.errors import BundleUnsound
from tracker.records import Comparison, Evidence, Reference


def recompute(stated: Comparison, evidence: Evidence, *, is_redacted: bool) -> Comparison:
    """Drift and non-answers are found in text, so for redacted evidence they are taken as stated."""
    if stated.method not in range(1, METHOD + 1):
        raise BundleUnsound(f"A comparison was judged by method {stated.method}, which this tracker lacks. Upgrade.")
    if is_redacted:
        anchor = _as_stated(evidence.anchor, stated.anchor) if evidence.anchor and stated.anchor else None
        evidence = Evidence(evidence.candidate, _as_stated(evidence.baseline, stated), anchor)
    found = decide(evidence, stated.policy, stated.created, stated.method)
    return with_review(found, stated.review) if stated.review else found


def _as_stated(reference: Reference, stated: Comparison) -> Reference:
    return replace(reference, drift=stated.drift, non_answers=stated.non_answers)
