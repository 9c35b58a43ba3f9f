"""Drafts the assertion that would have caught a bad reply's tool calls, for a person to confirm."""

import re
from collections.abc import Sequence
from typing import Any

from tracker.scaffold.traffic.logs import Exchange
from tracker.words import shorten

_ONLY_READS = re.compile(r"(?i:get|list|find|search|look_?up|fetch|read|retrieve|think|calculate)(?![a-z])")


def usual_tools(exchanges: Sequence[Exchange]) -> set[str]:
    """Those that were called where nothing went wrong."""
    return {call.name for one in exchanges if not one.trouble for call in one.calls}


def draft(exchange: Exchange, usual: set[str]) -> dict[str, Any]:
    """Forbids the tools that act and that no good reply calls, or else the last that acts.

    One that only reads is forbidden if no other was called, and no good reply calls it. The results let a model get
    as far as that call again.
    """
    names = [call.name for call in exchange.calls] if exchange.trouble else []
    acting = [name for name in names if not _ONLY_READS.match(name)]
    suspects = acting or [name for name in names if name not in usual]
    if not suspects:
        return {}
    unusual = [name for name in dict.fromkeys(suspects) if usual and name not in usual]
    results = {result.name: result.text for result in exchange.results if result.name in names}
    return {"not_tool_call": unusual or suspects[-1:], "tool_results": results}


def described_calls(calls: Sequence[tuple[str, str]]) -> str:
    """Each is a name and its arguments."""
    return "it called " + ", ".join(f"{name}({shorten(arguments, 300)})" for name, arguments in calls)
