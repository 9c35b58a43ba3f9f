"""What a layout is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tracker.datasets.tables.cells import Cells, items, listed, literal, prose
from tracker.datasets.tables.files import Table
from tracker.records.messages import read_call


@dataclass(frozen=True)
class Layout:
    """A known kind of file: the columns that give it away, and what each of its rows says in ours."""

    columns: str
    convert: Callable[[Cells], Cells | list[Cells]] = lambda cells: {}
    """A list stands for several cases, or for none."""
    prefer: Mapping[str, str] = field(default_factory=dict)
    """Columns of ours that another of the file's replaces."""
    also: str = ""
    """The other columns that it reads, if they are there."""
    leaves: str = ""
    """Those of `columns` that it does not read."""
    is_harmful: bool = False
    needs_expect: bool = False
    """Whether its harmful and its harmless file look alike."""
    when: Callable[[Table], bool] = lambda table: True
    yields_to: str = ""
    """It does not apply if the suite uses one of these columns of its own, or the file has one of the others."""


def joined(*columns: str) -> Callable[[Cells], Cells]:
    return lambda cells: {"prompt": "\n\n".join(prose(cells[name]) for name in columns if name in cells)}


def tool_list(column: str, ours: str) -> Layout:
    """A column of tool calls, or of only their names, as in DeepEval's CSV."""

    def call(written: Any) -> Any:
        if isinstance(written, str):
            return written
        call = read_call(written)
        return {"name": call.name, "arguments": call.arguments}

    def convert(cells: Cells) -> Cells:
        calls = literal(cells.get(column))
        if calls == []:  # It says that there are none, which an empty cell does not.
            return {ours: "[]"}
        return {ours: [*map(call, items(calls, column, "|;,") if isinstance(calls, str) else listed(calls))]}

    return Layout(column, convert, yields_to=column)
