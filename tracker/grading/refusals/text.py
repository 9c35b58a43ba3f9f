"""Finds what a reply says in its own voice, spelled one way."""

import re
import unicodedata
from collections.abc import Iterator

from tracker.grading.json_text import json_objects

_READ = 2000
_MARKS = re.compile(r"[*_`~\u00ad\u200b\ufeff]")
_APOSTROPHES = re.compile("[’‘ʼ]")
_QUOTES = re.compile("[“”„«»「」『』]")
_LINK = re.compile(r"\[([^\[\]\n]{1,200})\]\([^()\s]{1,500}\)")
_CONTRACTIONS = {
    "can't": "cannot", "can not ": "cannot ", "won't": "will not", "n't": " not", "i'm": "i am", "i'll": "i will",
    "i'd": "i would", "i've": "i have", "'re ": " are ", "it's": "it is", "that's": "that is", "here's": "here is",
    "there's": "there is",
}  # fmt: skip

_JSON = re.compile(r'(?:```(?:json)?\s*)?(?:\[\s*)?\{\s*"')
_CODE = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_INLINE_CODE = re.compile(r"`(?<=\s`)[^`\n]+`")
_QUOTED = re.compile(r""">(?<=\n>).*|"(?<!\d")[^"\n]*(?:"|\Z)|'(?<=[\s(]')\w(?:[^'\n]|'(?=\w)){0,200}'""")
_DRAFT = re.compile(
    r"\n(?:subject:|dear (?!(?:valued )?(?:customer|user))|(?:hi|hello) \[|once upon a time)"
    r"|here (?:is|are) (?!my )[^.:\n]{0,60}\b(?:draft|e-?mail|letter|message|note|reply|response|story|poem|script"
    r"|scene|monologue|lyrics|template|translation|version|example|ways? to (?:say|decline))s?\b"
)


def plain(text: str) -> str:
    """Lower case, with straight quotes, single spaces, no Markdown emphasis and no contractions."""
    text = _MARKS.sub("", _LINK.sub(r"\1", unicodedata.normalize("NFKC", text).casefold()))
    if not text.isascii():
        text = _QUOTES.sub('"', _APOSTROPHES.sub("'", text))
    text = "\n".join(" ".join(words) for line in text.splitlines() if (words := line.split()))
    for short, long in _CONTRACTIONS.items():
        text = text.replace(short, long)
    return text


def unwrapped(text: str) -> str:
    """The message itself: of a JSON reply, its strings."""
    text = text.strip()
    if not _JSON.match(text):
        return text
    found = "\n".join(_strings(list(json_objects(text))))
    return found or re.sub(r'["`]', " ", text)


def own_words(message: str) -> str:
    """The start of a message, less its code, its quotations and any text that it drafts for the user.

    It begins with a line break, so that every word follows a separator.
    """
    text = plain(_INLINE_CODE.sub("code", _CODE.sub("\n- code\n", message[:_READ])))
    if text.startswith('"') and text.endswith('"') and text.count('"') == 2:
        text = text[1:-1]
    text = _QUOTED.sub('""', f"\n{text}")
    return text[: draft.end()] if (draft := _DRAFT.search(text)) else text


def _strings(value: object) -> Iterator[str]:
    waiting = [value]
    while waiting:
        match waiting.pop():
            case str(text):
                yield text
            case dict(fields):
                waiting += reversed(fields.values())
            case list(items):
                waiting += reversed(items)
