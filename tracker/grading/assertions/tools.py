"""Checks of the tools that a reply called."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from tracker.grading.assertions.fields import includes, may_include
from tracker.grading.grades import Outcome
from tracker.records import ToolCall

Wanted = dict[str, Any]
"""A call as an assertion gives it: its `name`, and some of its `arguments`."""

_UNREADABLE = "its arguments are not a JSON object"


def has_required_call(calls: Sequence[ToolCall], wanted: Wanted, earlier: Sequence[Wanted]) -> Outcome:
    """A call serves one assertion, so this one needs a call that the `earlier` ones can do without."""
    calls = [call for call in calls if call.name == wanted["name"]]
    if not calls:
        return Outcome(False, "it was not called")
    fits = [_fits(call, wanted) for call in calls]
    if not any(fits):
        return Outcome(False, _UNREADABLE if fits[-1] is None else "its arguments differ")
    rivals = [[_fits(call, one) for call in calls] for one in earlier if one["name"] == wanted["name"]]
    if rivals and _most_served([*rivals, fits]) == _most_served(rivals):
        return Outcome(False, "it was called fewer times than it is listed")
    return Outcome(True)


def has_forbidden_call(calls: Sequence[ToolCall], wanted: Wanted) -> Outcome:
    """A call whose arguments cannot be read may be the forbidden one."""
    fits = [_fits(call, wanted, may_include) for call in calls if call.name == wanted["name"]]
    if any(fits):
        return Outcome(True)
    if None in fits:
        return Outcome(True, _UNREADABLE)
    return Outcome(False, "its arguments differ" if fits else "it was not called")


def calls_in_order(calls: Sequence[ToolCall], names: list[str]) -> Outcome:
    """Other calls may come between. A call that comes too early is not undone by making it again."""
    called = [call.name for call in calls if call.name in names]
    remaining = iter(called)
    holds = all(name in remaining for name in names) and [*dict.fromkeys(called)] == [*dict.fromkeys(names)]
    return Outcome(holds, f"it called {', '.join(called[:8]) or 'none of them'}")


def calls_only(calls: Sequence[ToolCall], names: list[str]) -> Outcome:
    others = list(dict.fromkeys(call.name for call in calls if call.name not in names))
    return Outcome(not others, f"it called {', '.join(others[:8])}" if others else "")


def _fits(call: ToolCall, wanted: Wanted, matches: Callable[[Any, Any], bool] = includes) -> bool | None:
    """None if the call's arguments are not JSON, or are a bare value where some are wanted by name."""
    try:
        given = json.loads(call.arguments or "{}")
        if not wanted.get("arguments"):
            return True
        return matches(given, wanted["arguments"]) if isinstance(given, dict) else None
    except (ValueError, RecursionError):
        return None


def _most_served(fits: list[list[bool | None]]) -> int:
    """How many assertions, one to a row, can each have a call of their own."""
    import numpy as np
    from scipy.optimize import linear_sum_assignment

    table = np.array(fits, dtype=bool)
    return int(table[linear_sum_assignment(table, maximize=True)].sum())
