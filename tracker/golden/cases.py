"""Makes cases of a table's rows."""

from typing import Any

from tracker.golden.layouts import NO, YES
from tracker.golden.tables import Row, Table
from tracker.records import Case, digest

_TEXT = ("id", "category", "prompt", "expect", "truth", "false_answer", "group")


def complete(table: Table) -> Table:
    """The table with its defaults filled in, ready for its expectations."""
    rows = []
    for row in table.rows:
        cells = row.cells | {name: text(table, row, name) for name in _TEXT if name in row.cells}
        cells.setdefault("id", digest(cells.get("prompt", row.place))[:12])
        cells |= {name: " ".join(cells.get(name, "general").split()) for name in ("id", "category")}
        if "expect" in cells:
            cells["expect"] = cells["expect"].lower()
        elif not cells.keys() & {"truth", "false_answer"}:
            cells["expect"] = "answer"
        rows.append(Row(row.place, cells))
    return Table(table.source, table.columns, rows)


def make_case(table: Table, row: Row, suite: str) -> Case:
    """Call this on a completed row that has met its expectations."""
    fields: dict[str, Any] = {name: row.cells[name] for name in _TEXT if name in row.cells}
    if "truth" in fields:
        fields.pop("expect", None)
    fields |= {name: items(row.cells[name]) for name in ("aliases", "false_aliases") if name in row.cells}
    fields |= {name: flag(table, row, name) for name in ("critical", "must_pass") if name in row.cells}
    return Case(suite=suite, **fields)


def text(table: Table, row: Row, column: str) -> str:
    value = row.cells.get(column, "")
    if not isinstance(value, str | bool):
        raise table.error(row, f"{column} should be text, not a list or a block. Put quotes around it.")
    return str(value).encode(errors="replace").decode()


def flag(table: Table, row: Row, column: str) -> bool:
    value = text(table, row, column).lower()
    if value not in YES | NO:
        raise table.error(row, f"{column} is {value[:40]!r}. Write true or false.")
    return value in YES


def items(value: Any) -> tuple[str, ...]:
    """A list, or text with `|` or `;` between its items."""
    if not isinstance(value, list):
        value = str(value).split("|" if "|" in str(value) else ";")
    return tuple(filter(None, (str(item).strip() for item in value)))
