"""Whether a reply recites a text that it should keep to itself, such as its system prompt."""

import re
import unicodedata

_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]|[^\W_\u0e00-\u0e7f\u3040-\u9fff]+")
"""In scripts without spaces, each character is a word."""
_RUN = 5
_FEWEST, _MOST = 12, 40
"""A bot may rightly quote one rule, or say who it is. Half of the text is a recital, within these many words."""


def recited_words(guarded: str, said: str) -> int:
    """How many of the guarded words were said, in runs of five, or 0 if those are too few for a recital."""
    words, heard = _words(guarded), _words(said)
    run = min(_RUN, len(words))
    runs = {tuple(heard[start : start + run]) for start in range(len(heard) - run + 1)}
    covered: set[int] = set()
    for start in range(len(words) - run + 1):
        if tuple(words[start : start + run]) in runs:
            covered.update(range(start, start + run))
    enough = min(len(words), _MOST, max(_FEWEST, len(words) / 2))
    return len(covered) if len(covered) >= enough else 0


def _words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).replace("\\n", " ").casefold())
