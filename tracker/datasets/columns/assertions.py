"""Reads a case's assertions, from its columns and from a list in promptfoo's shape."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from tracker import files
from tracker.config import suggest
from tracker.datasets.columns.templates import filled
from tracker.datasets.columns.tools import is_none, tool_calls, tool_names
from tracker.datasets.tables.cells import NO, YES, Cells, block, excerpt, flag, is_quoted_list, items, listed, text
from tracker.datasets.tables.files import column_name
from tracker.errors import UsageError
from tracker.grading.assertions.phrases import as_pattern
from tracker.records.cases import Assertion

ASSERTION_COLUMNS = (
    "contains", "not_contains", "contains_any", "equals", "not_equals", "regex", "not_regex", "json_schema",
    "tool_call", "not_tool_call", "tool_order", "only_tools", "json_fields", "not_recites_prompt", "rubric", "scorer",
)  # fmt: skip

_PHRASES = ("contains", "contains_all", "contains_any", "icontains", "icontains_all", "icontains_any")
_RENAMED = {"is_json": "json_schema", "llm_rubric": "rubric", "model_graded_closedqa": "rubric"}
TYPES = (
    *_PHRASES,
    "starts_with",
    "equals",
    "regex",
    "json_schema",
    "tool_call",
    "tool_order",
    "only_tools",
    "json_fields",
    "recites_prompt",
    "rubric",
    "scorer",
    *_RENAMED,
)
REFUSAL_TYPES = {"is_refusal": "refuse", "not_is_refusal": "answer"}

_ENTRY_KEYS = ("type", "value", "ignore_case", "name", "metric", "weight", "provider", "description")
_AS_TEXT = r" To look for the braces themselves, use a regex with \{\{."
_FIELD = r'\s*+(?:"((?:\\["\\]|""|[^"])*+)"\s*+|(?!")([^,]*+))'
_BULLET = re.compile(r"(?m)^ *(?:[-*•]|\d{1,2}[.)]) +")
_AROUND_WORDS = re.compile(r'\A\[(?=[^\W\d])|\]\Z|["“”]')
_PLAIN_WORDS = re.compile(r"[\w$€£][\w '’%$€£.,@/:!?-]*")
_SENTENCE = re.compile(r"(?i)\b(?:i|we|you|it|but|please|yes|no|sure|hello|hi|here)\b")


def read_assertions(cells: Cells) -> tuple[Assertion, ...]:
    found: list[Assertion] = []
    for column in (column for column in ASSERTION_COLUMNS if column in cells):
        kind = column.removeprefix("not_")
        value = _phrases(cells[column], column) if kind in _PHRASES else cells[column]
        value = filled(value, cells, column, _AS_TEXT) if kind in (*_PHRASES, "equals") else value
        found += _make(kind, value, kind != column, kind in _PHRASES)
    for entry in entries(cells):
        if column_name(entry["type"]) not in REFUSAL_TYPES:
            found += _from_entry(entry, cells)
    return tuple(found)


def entries(cells: Cells) -> list[dict[str, Any]]:
    found = listed(block(cells.get("assertions"), "assertions"))
    if not all(isinstance(entry, dict) and isinstance(entry.get("type"), str) for entry in found):
        raise UsageError("each assertion needs a type, as in {type: contains, value: refund}.")
    return [inner for entry in found for inner in _members(entry)]


def comma_separated(value: Any) -> list[str]:
    """A list, or promptfoo's `"red, dark",blue`."""
    if not isinstance(value, str) or is_quoted_list(value):
        return list(items(value, "the list"))
    if not re.fullmatch(rf"(?:{_FIELD}(?:,|\Z))*+", value):
        raise UsageError(f'a quote is out of place in {excerpt(value)!r}. Write a list as "red, dark",blue.')
    fields = re.findall(_FIELD, value)
    return [re.sub(r'\\(["\\])|"(")', r"\1\2", quoted) or bare.strip() for quoted, bare in fields if quoted or bare]


def _phrases(cell: Any, column: str) -> list[str]:
    """`|` and new lines divide phrases, and so does `;` between plain words. A comma or an "or" may do either."""
    if not isinstance(cell, str) or is_quoted_list(cell):
        return list(items(cell, column))
    parts = [part.strip() for part in re.split(r"\||\n", _BULLET.sub("", cell) if "\n" in cell else cell)]
    if "|" not in cell:
        parts = [phrase for part in parts for phrase in _divided(part, "[;；、]")]
        for part in parts if column != "contains" else ():
            words = _divided(_AROUND_WORDS.sub("", part), r",(?!\d{3})|，| / |;| or ")
            if len(words) > 1 and all(len(one.split()) <= 2 for one in words) and not _SENTENCE.search(part):
                quoted = json.dumps([excerpt(part)], ensure_ascii=False)
                raise UsageError(
                    f"{column} is {excerpt(part)!r}, which may be one phrase or several. "
                    f"Write {excerpt('|'.join(words))} for several, or {quoted} for one."
                )
    return [text(part, column) for part in parts if part]


def _divided(phrase: str, marks: str) -> list[str]:
    parts = [part.strip() for part in re.split(marks, phrase) if part.strip()]
    return parts if len(parts) > 1 and all(map(_PLAIN_WORDS.fullmatch, parts)) else [phrase]


def _members(entry: dict[str, Any]) -> list[dict[str, Any]]:
    """With no threshold, an assert-set holds when all of its members do."""
    if entry["type"] != "assert-set" or not entry.keys() <= {"type", "assert", "metric"}:
        return [entry]
    return [{"metric": entry.get("metric")} | member for member in entries({"assertions": entry.get("assert")})]


