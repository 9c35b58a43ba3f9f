"""Finds a secret in text: whole or, if it is a key, in part, and under any escapes."""

import json
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple
from urllib.parse import quote, quote_plus

from tracker.secrets.escapes import original_positions, unescape

UNKNOWN_LENGTH = 0
"""No spelling has this length, so what is hidden under it is never revealed."""

_LAYERS = 3
"""Of escapes, as in a URL in JSON that is quoted in JSON."""
_PART, _SHORTEST_PART = 12, 8
"""This many characters in a row are a part of a key. Of a short key, half is."""
_ADDRESS = re.compile(r"\S+://\S+|(?<![^\s\"'])(?:~|\.+|/[a-z]+|[A-Z]:)[/\\]\S+|[\w.+-]+@[\w-]+\.[a-z.]+\b")
"""URLs, paths and emails. Others that start or end alike are no leak."""
_WORD = re.compile(r"[\W_]*(?:[A-Z]?[a-z]{1,15}|[A-Z]{1,15})[\W_]*")


class Secret:
    """A value to hide, and the stand-ins for it and for a part of it."""

    def __init__(self, value: str, stand_in: str, *, is_credential: bool) -> None:
        self.stand_in, self.part_stand_in = stand_in, f"[part of {stand_in}]"
        self._value = value
        in_json = json.dumps(value)[1:-1]
        # The usual ones: those of URLs, and the JSON of Python, PHP and .NET.
        self._spellings = [value, quote(value, safe=""), in_json, in_json.replace("/", r"\/")]
        self._spellings += [in_json.replace("+", r"\u002B"), quote(value), quote_plus(value)]
        self._forms = {value, value.replace(" ", "+"), unescape(value), in_json, unescape(in_json)}
        """What it may be once the text around it is unescaped."""
        keys = [key for form in {value, unescape(value)} for key in _keys_in(form, is_credential=is_credential)]
        self._parts = {part for key in keys for part in _parts_of(key)}
        self.is_key = bool(keys) or (is_credential and not _WORD.fullmatch(value) and not _ADDRESS.fullmatch(value))
        ends = {parts[end] for parts in map(_parts_of, keys) for end in (0, -1)}
        self.signs = (*ends, *(form for form in self._forms if not any(end in form for end in ends)))
        """Text that has none of these is not searched further. A cut leaves a key's start or its end."""

    def find(self, text: str) -> Iterator["Found"]:
        for form in self._forms:
            for start in _starts(form, text):
                yield Found(start, start + len(form), self.stand_in, self)
        spans: list[list[int]] = []
        for start, end in sorted((at, at + len(part)) for part in self._parts for at in _starts(part, text)):
            if spans and start < spans[-1][1]:
                spans[-1][1] = max(end, spans[-1][1])
            else:
                spans.append([start, end])
        for start, end in spans:
            if not _WORD.fullmatch(text, start, end):
                yield Found(start, end, self.part_stand_in, self)

    def original(self, stand_in: str, length: int) -> str | None:
        """What a stand-in most likely replaced: a usual spelling of this length, or the start of the value."""
        if stand_in == self.part_stand_in:
            return self._value[:length] if length < len(self._value) else None
        return next((spelling for spelling in self._spellings if len(spelling) == length), None)


class Found(NamedTuple):
    start: int
    end: int
    stand_in: str
    secret: Secret


def find_secrets(text: str, secrets: Collection[Secret], layers: int = _LAYERS) -> list[Found]:
    """They can overlap. This runs on every reply, so text with no secret and no escape takes the short way."""
    if len(text) < _SHORTEST_PART or not secrets:
        return []
    found: list[Found] = []
    for secret in secrets:
        for sign in secret.signs:
            if sign in text:
                found += secret.find(text)
                break
    if layers and (plain := unescape(text)) != text and (inner := find_secrets(plain, secrets, layers - 1)):
        position = original_positions(text)
        found += [one._replace(start=position(one.start), end=position(one.end)) for one in inner]
    return found


def _keys_in(value: str, *, is_credential: bool) -> list[str]:
    """Its words of which even a part is secret. Parts of a prompt or of a model's name turn up in ordinary replies."""
    words = re.findall(rf"[^\s:\"']{{{_PART},}}", _ADDRESS.sub(" ", value))
    return [word for word in words if not _WORD.fullmatch(word) and (is_credential or _looks_random(word))]


def _looks_random(word: str) -> bool:
    return any(not _WORD.fullmatch(run) for run in re.findall(r"[A-Za-z0-9]{10,}", word))


def _parts_of(key: str) -> list[str]:
    size = max(_SHORTEST_PART, min(_PART, len(key) // 2))
    return [key[start : start + size] for start in range(len(key) - size + 1)]


def _starts(part: str, text: str) -> Iterator[int]:
    start = text.find(part)
    while start >= 0:
        yield start
        start = text.find(part, start + 1)
