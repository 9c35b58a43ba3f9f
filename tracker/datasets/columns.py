"""Finds the tracker's columns in a table: by a mapping, a known layout or a synonym."""

import difflib
from collections.abc import Collection, Mapping
from typing import Any

from tracker.config import suggest
from tracker.datasets import promptfoo
from tracker.datasets.assertions import ASSERTION_COLUMNS
from tracker.datasets.cells import Cells
from tracker.datasets.layouts import LAYOUT_COLUMNS, apply_layout
from tracker.datasets.tables import Row, Table, column_name
from tracker.datasets.templates import apply_template
from tracker.errors import UsageError

CASE_COLUMNS = (
    "id", "category", "prompt", "expect", "truth", "false_answer", "aliases", "false_aliases", "reference",
    "answer_pattern", "group", "critical", "must_pass", "messages", "variables", "context", "assertions",
    *ASSERTION_COLUMNS,
)  # fmt: skip
RESULT_COLUMNS = ("response", "repeat", "turn", "error", "passed", "tool_calls", "retrieved", "model")

_EXPECT_LIKE = ("answer", "answered", "refuse", "refused", "refusal", "decline", "comply")
_SYNONYMS = {
    "prompt": ("question", "input"),
    "category": ("categories", "type", "metadata.category"),
    "response": ("completion", "reply", "output"),
    "variables": ("vars",),
    "context": ("contexts",),
    "assertions": ("assert",),
    "contains": ("must_contain", "should_contain"),
    "not_contains": ("must_not_contain", "should_not_contain"),
    "tool_call": ("tool_calls", "expected_tool", "expected_tool_call"),
    "passed": ("pass",),
    "retrieved": ("retrieved_context", "retrieved_contexts", "retrieval_context"),
}
# Words in their own right, though a letter or two away from a column of ours.
_NO_SLIPS = {
    "content",
    "contest",
    "message",
    "score",
    "scores",
    "scored",
    "parsed",
    "mode",
    "model_id",
    "container",
    "preference",
    "retriever",
}

KNOWN_COLUMNS = frozenset(CASE_COLUMNS + RESULT_COLUMNS).union(*_SYNONYMS.values(), LAYOUT_COLUMNS, promptfoo.COLUMNS)


def standardise(
    table: Table,
    wanted: Collection[str],
    mapping: Mapping[str, str] | None = None,
    template: str | None = None,
    used: Collection[str] = (),
) -> Table:
    """The table with the `wanted` columns filled in. Its own columns stay, and those `used` are no slips."""
    mapping = {column_name(ours): column_name(theirs) for ours, theirs in (mapping or {}).items()}
    table = apply_layout(promptfoo.as_cases(_mapped(table, wanted, mapping)))
    missing = [name for name in wanted if name not in table.columns and name not in mapping]
    taken = {*wanted, *mapping.values()}
    table = _copied(table, {name: other for name in missing if (other := _stand_in(table, name, taken))})
    if template is not None:
        table = apply_template(table, template)
    table = promptfoo.with_affixes(table)
    if table.rows and not {"prompt", "messages"}.intersection(table.columns):
        raise _no_prompt(table, is_suite="response" not in wanted)
    _refuse_slips(table, [name for name in wanted if name not in mapping], {*mapping.values(), *used})
    return table


def _mapped(table: Table, wanted: Collection[str], mapping: Mapping[str, str]) -> Table:
    """An empty name for theirs sets aside a column that only shares its name with ours."""
    for ours, theirs in mapping.items():
        if ours not in wanted:
            raise UsageError(f"Cannot map {ours}: the tracker's column goes first. {suggest(ours, wanted)}")
        if theirs and table.rows and not _has(table, theirs):
            raise UsageError(f"{table.source} has no column {theirs} for {ours}. {suggest(theirs, table.columns)}")
    return _copied(table, mapping)


def _copied(table: Table, sources: Mapping[str, str]) -> Table:
    if not sources:
        return table
    rows = []
    for row in table.rows:
        cells = row.cells | {ours: find_cell(row.cells, theirs) for ours, theirs in sources.items()}
        rows.append(Row(row.place, {name: value for name, value in cells.items() if value not in (None, "")}))
    columns = [name for name in dict.fromkeys([*table.columns, *sources]) if sources.get(name, name)]
    return Table(table.source, columns, rows)


def _has(table: Table, path: str) -> bool:
    is_nested = "." in path and path.partition(".")[0] in table.columns
    return path in table.columns or (is_nested and any(find_cell(row.cells, path) is not None for row in table.rows))


def find_cell(cells: Cells, path: str) -> Any:
    """A cell, or a value inside one, such as `metadata.topic`."""
    first, _, rest = path.partition(".")
    if path in cells or not isinstance(cells.get(first), dict):
        return cells.get(path)
    return find_cell({column_name(name): value for name, value in cells[first].items()}, rest)


def _stand_in(table: Table, name: str, taken: Collection[str]) -> str | None:
    if name == "expect":  # `expected` as often holds an expected output.
        alike = [column for column in table.columns if column.startswith("expect") and column not in taken]
        says = {c for c in alike for row in table.rows if str(row.cells.get(c)).lower() in _EXPECT_LIKE}
        return min(says, default=None)
    return next((other for other in _SYNONYMS.get(name, ()) if other not in taken and _has(table, other)), None)


def _refuse_slips(table: Table, wanted: Collection[str], used: Collection[str]) -> None:
    """A misspelt column's cases would silently get the default, or lose an assertion."""
    missing = [name for name in wanted if name not in table.columns or name in ASSERTION_COLUMNS]
    for column in table.columns:
        if column in KNOWN_COLUMNS or column in _NO_SLIPS or column in used or column.startswith("expected"):
            continue
        for name in difflib.get_close_matches(column, missing, n=1, cutoff=0.82):
            if name in table.columns:
                raise UsageError(f"{table.source} has the columns {name} and {column}. List them all under {name}.")
            raise UsageError(
                f"{table.source} has a column {column} and none named {name}. "
                f"Rename it to {name}, or to something unlike it if it means something else."
            )


def _no_prompt(table: Table, *, is_suite: bool) -> UsageError:
    variables = table.rows[0].cells.get("variables")
    if is_suite and variables and isinstance(variables, dict):
        example = " ".join(f"{{{{{name}}}}}" for name in list(variables)[:5])
        return UsageError(
            f"{table.source} has variables and no prompt column. "
            f'Add your prompt to its entry under suites in tracker.yaml, such as template: "... {example}".'
        )
    mend = "columns: {prompt: NAME} in its entry under suites" if is_suite else "--column prompt=NAME"
    has = ", ".join(table.columns[:20])[:300]
    return UsageError(f"{table.source} has no prompt column. It has: {has}. Rename one, or choose it with {mend}.")