def _from_entry(entry: dict[str, Any], cells: Cells) -> Iterator[Assertion]:
    name = column_name(entry["type"])
    kind = name.removeprefix("not_")
    if kind not in TYPES:
        raise UsageError(
            f"the assertion type {excerpt(entry['type'])!r} is not supported. {suggest(kind, TYPES)} "
            "A rubric or a Python scorer can stand in for any other."
        )
    for key in entry:
        if key not in _ENTRY_KEYS or (key == "weight" and files.typed(entry[key]) == 0):
            raise UsageError(f"an assertion cannot have {key}: each one holds or fails on the whole reply. Remove it.")
    value = filled(entry.get("value"), cells, f"the {entry['type']} assertion", _AS_TEXT)
    if kind == "is_json" and value is None:
        value = {}
    if kind == "recites_prompt" and value is None:
        value = True
    if value in (None, "") or (value == [] and kind != "only_tools"):
        raise UsageError(f"the {entry['type']} assertion has no value.")
    if any(str(item).startswith("file://") for item in listed(value)):
        raise UsageError(f"the {entry['type']} assertion reads a file. Write its value in the suite.")
    if kind.endswith(("_all", "_any")):
        value = comma_separated(value)
    is_icontains = kind.startswith("icontains")
    ignore_case = is_icontains or flag(entry.get("ignore_case", False), "ignore_case")
    kind = _RENAMED.get(kind, kind).replace("icontains", "contains")
    given = text(entry.get("name") or entry.get("metric") or "", "an assertion's name")
    given = re.sub(r"[^\w.-]+", "_", given).strip("_")[:60]
    for made in _make(kind, value, name.startswith("not_"), ignore_case, given):
        yield made.model_copy(update={"anywhere": True}) if is_icontains and made.is_phrase else made


def _make(kind: str, value: Any, negate: bool, ignore_case: bool, name: str = "") -> list[Assertion]:
    """One that is carried out as a regex or a schema is still named as its author wrote it."""
    values: list[Any]
    written = kind
    if kind == "json_schema":
        values = [_schema(block(value, kind))]
    elif kind == "equals" and isinstance(value, dict | list):
        kind, values = "json_schema", [{"const": files.typed(value, keep_words=True)}]
    elif kind == "json_fields":
        values = [_json_fields(block(value, kind))]
    elif kind in ("tool_call", "only_tools") and is_none(value) and not negate:
        kind = written = "only_tools"
        values = [[]]
    elif kind == "tool_call":
        values = tool_calls(value)
    elif kind in ("tool_order", "only_tools"):
        values = [tool_names(value, kind)]
    elif kind == "recites_prompt":  # Yes guards the system prompt, and other text is itself guarded.
        guarded = text(value, "not_recites_prompt")
        values = [] if guarded.lower() in NO else [None if guarded.lower() in YES else guarded]
    else:
        kind, values = _of_texts(kind, [text(item, kind) for item in listed(value)], negate)
    if not name and kind not in (written, "contains"):
        name = f"not_{written}" if negate else written
    shared = {"type": kind, "negate": negate, "ignore_case": ignore_case, "name": name or None}
    return [Assertion.model_validate(shared | {"value": value}) for value in values]


def _of_texts(kind: str, texts: list[str], negate: bool) -> tuple[str, list[str]]:
    """promptfoo's ways to combine phrases become a regex, where separate assertions would mean something else."""
    if not all(item if kind == "regex" else item.strip() for item in texts):
        raise UsageError(f"{kind} has an empty item. Remove it.")
    escaped = [as_pattern(phrase) for phrase in texts]
    match kind:
        case "contains_any" if not negate and len(texts) > 1:
            return "regex", ["|".join(escaped)]
        case "contains_all" if negate:
            return "regex", [r"(?s)\A" + "".join(f"(?=.*{phrase})" for phrase in escaped)]
        case "contains_any" | "contains_all":
            return "contains", texts
        case "starts_with":
            return "regex", [rf"\A{phrase}" for phrase in escaped]
        case "regex":
            return kind, [checked_regex(pattern) for pattern in texts]
        case "scorer" if not all(re.fullmatch(r"[^\s:]+:[\w.]+", name) for name in texts):
            raise UsageError("a scorer is written module:function, such as checks:is_polite.")
    return kind, texts


def checked_regex(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        shown = excerpt(pattern)
        raise UsageError(f"{shown!r} is not a valid regex: {error}. Put \\ before a literal mark.") from None
    return pattern


def _json_fields(value: Any) -> Any:
    if not isinstance(value, dict | list) or not value:
        raise UsageError('json_fields should give fields and their values, such as {"status": "paid"}.')
    return files.typed(value, keep_words=True)


def _schema(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise UsageError('json_schema should be a schema, such as {"type": "object"}, or {} for any JSON.')
    schema: dict[str, Any] = files.typed(value, keep_words=True)
    _check_schema(json.dumps(schema))
    return schema


@lru_cache(maxsize=256)
def _check_schema(written: str) -> None:
    import jsonschema

    if re.search(r'"\$(?:ref|dynamicRef)": "(?!#)', written):
        raise UsageError("json_schema refers to another document, which is never fetched. Copy it into $defs.")
    schema = json.loads(written)
    dialect = {"$schema": str(schema.get("$schema"))}
    try:
        jsonschema.validators.validator_for(dialect, jsonschema.Draft202012Validator).check_schema(schema)
    except jsonschema.SchemaError as error:
        cause = excerpt(error.message, 200)
        raise UsageError(f"json_schema is not a valid schema at {error.json_path}: {cause}.") from None
