"""Cuts a paired table into the parts that its checks rest on."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tracker.analysis.stats.intervals import Floats
from tracker.analysis.stats.signflip import Integers
from tracker.records import Metric, metric_key


@dataclass(frozen=True)
class Slice:
    """What one check rests on: for each unit, its mean of some columns of the paired table."""

    metric: Metric
    category: str | None
    units: Integers
    columns: dict[str, Floats]
    rows: Integers
    """Their labels in the table."""
    places: Integers
    """For each row, its unit's place in `units`."""
    of_tests: bool = False
    """Whether all of its cases are tests. They do not stand for other prompts, so a pass needs no bound on it."""

    def __getitem__(self, column: str) -> Floats:
        return self.columns[column]

    @property
    def name(self) -> str:
        return metric_key(self.metric.name, self.category)


def slices(table: pd.DataFrame, metrics: Iterable[Metric], columns: list[str]) -> Iterator[Slice]:
    """One for each check, over the rows that have a worsening. The unit is the case, or its group."""
    scored = table["worsening"].notna().to_numpy()
    names, categories, units = (table[name].to_numpy()[scored] for name in ("metric", "category", "unit"))
    values = {name: table[name].to_numpy(dtype=float)[scored] for name in {*columns, "baseline", "candidate"}}
    labels, is_bad = table.index.to_numpy()[scored], values["baseline"] + values["candidate"] > 0
    is_test = table["is_test"].to_numpy()[scored]

    def by_unit(metric: Metric, category: str | None, rows: Integers) -> Slice:
        distinct, places, sizes = np.unique(units[rows], return_inverse=True, return_counts=True)
        means = {name: np.bincount(places, values[name][rows]) / sizes for name in columns}
        return Slice(metric, category, distinct, means, labels[rows], places, bool(is_test[rows].all()))

    for metric in metrics:
        if len(rows := np.flatnonzero(names == metric.name)):
            yield by_unit(metric, None, rows)
            codes, found = pd.factorize(categories[rows], sort=True)
            parts = ((name, rows[codes == code]) for code, name in enumerate(found))
            # Most categories have no non-answer and no cut-off reply, and a row of zeros for each would say nothing.
            yield from (by_unit(metric, *part) for part in parts if not metric.is_paired or is_bad[part[1]].any())


def covered_shares(parts: Sequence[Slice]) -> list[float]:
    """For each check that is part of another metric, its share of that one's cases. It is 1 for the rest."""
    sizes = {(part.metric.name, part.category): len(part.units) for part in parts}
    return [len(p.units) / max(sizes.get((p.metric.part_of or "", p.category), 0), len(p.units)) for p in parts]


def together(parts: Sequence[Slice]) -> Slice:
    """All of their rows as one overall check, under the first one's metric."""
    units, places = np.unique(np.concatenate([part.units[part.places] for part in parts]), return_inverse=True)
    rows = np.concatenate([part.rows for part in parts])
    return Slice(parts[0].metric, None, units, {}, rows, places, all(part.of_tests for part in parts))
