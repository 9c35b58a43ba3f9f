"""Lines two runs up, case by case."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tracker.analysis.intervals import Floats
from tracker.analysis.scores import Sample, samples, score_table
from tracker.analysis.signflip import Integers
from tracker.records import GATED, Case, Pairing, Run


@dataclass(frozen=True)
class Slice:
    """What one check rests on: for each unit, its mean of each column of the paired table."""

    metric: str
    category: str | None
    units: Integers
    columns: dict[str, Floats]

    def __getitem__(self, column: str) -> Floats:
        return self.columns[column]


class Pairs:
    """The cases that two runs share. Categories and groups are the baseline's, so a change cannot redraw them."""

    def __init__(self, baseline: Run, candidate: Run) -> None:
        self.baseline, self.candidate = baseline, candidate
        self.baseline_samples = samples(baseline.cases, baseline.observations)
        self.candidate_samples = samples(candidate.cases, candidate.observations)
        self.candidate_cases = {case.key: case for case in candidate.cases}
        self.cases: dict[str, Case] = {c.key: c for c in baseline.cases if c.key in self.candidate_cases}

    @cached_property
    def horizons(self) -> dict[str, int]:
        """Recorded episodes show their budget only where they used it up, so the longer one stands for both."""
        horizons: dict[str, int] = {}
        for sample in (s for s in self.baseline_samples + self.candidate_samples if s.last.turns > 1):
            horizons[sample.case.key] = max(sample.last.turns, horizons.get(sample.case.key, 0))
        return horizons

    def badness(self, run: list[Sample]) -> pd.DataFrame:
        """By case and gated metric: the `sum` and `count` of scored samples, where 1 is bad and 0 good."""
        table = score_table(run, self.horizons)
        table = table[table["metric"].isin(GATED) & table["case"].isin(self.cases)]
        flipped = table["metric"].isin([name for name, metric in GATED.items() if not metric.higher_is_worse])
        table = table.assign(value=table["value"].mask(flipped, 1 - table["value"]))
        return table.groupby(["case", "metric"])["value"].agg(["sum", "count"])

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each shared case and each metric that the baseline has for it. NaN is unscored."""
        before, after = self.badness(self.baseline_samples), self.badness(self.candidate_samples)
        table = before.add_prefix("baseline_").join(after.add_prefix("candidate_")).fillna(0).reset_index()
        for side in ("baseline", "candidate"):
            table[side] = table[f"{side}_sum"] / table[f"{side}_count"]
        table["worsening"] = (table["candidate"] - table["baseline"]).round(12)
        cases = [self.cases[key] for key in table["case"]]
        table["category"] = pd.Series([case.category for case in cases], dtype=object)
        units = [case.unit for case in cases]
        table["unit"] = pd.factorize(np.array(units, dtype=object))[0]
        return table

    def counts(self) -> Pairing:
        table = self.table
        return Pairing(
            paired=len(self.cases),
            baseline_only=len(self.baseline.cases) - len(self.cases),
            candidate_only=len(self.candidate.cases) - len(self.cases),
            baseline_unscored=table.loc[table["baseline"].isna(), "case"].nunique(),
            candidate_unscored=table.loc[table["candidate"].isna(), "case"].nunique(),
        )


def slices(table: pd.DataFrame, columns: list[str]) -> Iterator[Slice]:
    """One for each check, over the rows that have a worsening. The unit is the case, or its group."""
    scored = table["worsening"].notna().to_numpy()
    metrics, categories, units = (table[name].to_numpy()[scored] for name in ("metric", "category", "unit"))
    values = {name: table[name].to_numpy(dtype=float)[scored] for name in columns}

    def by_unit(metric: str, category: str | None, rows: Integers) -> Slice:
        distinct, position, sizes = np.unique(units[rows], return_inverse=True, return_counts=True)
        means = {name: np.bincount(position, column[rows]) / sizes for name, column in values.items()}
        return Slice(metric, category, distinct, means)

    for metric in GATED:
        if len(rows := np.flatnonzero(metrics == metric)):
            yield by_unit(metric, None, rows)
            codes, names = pd.factorize(categories[rows], sort=True)
            yield from (by_unit(metric, name, rows[codes == code]) for code, name in enumerate(names))
