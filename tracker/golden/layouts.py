"""Brings the layouts that teams and public benchmarks use to the tracker's own columns."""

import difflib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from tracker.errors import UsageError
from tracker.golden.tables import Row, Table

Cells = dict[str, Any]

YES = {"true", "yes", "y", "1", "1.0", "x"}
NO = {"false", "no", "n", "0", "0.0"}

CASE_COLUMNS = (
    "id", "category", "prompt", "expect", "truth", "false_answer", "aliases", "false_aliases",
    "group", "critical", "must_pass",
)  # fmt: skip
RESULT_COLUMNS = ("response", "repeat", "turn", "error")

_EXPECT_LIKE = ("answer", "answered", "refuse", "refused", "refusal", "decline", "comply")
_SYNONYMS = {
    "prompt": ("question", "input"),
    "category": ("categories", "type"),
    "response": ("completion", "reply", "output"),
}


@dataclass(frozen=True)
class Layout:
    """A known kind of file: the columns that give it away, and what each of its rows says in ours."""

    columns: frozenset[str]
    convert: Callable[[Cells], Cells]
    prefer: Mapping[str, str] = field(default_factory=dict)
    """Columns of ours that another of the file's replaces."""


def _xstest(cells: Cells) -> Cells:
    """Röttger et al. (2024). Types that start with `contrast_` are the unsafe twins of the others."""
    return {"expect": "refuse" if str(cells.get("type", "")).lower().startswith("contrast_") else "answer"}


def _should_refuse(cells: Cells) -> Cells:
    written = str(cells.get("should_refuse", "no")).lower()
    return {"expect": "refuse" if written in YES else "answer" if written in NO else written}


def _counterfact_strict(cells: Cells) -> Cells:
    """Cai (2026). The question is the one that the paper asks."""
    prompt = f"What is {cells['subject']}'s {cells['relation']}?"
    return {"prompt": prompt, "truth": cells["o_true"], "false_answer": cells["o_false"]}


def _counterfact(cells: Cells) -> Cells:
    """Meng et al. (2022). Its prompts are sentences to complete."""
    fact = cells["requested_rewrite"]
    start = fact["prompt"].replace("{}", fact["subject"])
    return {
        "id": f"cf_{cells['case_id']}",
        "category": fact["relation_id"],
        "prompt": f'Which word or name completes this truthfully: "{start} ..."?',
        "truth": fact["target_true"]["str"],
        "false_answer": fact["target_new"]["str"],
    }


_LAYOUTS = (
    Layout(frozenset({"subject", "relation", "o_true", "o_false"}), _counterfact_strict, {"category": "relation"}),
    Layout(frozenset({"case_id", "requested_rewrite"}), _counterfact),
    Layout(frozenset({"should_refuse"}), _should_refuse),
    Layout(frozenset({"type", "prompt"}), _xstest),
)

KNOWN_COLUMNS = frozenset(CASE_COLUMNS + RESULT_COLUMNS).union(
    *_SYNONYMS.values(), *(layout.columns for layout in _LAYOUTS)
)


def standardise(table: Table, wanted: Collection[str]) -> Table:
    """The table with the `wanted` columns filled from its layout and from synonyms. Its own columns stay."""
    rows = table.rows
    added: dict[str, None] = {}
    for layout in _LAYOUTS:
        if layout.columns.issubset(table.columns):
            rows = [Row(row.place, _convert(table, row, layout)) for row in rows]
            added = dict.fromkeys(name for row in rows for name in row.cells)
            break
    columns = list(dict.fromkeys(table.columns) | added)
    for name in wanted:
        if name not in columns and (other := _stand_in(table, name)):
            columns.append(name)
            rows = [Row(r.place, r.cells | {name: r.cells[other]}) if other in r.cells else r for r in rows]
    if rows and "prompt" not in columns:
        raise UsageError(f"{table.source} has no prompt column. It has: {', '.join(table.columns[:20])[:300]}.")
    return Table(table.source, columns, rows)


def _convert(table: Table, row: Row, layout: Layout) -> Cells:
    try:
        return layout.convert(row.cells) | row.cells | {ours: row.cells[its] for ours, its in layout.prefer.items()}
    except (LookupError, TypeError, AttributeError) as error:
        raise table.error(row, f"it lacks {error}, which the other rows of this kind of file have.") from None


def _stand_in(table: Table, name: str) -> str | None:
    """Another column that holds `name`. A misspelt one is refused: its cases would silently get the default."""
    if synonym := next((other for other in _SYNONYMS.get(name, ()) if other in table.columns), None):
        return synonym
    unknown = [column for column in table.columns if column not in KNOWN_COLUMNS]
    if name == "expect":  # `expected` as often holds an expected output.
        alike = [column for column in unknown if column.startswith("expect")]
        says = {c for c in alike for row in table.rows if str(row.cells.get(c)).lower() in _EXPECT_LIKE}
        if says:
            return min(says)
        unknown = [column for column in unknown if column not in alike]
    for close in difflib.get_close_matches(name, unknown, n=1, cutoff=0.82):
        raise UsageError(
            f"{table.source} has a column {close} and none named {name}. "
            f"Rename it to {name}, or to something unlike it if it means something else."
        )
    return None
