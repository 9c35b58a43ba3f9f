"""Tells which rows of a log failed, or had bad feedback.

Bad feedback is a no, or a number below half of its scale.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from tracker.datasets.tables.cells import Cells, is_error
from tracker.datasets.tables.files import column_name

_PRAISE = ("thumbs_up", "liked", "upvoted")
NAMES = (
    "feedback", "user_feedback", "feedback_score", "rating", "user_rating", "thumbs", "vote", "stars", "csat",
    "helpful", "score", "assessments", "thumb", "is_helpful", "was_helpful", "reaction", "user_score", "user_vote",
    "feedback_type", "feedback_value", "satisfaction", "satisfied", *_PRAISE,
)  # fmt: skip
COMPLAINTS = ("thumbs_down", "disliked", "downvote", "downvoted", "flagged", "reported", "unhelpful")
"""Columns in which a yes is bad."""
ERROR = "an error"
ERRORS = ("error", "error_message", "exception")
_RESULTS = ("passed", "success", "reward", "resolved")
_STATES = ("status", "state", "status_code")

_BAD = re.compile(
    r"false|no?|bad|poor|negative|(thumbs?_?)?down(vote)?|disliked?|(un|not_)helpful|wrong|incorrect|fail(ed)?|👎.?"
)
_FAILED = re.compile(r"error|fail(ed|ure)?|timeout|timed_out|[45]\d\d")
_TOPS = (1, 5, 10, 100)


def troubles(rows: Iterable[Cells]) -> list[str]:
    """For each row "an error", "bad feedback", "a failed check", or nothing. A number is bad below half its scale."""
    logged, names = list(rows), (*NAMES, *COMPLAINTS, *_RESULTS)
    ratings = [[one for name in names if name in row for one in _read(name, row[name])] for row in logged]
    highest: dict[str, float] = defaultdict(float, stars=5)
    for name, value in (one for row in ratings for one in row):
        highest[name] = max(highest[name], _number(value) or 0)

    def is_bad(name: str, value: str) -> bool:
        if name in COMPLAINTS:
            return value.lower() in ("true", "yes", "y", "x") or bool(_number(value))
        if (number := _number(value)) is None:
            return bool(_BAD.fullmatch(column_name(value)))
        return number < next((top for top in _TOPS if highest[name] <= top), highest[name]) / 2

    def trouble(row: Cells, rated: list[tuple[str, str]]) -> str:
        bad = {name for name, value in rated if is_bad(name, value)}
        if not row.keys().isdisjoint(COMPLAINTS):  # Beside a column for complaints, no praise is only no rating.
            bad -= set(_PRAISE)
        if bad.difference(_RESULTS):
            return "bad feedback"
        return ERROR if _has_error(row) else "a failed check" if bad else ""

    return [trouble(row, rated) for row, rated in zip(logged, ratings, strict=True)]


def _read(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """Each rating in a cell, under the name of its scale. A list of MLflow's assessments has several."""
    if isinstance(value, list):
        for item in value:
            yield from _read(name, item)
    elif isinstance(value, dict):
        if value.get("valid") is not False and "expectation" not in value:
            name = str(value.get("assessment_name") or value.get("name") or value.get("key") or name)
            for key in (key for key in ("value", *NAMES, *COMPLAINTS) if key in value):
                yield from _read(key if key in COMPLAINTS else name, value[key])
    else:
        yield name, str(value)


def _number(text: str) -> float | None:
    return float(text.replace(",", ".")) if re.fullmatch(r"[-+]?\d+([.,]\d+)?", text) else None


def _has_error(row: Cells) -> bool:
    has_failed = any(_FAILED.fullmatch(column_name(row[name])) for name in _STATES if name in row)
    return has_failed or any(is_error(row[name]) for name in ERRORS if name in row)
