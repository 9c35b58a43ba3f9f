"""What differs between two versions: settings, and text by line and by word, since a line can be a paragraph."""

import json
import re
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from typing import Any, Literal

from tracker.disclosure import public_prompts
from tracker.records import Comparison, Version
from tracker.words import where_they_differ

_SIGNS = {"added": "+", "removed": "-", "kept": " ", "gap": " …"}
_BRIEF_ITEMS, _BRIEF_LINES, _BRIEF_CHARACTERS, _AROUND = 4, 3, 240, 40
"""How many settings and passages a brief form has, how long each is, and how much it keeps around a changed word."""


@dataclass(frozen=True)
class Passage:
    kind: Literal["kept", "removed", "added", "gap"]
    pieces: list[tuple[str, bool]]
    """Its text in order, and whether each piece is one that differs."""

    @property
    def lines(self) -> list[str]:
        """As in a unified diff."""
        return [_SIGNS[self.kind] + line for line in "".join(text for text, _ in self.pieces).split("\n")]


@dataclass(frozen=True)
class Edits:
    settings: list[tuple[str, str, str]]
    """Each setting or watched file that differs: its name, then its old and new value or digest."""
    texts: list[tuple[str, list[Passage]]]
    """The system prompt, and each place in the target's files."""
    otherwise: str
    """What to say if there are neither."""
    is_cut: bool = False
    """Whether a change is left out."""

    @classmethod
    def of(cls, comparison: Comparison, *, include_sensitive: bool = False) -> "Edits":
        old, new = comparison.baseline.version, comparison.candidate.version
        prompts = (old.system_prompt, new.system_prompt) if include_sensitive else public_prompts(comparison)
        texts = [("System prompt", prompt_diff(*prompts))]
        texts += [(edit.place, prompt_diff(edit.removed, edit.added)) for edit in comparison.edits]
        otherwise = "The model's settings and its prompt are written the same; its code or its environment differs."
        if old.fingerprint == new.fingerprint:
            otherwise = "The model, its settings and its prompt are the same."
        return cls(_setting_changes(comparison), [(place, some) for place, some in texts if some], otherwise)

    @property
    def lines(self) -> list[str]:
        """The texts, as a unified diff."""
        return [
            line
            for place, passages in self.texts
            for line in (f"@@ {place} @@", *(line for passage in passages for line in passage.lines))
        ]

    def brief(self) -> "Edits":
        """For a first screen: the first few changes, with little around them."""
        settings = [(key, *where_they_differ(old, new, 80)) for key, old, new in self.settings[:_BRIEF_ITEMS]]
        texts, room, is_cut = [], max(2, _BRIEF_ITEMS - len(settings)), settings != self.settings
        for place, passages in self.texts:
            changed = [passage for passage in passages if passage.kind in ("added", "removed")]
            shown = [_shortened(passage) for passage in changed[:room]]
            texts += [(place, shown)] if shown else []
            room, is_cut = room - len(shown), is_cut or shown != changed
        return replace(self, settings=settings, texts=texts, is_cut=is_cut)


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


def _shortened(passage: Passage) -> Passage:
    pieces, shown = [], ""
    for number, (text, differs) in enumerate(passage.pieces):
        if not differs and len(text) > 3 * _AROUND:
            after, before = text[:_AROUND].partition("\n")[0], text[-_AROUND:].rpartition("\n")[2]
            text = f"{after if number else ''}…{before if number + 1 < len(passage.pieces) else ''}"
        fitting = "\n".join((shown + text)[:_BRIEF_CHARACTERS].split("\n")[:_BRIEF_LINES])[len(shown) :]
        pieces.append((text if fitting == text else f"{fitting}…", differs))
        if fitting != text:
            break
        shown += text
    return Passage(passage.kind, pieces)


def _setting_changes(comparison: Comparison) -> list[tuple[str, str, str]]:
    before, after = comparison.baseline.version, comparison.candidate.version
    old, new = settings_of(before), settings_of(after)
    for settings, version in ((old, before), (new, after)):
        if version.registered_prompt:
            settings["registered prompt"] = version.registered_prompt.uri
    shown = {edit.file for edit in comparison.edits}
    for name in (name for name in after.files_changed_since(before) if name not in shown):
        old[f"file {name}"], new[f"file {name}"] = (side.watched.get(name, "absent") for side in (before, after))
    return [(key, old.get(key, "unset"), new.get(key, "unset")) for key in new | old if old.get(key) != new.get(key)]


def settings_of(version: Version) -> dict[str, str]:
    flat: dict[str, Any] = {"model": version.model}
    for key, value in version.settings.items():
        flat |= {f"{key}.{inner}": item for inner, item in value.items()} if isinstance(value, dict) else {key: value}
    return {key: value if isinstance(value, str) else json.dumps(value) for key, value in flat.items()}
