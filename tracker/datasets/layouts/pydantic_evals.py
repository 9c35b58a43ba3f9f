"""The data sets of Pydantic Evals, whose evaluators become assertions."""

from dataclasses import replace
from typing import Any

from tracker import files
from tracker.datasets.tables.cells import Cells, excerpt, listed, prose
from tracker.datasets.tables.files import Table
from tracker.errors import UsageError

_FIRST_ARGUMENTS = {"Equals": "value", "Contains": "value", "IsInstance": "type_name", "LLMJudge": "rubric"}
_JSON_TYPES = {"int": "integer", "float": "number", "bool": "boolean", "list": "array"}


def with_assertions(table: Table) -> Table:
    """A table of any other kind is returned as it is."""
    if not {"inputs", "evaluators"}.issubset(table.columns):
        return table
    table = replace(table, columns=[name for name in table.columns if name != "evaluators"])
    return table.converted(_converted).having(["assertions"])


def _converted(cells: Cells) -> Cells:
    cells = dict(cells)
    made = [entry for one in listed(cells.pop("evaluators", None)) for entry in _assertions(one, cells)]
    return cells | {"assertions": [*listed(cells.get("assertions")), *made]}


def _assertions(evaluator: Any, cells: Cells) -> list[Cells]:
    """It is written as its name, as `{name: first argument}` or as `{name: arguments}`."""
    is_named_block = isinstance(evaluator, dict) and len(evaluator) == 1
    name, given = next(iter(evaluator.items())) if is_named_block else (str(evaluator), None)
    first = _FIRST_ARGUMENTS.get(name, "")
    arguments = given if isinstance(given, dict) and first in given else {first: given}
    value, expected = arguments[first], cells.get("expected_output")
    match name:
        case "EqualsExpected":
            return [] if expected is None else [_equals(expected)]
        case "Equals" if value is not None:
            return [_equals(value)]
        case "Contains" if isinstance(value, dict):
            return [{"type": "json_fields", "value": value}]
        case "Contains" if isinstance(value, str):
            minds_case = files.typed(arguments.get("case_sensitive", True))
            return [{"type": "contains" if minds_case else "icontains", "value": value}]
        case "IsInstance" if value == "str":
            return []
        case "IsInstance" if isinstance(value, str):  # A reply holds no class, but only that class's JSON.
            return [{"type": "json_schema", "value": {"type": _JSON_TYPES.get(value, "object")}}]
        case "LLMJudge" if isinstance(value, str):
            if files.typed(arguments.get("include_expected_output")) and expected is not None:
                value = f"{value}\nThe expected output is: {prose(expected)}"
            return [{"type": "rubric", "value": value}]
    instead = "gate.limits" if name == "MaxDuration" else "tool_call, a rubric or a scorer"
    raise UsageError(
        f"the tracker has nothing like the evaluator {excerpt(name)}. Remove it, and check that with {instead}; "
        'or leave all evaluators unused with `columns: {evaluators: ""}`.'
    )


def _equals(value: Any) -> Cells:
    """A number or a boolean is compared as JSON, so that 4 is 4.0."""
    if isinstance(files.typed(value, keep_words=True), str):
        return {"type": "equals", "value": value}
    return {"type": "json_schema", "value": {"const": value}, "name": "equals"}
