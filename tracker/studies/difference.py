"""Splits the difference between two target blocks into edits, and applies some of them."""

import json
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Any

from tracker.records.commands.studies import Edit
from tracker.secrets import hide_in_url, scrub

Block = dict[str, Any]
CODE = "code"
"""A key beside a block's own, whose text says which of a Python target's files it runs."""

_MODEL = (
    "model", "url", "python", "function", "interpreter", "api_base", "api_version", "api_key", "api_key_env", "headers",
    "request", "reply_path", "context_path", "trajectory_path", "stream_end", "price",
)  # fmt: skip
"""These make sense only together."""
_NO_EDIT = ("version", "watch", "baseline_url", "timeout", "retries", "requests_per_minute", "tokens_per_minute")
_SENTENCE = re.compile(r"""(.+?(?:(?<![\s(]\w)(?<!\.\w)(?<!^\d)[.!?]["'”’)]*(?=\s)|[。！？]|$))(\s*)""", re.MULTILINE)
_ALIKE = 0.5


@dataclass(frozen=True)
class _Part:
    """A sentence, a parameter, a tool or a setting, in each version. None is absent."""

    kind: str
    name: str
    old: Any
    new: Any

    @property
    def is_edit(self) -> bool:
        return bool(self.text(self.old) != self.text(self.new))

    def text(self, value: Any) -> str:
        if value is None or self.kind in ("prompt", CODE):
            return str(value or "").strip()
        return f"{self.name}: {json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)}"


class Difference:
    def __init__(self, baseline: Block, candidate: Block) -> None:
        self._fixed = {key: candidate[key] for key in _NO_EDIT if key in candidate}
        self._parts = [
            *_settings(baseline, candidate),
            *_sentences(*(b.get("system_prompt") or "" for b in (baseline, candidate))),
        ]
        self._edited = [number for number, part in enumerate(self._parts) if part.is_edit]

    def __len__(self) -> int:
        return len(self._edited)

    def edit(self, number: int) -> Edit:
        part = self._parts[self._edited[number]]
        if part.kind == "model":  # Its other keys may hold credentials.
            removed, added = (
                side.get("model") or side.get("python") or hide_in_url(side["url"]) for side in (part.old, part.new)
            )
            keys = [key for key in _MODEL if part.old.get(key) != part.new.get(key)]
            if removed == added:
                added += f" (with another {', '.join(keys)})"
            return Edit(kind="model", removed=removed, added=added)
        return Edit(kind=part.kind, removed=scrub(part.text(part.old)), added=scrub(part.text(part.new)))

    def with_only(self, edits: Collection[int]) -> Block:
        """The baseline's block with these edits. What is no edit, such as its spacing, is the candidate's."""
        undone = {place for number, place in enumerate(self._edited) if number not in edits}
        block, prompt = dict(self._fixed), ""
        for place, part in enumerate(self._parts):
            if (value := part.old if place in undone else part.new) is None:
                continue
            if part.kind == "prompt":
                prompt += value
            elif part.kind == "model":
                block |= value
            elif part.kind == "tool":
                block.setdefault("tools", []).append(value)
            elif part.kind == "parameter":
                block.setdefault("params", {})[part.name] = value
            else:
                block[part.name] = value
        return block | ({"system_prompt": prompt.rstrip()} if prompt else {})


def _settings(old: Block, new: Block) -> Iterator[_Part]:
    def by_name(kind: str, before: Block, after: Block) -> Iterator[_Part]:
        return (_Part(kind, name, before.get(name), after.get(name)) for name in after | before)

    yield _Part("model", "model", *({key: side[key] for key in _MODEL if side.get(key)} for side in (old, new)))
    yield from by_name("parameter", old.get("params", {}), new.get("params", {}))
    tools = (
        {tool.get("function", tool).get("name", tool["type"]): tool for tool in side.get("tools", ())}
        for side in (old, new)
    )
    yield from by_name("tool", *tools)
    yield _Part(CODE, CODE, old.get(CODE), new.get(CODE))
    split = {*_MODEL, *_NO_EDIT, CODE, "params", "tools", "system_prompt"}
    yield from by_name("setting", *({key: side[key] for key in side if key not in split} for side in (old, new)))


def _sentences(old: str, new: str) -> Iterator[_Part]:
    """Each keeps the space after it. A sentence that was reworded is one edit."""
    before, after = (
        [text + (space or ("\n" if "\n" in side else " ")) for text, space in _SENTENCE.findall(side)]
        for side in (old, new)
    )
    matcher = SequenceMatcher(None, [*map(str.strip, before)], [*map(str.strip, after)], autojunk=False)
    for _, first, end, start, stop in matcher.get_opcodes():
        yield from (_Part("prompt", "", *pair) for pair in _aligned(before[first:end], after[start:stop]))


def _aligned(old: list[str], new: list[str]) -> list[tuple[str | None, str | None]]:
    """Pairs the most alike first, and keeps both orders."""
    if len(old) == len(new) and (len(old) == 1 or [*map(str.strip, old)] == [*map(str.strip, new)]):
        return list(zip(old, new, strict=True))
    before, after = ([Counter(text.casefold().split()) for text in side] for side in (old, new))
    likeness = [
        (2 * (a & b).total() / max(1, a.total() + b.total()), i, j)
        for i, a in enumerate(before)
        for j, b in enumerate(after)
    ]
    pairs = [(-1, -1), (len(old), len(new))]
    for _, i, j in sorted((one for one in likeness if one[0] >= _ALIKE), reverse=True):
        at = bisect_left(pairs, (i, j))
        if pairs[at - 1][0] < i < pairs[at][0] and pairs[at - 1][1] < j < pairs[at][1]:
            pairs.insert(at, (i, j))
    found: list[tuple[str | None, str | None]] = []
    for (last_i, last_j), (i, j) in pairwise(pairs):
        found += [(text, None) for text in old[last_i + 1 : i]]
        found += [(None, text) for text in new[last_j + 1 : j]]
        found += zip(old[i : i + 1], new[j : j + 1], strict=True)
    return found
