"""Gives DeepEval's and Ragas's metrics what they need through MLflow's wrappers, and reads their direction."""

import json
from contextlib import suppress
from importlib import import_module
from typing import Any

Row = dict[str, Any]

_OF_TOOLS = ("ToolCorrectness", "ToolCallAccuracy", "ToolCallF1")
_OF_CONTEXT = ("Hallucination", "Faithfulness", "ContextualPrecision", "ContextualRecall", "ContextualRelevancy")
_OF_FAULTS = ("Toxicity", "Bias", "Misuse", "Hallucination")
"""DeepEval 3.9 gives these 1 for the worst reply, and 4.3 for the best."""


def library_of(scorer: Any) -> str | None:
    modules = [kind.__module__ for kind in type(scorer).__mro__]
    return next((name for name in ("deepeval", "ragas") if f"mlflow.genai.scorers.{name}" in modules), None)


def settle(metric: str, row: Row) -> tuple[float | None, str] | None:
    """The value and its reason, where the library would give full marks for nothing, or fail on a plain miss."""
    if metric in _OF_CONTEXT and row.get("context") is None:
        return None, "the reply came with no context; set target.context_path, or add a context column"
    if metric in _OF_TOOLS and not row.get("expected_tools"):
        return None, "the case expects no tool; add a tool_call column"
    if metric in _OF_TOOLS and not row.get("tool_calls"):
        return 0.0, "it called no tool"
    return None


def for_ragas(metric: str, row: Row) -> Row:
    """The wrapper drops a call that has no arguments, and every call of a reply that has no text."""
    if metric not in _OF_TOOLS:
        return row
    calls = [call | {"arguments": arguments_of(call) or {"arguments": "none"}} for call in row["tool_calls"]]
    return row | {"tool_calls": calls, "response": row["response"] or "(no text)"}


def expectations(library: str | None, metric: str, row: Row) -> dict[str, Any] | None:
    """The reference and the expected tools, under the names that the library reads."""
    reference, calls = row.get("reference"), _expected_calls(row)
    found: dict[str, Any]
    if library == "deepeval" and metric == "Hallucination":  # Its context is all the expectations.
        found = {f"passage {number}": text for number, text in enumerate(row["context"], 1)}
    elif library == "deepeval":
        tools = [{"name": call["name"], "input_parameters": call["arguments"]} for call in calls]
        found = {"expected_output": reference, "expected_tool_calls": tools}
    elif library == "ragas" and metric in _OF_TOOLS:
        found = {
            "expected_tool_calls": [one | {"arguments": one["arguments"] or {"arguments": "none"}} for one in calls]
        }
    elif library == "ragas":  # Its reference is all the expectations.
        found = {"expected_output": reference}
    else:
        found = {"expected_response": reference, "expected_output": reference, "expected_tool_calls": calls}
    return {name: value for name, value in found.items() if value} or None


def _expected_calls(row: Row) -> list[dict[str, Any]]:
    """A case names only the arguments that matter, so the others are taken from the call that was made."""
    made, calls = list(row.get("tool_calls") or ()), []
    for expected in row.get("expected_tools") or ():
        wanted = expected.get("arguments") or {}
        alike = [call for call in made if call["name"] == expected["name"] and isinstance(arguments_of(call), dict)]
        matching = [call for call in alike if wanted.items() <= arguments_of(call).items()] or alike
        if matching:
            made.remove(matching[0])
            wanted = arguments_of(matching[0]) | wanted
        calls.append({"name": expected["name"], "arguments": wanted})
    return calls


def arguments_of(call: dict[str, Any]) -> Any:
    with suppress(ValueError, TypeError):
        return json.loads(call["arguments"])
    return call["arguments"]


def pointed(metric: str, value: float, *, higher_is_worse: bool) -> float:
    """DeepEval's score, turned if need be to run the way that the configuration says."""
    if metric not in _OF_FAULTS:
        return value
    kind = getattr(import_module("deepeval.metrics"), f"{metric}Metric")
    full_marks = kind.__new__(kind)  # Its constructor wants a model, which is not needed to ask whether 1 passes.
    full_marks.score, full_marks.threshold = 1.0, 0.5
    return 1 - value if full_marks.is_successful() == higher_is_worse else value
