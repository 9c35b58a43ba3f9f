"""Finds JSON in what a model wrote."""

import json
from collections.abc import Hashable, Iterator
from typing import Any

MAX_TRIES = 200
_LONGEST_VALUE = 2_000


def json_objects(text: str) -> Iterator[dict[str, Any]]:
    """The outermost objects, whether bare, fenced or amid prose."""
    decoder, position = json.JSONDecoder(strict=False), 0
    for _ in range(MAX_TRIES):
        if (position := text.find("{", position)) < 0:
            return
        try:
            found, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError):
            position += 1
        else:
            yield found


def comparable(value: Any) -> Hashable:
    """A form in which equal JSON is equal: the order of keys does not count, and 1 is 1.0 but not true."""
    if isinstance(value, dict):
        return frozenset((key, comparable(item)) for key, item in value.items())
    return ("list", *map(comparable, value)) if isinstance(value, list) else (isinstance(value, bool), value)


def repaired_value(text: str) -> Any:
    """The value at the start of `text`, which is the rest of an object that may be cut off or wrongly quoted."""
    import json_repair

    try:
        found = json_repair.loads('{"value":' + text[:_LONGEST_VALUE])
    except (ValueError, RecursionError):
        return ""
    first = found[0] if isinstance(found, list) and found else found  # Several objects come as a list.
    return first.get("value", "") if isinstance(first, dict) else ""
