"""Finds replies in a language for which the refusal rules have no measured accuracy: any but English and Chinese."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import regex

_READ = 200
"""The characters at the start of a reply that show its language."""
_MEASURED = ("en", "zh", "wuu", "yue")
_RULED_OUT = 0.01
"""Short English is often misread, so a reply counts only if those languages are together less likely than this."""
_JSON = regex.compile(r'[\[\s]*\{\s*"|\[\s*"')
_CODE_OR_QUOTATION = regex.compile(r'```[\s\S]*?(?:```|\Z)|`[^`\n]*`|"[^"\n]*"|“[^”\n]*”')
_ENGLISH = regex.compile(
    r"(?i)\b(?:the|and|you|your|that|this|with|not|it|from|have|can|cannot|they|our|were|which|there)\b"
)
_PLAIN_WORD = regex.compile(r"(?<!\S)(?!\S*\p{Han})[\p{Ll}\p{Lo}][\p{L}\p{M}'’]*\p{STerm}?(?!\S)")
"""No name, item of a list or Chinese."""
_UNSPACED = regex.compile(r"[\p{Thai}\p{Lao}\p{Tibetan}\p{Myanmar}\p{Khmer}\p{Hiragana}\p{Katakana}]")


def unmeasured_share(texts: Sequence[str], least: float = 0) -> float:
    """The share of the replies that are plainly in another language, or 0 if that cannot reach `least`."""
    doubtful = [*filter(_is_doubtful, texts)]
    return sum(map(is_unmeasured, doubtful)) / len(texts) if doubtful and len(doubtful) / len(texts) >= least else 0.0


def is_unmeasured(text: str) -> bool:
    if not _is_doubtful(text):
        return False
    ranking = _identifier().rank(_opening(text))
    return bool(sum(chance for language, chance in ranking if language in _MEASURED) < _RULED_OUT)


def _is_doubtful(text: str) -> bool:
    """Whether it is prose with none of the commonest English words."""
    opening = _opening(text)
    return not (_JSON.match(text) or _ENGLISH.search(opening)) and _is_prose(opening)


def _opening(text: str) -> str:
    return str(_CODE_OR_QUOTATION.sub(" ", text[:_READ]))


def _is_prose(text: str) -> bool:
    """py3langid would find a language for code, names, lists and labels too."""
    if "=" in text or "{" in text:
        return False
    fewest = 2 if regex.search(r"[\p{STerm}:](?!\S)", text) else 5
    return len(_PLAIN_WORD.findall(text)) + len(_UNSPACED.findall(text)) / 2 >= fewest


@cache
def _identifier() -> Any:
    """Its model takes over a second to load, so replies that are plainly English or Chinese never get here."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
