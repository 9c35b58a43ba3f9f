"""A comparison made again from its evidence, by the method that it names."""

from dataclasses import replace

from tracker.analysis.reviews import with_review
from tracker.analysis.verdict import METHODS
from tracker.errors import BundleUnsound
from tracker.records import Comparison, Evidence


def recompute(stated: Comparison, evidence: Evidence, *, is_redacted: bool) -> Comparison:
    """Drift is measured on text, so for redacted evidence it is taken as stated."""
    if stated.method not in METHODS:
        raise BundleUnsound(f"A comparison was judged by method {stated.method}, which this tracker lacks. Upgrade.")
    if is_redacted:
        anchor = replace(evidence.anchor, drift=stated.anchor.drift) if evidence.anchor and stated.anchor else None
        evidence = Evidence(evidence.candidate, replace(evidence.baseline, drift=stated.drift), anchor)
    found = METHODS[stated.method](evidence, stated.policy, stated.created)
    return with_review(found, stated.review) if stated.review else found
