"""Reads the replies that people have labelled, for `calibrate`."""

from dataclasses import dataclass, replace
from pathlib import Path

from tracker.config import suggest
from tracker.datasets.columns.cases import make_case
from tracker.datasets.recorded import Recorded, label_column, read_reply, read_results
from tracker.datasets.standardising import KNOWN_COLUMNS
from tracker.datasets.tables.cells import NO, YES, excerpt, number
from tracker.datasets.tables.files import Row, Table, column_name, read_table
from tracker.errors import UsageError

_LABEL_COLUMNS = ("label", "final_label", "hit")
_PAIR_COLUMNS = ("baseline_response", "candidate_response")
_PAIR_LABELS = ("better", "worse", "same")
_PASSES = (YES - {"x"}) | {"pass", "passed"}  # An x may be a tick or a cross.
_FAILS = NO | {"fail", "failed"}


@dataclass(frozen=True)
class LabelledPair:
    baseline: Recorded
    candidate: Recorded
    label: str
    """Of the candidate's reply: better, worse or same."""


def holds_pairs(path: Path) -> bool:
    if path.suffix.lower() == ".eval":
        return False
    return set(_PAIR_COLUMNS).issubset(read_table(path, KNOWN_COLUMNS.union(_PAIR_COLUMNS)).columns)


def read_labelled(path: Path, labels: str | None) -> list[Recorded]:
    """The rows that have a label, each by itself: they need no ids, and may repeat a prompt.

    A pass or fail is of the row's rubric, and is given as `passed`.
    """
    table = read_results(path, None, labels)
    labels, rows = _labelled_rows(table, labels)
    replies = []
    for row in rows:
        case, written = make_case(table, row, path.stem), _written(row, labels)
        has_rubric = any(assertion.type == "rubric" for assertion in case.assertions)
        if has_rubric and written in _PASSES | _FAILS:
            replies.append(replace(read_reply(table, row, case, None), passed=written in _PASSES))
        elif written in ("pass", "fail") and not case.truth:
            raise table.error(row, f"{written} is a label for a rubric. Put that in a column named rubric.")
        elif written in _PAIR_LABELS:
            raise table.error(row, f"{written} is a label for a pair. Name its columns {' and '.join(_PAIR_COLUMNS)}.")
        else:  # The file's own column of passes is no label.
            replies.append(replace(read_reply(table, row, case, labels), passed=None))
    return replies


def read_pairs(path: Path, labels: str | None) -> list[LabelledPair]:
    sides = []
    for column, other in (_PAIR_COLUMNS, _PAIR_COLUMNS[::-1]):
        table = read_results(path, {"response": column, other: ""}, labels)
        name, rows = _labelled_rows(table, labels)
        sides.append([read_reply(table, row, make_case(table, row, path.stem), None) for row in rows])
    for row in rows:
        if (written := _written(row, name)) not in _PAIR_LABELS:
            raise table.error(row, f"{excerpt(written)!r} is no label for a pair. {suggest(written, _PAIR_LABELS)}")
    return [LabelledPair(old, new, _written(row, name)) for old, new, row in zip(*sides, rows, strict=True)]


def read_rated(path: Path, labels: str | None, usual: str) -> list[tuple[Recorded, float]]:
    """The rows that have a number in the column `labels`, which is by default `usual` or else `label`."""
    table = read_results(path, None, labels or usual)
    labels = label_column(table, labels or (usual if column_name(usual) in table.columns else "label"))
    _require_replies(table)
    rated = []
    for row in (row for row in table.rows if labels in row.cells):
        if (label := number(row.cells[labels])) is None or "prompt" not in row.cells:
            raise table.error(row, f"it needs a prompt, and a number in {labels}.")
        rated.append((read_reply(table, row, make_case(table, row, path.stem), None), label))
    return rated


def _labelled_rows(table: Table, labels: str | None) -> tuple[str, list[Row]]:
    """The column of labels, and the rows that have one."""
    usual = next((name for name in _LABEL_COLUMNS if name in table.columns), _LABEL_COLUMNS[0])
    labels = label_column(table, labels or usual)
    _require_replies(table)
    rows = [row for row in table.rows if labels in row.cells]
    if not rows:
        raise UsageError(f"{table.source}: the column {labels} is empty. Fill in the labels first.")
    for row in rows:
        if "prompt" not in row.cells or row.cells.get("expect", "answer") not in ("answer", "refuse"):
            raise table.error(row, "it needs a prompt, and expect should be answer or refuse.")
    return labels, rows


def _require_replies(table: Table) -> None:
    if "response" not in table.columns:
        both = " and ".join(_PAIR_COLUMNS)
        raise UsageError(f"{table.source} has no response column, so there is nothing to grade. A pair needs {both}.")


def _written(row: Row, column: str) -> str:
    return str(row.cells[column]).strip().lower()
