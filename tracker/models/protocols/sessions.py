"""The id that a team's own endpoint gives a conversation, and wants back with the next turn."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tracker.templates import placeholders

ID_FIELD = re.compile(r"(?i)(conversation|session|thread|chat|context)[_-]?id|session|conversation")


def issued_in(envelopes: Sequence[Any]) -> dict[str, Any]:
    """`envelopes` are the objects on the way to the reply's text."""
    fields = (item for one in envelopes if isinstance(one, dict) for item in one.items())
    return {key: value for key, value in fields if value and type(value) in (str, int) and ID_FIELD.fullmatch(key)}


def with_issued(body: dict[str, Any], template: Mapping[str, Any], issued: Mapping[str, Any]) -> dict[str, Any]:
    """Each id takes the place of `{{session}}`, or of a blank, in a field of the same name."""
    changed = dict(body)
    for key, written in template.items():
        if isinstance(written, dict):
            changed[key] = with_issued(body[key], written, issued)
        elif key in issued and _is_for_an_id(written):
            changed[key] = issued[key]
    return changed


def id_fields(template: Mapping[str, Any]) -> Iterator[str]:
    """The fields of a request that an issued id can fill."""
    for key, written in template.items():
        if isinstance(written, dict):
            yield from id_fields(written)
        elif _is_for_an_id(written):
            yield key


def _is_for_an_id(written: Any) -> bool:
    return written in (None, "") or (isinstance(written, str) and placeholders(written.lower()) == ["session"])
