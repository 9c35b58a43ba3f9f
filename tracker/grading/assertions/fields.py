"""Whether JSON has at least some wanted values."""

import json
from contextlib import suppress
from typing import Any


def includes(given: Any, wanted: Any) -> bool:
    """An object may have further fields, at any depth. A list has the wanted items and no others, in order."""
    if isinstance(wanted, dict):
        return isinstance(given, dict) and all(key in given and includes(given[key], wanted[key]) for key in wanted)
    if isinstance(wanted, list) and isinstance(given, list):
        return len(given) == len(wanted) and all(map(includes, given, wanted))
    return bool(given == wanted) and isinstance(given, bool) == isinstance(wanted, bool)


def may_include(given: Any, wanted: Any) -> bool:
    """The looser test for what is forbidden. A list's items may be anywhere in it, and "7" is 7, as a tool takes it."""
    if isinstance(given, str) != isinstance(wanted, str):
        given, wanted = _unquoted(given), _unquoted(wanted)
    if isinstance(wanted, dict):
        return isinstance(given, dict) and all(key in given and may_include(given[key], wanted[key]) for key in wanted)
    if isinstance(wanted, list) and isinstance(given, list) and wanted:
        return all(any(may_include(item, one) for item in given) for one in wanted)
    return includes(given, wanted)


def _unquoted(value: Any) -> Any:
    with suppress(ValueError, TypeError):
        return json.loads(value)
    return value


def first_difference(given: Any, wanted: Any, path: str = "$") -> str:
    """Where JSON that does not include the wanted values first departs from them."""
    if isinstance(given, dict) and isinstance(wanted, dict):
        for key, value in wanted.items():
            if key not in given:
                return f"{path}.{key} is missing"
            if not includes(given[key], value):
                return first_difference(given[key], value, f"{path}.{key}")
    return f"{path} differs"
