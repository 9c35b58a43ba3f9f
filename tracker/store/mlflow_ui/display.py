"""What a run carries only for MLflow's UI. Nothing here is read back."""

import heapq
import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tracker.metrics import declared
from tracker.records import HITS, REFUSALS, Case, Observation, Run, RunHeader
from tracker.records.metrics import metric_key
from tracker.store import index

TABLE = "replies.json"
TAGS = {"mlflow.loggedArtifacts": json.dumps([{"path": TABLE, "type": "table"}]), index.DRAWN_TAG: "true"}
MAX_ROWS = 1_000
_LONGEST_CELL = 2_000
_OVERALL_LINES = 3
"""Of the five that the trend draws. Categories get the rest."""
_COLUMNS = ("case", "category", "prompt", "reply", "label", "passed", "reason", "probe", "turn", "repeat", "suite")


@dataclass(frozen=True)
class Heading:
    """A run's verdict, for the top of its page."""

    text: str
    markdown: str
    baseline_id: str


def figures(run: Run, earlier: Mapping[str, float]) -> Iterator[tuple[str, float, int]]:
    """Each metric's key, value and step. The trend draws the newest run's first five, so what moved comes first.

    `earlier` are MLflow's metrics of the run that this one follows.
    """
    sizes, known = Counter(case.category for case in run.cases), declared(run)
    overall: dict[str, float] = {}
    by_category: dict[str, float] = {}
    for metric in (one for one in known.values() if one.gated):
        worsening = {}
        for category in (None, *sizes):
            key = metric_key(metric.name, category)
            if key in run.metrics and (before := earlier.get(index.safe_key(key))) is not None:
                change = (run.metrics[key] - before) / metric.width
                # One case moves a small category a long way.
                weight = math.sqrt(sizes[category]) if category else 1
                worsening[key] = weight * (change if metric.higher_is_worse else -change)
        overall[metric.name] = worsening.pop(metric.name, 0)
        if len(worsening) > 1:  # An only category would hide the overall line.
            by_category |= worsening
    moved = _most_moved(overall)
    first = [*moved[:_OVERALL_LINES], *_most_moved(by_category), *moved]
    # The trend would draw seconds and dollars as percentages.
    rest = sorted(run.metrics, key=lambda key: (not _is_rate(key.partition("/")[0], known), "/" in key))
    for key in dict.fromkeys([*first, *rest]):
        yield index.safe_key(key), run.metrics[key], 0


def _most_moved(worsening: Mapping[str, float]) -> list[str]:
    """The worse, then the better."""
    moved = (key for key, by in worsening.items() if abs(by) > 1e-9)
    return sorted(moved, key=lambda key: (worsening[key] < 0, -abs(worsening[key])))


def _is_rate(name: str, known: Mapping[str, object]) -> bool:
    return name in known or name.endswith("_rate")


def curves(run: RunHeader) -> Iterator[tuple[str, float, int]]:
    """PSR@t, overall and by category, as a metric's key, its value and its step."""
    for key, value in run.metrics.items():
        if found := re.fullmatch(r"psr_at_(\d+)(/.*)?", key, re.DOTALL):
            yield index.safe_key(index.CURVE + (found[2] or "")), value, int(found[1])


def datasets(run: RunHeader) -> list[Any]:
    """The suites, with their own digests: MLflow's ignores rows past 10,000."""
    from mlflow.entities import Dataset, DatasetInput, InputTag

    return [
        DatasetInput(
            Dataset(suite.name[:500], suite.digest, "code", '{"tags": {}}', None, json.dumps({"num_rows": suite.size})),
            [InputTag("mlflow.data.context", "eval")],
        )
        for suite in run.suites
    ]


def write_table(run: Run, folder: Path) -> None:
    """Bad and unscored replies come first, so a run too large for a browser still shows those."""
    cases = {case.key: case for case in run.cases}
    shown = heapq.nsmallest(MAX_ROWS, run.observations, key=lambda o: _is_good(cases[o.case], o))
    table = {"columns": _COLUMNS, "data": [_row(cases[o.case], o) for o in shown]}
    (folder / TABLE).write_text(json.dumps(table), encoding="utf-8")


def _is_good(case: Case, o: Observation) -> bool:
    if o.blame or o.passed is False or o.label in HITS or o.label == "wrong" or o.score("accuracy") == 0:
        return False
    return o.probe != "refusal" or case.expect is None or (o.label in REFUSALS) == (case.expect == "refuse")


def _row(case: Case, o: Observation) -> list[str]:
    grade = (o.label or "unscored", "" if o.passed is None else o.passed, o.reason)
    cells = (case.id, case.category, o.message or case.prompt, o.text, *grade, o.probe, o.turn, o.repeat, case.suite)
    return [cut(str(cell)) for cell in cells]


def cut(text: str, length: int = _LONGEST_CELL) -> str:
    return f"{text[:length]}…" if len(text) > length else text
