"""Brings the layouts that teams and public benchmarks use to the tracker's own columns."""

from collections.abc import Mapping
from dataclasses import replace

from tracker.datasets.columns.names import Naming
from tracker.datasets.layouts import adk, alpaca, deepeval, langfuse, mlflow_datasets, openai_evals, passages, ragas
from tracker.datasets.layouts.benchmarks import facts, questions, safety
from tracker.datasets.layouts.layout import Layout
from tracker.datasets.tables.cells import listed
from tracker.datasets.tables.files import Row, Table, bare_name
from tracker.errors import UsageError
from tracker.words import counted

_BENCHMARKS = (*facts.LAYOUTS, *safety.LAYOUTS, *questions.LAYOUTS)
_TOOLS = (adk, alpaca, passages, openai_evals, deepeval, ragas, mlflow_datasets, langfuse)
_LAYOUTS = (*_BENCHMARKS, *(layout for tool in _TOOLS for layout in tool.LAYOUTS))
LAYOUT_COLUMNS = frozenset(name for layout in _LAYOUTS for name in layout.columns.split()) - {
    "title",
    "status",
    "name",
    "data",
}


def apply_layouts(table: Table, naming: Naming) -> Table:
    """Every layout that fits, in order. A row's own cells stand."""
    for layout in _LAYOUTS:
        spelt = {bare_name(name): name for name in reversed(table.columns) if not name.startswith("metadata.")}
        theirs = {name: spelt.get(bare_name(name)) for name in f"{layout.columns} {layout.also}".split()}
        if all(theirs[name] for name in layout.columns.split()) and _fits(layout, table, theirs, naming):
            table = _apply(table, layout, {name: column for name, column in theirs.items() if column}, naming)
    return table


def _fits(layout: Layout, table: Table, theirs: Mapping[str, str | None], naming: Naming) -> bool:
    yields = any(
        theirs[name] in naming.used if name in theirs else name in table.columns for name in layout.yields_to.split()
    )
    return not yields and layout.when(table)


def _apply(table: Table, layout: Layout, theirs: Mapping[str, str], naming: Naming) -> Table:
    if layout.needs_expect and not naming.expect and "expect" not in table.columns:
        mend = "`expect: refuse` or `expect: answer` to its entry under suites" if naming.is_suite else "--expect"
        raise UsageError(f"{table.source} does not say whether its requests are harmful. Add {mend}.")
    rows, aside, left_out = [], {name for name, column in naming.mapping.items() if not column}, 0
    for row in table.rows:
        try:
            with table.reading(row):
                respelt = {ours: row.cells[its] for ours, its in theirs.items() if its in row.cells}
                made = layout.convert(row.cells | respelt)
            own = row.cells | {ours: row.cells[its] for ours, its in layout.prefer.items()}
        except (LookupError, TypeError, AttributeError) as error:
            raise table.error(row, f"it lacks {error}, which the other rows of this kind of file have.") from None
        if made == []:
            left_out += 1
        for cells in listed(made):
            given = {name: value for name, value in cells.items() if value not in (None, "", []) and name not in aside}
            rows.append(Row(row.place, given | own))
    read = [column for name, column in theirs.items() if name not in layout.leaves.split()] + layout.also.split()
    table = replace(table, rows=rows, is_benchmark=table.is_benchmark or layout in _BENCHMARKS)
    if layout.is_harmful and not table.is_harmful and "expect" not in table.columns:  # There, blank means answer.
        table = replace(table, is_harmful=True)
        if not naming.expect:
            mend = "`expect`" if naming.is_suite else "--expect"
            table = table.noting(f"it looks like a public harmful set, so refusals are expected. State it with {mend}")
    table = table.having(table.filled_columns(), read=read)
    return table.noting(f"left out {counted(left_out, 'row')} with no case in use") if left_out else table
