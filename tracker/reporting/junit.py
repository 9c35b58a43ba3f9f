"""A comparison as JUnit XML, for GitLab and Jenkins. Some test case fails exactly when the gate blocks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal
from xml.etree import ElementTree

from tracker.records import Check, Comparison
from tracker.reporting import broken, phrases, story
from tracker.reporting.comment import NOT_EVALUATED, headline

_NOT_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class _TestCase:
    group: str
    name: str
    outcome: Literal["failure", "error", "skipped"] | None
    message: str
    details: tuple[str, ...] = ()


def report(comparison: Comparison) -> str:
    return _document(comparison.candidate.project, [_verdict(comparison), *_tests(comparison), *_checks(comparison)])


def failure(message: str) -> str:
    return _document("tracker", [_TestCase("gate", "verdict", "error", NOT_EVALUATED, (message,))])


def _verdict(comparison: Comparison) -> _TestCase:
    why = (*comparison.reasons, *map(phrases.group_note, story.behind_verdict(comparison).groups))
    details = (*why, *comparison.warnings, *broken.accepted_lines(comparison), *phrases.usage_notes(comparison))
    details += tuple(f"{step.text} {step.command or ''}".strip() for step in story.next_steps(comparison))
    outcome: Literal["failure", "error", "skipped"] | None = None
    if comparison.exit_code:
        outcome = "error" if comparison.verdict == "invalid" else "failure"
    elif comparison.verdict != "pass":
        outcome = "skipped"
    if comparison.review and (override := comparison.review.override):
        details = (f"Overridden by {override.approver}: {override.reason}", *details)
    return _TestCase("gate", "verdict", outcome, headline(comparison), details)


def _tests(comparison: Comparison) -> Iterator[_TestCase]:
    for test in broken.failed_tests(comparison):
        details = (f"Case: {test.id}", *([f"Prompt: {test.prompt}"] if test.prompt else []))
        details += tuple(test.before_and_after(600))
        outcome: Literal["failure", "skipped"] = "failure" if comparison.exit_code else "skipped"
        yield _TestCase(f"tests.{test.suite}", test.name, outcome, f"{test.name} {test.how_it_fails}", details)


def _checks(comparison: Comparison) -> Iterator[_TestCase]:
    for group, compared in zip(("baseline", "anchor"), comparison.with_anchor, strict=False):
        for check in compared.checks:
            said = _figures(check)
            if compared.verdict == "invalid":
                yield _TestCase(group, check.key, "skipped", "The comparison is invalid.")
            elif check.status == "regression" or (check.looks_worse and comparison.looks_worse):
                yield _TestCase(group, check.key, "failure" if comparison.exit_code else "skipped", said)
            elif waiver := check.waiver:
                yield _TestCase(group, check.key, "skipped", said, (f"Waived by {waiver.approver}: {waiver.reason}",))
            else:
                yield _TestCase(group, check.key, None, said)


def _figures(check: Check) -> str:
    before, after = (phrases.figure(value, check.range) for value in (check.baseline, check.candidate))
    return (
        f"{check.status_in_words}: {before} to {after}, a change of {phrases.change(check)}; {check.worse} of "
        f"{check.n} cases worse, {check.better} better; adjusted p {phrases.p_value(check.shown_p)}"
    )


def _document(project: str, cases: list[_TestCase]) -> str:
    outcomes = [case.outcome for case in cases]
    counts = {
        "tests": str(len(cases)),
        "failures": str(outcomes.count("failure")),
        "errors": str(outcomes.count("error")),
        "skipped": str(outcomes.count("skipped")),
    }
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name=project)
    for case in cases:
        element = ElementTree.SubElement(suite, "testcase", classname=f"{project}.{case.group}", name=case.name)
        attributes = {"message": case.message} if case.outcome else {}
        inner = ElementTree.SubElement(element, case.outcome or "system-out", attributes)
        inner.text = "\n".join((case.message, *case.details))
    ElementTree.indent(root)
    xml = _NOT_XML.sub("", phrases.printable(ElementTree.tostring(root, encoding="unicode")))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{xml}\n'
