"""Replaces the personal details and credentials that a pattern can find."""

import ipaddress
import re
from collections import Counter
from collections.abc import Callable
from functools import partial

from tracker import secrets

LIMITS = (
    "Masking finds only what has a fixed form. Names, user ids, and most addresses and dates in free text stay, "
    "so read the cases before you commit them."
)


def _is_card(text: str) -> bool:
    """Luhn's check digit."""
    digits = [int(digit) for digit in reversed(re.sub(r"\D", "", text))]
    return sum(digits[::2] + [sum(divmod(2 * digit, 10)) for digit in digits[1::2]]) % 10 == 0


def _is_ip(text: str) -> bool:
    try:
        return bool(ipaddress.ip_address(text))
    except ValueError:
        return False


def _is_phone(text: str) -> bool:
    return 9 <= len(re.sub(r"\D", "", text)) <= 15


_FIELDS = {
    "name": r"(?:first|last|full|given|family|customer|sur)_?name",
    "birthday": r"dob|date_?of_?birth|birth_?(?:date|day)",
    "address": r"(?:street_?)?address_?\d?|street|zip(?:_?code)?|post(?:al)?_?code",
    "phone": r"(?:tele)?phone(?:_?number)?|mobile",
    "password": r"password|secret|api_?key|(?:access_?)?token",
}
_KINDS: tuple[tuple[str, str, Callable[[str], bool]], ...] = (
    *((kind, rf'(?i)"(?:{keys})":\s*"(?P<it>(?:[^"\\]|\\.)+)"', bool) for kind, keys in _FIELDS.items()),
    ("secret", r"\b(?:sk|pk|rk|gh[opsu]|github_pat|xox[abprs]|hf)[-_](?=[\w-]*\d)[\w-]{16,}", bool),
    ("secret", r"\bAKIA[A-Z0-9]{16}\b|\bAIza[\w-]{35}|\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+", bool),
    ("secret", r"(?<=\bBearer )[\w.~+/=-]{16,}|(?<=://)[^\s/:@\"]+:[^\s/@\"]+(?=@)", bool),
    ("password", r"(?i)\bpassword(?: is:?|:| ?=) ?(?P<it>(?=[^\s\"\\]*\d)[^\s\"\\]+)", bool),
    ("email", r"(?<![\w.%+-])(?:(?<=\\)[nrt])?(?P<it>[\w.%+-]+@[\w-]+(?:\.[\w-]+)+)", bool),
    ("iban", r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){3,7}(?: ?\d{1,3})?\b", bool),
    ("card", r"(?<![\w.])(?:[2-6]\d{3}([ -]?)(?:\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{4,5}))\b", _is_card),
    ("ssn", r"(?<![\w-])\d{3}-\d\d-\d{4}(?![\w-])", bool),
    ("ip", r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\w)|\b(?:[\da-f]{1,4}::?){3,7}[\da-f]{1,4}\b", _is_ip),
    ("phone", r"(?<![\w+])\+\d{1,3}(?:[ .-]?\(?\d{1,4}\)?){2,6}(?!\w)", _is_phone),
    ("phone", r"(?<![\w.-])(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}(?![\w-])", bool),
    ("phone", r"(?<![\w.:-])0\d{1,4}(?: \d{2,8}){1,4}(?![\w:-])", _is_phone),
    ("phone", r"(?i)\b(?:phone|mobile|tel|call me)\b[a-z :.]{1,15}(?P<it>\d{9,15})\b", bool),
    (
        "address",
        r"\b\d{1,5}[A-Z]? (?:[A-Z][a-z]+ ){1,3}(?:Street|St|Avenue|Ave|Road|Rd|Drive|Lane|Boulevard|Blvd)\b",
        bool,
    ),
)
_PATTERNS = [(kind, re.compile(pattern, re.ASCII), is_one) for kind, pattern, is_one in _KINDS]
"""In ASCII, so that a word also ends where a script without spaces begins."""


def mask(text: str, counts: Counter[str], only: str | None = None) -> str:
    """The text with `[email]` and so on in their places. Each is added to `counts`. `only` names one kind."""

    def stand_in(kind: str, is_one: Callable[[str], bool], found: re.Match[str]) -> str:
        start, end = found.span(found.re.groupindex.get("it", 0))
        if not is_one(found.string[start:end]):
            return found[0]
        counts[kind] += 1
        return f"{found.string[found.start() : start]}[{kind}]{found.string[end : found.end()]}"

    text = secrets.scrub(text)
    for kind, pattern, is_one in _PATTERNS:
        if only in (None, kind):
            text = pattern.sub(partial(stand_in, kind, is_one), text)
    return text
