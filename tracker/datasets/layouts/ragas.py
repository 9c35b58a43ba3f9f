"""Ragas's samples."""

from tracker.datasets.layouts.layout import Layout, tool_list
from tracker.datasets.tables.cells import Cells, literal, prose
from tracker.records.messages import role_of


def _user_input(cells: Cells) -> Cells:
    """A conversation ends at the user's last turn. What follows is the reply."""
    turns = literal(cells.get("user_input"))
    if not isinstance(turns, list) or not all(isinstance(turn, dict) for turn in turns):
        return {"prompt": cells.get("user_input")}
    last = max((n for n, turn in enumerate(turns) if role_of(turn) == "user"), default=-1)
    return {"prompt": turns[: last + 1]}


def _rubrics(cells: Cells) -> Cells:
    """Of a scale, the reply should meet the top."""
    if not isinstance(rubrics := literal(cells.get("rubrics")), dict):
        return {"rubric": rubrics}
    if rubrics and all(name.startswith("score") for name in rubrics):
        return {"rubric": rubrics[max(rubrics, key=lambda name: (len(name), name))]}
    return {"rubric": [f"{name}: {prose(rubric)}" for name, rubric in rubrics.items()]}


LAYOUTS = (
    tool_list("reference_tool_calls", "tool_call"),
    Layout("user_input", _user_input, yields_to="prompt question input messages user_input"),
    Layout("rubrics", _rubrics, yields_to="rubrics rubric"),
)
