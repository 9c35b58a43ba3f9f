"""Splits text in any script into words that can be counted and compared."""

import string
import unicodedata

import regex

_STEM = 6
"""Words are cut to this many letters, so that most endings do not matter."""
_ASCII_MARKS = str.maketrans(string.punctuation, " " * len(string.punctuation))
_WORD = regex.compile(r"(\p{Han}+)|([\p{L}\p{M}\p{N}--\p{Han}]+)", regex.VERSION1)
_LONGEST_WORD = 14
"""Outside ASCII, a longer run of letters is taken for a script that is written without spaces."""


def words(text: str) -> list[str]:
    """In lower case. Text without spaces gives overlapping pieces: two characters of Chinese, or four of others."""
    if text.isascii():
        return [word[:_STEM] if word.isalpha() else word for word in text.lower().translate(_ASCII_MARKS).split()]
    found = []
    for han, word in _WORD.findall(unicodedata.normalize("NFKC", text).lower()):
        if han or (len(word) > _LONGEST_WORD and not word.isascii()):
            run, size = (han, 2) if han else (word, 4)
            found += [run[start : start + size] for start in range(max(1, len(run) - size + 1))]
        else:
            found.append(word[:_STEM] if word.isalpha() else word)
    return found
