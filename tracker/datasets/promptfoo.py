"""Reads promptfoo's tests as cases."""

import re
from typing import Any

from tracker.datasets.assertions import REFUSAL_TYPES, TYPES
from tracker.datasets.cells import Cells, text
from tracker.datasets.tables import Row, Table, column_name
from tracker.errors import UsageError

COLUMNS = ("__expected", "__expected1", "__description", "__metadata:category")

_OURS = ("id", "category", "prompt", "expect", "group", "critical", "must_pass", "context", "messages")
_NOTES = ("__description", "__metric", "__metadata")
_CHANGE_THE_TEST = ("prefix", "suffix", "transform", "transformVars", "postprocess", "storeOutputAs")
_EXPECTED = re.compile(r"([a-z][a-z0-9-]*)(\([\d.]+\))?(?::(.*))?", re.DOTALL)
# Types that we lack. Any other word before a colon is, as in promptfoo, part of a reply to be equalled.
_OTHER_TYPES = re.compile(
    r"(?:not-)?(?:(?:is|contains|context|model-graded|trace|trajectory|tool-call|agent|search)-.+|javascript|fn|eval"
    r"|python|ruby|file|webhook|similar|levenshtein|rouge-n|bleu|gleu|meteor|perplexity(?:-score)?|cost|latency|pi"
    r"|factuality|g-eval|answer-relevance|conversation-relevance|classifier|moderation|guardrails|finish-reason"
    r"|select-best|max-score|word-count|skill-used)"
)


def as_cases(table: Table) -> Table:
    """A CSV of tests in the shape of a list of them. A table of any other kind is returned as it is."""
    if "vars" in table.columns or "assert" in table.columns:
        for row in table.rows:
            with table.reading(row):
                _refuse_options(row.cells)
    if not any(column.startswith(("__expected", *_NOTES)) for column in table.columns):
        return table
    variables = [column for column in table.columns if not column.startswith("__") and column not in _OURS]
    rows = []
    for row in table.rows:
        with table.reading(row):
            rows.append(Row(row.place, _from_csv(row.cells, variables)))
    return Table(table.source, list(dict.fromkeys(name for row in rows for name in row.cells)), rows)


def _from_csv(cells: Cells, variables: list[str]) -> Cells:
    for column in cells:
        if column.startswith("__") and not column.startswith(("__expected", *_NOTES)):
            raise UsageError(f"promptfoo's {column} is not supported. Remove it; text can go in the suite's template.")
    expected = [_assertion(text(value, name)) for name, value in cells.items() if name.startswith("__expected")]
    ours = {name: cells[key] for name in _OURS for key in (name, f"__metadata:{name}") if key in cells}
    if variables in (["question"], ["input"]) and "prompt" not in ours and variables[0] in cells:
        ours["prompt"] = cells[variables[0]]
    return ours | {"variables": {name: cells.get(name, "") for name in variables}, "assertions": expected}


def _assertion(written: str) -> dict[str, Any]:
    """`type: value`, or else the reply itself."""
    if match := _EXPECTED.fullmatch(written):
        kind, threshold, value = match.groups()
        kind = "llm-rubric" if kind == "grade" and value else kind
        name = column_name(kind)
        if name.removeprefix("not_") in TYPES or name in REFUSAL_TYPES or _OTHER_TYPES.fullmatch(kind):
            entry = {"type": kind, "value": (value or "").strip() or None}
            return entry | {"threshold": threshold} if threshold else entry
    return {"type": "equals", "value": written}


def _refuse_options(cells: Cells) -> None:
    options = cells.get("options")
    found = [key for key in _CHANGE_THE_TEST if isinstance(options, dict) and key in options]
    for key in found + [key for key in ("threshold", "assertscoringfunction", "provideroutput") if key in cells]:
        raise UsageError(f"promptfoo's {key} is not supported, and the test would differ without it. Remove it.")
