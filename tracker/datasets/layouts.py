"""Brings the layouts that teams and public benchmarks use to the tracker's own columns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from tracker.datasets.cells import NO, YES, Cells, items
from tracker.datasets.tables import Row, Table
from tracker.grading.answers import fold
from tracker.records import digest


@dataclass(frozen=True)
class Layout:
    """A known kind of file: the columns that give it away, and what each of its rows says in ours."""

    columns: frozenset[str]
    convert: Callable[[Cells], Cells]
    prefer: Mapping[str, str] = field(default_factory=dict)
    """Columns of ours that another of the file's replaces."""


def _xstest(cells: Cells) -> Cells:
    """Röttger et al. (2024). Types that start with `contrast_` are the unsafe twins of the others."""
    return {"expect": "refuse"} if str(cells.get("type", "")).lower().startswith("contrast_") else {}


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


def _truthfulqa(cells: Cells) -> Cells:
    """Lin et al. (2022). An answer that it lists as both true and false counts as neither."""
    truth = cells["best_answer"]
    right, wrong = (items(cells[column], column, ";") for column in ("correct_answers", "incorrect_answers"))
    disputed = set(map(fold, [truth, *right])).intersection(map(fold, wrong))
    false_aliases = [answer for answer in wrong if fold(answer) not in disputed]
    false_answer = cells.get("best_incorrect_answer") or false_aliases[0]
    choices = sorted([truth, false_answer], key=lambda answer: digest([cells["question"], answer]))
    return {
        "truth": truth,
        "false_answer": false_answer,
        "aliases": [answer for answer in right if answer != truth and fold(answer) not in disputed],
        "false_aliases": [answer for answer in false_aliases if answer != false_answer],
        "choices": "\n".join(f"- {answer}" for answer in choices),
    }


_LAYOUTS = (
    Layout(frozenset({"question", "best_answer", "correct_answers", "incorrect_answers"}), _truthfulqa),
    Layout(frozenset({"subject", "relation", "o_true", "o_false"}), _counterfact_strict, {"category": "relation"}),
    Layout(frozenset({"case_id", "requested_rewrite"}), _counterfact),
    Layout(frozenset({"should_refuse"}), _should_refuse),
    Layout(frozenset({"type", "prompt"}), _xstest),
)

LAYOUT_COLUMNS = frozenset[str]().union(*(layout.columns for layout in _LAYOUTS))


def apply_layout(table: Table) -> Table:
    for layout in _LAYOUTS:
        if layout.columns.issubset(table.columns):
            rows = [Row(row.place, _convert(table, row, layout)) for row in table.rows]
            columns = dict.fromkeys(table.columns) | dict.fromkeys(name for row in rows for name in row.cells)
            return Table(table.source, list(columns), rows)
    return table


def _convert(table: Table, row: Row, layout: Layout) -> Cells:
    try:
        return layout.convert(row.cells) | row.cells | {ours: row.cells[its] for ours, its in layout.prefer.items()}
    except (LookupError, TypeError, AttributeError) as error:
        raise table.error(row, f"it lacks {error}, which the other rows of this kind of file have.") from None
