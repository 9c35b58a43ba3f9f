"""Picks the recorded figures that the line charts show."""

import re
from collections.abc import Sequence

from tracker.records import Comparison, RunHeader, RunSummary
from tracker.reporting.html.charts import Lines, Point
from tracker.reporting.phrases import metrics_of


def psr_curves(comparison: Comparison) -> Lines | None:
    runs = {"baseline": comparison.baseline, "candidate": comparison.candidate}
    found = (re.fullmatch(r"psr_at_(\d+)", key) for run in runs.values() for key in run.metrics)
    if not (turns := sorted({int(match[1]) for match in found if match})):
        return None
    series = {
        side: [
            Point(place, run.metrics[key], side)
            for place, turn in enumerate(turns)
            if (key := f"psr_at_{turn}") in run.metrics
        ]
        for side, run in runs.items()
    }
    return Lines([str(turn) for turn in turns], series)


def trends(comparison: Comparison, history: Sequence[RunSummary]) -> dict[str, Lines]:
    """Each gated metric along the main line. A compared run that is not on it is drawn where it would join."""
    sides = {comparison.baseline.run_id: "baseline", comparison.candidate.run_id: "candidate"}
    by_id: dict[str, RunSummary | RunHeader] = {run.run_id: run for run in history if run.finished}
    by_id |= {run.run_id: run for run in (comparison.baseline, comparison.candidate)}
    runs = sorted(by_id.values(), key=lambda run: run.created)
    charts, checked = {}, comparison.candidate.metrics.keys() & {check.metric for check in comparison.checks}
    for metric, declaration in metrics_of(comparison).items():
        measured = [run for run in runs if metric in run.metrics]
        if len(measured) > 2 and metric in checked and not declaration.part_of:  # The checks already show two.
            points = [Point(place, r.metrics[metric], sides.get(r.run_id, "other")) for place, r in enumerate(measured)]
            charts[metric] = Lines([run.name for run in measured], {"other": points}, declaration.range)
    return charts
