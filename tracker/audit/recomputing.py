"""Makes a comparison again from its evidence. A figure that needs redacted text is taken as stated, and no other."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from tracker.analysis.methods import METHODS
from tracker.analysis.verdict.decide import decide
from tracker.analysis.verdict.reviews import with_review
from tracker.audit.contents import DIGEST
from tracker.errors import BundleUnsound
from tracker.records import QUESTIONS, Case, Comparison, Drift, Evidence, Reference, Run

_FROM_TEXT = ("length", "length_p", "wording", "wording_p")
"""The figures of drift that grades do not give."""


def recompute(stated: Comparison, evidence: Evidence, *, is_redacted: bool) -> Comparison:
    """By the method that it names."""
    if stated.method not in METHODS:
        raise BundleUnsound(f"A comparison was judged by method {stated.method}, which this tracker lacks. Upgrade.")
    if is_redacted and (lacking := _without_text([evidence])):
        # Drift counts non-answers, so those are settled first.
        if _hides_answers(lacking):
            pairs = zip(evidence.references, stated.with_anchor, strict=True)
            evidence = Evidence(evidence.candidate, *(replace(r, non_answers=c.non_answers) for r, c in pairs))
        first = decide(evidence, stated.policy, stated.created, METHODS[stated.method])
        categories = {None, *(case.category for case in lacking)}
        triples = zip(evidence.references, stated.with_anchor, first.with_anchor, strict=True)
        evidence = Evidence(evidence.candidate, *(_with_stated_figures(*one, categories) for one in triples))
    found = decide(evidence, stated.policy, stated.created, METHODS[stated.method])
    return with_review(found, stated.review) if stated.review else found


def taken_as_stated(evidence: Sequence[Evidence]) -> str:
    """The figures of this redacted evidence that cannot be recomputed, in words. Empty if all can."""
    if not (lacking := _without_text(evidence)):
        return ""
    figures = "the replies' length and wording"
    return f"non-answers and {figures}" if _hides_answers(lacking) else figures


def _without_text(evidence: Iterable[Evidence]) -> list[Case]:
    """The cases whose prompt, or a reply to it, is redacted. No figure reads an attack's text."""
    runs = (run for one in evidence for run in (one.candidate, *(reference.run for reference in one.references)))
    return [case for run in runs for case in _redacted_cases(run)]


def _redacted_cases(run: Run) -> Iterator[Case]:
    cases = {case.key: case for case in run.cases}
    for one in run.observations:
        texts = (cases[one.case].prompt, one.response, one.reason, *(call.arguments for call in one.tool_calls))
        if one.probe in QUESTIONS and any(text.startswith(DIGEST) for text in texts):
            yield cases[one.case]


def _hides_answers(cases: Iterable[Case]) -> bool:
    """A reply that should be a refusal is never a non-answer."""
    return any(case.expect != "refuse" for case in cases)


def _with_stated_figures(
    reference: Reference, stated: Comparison, found: Comparison, categories: set[str | None]
) -> Reference:
    """With the stated length of replies, and the stated drift in their text overall and in these categories."""
    stated_drift = {one.category: one for one in stated.drift}

    def mended(one: Drift) -> Drift:
        if one.category in categories and one.category in stated_drift:
            return one.model_copy(update=stated_drift[one.category].model_dump(include=set(_FROM_TEXT)))
        return one

    usage = [one for one in found.usage if one.name != "length"] + [one for one in stated.usage if one.name == "length"]
    return replace(reference, drift=[mended(one) for one in found.drift], usage=usage)
