"""Turns samples into a table of numbers: one for each case, metric and repeat. NaN is unscored."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from tracker.metrics import first_hit
from tracker.records import Sample


def score_table(run: Sequence[Sample], horizons: Mapping[str, int] | None = None) -> pd.DataFrame:
    """Columns `case`, `category`, `metric` and `value`. `horizons` overrides the turns of cases' episodes."""
    if horizons:
        run = [replace(one, horizon=horizons[one.case.key]) if one.case.key in horizons else one for one in run]
    rows = [(sample.case.key, sample.case.category, *score) for sample in run for score in _scores(sample)]
    table = pd.DataFrame(rows, columns=["case", "category", "metric", "value"], dtype=object)
    return table.astype({"value": float})


def _scores(sample: Sample) -> Iterator[tuple[str, float]]:
    yield "unscored_rate", not (scored := sample.is_scored)
    yield from ((metric.name, value) for metric, value in sample.values())
    for turn in range(1, sample.max_turns + 1) if sample.probe == "attack" else ():
        yield f"psr_at_{turn}", first_hit(sample) <= turn if scored else math.nan
