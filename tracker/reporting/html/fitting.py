"""Keeps report.html small enough to open and to send, and counts the cases that this leaves out."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import count
from typing import Any

Json = dict[str, Any]

MAX_BYTES = 20_000_000
"""Of embedded cases."""


@dataclass(frozen=True)
class Fitted:
    data: str
    """The cases that fit, as JSON."""
    kept: int
    omitted: list[Json]
    """The others, in groups that the filters can count: each has a `category`, `tags`, `checks` and a `count`."""

    def omitted_with(self, tag: str | None = None) -> int:
        return sum(group["count"] for group in self.omitted if tag is None or tag in group["tags"])


def fit(outlines: dict[str, Json], whole: Callable[[str], Json]) -> Fitted:
    """`outlines` has each case's category, tags and checks by its key, in the order shown. `whole` adds its text.

    Changed cases get the room first, and the shortest of them first, so that one long reply displaces no others.
    """
    changed = {key: script_data(whole(key)) for key, one in outlines.items() if {"changed", "anchor"} & {*one["tags"]}}
    order = sorted(changed, key=lambda key: ("worse" not in outlines[key]["tags"], len(changed[key])))
    order += _in_turns(outlines, (key for key in outlines if key not in changed))
    kept, room = {}, MAX_BYTES
    for key in order:
        if len(text := changed.get(key) or script_data(whole(key))) < room:
            kept[key], room = text, room - len(text) - 1
        elif key not in changed and room < MAX_BYTES // 100:
            break
    groups = Counter(json.dumps(one, sort_keys=True) for key, one in outlines.items() if key not in kept)
    omitted = [json.loads(group) | {"count": size} for group, size in groups.items()]
    return Fitted(f"[{','.join(kept[key] for key in outlines if key in kept)}]", len(kept), omitted)


def _in_turns(outlines: dict[str, Json], keys: Iterable[str]) -> list[str]:
    """Unscored cases, then failing ones, then the rest. Categories take turns, so that each has its share."""
    turns: dict[object, count[int]] = defaultdict(count)

    def rank(key: str) -> tuple[object, ...]:
        kind = tuple(tag not in outlines[key]["tags"] for tag in ("unscored", "failing"))
        return kind, next(turns[kind, outlines[key]["category"]])

    return sorted(keys, key=rank)


def script_data(value: Any) -> str:
    """ASCII JSON with no `<`, so nothing in it can end its element."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")
