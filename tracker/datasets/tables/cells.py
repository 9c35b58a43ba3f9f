"""Reads one cell as text, a list or a block. A `UsageError` from here gets its row from `Table.reading`."""

import ast
import json
import math
import re
from contextlib import suppress
from typing import Any

from tracker import files, secrets
from tracker.errors import UsageError
from tracker.records.messages import as_text

Cells = dict[str, Any]

YES = {"true", "yes", "y", "1", "1.0", "x", "✓", "✔", "✅", "☑"}
NO = {"false", "no", "n", "0", "0.0"}

_GRADES = {"c": 1.0, "p": 0.5, "i": 0.0, "n": 0.0, "true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_NO_ERROR = re.compile(r"|false|no?|00?|none|null|nil|nan?|ok|success|noerrors?|notapplicable|undefined")
_QUOTED_LIST = re.compile(r"""\[\s*(["'].*["']\s*)?\]""", re.DOTALL)


class Unusable(str):
    """A spreadsheet's cell that has no value to go by. `cause` follows the column's name in a message."""

    cause: str

    @classmethod
    def of(cls, written: str, cause: str) -> "Unusable":
        cell = cls(written)
        cell.cause = cause
        return cell

    @classmethod
    def error(cls, written: str) -> "Unusable":
        return cls.of(written, f"is {written}, a spreadsheet's error. Mend its formula, or type the value")


class LocalDate(str):
    """A spreadsheet's date that each computer shows in its own way, here in ISO 8601."""


def text(value: Any, column: str) -> str:
    if not isinstance(value, str | bool):
        raise UsageError(f"{column} should be text, not a list or a block. Put quotes around it.")
    return str(value).encode(errors="replace").decode()


def excerpt(value: Any, length: int = 60) -> str:
    """Its start, for a message. Secrets are hidden first, since a piece of one would not be found."""
    return secrets.scrub(str(secrets.map_text(value, secrets.scrub)))[:length]


def prose(value: Any) -> str:
    """Any value as a model should read it. A list of passages has a blank line between them."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = "\n\n".join(value)
    return text(as_text(value), "")


def is_error(cell: Any) -> bool:
    """Whether a cell of a column for errors holds one, and not N/A, a dash, [] or the like."""
    return not _NO_ERROR.fullmatch(re.sub(r"[\W_]", "", prose(cell).lower()))


def flag(value: Any, column: str) -> bool:
    written = text(value, column).lower()
    if written not in YES | NO:
        raise UsageError(f"{column} is {excerpt(value)!r}. Write true or false.")
    return written in YES


def items(value: Any, column: str, separators: str = "|\n;") -> tuple[str, ...]:
    """A list, a list that was saved as text, or text divided by the first of `separators` that it holds."""
    if is_quoted_list(value):
        value = files.parse_yaml(value, column)
    if not isinstance(value, list):
        written = text(value, column)
        value = next((written.split(mark) for mark in separators if mark in written), [written])
    return tuple(filter(None, (text(item, f"each item of {column}").strip() for item in value)))


def is_quoted_list(value: Any) -> bool:
    return isinstance(value, str) and bool(_QUOTED_LIST.fullmatch(value))


def block(value: Any, column: str) -> Any:
    """A list or a block, which a spreadsheet's cell holds as JSON."""
    is_json = isinstance(value, str) and value.lstrip().startswith(("[", "{"))
    return files.parse_json(value, column) if is_json else value


def literal(value: Any) -> Any:
    """The list or block that a cell spells in JSON, or in Python as pandas saves it. Any other cell is itself."""
    if isinstance(value, str) and value[:1] + value[-1:] in ("[]", "{}"):
        with suppress(UsageError):
            return files.parse_json(value, "")
        with suppress(UsageError, ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if not re.search(r"""["']\s+["']""", value):  # Python would join NumPy's ['a' 'b'].
                return files.parse_json(json.dumps(ast.literal_eval(value)), "")
    return value


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def number(cell: Any, highest: float = 1) -> float | None:
    """Also of a decimal comma, a percentage, and Inspect's letters. The scale decides what 1,200 and 85% are."""
    written = str(cell).strip().lower()
    if highest >= 1000 and re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", written):
        written = written.replace(",", "")
    written = re.sub(r"^(-?\d+),(\d+ ?%?)$", r"\1.\2", written)
    with suppress(ValueError):
        value = _GRADES[written] if written in _GRADES else float(written.removesuffix("%"))
        return value / (100 if written.endswith("%") and highest <= 1 else 1) if math.isfinite(value) else None
    return None
