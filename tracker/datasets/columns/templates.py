"""Builds prompts from a suite's template, by substitution alone."""

import re
from typing import Any

from tracker import files
from tracker.config import suggest
from tracker.datasets.tables.cells import Cells, block, prose
from tracker.datasets.tables.files import Table, column_name, tidy
from tracker.errors import UsageError
from tracker.secrets import map_text
from tracker.templates import fill, placeholders

_JINJA = re.compile(r"\{%[-\s]*[a-z]+\b[^%]{0,200}%\}|\{\{\s*\w")
_MAX_NESTING = 5
_MAX_FILLED = 1_000_000
_CHAT = re.compile(r'\s*\[\s*\{\s*"(?:role|content)"')


def slots(template: str) -> list[str]:
    """The columns that it names."""
    return [column_name(name).partition(".")[0] for name in placeholders(template)]


def apply_template(table: Table, template: str) -> Table:
    """A template that is a JSON list of chat messages gives a conversation."""
    where = f"The template for {table.source}"
    if _has_logic(template):
        raise UsageError(f"{where} has a filter, a condition or a loop. Only {{{{column}}}} is filled in.")
    if not slots(template):
        raise UsageError(f"{where} names no column. Write one as {{{{column}}}}.")
    shape = files.parse_json(template, where) if _CHAT.match(template) else template.strip()
    blank = dict.fromkeys(table.columns)
    table = table.converted(lambda cells: cells | {"prompt": filled(shape, blank | cells, "the template")})
    return table.having(["prompt"])


def filled(tree: Any, cells: Cells, what: str, mend: str = "") -> Any:
    """Each text of a JSON value with the row's variables and columns filled in. Any other name is an error."""

    def fill_text(text: str) -> Any:
        if "{" not in text:
            return text
        if _has_logic(text):
            raise UsageError(f"{what} has a filter, a condition or a loop. Only {{{{name}}}} is filled in.{mend}")
        given = block(cells.get("variables"), "variables")
        values = cells | tidy(given)
        return fill(text, {name: _value(values, name, what, mend) for name in placeholders(text)})

    return map_text(tree, fill_text)


def resolved(variables: dict[str, Any]) -> dict[str, Any]:
    """As in promptfoo, a variable may name others, and a name that is none stays as it is."""
    for _ in range(_MAX_NESTING):
        before = dict(variables)
        for name, value in before.items():
            if isinstance(value, str) and "{{" in value:
                known = {other: prose(text) for other, text in before.items() if other != name}
                if sum(len(known.get(other, "")) for other in placeholders(value)) > _MAX_FILLED:
                    raise UsageError(f"the variable {name} grows past {_MAX_FILLED:,} characters when it is filled in.")
                if any(other in known for other in re.findall(r"\{\{\s*(\w+)\s*[|.\[]", value)):
                    raise UsageError(f"the variable {name} has a filter or a path. Only {{{{name}}}} is filled in.")
                variables = variables | {name: fill(value, known, str)}
        if variables == before:
            break
    return variables


def _has_logic(template: str) -> bool:
    return bool(_JINJA.search(fill(template, dict.fromkeys(placeholders(template), ""))))


def _value(values: Cells, name: str, what: str, mend: str) -> str:
    """`user.name` reaches into a block."""
    value: Any = values
    for step in [column_name(name)] if column_name(name) in values else column_name(name).split("."):
        inner = value if value is values else tidy(block(value, name))
        if step not in inner:
            raise UsageError(f"{what} has {{{{{name}}}}}, which is no column or variable. {suggest(step, inner)}{mend}")
        value = inner[step]
    return prose(value)
