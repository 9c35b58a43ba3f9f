"""Reads the tools and the calls that an assertion names."""

import re
from typing import Any

from tracker import files
from tracker.datasets.tables.cells import block, is_quoted_list, items, listed, literal
from tracker.datasets.tables.files import bare_name
from tracker.errors import UsageError
from tracker.records.messages import read_call

_NAME = r"[\w.:/-]+"
_CALL = re.compile(rf"({_NAME})\s*(?:\(\s*(\{{.*\}})?\s*\)|(\{{.*\}}))?", re.DOTALL)
_NAMES = re.compile(rf"{_NAME}(?:\s*[,;|\n]\s*{_NAME})+")
_NONE = re.compile(r"(?i)none|no[ _]tools?")
_NO_ARGUMENTS = ("name", "tool", "toolname", "function", "type", "id", "description", "reasoning", "output", "result")


def is_none(value: Any) -> bool:
    """Whether a cell says that no tool is called."""
    return literal(value) == [] or (isinstance(value, str) and bool(_NONE.fullmatch(value)))


def tool_names(value: Any, column: str) -> list[str]:
    if isinstance(value, str) and not is_quoted_list(value):
        value = re.split(r"->|[>→,;|\n]", value.strip("[]"))
    names = list(items(value, column))
    if not names or not all(re.fullmatch(_NAME, name) for name in names):
        raise UsageError(f"{column} should list the names of tools, as in look_up, refund.")
    return names


def tool_calls(value: Any) -> list[dict[str, Any]]:
    """Each with its `name` and `arguments`, however those are spelt."""
    if isinstance(value, str) and _NAMES.fullmatch(value):
        value = tool_names(value, "tool_call")
    return [_tool_call(call) for call in listed(block(literal(value), "tool_call"))]


def _tool_call(written: Any) -> dict[str, Any]:
    if isinstance(written, str) and (match := _CALL.fullmatch(written)):
        written = {"name": match[1], "arguments": match[2] or match[3]}
    if isinstance(written, dict):
        call = read_call(written)
        arguments = block(call.arguments, "the arguments of tool_call")
        # Arguments under an unknown key would be lost, and then any call of the tool would do.
        has_more = any(
            literal(value) not in (None, "", {}) and bare_name(key) not in _NO_ARGUMENTS
            for key, value in written.items()
        )
        if isinstance(arguments, dict) and (arguments or not has_more):
            return {"name": call.name, "arguments": files.typed(arguments, keep_words=True)}
    raise UsageError('tool_call should be a name, or {"name": "refund", "arguments": {"order": 7}}.')
