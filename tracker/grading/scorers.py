"""A team's Python function, as an assertion or as a score, and MLflow's scorers. Each has a process of its own."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from dataclasses import asdict
from typing import Any

from tracker.config import ScoreConfig
from tracker.errors import UsageError
from tracker.grading.grades import Outcome, Rating
from tracker.models import Budget, Reply
from tracker.models.calls import current_calls
from tracker.records import Case
from tracker.secrets import scrub, scrub_error
from tracker.workers.functions import Function

MLFLOW_ADAPTER = "tracker.store.scorer_steps:step"
VERSION = "scorers/2"
TOOL_METRICS = (":ToolCorrectness", ":ToolCallAccuracy", ":ToolCallF1")
"""DeepEval's and Ragas's, which mean nothing for a case that expects no tool."""
_TIMEOUT = 120
_UNKNOWN_CALLS = 10**6
"""So that under a budget a scorer's first reply goes alone, and shows how many calls one takes."""


class _Failed(Exception):
    pass


async def check(function: Function, case: Case, reply: Reply) -> Outcome:
    try:
        result, reason = _with_reason(await _call_with_reply(function, case, reply), "pass")
    except _Failed as error:
        return Outcome(None, str(error))
    if result not in (True, False):
        return Outcome(None, "it should return True or False, with a reason if you like")
    return Outcome(bool(result), reason)


async def rate(function: Function, case: Case, reply: Reply) -> Rating:
    return await _rating(_call_with_reply(function, case, reply), "score")


async def open_mlflow_scorer(function: Function, config: ScoreConfig) -> None:
    outcome = await function.call("identify", config.mlflow, config.params)
    if "error" in outcome:
        raise UsageError(scrub_error(outcome["message"] or outcome["error"]))


async def rate_with_mlflow(function: Function, config: ScoreConfig, case: Case, reply: Reply) -> Rating:
    row = row_of(config, case, reply)
    return await _rating(_recall_or_score(function, str(config.mlflow), config.params, row), "value")


def row_of(config: ScoreConfig, case: Case, reply: Reply) -> dict[str, Any]:
    """All that an MLflow scorer may read."""
    return _offered(case, reply) | {
        "messages": [*case.messages, {"role": "user", "content": case.prompt}],
        "variables": case.variables,
        "response": reply.text,
        "expected_tools": expected_tools(case),
        "higher_is_worse": config.higher_is_worse,
    }


def expected_tools(case: Case) -> list[dict[str, Any]]:
    """The calls that its assertions require: those of `tool_order` in that order, then any other `tool_call`."""
    required = [one for one in case.assertions if not one.negate]
    calls = [one.value for one in required if one.type == "tool_call"]
    ordered = []
    for name in (name for one in required if one.type == "tool_order" for name in one.value):
        position = next((n for n, call in enumerate(calls) if call["name"] == name), None)
        ordered.append({"name": name} if position is None else calls.pop(position))
    return ordered + calls


async def _recall_or_score(function: Function, scorer: str, params: dict[str, Any], row: dict[str, Any]) -> Any:
    """A score goes in the journal, or a command that its budget stopped would pay for it again and never get on."""
    calls, code = current_calls(), await _call(function, "identify", scorer, params)
    slot = calls.slot("judge", [scorer, params, code, row], is_identified=False)
    if kept := calls.recall(slot):
        return json.loads(kept.text)
    async with calls.budget.reserving(lambda: calls.scorer_calls.get(scorer, _UNKNOWN_CALLS)):
        result, made = await _score_within(calls.budget, function, scorer, params, row)
        calls.scorer_calls[scorer] = max(made, calls.scorer_calls.get(scorer, 0))
        if result["value"] is not None and made:
            calls.keep(slot, Reply(text=json.dumps(result)))
        if result["cost"] is not None or (made and result["value"] is not None):  # Like any, a failed call is free.
            calls.budget.pay(result["cost"], f"the scorer {scorer}", takes_price=False)
    return result


async def _score_within(budget: Budget, function: Function, *arguments: Any) -> tuple[dict[str, Any], int]:
    """The scorer's result, and how many calls it made. It waits before each, for ever if the budget is spent."""
    made = 0
    async with _time_limit():
        step = await _call(function, "start", *arguments)
        while "waiting" in step:
            budget.take_call()
            made += 1
            step = await _call(function, "go_on", step["waiting"])
    return step, made


async def _rating(call: Awaitable[Any], key: str) -> Rating:
    try:
        result, reason = _with_reason(await call, key)
    except _Failed as error:
        return Rating(None, str(error))
    if not isinstance(result, int | float) or not abs(result) < sys.float_info.max:
        return Rating(None, reason or "it should return a number, with a reason if you like")
    return Rating(float(result), reason)


def context_of(case: Case, reply: Reply) -> list[str] | None:
    """What the application retrieved, or else what its tools returned and its case gave it."""
    if reply.context is not None:
        return list(reply.context)
    results = [step.text for step in reply.steps if step.kind == "result"]
    return results + ([case.variables["context"]] if "context" in case.variables else []) or None


def _offered(case: Case, reply: Reply) -> dict[str, Any]:
    return {
        "prompt": case.prompt,
        "reference": case.reference or case.truth,
        "context": context_of(case, reply),
        "tool_calls": [asdict(call) for call in reply.tool_calls],
        "steps": [asdict(step) for step in reply.steps],
    }


async def _call_with_reply(function: Function, case: Case, reply: Reply) -> Any:
    """The function takes the reply's text, and whichever of the others it names."""
    offered = _offered(case, reply) | {"case": case.model_dump(mode="json")}
    wanted = list(await function.parameters())[1:]
    return await _call(function, reply.text, **{name: offered[name] for name in offered if name in wanted})


@asynccontextmanager
async def _time_limit() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_TIMEOUT):
            yield
    except TimeoutError:
        raise _Failed(f"it gave no result within {_TIMEOUT} s") from None


async def _call(function: Function, /, *arguments: Any, **keywords: Any) -> Any:
    async with _time_limit():
        answer = await function.call(*arguments, **keywords)
    if "error" in answer:
        raise _Failed(scrub_error(f"{answer['error']}: {answer['message']}")[:200])
    return answer["result"]


def _with_reason(result: Any, key: str) -> tuple[Any, str]:
    reason = ""
    if isinstance(result, dict) and key in result:
        result, reason = result[key], result.get("reason") or ""
    elif isinstance(result, list) and len(result) == 2 and not isinstance(result[1], int | float):  # Not two results.
        result, reason = result
    return result, scrub(str(reason))[:200]
