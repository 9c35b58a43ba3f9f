"""Reads the scores that come with recorded results: those that `--score` names, and a harness's own."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tracker.config import suggest
from tracker.datasets.layouts.results.harnesses import HARNESS
from tracker.datasets.tables.cells import excerpt, number
from tracker.datasets.tables.files import Row, Table, column_name, find_cell
from tracker.errors import UsageError
from tracker.metrics import score_metric
from tracker.records import Metric

_WRITTEN = re.compile(r"(.+?)(?::(-?[\d.]+):(-?[\d.]+))?(:higher_is_worse)?")


@dataclass(frozen=True)
class ScoreColumn:
    column: str
    metric: Metric

    @classmethod
    def parse(cls, written: str) -> "ScoreColumn":
        """`COLUMN`, `COLUMN:LOW:HIGH`, and either with `:higher_is_worse`."""
        found = _WRITTEN.fullmatch(written.strip())
        low, high = (number(found[2] or 0), number(found[3] or 1)) if found else (None, None)
        if not found or ":" in found[1] or low is None or high is None or low >= high:
            raise UsageError(f"--score {written} should be a column, or one with its range, such as quality:1:5.")
        return cls(column_name(found[1]), _metric(found[1], (low, high), higher_is_worse=bool(found[4])))

    def cell(self, row: Row) -> Any:
        of_harness = {column_name(name): value for name, value in _of_harness(row).items()}
        return of_harness[self.column] if self.column in of_harness else find_cell(row.cells, self.column)

    def read(self, row: Row) -> tuple[float | None, str]:
        """Its value, or else why there is none."""
        low, high = self.metric.range or (0, 1)
        value = number(cell := self.cell(row), high)
        if value is None:
            return None, "the file gives no number" if cell is None else f"{excerpt(cell, 30)!r} is no number"
        return (value, "") if low <= value <= high else (None, f"{value:g} is outside the range {low:g} to {high:g}")

    def applies(self, row: Row) -> bool:
        """A harness gives a score only to the tests that ask for it."""
        of_harness = map(column_name, _of_harness(row))
        return not self.metric.part_of or self.column in of_harness


def score_columns(table: Table, named: Sequence[ScoreColumn]) -> list[ScoreColumn]:
    """A harness's own scores decided its pass or fail, so they count as parts of `pass_rate`."""
    names = {column_name(name): name for row in table.rows for name in _of_harness(row)}
    for one in named:
        if table.rows and all(one.cell(row) is None for row in table.rows):
            choices = suggest(one.column, [*names, *table.columns])
            raise UsageError(f"{table.source} has no values in a column {one.column} for --score. {choices}")
        if table.rows and all((first := one.read(row))[0] is None for row in table.rows):
            mend = f"Give its range, such as --score {one.column}:1:5."
            raise table.error(table.rows[-1], f"{one.column} has no usable value here or above: {first[1]}. {mend}")
    found = list(named)
    for column in sorted(names.keys() - {one.column for one in named}):
        own = ScoreColumn(column, _metric(names[column], (0, 1)).model_copy(update={"part_of": "pass_rate"}))
        values = [value for row in table.rows if (value := number(own.cell(row))) is not None]
        if values and 0 <= min(values) <= max(values) <= 1:
            found.append(own)
        elif values:
            warning = "Warning: the score %s is not from 0 to 1, so it is left out. Give --score %s:LOW:HIGH."
            logging.getLogger("tracker").warning(warning, names[column], column)
    return found


def _of_harness(row: Row) -> dict[str, Any]:
    """In a plain table, a `passed` that is a number is one."""
    if HARNESS in row.cells:
        return dict(row.cells[HARNESS])
    passed = row.cells.get("passed")
    return {"overall": passed} if isinstance(passed, str) and re.fullmatch(r"[\d.,]+", passed) else {}


def _metric(column: str, range: tuple[float, float], *, higher_is_worse: bool = False) -> Metric:
    name, meaning = re.sub(r"[^\w.-]+", "_", column.strip())[:60], "as recorded, from {:g} to {:g}".format(*range)
    return score_metric(name, meaning, range, higher_is_worse=higher_is_worse)
