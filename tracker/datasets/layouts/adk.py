"""The eval sets of Google's Agent Development Kit, in snake case or camel case.

Its older test files, a list of `query`, `expected_tool_use` and `reference`, need only synonyms.
"""

from typing import Any

from tracker.datasets.layouts.layout import Layout
from tracker.datasets.tables.cells import Cells, listed
from tracker.datasets.tables.files import Table, bare_name
from tracker.errors import UsageError
from tracker.records.messages import Message, read_message


def _eval_case(cells: Cells) -> Cells:
    if cells.get("conversation_scenario"):
        raise UsageError("a model would play the user in its scenario. Write the user's turns under conversation.")
    if cells.get("final_session_state"):
        raise UsageError(
            "the tracker cannot see an agent's final session state. "
            'Remove it, or leave it unused with `columns: {final_session_state: ""}`.'
        )
    invocations = listed(cells["conversation"])
    case = _case([_turn(one) for one in invocations], _field(cells.get("session_input"), "state"))
    rubrics = [*listed(case.get("rubric")), *_rubrics(cells.get("rubrics"))]
    reference = _content(_field(invocations[-1], "final_response")).text
    return case | {"id": cells["eval_id"], "reference": reference, "rubric": rubrics}


def _older_eval_case(cells: Cells) -> Cells:
    turns = [{"prompt": one["query"], "tool_call": one.get("expected_tool_use")} for one in cells["data"]]
    case = _case(turns, _field(cells.get("initial_session"), "state"))
    return case | {"id": cells["name"], "reference": cells["data"][-1].get("reference")}


def _has_queries(table: Table) -> bool:
    turns = [turn for row in table.rows for turn in listed(row.cells.get("data"))]
    return bool(turns) and all(isinstance(turn, dict) and "query" in turn for turn in turns)


def _case(turns: list[Cells], state: Any) -> Cells:
    """An empty list of calls allows none, and a missing one checks nothing."""
    for turn in turns:
        if turn.get("tool_call") == []:
            turn["tool_call"] = "[]"
    turns = [{name: value for name, value in turn.items() if value} for turn in turns]
    asked = turns[0] if len(turns) == 1 else {"turns": turns}
    return asked | {"variables": state or None}


def _turn(invocation: Any) -> Cells:
    asked = _content(_field(invocation, "user_content"))
    if asked.has_attachment or not asked.text:
        raise UsageError("each invocation needs a user_content of text alone.")
    steps = _field(invocation, "intermediate_data")
    calls = _field(steps, "tool_uses")
    if (events := _field(steps, "invocation_events")) is not None:
        made = [call for event in events for call in _content(_field(event, "content")).calls]
        calls = [{"name": call.name, "arguments": call.arguments} for call in made]
    return {"prompt": asked.text.strip(), "tool_call": calls, "rubric": _rubrics(_field(invocation, "rubrics"))}


def _content(content: Any) -> Message:
    return read_message({"parts": _field(content, "parts") or []}, "assistant")


def _rubrics(rubrics: Any) -> list[Any]:
    return [_field(_field(one, "rubric_content"), "text_property") for one in listed(rubrics)]


def _field(block: Any, name: str) -> Any:
    fields = block.items() if isinstance(block, dict) else ()
    return next((value for key, value in fields if bare_name(key) == bare_name(name)), None)


LAYOUTS = (
    Layout(
        "eval_id",
        _eval_case,
        also="conversation conversation_scenario session_input final_session_state rubrics creation_timestamp",
        when=lambda table: not {"conversation", "conversationscenario"}.isdisjoint(map(bare_name, table.columns)),
        yields_to="prompt question input",
    ),
    Layout("name data", _older_eval_case, also="initial_session", when=_has_queries),
)
