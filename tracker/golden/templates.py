"""Builds prompts from a suite's template, by substitution alone."""

import re
from typing import Any

from tracker import files, secrets
from tracker.config import suggest
from tracker.errors import UsageError
from tracker.golden.cells import Cells, block, prose
from tracker.golden.tables import Row, Table, column_name

_SLOT = re.compile(r"\{\{\s*(\w[\w -]*?)\s*\}\}")
_JINJA = re.compile(r"\{%|\{\{\s*\w")
_CHAT = re.compile(r'\s*\[\s*\{\s*"(?:role|content)"')


def slots(template: str) -> list[str]:
    return [column_name(name) for name in _SLOT.findall(template)]


def apply_template(table: Table, template: str) -> Table:
    """A template that is a JSON list of chat messages gives a conversation."""
    where = f"The template for {table.source}"
    if _JINJA.search(_SLOT.sub("", template)):
        raise UsageError(f"{where} has a filter, a condition or a loop. Only {{{{column}}}} is filled in.")
    if not slots(template):
        raise UsageError(f"{where} names no column. Write one as {{{{column}}}}.")
    shape = files.parse_json(template, where) if _CHAT.match(template) else template.strip()
    rows = []
    for row in table.rows:
        with table.reading(row):
            rows.append(Row(row.place, row.cells | {"prompt": _fill(shape, table.columns, row.cells)}))
    return Table(table.source, list(dict.fromkeys([*table.columns, "prompt"])), rows)


def fill_known(tree: Any, variables: dict[str, str]) -> Any:
    """Fill the slots that name a variable, and leave any other as it is written."""
    values = {column_name(name): value for name, value in variables.items()}

    def fill(text: str) -> str:
        return _SLOT.sub(lambda slot: values.get(column_name(slot[1]), slot[0]), text) if "{{" in text else text

    return secrets.map_text(tree, fill)


def _fill(shape: Any, columns: list[str], cells: Cells) -> Any:
    given = block(cells.get("variables"), "variables")
    variables = {column_name(name): value for name, value in given.items()} if isinstance(given, dict) else {}
    values = dict.fromkeys(columns) | cells | variables

    def value_of(slot: re.Match[str]) -> str:
        name = column_name(slot[1])
        if name not in values:
            raise UsageError(f"the template has {slot[0]}, which is no column or variable. {suggest(name, values)}")
        if "vars" in cells and isinstance(variables.get(name), list):
            raise UsageError(f"{name} is a list, of which promptfoo makes several tests. Write a test for each.")
        return prose(values[name])

    return secrets.map_text(shape, lambda text: _SLOT.sub(value_of, text))
