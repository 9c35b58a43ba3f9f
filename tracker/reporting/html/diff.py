"""A prompt's change by line and, since one line is often a whole paragraph, by word within it."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal


@dataclass(frozen=True)
class Passage:
    kind: Literal["kept", "removed", "added", "gap"]
    pieces: list[tuple[str, bool]]
    """Its text in order, and whether each piece is one that differs."""


def prompt_diff(before: str | None, after: str | None) -> list[Passage]:
    old, new = (before or "").splitlines(), (after or "").splitlines()
    passages: list[Passage] = []
    for group in SequenceMatcher(None, old, new).get_grouped_opcodes(2):
        if passages or group[0][1]:
            passages.append(Passage("gap", []))
        for action, old_start, old_end, new_start, new_end in group:
            removed, added = "\n".join(old[old_start:old_end]), "\n".join(new[new_start:new_end])
            if action == "replace":
                passages += _by_word(removed, added)
            elif action == "insert":
                passages.append(Passage("added", [(added, True)]))
            else:
                passages.append(Passage("kept" if action == "equal" else "removed", [(removed, action != "equal")]))
    return passages


def _by_word(before: str, after: str) -> list[Passage]:
    old, new = (re.findall(r"\s*(?:\w+|\S)|\s+", text) for text in (before, after))
    removed, added = Passage("removed", []), Passage("added", [])
    for action, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        removed.pieces.append(("".join(old[old_start:old_end]), action != "equal"))
        added.pieces.append(("".join(new[new_start:new_end]), action != "equal"))
    return [removed, added]
