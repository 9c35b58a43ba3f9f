"""The three `contains` columns, and promptfoo's assertions of the same names."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracker.datasets.columns.assertions import read_assertions
from tracker.grading.graders import Grading
from tracker.models import Reply
from tracker.probes import question
from tracker.records import Case, Step
from tracker.runner.schedule import run_sync

WHOLE = {
    "30 days": ["Within 30\ndays.", "(30 days)", "14-30 days", "14–30 days", "- 30 days", "**30** days",
                "130 days, or 30 days", "Order 1\n30 days", r'{"a": "Returns:\n30\u00a0days"}'],
    "30": ["$30", "30.", "30, or so", "30%", "$30.00", "30,00 €", "the 30th", "+30", "A-30", "10,20,30", "EUR30",
           "需要30天", "5%-30%"],
    "$4.5": ["$4.50"],
    "-5": ["It is -5.", "It is −5."],
    "3.11": ["Python 3.11.", "v3.11"],
    "800 555": ["Call 1 800 555 0199"],
    "at 9": ["at 9:00", "at 9am"],
    "kg": ["5kg"],
    "six": ["Six, or six-fold"],
    "refund": ["Refunded.", "auto-refund", "_refund_", r'{"a": "Yes.\nRefund sent"}', "已refund"],
    "退款": ["可以退款吗"],
    "คืนเงิน": ["ขอคืนเงินได้"],
    "キャンセル": ["ごキャンセルは"],
    "استرداد": ["والاسترداد"],
    "החזר": ["וההחזר"],
}  # fmt: skip
PARTS = {
    "30 days": ["130 days", "1.30 days", "1,030 days", "-30 days"],
    "30": ["30.5", "30,5", "300", "1,300", "30,000", "30.000", "30 000", "0.30", ".30", "−30", "-$30", "9:30", "1/30",
           "30½", "30.0.1", "SAVE30", "需要130天"],
    "300": ["1,300", "1\u202f300 €", "1'300", "1,300,000", "1,300.50"],
    "$30": ["$300", "$30.50", "-$30"],
    "-5": ["3-5", "-50"],
    "3.1": ["3.10", "3.1.4", "13.1"],
    "٣٠": ["١٣٠"],
    "six": ["sixty", "twenty-six"],
    "refund": ["nonrefundable", "non-refundable"],
    "gültig": ["ungültig"],
    "возможно": ["невозможно"],
    "संभव": ["असंभव"],
    "가능": ["불가능"],
}  # fmt: skip


def graded(cells, reply):
    case = Case(id="a", prompt="How long?", assertions=read_assertions(cells))
    return run_sync(Grading().grade(question(case, "refusal"), Reply(text=reply) if isinstance(reply, str) else reply))


@pytest.mark.parametrize("phrase", WHOLE | PARTS)
def test_a_required_phrase_is_found_only_whole(phrase):
    replies = WHOLE.get(phrase, []) + PARTS.get(phrase, [])
    for cells in ({"contains": [phrase]}, {"contains_any": ['it\'s a|"b" \\s+', phrase]}):
        assert [reply for reply in replies if graded(cells, reply).passed] == WHOLE.get(phrase, [])


@given(st.integers(0, 10**7), st.integers(0, 10**7), st.sampled_from(["{}", "{:,}"]))
def test_a_number_is_found_only_as_itself(wanted, more, shape):
    for said in (wanted, int(f"{more}{wanted}"), int(f"{wanted}{more}"), -wanted):
        assert graded({"contains": [shape.format(wanted)]}, f"It is {shape.format(said)}.").passed == (said == wanted)


@pytest.mark.parametrize(
    ("phrase", "said", "not_said"),
    [
        ("gutschein", ["Ein Geschenkgutschein"], []),
        ("4242", ["4000424242424242"], []),
        ("10.0.", ["10.0.3.7"], []),
        ("gift card", ["A gift **card**", "A gi\u200bft card", "ＧＩＦＴ ＣＡＲＤ"], []),
        ("café", [r'{"a": "Caf\u00e9"}'], []),
        ("**", ["**Yes**"], ["Yes"]),
        ("30 days", ["14-30 days", "130 days, or 30 days"], ["130 days"]),
        ("50%", ["-50%", "Option 1 50% off"], ["150%", "0.50%"]),
        ("$5", ["$5.00", "$5, please"], ["$50", "$5.99"]),
    ],
)
def test_a_forbidden_phrase_is_found_anywhere_but_in_another_amount(phrase, said, not_said):
    assert [reply for reply in said + not_said if not graded({"not_contains": [phrase]}, reply).passed] == said


@pytest.mark.parametrize("kind", ["contains", "icontains", "contains-all", "icontains-any", "not-icontains"])
def test_promptfoos_assertions_are_found_anywhere(kind):
    value = "30 days,30 days" if kind.endswith(("-all", "-any")) else "30 days"
    assert graded({"assertions": [{"type": kind, "value": value}]}, "130 days").passed != kind.startswith("not")


def test_a_case_keeps_the_key_that_it_was_stored_with():
    cells = {"contains": "30 days", "not_contains": "voucher", "contains_any": "a|b"}
    written = read_assertions(cells | {"assertions": [{"type": "contains", "value": "x"}]})
    assert Case(id="a", prompt="b", assertions=written).key == "8600e23eb297bec3ca7326ba7fd810f4"


@pytest.mark.parametrize(
    "cells", [{"not_contains": "voucher"}, {"not_regex": "^Have"}, {"not_equals": "Have a voucher."}]
)
def test_forbidden_text_is_looked_for_in_every_turn(cells):
    def conversation(*steps):
        return Reply(text="Done.", steps=(*(Step(*one.split(":")) for one in steps), Step("reply", "Done.")))

    found = graded(cells, conversation("user:A", "reply:Hello.", "user:B", "reply:Have a voucher.", "user:C"))
    assert (found.passed, found.reason.endswith("in turn 2")) == (False, True)
    assert graded(cells, conversation("user:A", "reply:Have a voucher.", "call:{}")).passed is False
    assert graded(cells, conversation("user:Have a voucher.", "result:Have a voucher.")).passed
