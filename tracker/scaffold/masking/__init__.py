"""Replaces the personal details and credentials that their form, or the words before them, give away."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial

from tracker import secrets
from tracker.scaffold.masking import credentials
from tracker.scaffold.masking.spans import Span, spans_of
from tracker.secrets.escapes import original_positions, unescape

Finder = Callable[[str], Iterable[Span]]

LIMITS = (
    "Masking goes by form and by the words before a value. Names, user ids, dates and some addresses in free text "
    "stay, so read the cases before you commit them."
)

_FIELDS = {
    "name": r"(?:first|last|full|given|family|customer|sur)_?name",
    "birthday": r"dob|date_?of_?birth|birth_?(?:date|day)",
    "address": r"(?:street_?)?address_?\d?|street|zip(?:_?code)?|post(?:al)?_?code",
    "phone": r"(?:tele)?phone(?:_?number)?|mobile",
    "password": r"password|secret|api_?key|(?:access_?)?token",
}
"""Those of JSON, or of a dict as Python prints it."""
_FIELD = r"""(?i)(["'])(?:{})\1:\s*(["'])(?P<it>(?:(?!\2)[^\\]|\\.)+)\2"""
_BARE_VALUE = re.compile(r'(?<=": )\[\w+\](?=[,}\n])|(?<=":)\[\w+\](?=[,}\n])')


def mask(text: str, counts: Counter[str]) -> str:
    """The text with `[email]` and so on in their places. Each is added to `counts`."""
    return _masked(text, _finders(), counts)


def mask_known_keys(text: str) -> str:
    """Only keys whose form leaves no doubt, so that code and prompts otherwise stay as they are."""
    return _masked(text, [("secret", credentials.known_keys)], Counter())


@cache
def _finders() -> list[tuple[str, Finder]]:
    """The surest come first."""
    from tracker.scaffold.masking import addresses, numbers  # They take a tenth of a second to load.

    fields: Mapping[str, Finder] = {
        kind: partial(spans_of, re.compile(_FIELD.format(names))) for kind, names in _FIELDS.items()
    }
    return [
        *fields.items(),
        ("secret", credentials.known_keys),
        ("password", credentials.passwords),
        ("secret", credentials.named_keys),
        ("email", addresses.emails),
        ("iban", numbers.ibans),
        ("secret", credentials.random_tokens),
        ("card", numbers.cards),
        ("ssn", numbers.social_security_numbers),
        ("ip", numbers.ip_addresses),
        ("phone", numbers.phones),
        ("address", addresses.streets),
    ]


def _masked(text: str, finders: Iterable[tuple[str, Finder]], counts: Counter[str]) -> str:
    text = secrets.scrub(text)
    plain = re.sub(r"\\[nrt]", "\n\n", unescape(text))  # JSON's line break becomes one of the same length.
    is_taken, found = bytearray(len(plain)), []
    for kind, find in finders:
        for start, end in find(plain):
            if not any(is_taken[start:end]):
                is_taken[start:end] = b"\1" * (end - start)
                found.append((start, end, kind))
    position, parts, done = original_positions(text), [], 0
    for start, end, kind in sorted(found):
        counts[kind] += 1
        parts += [text[done : position(start)], f"[{kind}]"]
        done = position(end)
    masked = "".join(parts) + text[done:]
    return _BARE_VALUE.sub(r'"\g<0>"', masked) if found else masked  # JSON stays JSON where a number stood.
