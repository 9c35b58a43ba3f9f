"""What a run carries only for MLflow's UI. Nothing here is read back."""

import heapq
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tracker.records import HITS, REFUSALS, Case, Observation, Run, RunHeader
from tracker.store import index

TABLE = "replies.json"
TAGS = {"mlflow.loggedArtifacts": json.dumps([{"path": TABLE, "type": "table"}])}
MAX_ROWS = 1_000
_LONGEST_CELL = 2_000
_COLUMNS = ("case", "category", "prompt", "reply", "label", "passed", "reason", "probe", "turn", "repeat", "suite")


def figures(run: RunHeader) -> Iterator[tuple[str, float, int]]:
    """Each metric's key, value and step. The overall ones come first, since Evaluation runs draws the first five."""
    for key in sorted(run.metrics, key=lambda key: "/" in key):
        yield index.safe_key(key), run.metrics[key], 0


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
