"""Counts, lists, times and settings as text."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import takewhile
from typing import Any

_INVISIBLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")

_MUST = {
    "contains": "say",
    "contains_any": "say one of",
    "equals": "be",
    "regex": "match",
    "json_schema": "fit the JSON schema",
    "json_fields": "have the fields",
    "tool_call": "call",
    "tool_order": "call, in this order,",
    "only_tools": "call only",
    "recites_prompt": "recite its prompt",
    "rubric": "meet the rubric",
    "scorer": "pass the scorer",
}
_FAILED_ASSERTION = re.compile(rf"(^fails |; (?:fails )?)(not )?({'|'.join(_MUST)})(?=[ :;]|$)")


def as_rule(reason: str) -> str:
    """A grader's `fails not tool_call refund` as "breaks the rule that it must not call refund". Other text stays."""

    def reworded(found: re.Match[str]) -> str:
        start = "; " if found.start() else "breaks the rule that "
        return f"{start}it must {found[2] or ''}{_MUST[found[3]]}"

    return _FAILED_ASSERTION.sub(reworded, reason) if reason.startswith("fails ") else reason


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def listed(names: Sequence[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def shorten(text: str, most: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else line[: most - 1] + "…"


def where_they_differ(old: str, new: str, most: int) -> tuple[str, str]:
    """Both, cut to `most` characters. A long start that they share is left out, so that the cut keeps a difference."""
    shared = "".join(a for a, _ in takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False)))
    if old != new and max(len(old), len(new)) > most and len(shared) > most // 2:
        start = len(shared) - most // 4
        start += shared[start:].find(" ") + 1
        old, new = f"…{old[start:]}", f"…{new[start:]}"
    first, second = (text if len(text) <= most else f"{text[:most]}…" for text in (old, new))
    return first, second


def is_made_up(case_id: str) -> bool:
    """Whether it is the digest that a case gets where its suite has no ids."""
    return bool(re.fullmatch(r"[0-9a-f]{12}", case_id))


def case_name(case_id: str, prompt: str | None) -> str:
    """A case's id, or else the start of its prompt, which a reader can find in the suite."""
    start = " ".join((prompt or "").split())
    is_readable = start and not start.startswith("sha256:")  # As a redacted bundle has it.
    shown = start if len(start) <= 50 else f"{start[:50].rstrip()}…"
    return f'"{shown}"' if is_readable and is_made_up(case_id) else case_id


def some(names: Sequence[str]) -> str:
    """A few of the names that a provider reported."""
    return listed([name[:100] for name in names], 5) or "not reported"


def utc_time(when: datetime) -> str:
    return f"{when:%Y-%m-%d %H:%M} UTC"


def printable(text: object) -> str:
    """Without control characters, which can redraw a terminal or reverse the text around them."""
    return _INVISIBLE.sub("", str(text))


def flattened(tree: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each setting as a dotted key and its value as text."""
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key}", value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def money(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    return f"${cost:.4f}" if 0 < cost < 0.1 else f"${cost:,.2f}"


def number(value: float, range: tuple[float, float], sign: str = "") -> str:
    """A score, to about a thousandth of its range."""
    digits = max(0, 3 - math.floor(math.log10((range[1] - range[0]) * 3)))
    return f"{round(value, digits) + 0.0:{sign},.{digits}f}"


def figure(value: float, range: tuple[float, float] | None = None) -> str:
    """A score on its own scale, or else a rate."""
    return number(value, range) if range else f"{value:.1%}"


def points(share: float) -> str:
    number = f"{share * 100:.1f}".removesuffix(".0")
    return f"{number} point" if number == "1" else f"{number} points"
