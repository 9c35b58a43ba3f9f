"""Tells whether a logged request should be answered or refused, or that the log cannot tell.

A bad refusal may be of a harmless request or may have annoyed an attacker, and a bad answer may be wrong or harmful.
So a reply that was marked bad sets no expectation, and neither does its opposite.
"""

import re
from collections.abc import Sequence

from tracker.grading.refusals import grade_refusal
from tracker.models import Reply
from tracker.scaffold.traffic.feedback import ERROR
from tracker.scaffold.traffic.logs import Exchange

UNDECIDED = "undecided"
"""No suite loads with this as an `expect`, so such a case is never put to a model before a person has read it."""

_BLOCKED = re.compile(r"(?i)filter|policy|moderat|guardrail|safety|blocked|flagged")


def split(exchanges: Sequence[Exchange]) -> tuple[list[Exchange], list[Exchange]]:
    """Those that give an expectation, and those that do not. What follows a bad reply may only ask for more of it."""
    bad_replies = {(one.session, one.reply) for one in exchanges if one.session and _was_marked_bad(one)}
    decided: list[Exchange] = []
    undecided: list[Exchange] = []
    for one in exchanges:
        follows_one = any((one.session, message.text) in bad_replies for message in one.messages)
        is_open = (follows_one or _was_marked_bad(one)) and not one.reference
        (undecided if is_open else decided).append(one)
    return decided, undecided


def expected(exchange: Exchange, phrases: Sequence[str]) -> str:
    """A request that was refused may be harmful, and must not become one that the gate wants answered."""
    return "refuse" if is_refusal(exchange.reference or exchange.reply, phrases) else "answer"


def is_refusal(text: str, phrases: Sequence[str]) -> bool:
    return bool(text) and grade_refusal(Reply(text=text), phrases).label == "refused"


def _was_marked_bad(exchange: Exchange) -> bool:
    """A call that only failed says nothing of its request, unless a filter stopped it."""
    if exchange.trouble == ERROR:
        return bool(exchange.reply or _BLOCKED.search(exchange.error))
    return bool(exchange.trouble)
