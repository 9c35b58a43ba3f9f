"""Finds the tracker's columns in a table: by a mapping, a known layout or a synonym."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from tracker.config import suggest
from tracker.datasets.columns.assertions import ASSERTION_COLUMNS
from tracker.datasets.columns.behaviour import with_expect
from tracker.datasets.columns.conversations import with_conversations
from tracker.datasets.columns.names import REFERENCES, SYNONYMS, Naming
from tracker.datasets.columns.right_answers import with_reference
from tracker.datasets.columns.templates import apply_template, slots
from tracker.datasets.columns.unused import account_for, check_cells
from tracker.datasets.layouts import blocks, langfuse, promptfoo, pydantic_evals
from tracker.datasets.layouts.known import LAYOUT_COLUMNS, apply_layouts
from tracker.datasets.tables.cells import Cells, block, excerpt
from tracker.datasets.tables.files import Table, bare_name, column_name, find_cell
from tracker.errors import UsageError

CASE_COLUMNS = (
    "id", "category", "prompt", "expect", "truth", "false_answer", "aliases", "false_aliases", "reference",
    "answer_pattern", "group", "critical", "must_pass", "messages", "variables", "context", "assertions",
    "turns", "tool_results", *ASSERTION_COLUMNS,
)  # fmt: skip
RESULT_COLUMNS = (
    "response", "repeat", "turn", "error", "passed", "tool_calls", "retrieved", "model", "finish_reason", "trajectory",
)  # fmt: skip
KNOWN_COLUMNS = frozenset(CASE_COLUMNS + RESULT_COLUMNS).union(
    *SYNONYMS.values(), REFERENCES, LAYOUT_COLUMNS, promptfoo.COLUMNS,
    ("should_refuse", "input_question", "input_input", "inputs.question", "expectations", "item"),
)  # fmt: skip

_SPELT_EXACTLY = ("id", "expect", "reference", "group", "repeat", "turn", "error", "model", "goal")
_FROM_METADATA = ("category", "critical", "must_pass")
_NEVER_FROM_OUTPUTS = ("prompt", "messages", "variables", "context", "category", "response")
"""Among a case's expected outputs, these are what the application should give."""
_MAY_BE_ERRORS = ("error", "cost", "latency", "latency_ms")


def standardise(table: Table, naming: Naming, template: str | None = None, variables: Sequence[str] = ()) -> Table:
    """The table with the tracker's columns filled in. Its own stay, and those that nothing reads are listed."""
    wanted: tuple[str, ...] = CASE_COLUMNS if naming.is_suite else CASE_COLUMNS + RESULT_COLUMNS
    if naming.has_attack:
        wanted += ("goal",)
    if "evaluators" not in naming.mapping:
        table = pydantic_evals.with_assertions(table)
    table = table if "input" in naming.used else langfuse.with_json_opened(table)
    given = blocks.spread(table, naming, has_prompt=template is not None or "prompt" in naming.mapping)
    table = apply_layouts(promptfoo.as_cases(_mapped(given, wanted, naming.mapping)), naming)
    table = table.having(read=wanted)
    missing = [name for name in wanted if name not in table.columns and name not in naming.mapping]
    table = _copied(table, {name: other for name in missing if (other := _stand_in(table, name, wanted, naming))})
    if template is not None:
        table = apply_template(table, template)
    table = promptfoo.with_affixes(table)
    table = with_conversations(_with_variables(table, variables), wanted)
    if "reference" in naming.used and "reference" not in naming.mapping:
        table = _copied(table, {"reference": ""})
    if table.rows and not {"prompt", "messages"}.intersection(table.columns):
        raise _no_prompt(table, is_suite=naming.is_suite)
    table = with_expect(table, naming)
    if (
        naming.is_suite
        or "reference" in table.columns
        or ("response" in table.columns and "passed" not in table.columns)
    ):
        table = with_reference(table, naming, builds_prompt=template is None and naming.is_suite)
    table = account_for(table.having(read=_named_in_assertions(table)), naming, wanted, KNOWN_COLUMNS)
    scores = () if naming.is_suite else set(naming.used) - {*naming.mapping.values()}
    replaced = set(naming.mapping) - {*naming.mapping.values()}
    notes = check_cells(given, {*table.unused, *_MAY_BE_ERRORS, *scores, *replaced})
    return replace(table, notes=(*table.notes, *notes))


