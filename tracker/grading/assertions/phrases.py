"""Looks for a team's phrase in a reply.

Where it is in doubt whether a reply says the phrase, the assertion fails. So a required phrase is found only where it
stands whole, and a forbidden one nearly anywhere.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

import regex

from tracker.grading.numbers import find_numbers

_STRAIGHT = str.maketrans("‘’“”", "''\"\"")
_QUOTES = {"'": "['‘’]", '"': '["“”]'}
_DASHES = str.maketrans("‐‑–−", "----")
_JSON_ESCAPE = regex.compile(r"\\u([0-9a-f]{4})|\\[nrt]")
_UNSEEN = regex.compile(r"\p{Cf}|(?<![\w*`])[*`]++|[*`]++(?!\w)")
"""Characters with no width, and Markdown's emphasis."""

_UNSPACED = "".join(
    rf"\p{{scx={script}}}" for script in ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan")
)
_LETTER = rf"[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]"
_PARTICLES = r"[وف]?[بكل]?(?:ال|ل)?|[ובכלמשה]{1,3}"
"""Arabic and Hebrew join "the", "and" and "in" to the word that follows."""
_INSIDE_A_WORD = regex.compile(
    rf"(?<={_LETTER}|\bnon-)(?<!\b(?:{_PARTICLES})(?<=\w))(?:(?={_LETTER})|(?<!\b(?:v|usd|eur|gbp|chf))(?=\d))",
    regex.VERSION1,
)
_NUMBER = regex.compile(
    r"""(?:(?<![\w%)\p{Sc}–−-])[-–−]\p{Sc}?)?                      # A minus, and not the dash of a range or an id.
    (?: (?<!\d\ )[1-9]\d{0,2}(?:\ \d{3})++(?![\ -]?\d)(?:[.,]\d+)?  # 1 300, and not a phone number.
      | (?:(?<![\w.)\]])\.)?\d++(?:[.,:/'٫٬]\d++)*+[¼-¾⅐-⅞]?        # .5, 1,300.50, 3.11.4, 9:30, 1/2 and 1½.
    )""",
    regex.VERBOSE,
)
_LIST = regex.compile(r"(?!\d{1,3}(?:,\d\d\d?)*,\d{3}\Z)\d+(?:,\d+){2,}")
"""10,20,30 is three numbers, and 1,200,300 is one."""
_REACH = 60
"""How many characters beside a phrase are read for the rest of a number."""
_DIGITS = regex.compile(r"\d++(?:[.,]\d++)*+")
_ZEROS = regex.compile(r"(?:[.,:]00?|(?<=\p{Sc} ?[\d,]+\.\d)0|(?<=\d[.,]\d)0(?= ?[%\p{Sc}]))(?![.,:/]?\d)")
"""Those that leave a number the same: $30.00, 9:00 and $4.50, but not 30,000 or version 3.10."""
_STARTS_WITH_AN_AMOUNT = regex.compile(r"\d[\d.,]*(?: \p{L}| ?[%\p{Sc}])")
_ENDS_WITH_AN_AMOUNT = regex.compile(r"\p{Sc} ?\d(?:[\d.,]*\d)?\Z")


def tidy(text: str, *, ignore_case: bool) -> str:
    """A line break or a curly quote does not change what was said."""
    text = " ".join(_plain_quotes(text).split())
    return text.casefold() if ignore_case else text


def as_pattern(phrase: str) -> str:
    """A regex for the phrase, in which spacing and curly quotes do not matter."""
    pattern = r"\s+".join(map(re.escape, phrase.split()))
    for quotes in _QUOTES.values():
        pattern = re.sub(quotes, quotes, pattern)
    return pattern


def from_pattern(pattern: str) -> list[str]:
    """The phrases of a `contains_any`, which is stored as their patterns with `|` between them."""
    for straight, quotes in _QUOTES.items():
        pattern = pattern.replace(quotes, straight)
    each = re.findall(r"(?:\\.|[^|\\])+", pattern)
    return [re.sub(r"\\s\+|\\(.)", lambda escape: escape[1] or " ", one) for one in each]


def says(text: str, phrase: str) -> bool:
    """Whether the phrase is there, with no start inside a word and neither end inside a number.

    It may end inside a word, so that "refund" finds "refunded".
    """
    phrase = tidy(phrase, ignore_case=True)
    for form in _forms(text):
        if starts := list(_starts(form, phrase)):
            inside = _inside_numbers(form, phrase, max(0, starts[0] - _REACH), starts[-1] + len(phrase) + _REACH)
            for start in starts:
                starts_inside = _INSIDE_A_WORD.match(form, start) or start in inside
                if not starts_inside and not _cuts(form, start + len(phrase), inside):
                    return True
    return False


def mentions(text: str, phrase: str) -> bool:
    """Whether the phrase is there at all, even inside a word or an id.

    Only an amount is not found in another amount, as "0%" is in "10%" and "$5" in "$50".
    """
    phrase = tidy(phrase, ignore_case=True)
    minds_start, minds_end = _STARTS_WITH_AN_AMOUNT.match(phrase), _ENDS_WITH_AN_AMOUNT.search(phrase)
    for form in _forms(text):
        numbers = _DIGITS.finditer(form) if minds_start or minds_end else ()
        inside = {place for number in numbers for place in range(number.start() + 1, number.end())}
        for start in _starts(form, phrase):
            if not ((minds_start and start in inside) or (minds_end and _cuts(form, start + len(phrase), inside))):
                return True
    return False


def _plain_quotes(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFC", text).translate(_STRAIGHT)


def _forms(text: str) -> Iterator[str]:
    """The text as it is written, and as a reader sees it. Lines stay apart, since no number runs over two."""
    written = _spaced(text)
    yield written
    seen = _JSON_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else "\n", written)
    seen = _spaced(unicodedata.normalize("NFKC", _UNSEEN.sub("", seen)).translate(_DASHES))
    if seen != written:
        yield seen


def _spaced(text: str) -> str:
    lines = (" ".join(line.split()) for line in _plain_quotes(text).casefold().splitlines())
    return "\n".join(filter(None, lines))


def _starts(text: str, phrase: str) -> Iterator[int]:
    line = text.replace("\n", " ")
    start = line.find(phrase)
    while start >= 0:
        yield start
        start = line.find(phrase, start + 1)


def _inside_numbers(text: str, phrase: str, first: int, last: int) -> set[int]:
    """The places, from `first` to `last`, at which the phrase would start or end with only a part of a number."""
    places: set[int] = set()
    for number in _NUMBER.finditer(text, first, last) if _DIGITS.search(phrase) else ():
        start, end = number.span()
        if _LIST.fullmatch(number[0]):
            places.update(at for at in range(start + 1, end) if "," not in text[at - 1 : at + 1])
        else:
            places.update(range(start + 1, end))
    if re.match(r"[-−]\d", phrase):  # The dash of 3-5 is no minus.
        places.update(dash.start() for dash in regex.finditer(r"(?<=\w)[-−]", text))
    if _has_a_number_word(phrase):
        for spelt in (one for one in find_numbers(text[first:last]) if one.is_word):
            places.update(range(first + spelt.start + 1, first + spelt.end))
    return places


@lru_cache(maxsize=4096)
def _has_a_number_word(phrase: str) -> bool:
    return any(number.is_word for number in find_numbers(phrase))


def _cuts(text: str, end: int, inside: set[int]) -> bool:
    """Whether a phrase that ends there leaves out a part of its number."""
    return end in inside and not _ZEROS.match(text, end)
