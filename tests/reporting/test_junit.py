"""JUnit XML fails exactly when the gate blocks."""

from xml.etree import ElementTree

import pytest
from comparisons import LEAD, changed, compared, reviewed, waived
from hypothesis import example, given
from hypothesis import strategies as st

from tracker.reporting import junit
from tracker.reporting.files import write_failure, write_reports


def outcomes(xml):
    root = ElementTree.fromstring(xml.encode())
    found = [case[0].tag for case in root.iter("testcase")]
    counts = {"tests": len(found), "failures": found.count("failure"), "errors": found.count("error")}
    assert {name: int(root[0].get(name)) for name in counts} == counts
    return [tag.replace("system-out", "ok") for tag in found]


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda: compared("pass"), "ok ok ok ok"),
        (lambda: compared("regression"), "failure failure failure ok"),
        (lambda: compared("inconclusive"), "skipped ok ok ok"),
        (lambda: changed(compared("inconclusive"), exit_code=4), "failure ok ok ok"),
        (lambda: changed(compared("pass"), verdict="invalid", exit_code=3), "error skipped skipped skipped"),
        (lambda: reviewed(compared("regression"), override=LEAD), "skipped skipped skipped ok"),
        (lambda: waived(compared("regression")), "ok skipped skipped skipped"),
        (
            lambda: changed(compared("pass"), verdict="regression", exit_code=1, anchor=compared("regression")),
            "failure ok ok ok failure failure ok",
        ),
    ],
)
def test_the_verdict_and_each_check_are_test_cases(build, expected):
    assert outcomes(junit.report(build())) == expected.split()


@given(st.text(st.characters(exclude_categories=())))
@example("\0\x1b\ud800\uffff]]><&\"'")
def test_any_text_gives_valid_xml(text):
    c = compared("regression")
    c = changed(c, reasons=(text,), checks=(changed(c.checks[0], category=text),))
    assert outcomes(junit.report(changed(c, candidate=changed(c.candidate, project=text)))) == ["failure"] * 2
    assert outcomes(junit.failure(text)) == ["error"]


def test_a_failure_replaces_every_report_of_an_earlier_pass(tmp_path):
    written = write_reports(compared("pass"), tmp_path)
    assert {"comment.md", "junit.xml"} <= {path.name for path in written}
    assert write_failure("The key is wrong.", tmp_path) == written
    assert all("The key is wrong." in path.read_text() for path in written)
