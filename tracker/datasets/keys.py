"""Keeps the environment's keys and passwords out of cases, which are stored and reported as they are written."""

from collections.abc import Iterator
from typing import Any

from tracker import secrets
from tracker.datasets.columns.conversations import GOAL
from tracker.datasets.standardising import CASE_COLUMNS
from tracker.datasets.tables.files import Row, Table

_STORED = [name for name in (*CASE_COLUMNS, GOAL) if name not in ("critical", "must_pass")]
_ASKED = ("id", "category", "group", "prompt", "messages", "variables", "context", "turns", "tool_results")


def refuse_keys(table: Table) -> None:
    """A case cannot be put to a model, or held against a reply, with a part of it hidden."""
    for row in _rows_with_keys(table):
        column, key = next((name, key) for name in _STORED if (key := secrets.key_in(_text(row.cells.get(name)))))
        raise table.error(
            row,
            f"its {column} holds the value of {key}, which would be stored and reported. Write a made-up one. "
            "To forbid a key in replies, describe it by a pattern in not_regex.",
        )


def hide_keys_in_prompts(table: Table) -> None:
    """For recorded replies, whose prompts are not sent again."""
    for row in _rows_with_keys(table):
        row.cells.update(
            {name: secrets.map_text(row.cells[name], secrets.scrub) for name in _ASKED if name in row.cells}
        )


def _rows_with_keys(table: Table) -> Iterator[Row]:
    texts = [_text([row.cells[name] for name in _STORED if name in row.cells]) for row in table.rows]
    if secrets.key_in("\n".join(texts)):  # One search is much quicker than one for each row.
        yield from (row for row, text in zip(table.rows, texts, strict=True) if secrets.key_in(text))


def _text(cell: Any) -> str:
    if isinstance(cell, dict):
        return _text([*cell.values()])
    return "\n".join(map(_text, cell)) if isinstance(cell, list | tuple) else str(cell)
