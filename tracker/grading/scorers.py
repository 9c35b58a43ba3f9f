"""A team's Python function as an assertion."""

import asyncio
from dataclasses import asdict
from typing import Any

from tracker.grading.assertions import Outcome
from tracker.models import Reply
from tracker.records import Case
from tracker.secrets import scrub, scrub_error
from tracker.workers.functions import Function

_TIMEOUT = 120


async def score(function: Function, case: Case, reply: Reply) -> Outcome:
    """The function takes the reply's text, and `case` and `tool_calls` if it names them."""
    offered = {"case": case.model_dump(mode="json"), "tool_calls": [asdict(call) for call in reply.tool_calls]}
    wanted = list(await function.parameters())[1:]
    try:
        async with asyncio.timeout(_TIMEOUT):
            answer = await function.call(reply.text, **{name: offered[name] for name in offered if name in wanted})
    except TimeoutError:
        return Outcome(None, f"it gave no result within {_TIMEOUT} s")
    return (
        Outcome(None, scrub_error(f"{answer['error']}: {answer['message']}")[:200])
        if "error" in answer
        else _read(answer["result"])
    )


def _read(result: Any) -> Outcome:
    reason = ""
    if isinstance(result, dict) and "pass" in result:
        result, reason = result["pass"], result.get("reason", "")
    elif isinstance(result, list) and len(result) == 2 and not isinstance(result[1], bool):  # Not two verdicts.
        result, reason = result
    if result not in (True, False):
        return Outcome(None, "it should return True or False, with a reason if you like")
    return Outcome(bool(result), scrub(str(reason))[:200])
