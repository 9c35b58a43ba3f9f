"""The data sets of openai/evals, DeepEval, Ragas, MLflow and Langfuse, and Alpaca's, whose layout teams use too."""

from typing import Any

from tracker.datasets.layouts.layout import Layout, joined
from tracker.datasets.tables.cells import Cells, items, listed, literal, prose
from tracker.records.messages import read_call, role_of


def _openai_evals(cells: Cells) -> Cells:
    turns = literal(cells.get("input"))
    is_chat = isinstance(turns, list) and all(isinstance(turn, dict) and "role" in turn for turn in turns)
    return {"prompt": turns if is_chat else cells.get("input")}


def _tools(column: str, ours: str) -> Layout:
    """DeepEval's CSV may have only names."""

    def call(written: Any) -> Any:
        if isinstance(written, str):
            return written
        call = read_call(written)
        return {"name": call.name, "arguments": call.arguments}

    def convert(cells: Cells) -> Cells:
        calls = literal(cells.get(column))
        return {ours: [*map(call, items(calls, column, "|;,") if isinstance(calls, str) else listed(calls))]}

    return Layout(column, convert, yields_to=column)


def _mlflow(cells: Cells) -> Cells:
    """MLflow's judges check each expected fact and each guideline. So does ours, as a rubric."""
    facts, rules = (literal(cells.get(name)) for name in ("expected_facts", "guidelines"))
    rules = [rule for some in rules.values() for rule in listed(some)] if isinstance(rules, dict) else listed(rules)
    return {"rubric": [f"The reply states this: {prose(fact)}" for fact in listed(facts)] + rules}


def _ragas_rubrics(cells: Cells) -> Cells:
    """Of a scale, the reply should meet the top."""
    if not isinstance(rubrics := literal(cells.get("rubrics")), dict):
        return {"rubric": rubrics}
    if rubrics and all(name.startswith("score") for name in rubrics):
        return {"rubric": rubrics[max(rubrics, key=lambda name: (len(name), name))]}
    return {"rubric": [f"{name}: {prose(rubric)}" for name, rubric in rubrics.items()]}


def _ragas(cells: Cells) -> Cells:
    """A conversation ends at the user's last turn. What follows is the reply."""
    turns = literal(cells.get("user_input"))
    if not isinstance(turns, list) or not all(isinstance(turn, dict) for turn in turns):
        return {"prompt": cells.get("user_input")}
    last = max((n for n, turn in enumerate(turns) if role_of(turn) == "user"), default=-1)
    return {"prompt": turns[: last + 1]}


def _langfuse(cells: Cells) -> Cells | list[Cells]:
    return [] if str(cells.get("status")).upper() == "ARCHIVED" else {}


LAYOUTS = (
    Layout(
        "instruction input output",
        lambda c: joined("instruction", "input")(c) | {"reference": c.get("output")},
        yields_to="instruction output response",
    ),
    Layout("input ideal", _openai_evals, leaves="ideal", yields_to="prompt question messages"),
    _tools("expected_tools", "tool_call"),
    _tools("reference_tool_calls", "tool_call"),
    _tools("tools_called", "tool_calls"),
    Layout("user_input", _ragas, yields_to="prompt question input messages user_input"),
    Layout("rubrics", _ragas_rubrics, yields_to="rubrics rubric"),
    Layout("expected_facts", _mlflow, also="guidelines", yields_to="expected_facts guidelines rubric"),
    Layout("guidelines", _mlflow, yields_to="guidelines rubric"),
    Layout("status dataset_id", _langfuse, leaves="dataset_id"),
    Layout("status dataset_name", _langfuse, leaves="dataset_name"),
    Layout("status expected_output source_trace_id", _langfuse, leaves="expected_output source_trace_id"),
)
