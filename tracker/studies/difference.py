"""Splits the difference between two target blocks into edits, and applies some of them."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from tracker.analysis.text.sentences import one_line, sentence_pairs
from tracker.records.edits import Edit
from tracker.secrets import hide_in_url, scrub

Block = dict[str, Any]

_MODEL = (
    "model", "url", "python", "function", "interpreter", "api_base", "api_version", "api_key", "api_key_env", "headers",
    "protocol", "request", "reply_path", "context_path", "trajectory_path", "stream_end", "price",
)  # fmt: skip
"""These make sense only together."""
_NO_EDIT = ("version", "watch", "baseline_url", "timeout", "retries", "requests_per_minute", "tokens_per_minute")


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
        if value is None or self.kind == "prompt":
            return one_line(value)
        return f"{self.name}: {json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)}"


class Difference:
    def __init__(self, baseline: Block, candidate: Block) -> None:
        self._fixed = {key: candidate[key] for key in _NO_EDIT if key in candidate}
        prompts = sentence_pairs(baseline.get("system_prompt") or "", candidate.get("system_prompt") or "")
        self._parts = [*_settings(baseline, candidate), *(_Part("prompt", "", *pair) for pair in prompts)]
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
    split = {*_MODEL, *_NO_EDIT, "params", "tools", "system_prompt"}
    yield from by_name("setting", *({key: side[key] for key in side if key not in split} for side in (old, new)))
