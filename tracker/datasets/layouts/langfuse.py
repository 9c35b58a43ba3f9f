"""Langfuse's exports."""

from contextlib import suppress
from typing import Any

from tracker import files
from tracker.datasets.layouts.layout import Layout
from tracker.datasets.tables.cells import Cells, literal
from tracker.datasets.tables.files import Table, bare_name
from tracker.errors import UsageError
from tracker.records.messages import role_of

_JSON_COLUMNS = ("input", "output", "expectedoutput")
_OWN_COLUMNS = {"sourcetraceid", "sourceobservationid", "datasetid", "datasetname", "bookmarked", "htmlpath"}


def with_json_opened(table: Table) -> Table:
    """Its CSV holds JSON where its other exports hold values. In any table, an `input` may be a chat or a call."""
    if "input" not in table.columns:
        return table
    names = set(map(bare_name, table.columns))
    # Langfuse writes camel case, which leaves no mark between the words of a column's name.
    is_langfuse = bool(names & _OWN_COLUMNS or {"expectedoutput", "sessionid", "traceid"}.intersection(table.columns))
    columns = [name for name in table.columns if bare_name(name) in _JSON_COLUMNS] if is_langfuse else []

    def opened(cells: Cells) -> Cells:
        cells = cells | {name: _decoded(cells[name]) for name in columns if name in cells}
        if _is_chat(given := literal(cells.get("input"))) or _is_call(given):
            cells["input"] = _arguments(given) if _is_call(given) else given
        return {name: value for name, value in cells.items() if value not in (None, "")}

    return table.converted(opened)


def _decoded(cell: Any) -> Any:
    if isinstance(cell, str) and (cell == "null" or cell.startswith(('"', "{", "["))):
        with suppress(UsageError):
            return literal(files.parse_json(cell, ""))
    return cell


def _is_chat(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all("role" in one and role_of(one) for one in map(_block, value))


def _block(value: Any) -> Cells:
    return value if isinstance(value, dict) else {}


def _is_call(value: Any) -> bool:
    """`@observe` records a function's arguments so."""
    return isinstance(value, dict) and value.keys() == {"args", "kwargs"}


def _arguments(call: Cells) -> Any:
    """By their names. The first text or chat that has no name is the input."""
    named, unnamed = _block(call["kwargs"]), call["args"] if isinstance(call["args"], list) else []
    first = next((one for one in unnamed if isinstance(one, str) or _is_chat(one)), None)
    if first is None:
        return next((one | named for one in unnamed if isinstance(one, dict)), named)
    return {"messages" if _is_chat(first) else "prompt": first} | named


def _unless_archived(cells: Cells) -> Cells | list[Cells]:
    return [] if str(cells.get("status")).upper() == "ARCHIVED" else {}


LAYOUTS = (
    Layout("status dataset_id", _unless_archived, leaves="dataset_id"),
    Layout("status dataset_name", _unless_archived, leaves="dataset_name"),
    Layout("status expected_output source_trace_id", _unless_archived, leaves="expected_output source_trace_id"),
)
