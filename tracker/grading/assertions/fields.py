"""Whether JSON has at least some wanted values."""

from typing import Any


def includes(given: Any, wanted: Any, *, any_item: bool = False) -> bool:
    """An object may have further fields, at any depth.

    A list has the wanted items and no others, in order. With `any_item` it only has each of them somewhere.
    """
    if isinstance(wanted, dict):
        return isinstance(given, dict) and all(
            key in given and includes(given[key], value, any_item=any_item) for key, value in wanted.items()
        )
    if isinstance(wanted, list) and isinstance(given, list):
        if any_item and wanted:
            return all(any(includes(item, one, any_item=True) for item in given) for one in wanted)
        return len(given) == len(wanted) and all(map(includes, given, wanted))
    return bool(given == wanted) and isinstance(given, bool) == isinstance(wanted, bool)


def first_difference(given: Any, wanted: Any, path: str = "$") -> str:
    """Where JSON that does not include the wanted values first departs from them."""
    if isinstance(given, dict) and isinstance(wanted, dict):
        for key, value in wanted.items():
            if key not in given:
                return f"{path}.{key} is missing"
            if not includes(given[key], value):
                return first_difference(given[key], value, f"{path}.{key}")
    return f"{path} differs"
