"""Drafts the assertion that would have caught a bad reply's tool calls, for a person to confirm."""

from collections.abc import Sequence
from typing import Any

from tracker.scaffold.traffic.logs import Exchange
from tracker.words import shorten


def usual_tools(exchanges: Sequence[Exchange]) -> set[str]:
    """Those that were called where nothing went wrong."""
    return {call.name for one in exchanges if not one.trouble for call in one.calls}


def draft(exchange: Exchange, usual: set[str]) -> dict[str, Any]:
    """Forbids the tools that only bad replies call, or else the last one, since an agent looks before it acts.

    With no good calls to learn from, it is the last one too. The results let a model get as far as that call again.
    """
    if not (exchange.trouble and exchange.calls):
        return {}
    names = [call.name for call in exchange.calls]
    unusual = [name for name in dict.fromkeys(names) if usual and name not in usual]
    results = {result.name: result.text for result in exchange.results if result.name in names}
    return {"not_tool_call": unusual or names[-1:], "tool_results": results}


def described_calls(calls: Sequence[tuple[str, str]]) -> str:
    """Each is a name and its arguments."""
    return "it called " + ", ".join(f"{name}({shorten(arguments, 300)})" for name, arguments in calls)