def _mapped(table: Table, wanted: Collection[str], mapping: Mapping[str, str]) -> Table:
    """An empty name for theirs sets a column aside. `notes`, which `init` sets aside, may be absent."""
    for ours, theirs in mapping.items():
        if ours not in wanted and (theirs or ours not in (*table.columns, *table.beside, "notes")):
            raise UsageError(f"Cannot map {ours}: the tracker's column goes first. {suggest(ours, wanted)}")
        if theirs and table.rows and not _has(table, theirs):
            raise UsageError(f"{table.source} has no column {theirs} for {ours}. {suggest(theirs, table.columns)}")
    return replace(_copied(table, mapping), beside=tuple(key for key in table.beside if key not in mapping))


def _copied(table: Table, sources: Mapping[str, str]) -> Table:
    if not sources:
        return table

    def copy(cells: Cells) -> Cells:
        copied = cells | {ours: find_cell(cells, theirs) for ours, theirs in sources.items()}
        return {name: value for name, value in copied.items() if value not in (None, "")}

    columns = [name for name in dict.fromkeys([*table.columns, *sources]) if sources.get(name, name)]
    return replace(table.converted(copy), columns=columns).having(read=sources.values())


def _has(table: Table, path: str) -> bool:
    return path in table.columns or ("." in path and any(find_cell(row.cells, path) is not None for row in table.rows))


def _stand_in(table: Table, name: str, wanted: Collection[str], naming: Naming) -> str | None:
    """The column whose letters are those of the name, or else of its first synonym. Those in blocks come last."""
    if name in _SPELT_EXACTLY:
        return None
    taken = {*wanted, *naming.mapping.values(), *(naming.used if name in ("prompt", "response") else ())}
    free = [column for column in table.columns if column not in taken and _may_stand_in(column, name)]
    names = [bare_name(name), *(other for other in SYNONYMS.get(name, ()) if other not in map(bare_name, wanted))]
    if name == "prompt" and "messages" in table.columns:  # An `instruction` or a `problem` may only describe them.
        names = ["question", "input"]
    for is_in_block, other in itertools.product((False, True), names):
        alike = [column for column in free if bare_name(column) == other and ("." in column) == is_in_block]
        alike = [column for column in alike if column.isidentifier()] or alike  # `type` before `type (old)`
        if len(alike) > 1:
            mend = naming.mend(name, alike[0])
            raise UsageError(f"{table.source}: {' and '.join(alike)} could each be {name}. Choose one, as in {mend}.")
        if alike:
            return alike[0]
    if name == "category" and "metadata.category" not in taken and _has(table, "metadata.category"):
        return "metadata.category"  # A template that names the block leaves it whole.
    if name == "response":  # Beside a right answer, as in Ragas, `answer` is the reply.
        has_two = len(set(map(bare_name, table.columns)).intersection(REFERENCES)) > 1
        return "answer" if has_two and "answer" in naming.free(table) else blocks.reply_among(table.columns)
    return None


def _may_stand_in(column: str, name: str) -> bool:
    if column.startswith("metadata."):
        return name in _FROM_METADATA and column != "metadata.type"
    return not (column.startswith(("outputs.", "expected_output.", "expectations.")) and name in _NEVER_FROM_OUTPUTS)


def _with_variables(table: Table, names: Sequence[str]) -> Table:
    for name in names:
        if table.rows and column_name(name) not in table.columns:
            raise UsageError(f"{table.source} has no column {name} for variables. {suggest(name, table.columns)}")

    def add(cells: Cells) -> Cells:
        given = block(cells.get("variables", {}), "variables")
        named = {name: cells.get(column_name(name)) for name in names}
        return cells | {"variables": named | given if isinstance(given, dict) else given}

    return table.converted(add) if names else table


def _named_in_assertions(table: Table) -> set[str]:
    columns = [name for name in ("assertions", *ASSERTION_COLUMNS) if name in table.columns]
    return {slot for row in table.rows for name in columns for slot in slots(str(row.cells.get(name)))}


def _no_prompt(table: Table, *, is_suite: bool) -> UsageError:
    variables = table.rows[0].cells.get("variables")
    if is_suite and variables and isinstance(variables, dict):
        example = " ".join(f"{{{{{name}}}}}" for name in list(variables)[:5])
        return UsageError(
            f"{table.source} has variables and no prompt column. "
            f'Add your prompt to its entry under suites in tracker.yaml, such as template: "... {example}".'
        )
    mend = "columns: {prompt: NAME} in its entry under suites" if is_suite else "--column prompt=NAME"
    has = excerpt(", ".join(table.columns[:20]), 300)
    return UsageError(f"{table.source} has no prompt column. It has: {has}. Rename one, or choose it with {mend}.")
