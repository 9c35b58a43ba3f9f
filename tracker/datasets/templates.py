"""Builds prompts from a suite's template, by substitution alone."""

import re
from typing import Any

from tracker import files
from tracker.config import suggest
from tracker.datasets.cells import Cells, block, prose
from tracker.datasets.tables import Row, Table, column_name
from tracker.errors import UsageError
from tracker.templates import fill, placeholders

_JINJA = re.compile(r"\{%|\{\{\s*\w")
_CHAT = re.compile(r'\s*\[\s*\{\s*"(?:role|content)"')


def slots(template: str) -> list[str]:
    return [column_name(name) for name in placeholders(template) if "." not in name]


def apply_template(table: Table, template: str) -> Table:
    """A template that is a JSON list of chat messages gives a conversation."""
    where = f"The template for {table.source}"
    if _JINJA.search(fill(template, dict.fromkeys(slots(template), ""), column_name)):
        raise UsageError(f"{where} has a filter, a condition or a loop. Only {{{{column}}}} is filled in.")
    if not slots(template):
        raise UsageError(f"{where} names no column. Write one as {{{{column}}}}.")
    shape = files.parse_json(template, where) if _CHAT.match(template) else template.strip()
    rows = []
    for row in table.rows:
        with table.reading(row):
            rows.append(Row(row.place, row.cells | {"prompt": _fill(shape, template, table.columns, row.cells)}))
    return Table(table.source, list(dict.fromkeys([*table.columns, "prompt"])), rows)


def fill_known(tree: Any, variables: dict[str, str]) -> Any:
    """Fill the slots that name a variable, and leave any other as it is written."""
    return fill(tree, {column_name(name): value for name, value in variables.items()}, column_name)


def _fill(shape: Any, template: str, columns: list[str], cells: Cells) -> Any:
    given = block(cells.get("variables"), "variables")
    variables = {column_name(name): value for name, value in given.items()} if isinstance(given, dict) else {}
    values = dict.fromkeys(columns) | cells | variables
    for name in (names := slots(template)):
        if name not in values:
            raise UsageError(
                f"the template has {{{{{name}}}}}, which is no column or variable. {suggest(name, values)}"
            )
        if "vars" in cells and isinstance(variables.get(name), list):
            raise UsageError(f"{name} is a list, of which promptfoo makes several tests. Write a test for each.")
    return fill(shape, {name: prose(values[name]) for name in names}, column_name)
