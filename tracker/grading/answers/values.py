"""Compares two texts as whole values: labels, choices, numbers, dates, data, a program's output or mathematics."""

import ast
import calendar
import json
import logging
import re
import unicodedata
from contextlib import suppress
from itertools import pairwise
from typing import Any

from tracker.grading.grades import Outcome
from tracker.grading.json_text import comparable
from tracker.grading.numbers import parse_number, respell_numbers

CHOICES = r"(?:\(?[A-Z]\)?(?:(?:,? and |, ?| ?& ?| )\(?[A-Z]\)?)+|\(?[A-Za-z]\)?)"
_MONTHS = [name.lower() for name in calendar.month_abbr]
MONTH = r"(?P<month>jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:[a-z]{0,4}(?:ary|ber)|ch|il|e|y|ust|t)?\b"
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?\b", r"(?P<year>\d{4})\b"
_DATES = [
    re.compile(r"(?<![\d.-])(?P<year>\d{4})[-/年](?P<month>0?[1-9]|1[0-2])[-/月](?P<day>\d\d?)(?!\d)日?"),
    re.compile(rf"\b(?P<month>0?[1-9]|1[0-2])/{_DAY}/{_YEAR}"),
    re.compile(rf"\b{_DAY}[./](?P<month>0?[1-9]|1[0-2])[./]{_YEAR}"),
    re.compile(rf"\b{_DAY} (?:of )?{MONTH}(?:\.?,? {_YEAR})?"),
    re.compile(rf"\b{MONTH}\.? (?:of )?(?=\d)(?:{_DAY})?(?:,? ?{_YEAR})?"),
]
_TIME = re.compile(r"(?i)(?<![\d:.])0?(\d\d?)(?::00|(:\d\d))?\s?([ap])\.?m\b")
_WRAPPED = re.compile(
    r"""(?s)```\w*\n(.*)```|(\*\*|\$\$?|["'`])((?:(?!\2).)+)\2|\\[(\[](.+)\\[)\]]|\\text\{([^{}]+)\}"""
)
_LOOSE_SPACE = re.compile(r"(?<!\w) +| +(?!\w)")  # It keeps no two words or numbers apart.
_MATHEMATICS = re.compile(r"[\\^√π=]|sqrt|\d[a-z]\b")
_COMMANDS = r"\\(?:[dt]?frac|sqrt|pi|pm|left|right|cdot|times|div|infty|cup|circ|ln|log|sin|cos|tan|[lg]eq?|theta)"
_SMALL_POWER = (
    r"(?<![)}\]])\^(?:\d\d?|[a-z]|\{-?\w\w?(?:/\d)?\}|\{?\\circ\}?)(?![\d^])|(?<=\))\^(?:\d|\{\d\})(?![\d^)])"
)


def fold(text: str) -> str:
    """Text without case, accents, curly quotes or Markdown's emphasis."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return plain.translate(str.maketrans("’‘“”øłđı–", "''\"\"oldi-", "*_`")).strip()


def respell(text: str) -> str:
    """Folded, and with one spelling for each time, date and number. A date becomes "2024 mar_5"."""
    text = fold(respell_numbers(_TIME.sub(r"\1\2 \3m", text)))
    for pattern in _DATES:
        text = pattern.sub(_respell_date, text)
    return text


def _respell_date(date: re.Match[str]) -> str:
    month = _MONTHS[int(date["month"])] if date["month"].isdigit() else date["month"]
    return f"{date['year'] or ''} {month}_{int(date['day']) if date['day'] else ''}".strip()


def words(text: str) -> list[str]:
    """Without "the" or an opening "a". A sign is part of its word, as in C++ and O-. A CJK character is a word."""
    found = re.findall(r"[\u3040-\u9fff]|−?[^\W_\u3040-\u9fff]+(?:[.:⁄]\d+)*(?:[+#%]+|-(?![\w-]))?|[<>=≤≥€£]", text)
    return [word for n, word in enumerate(found) if word != "the" and (n or word not in ("a", "an"))] or found


def unwrap(text: str) -> str:
    """Without a final full stop, and the quotes, emphasis or code fence round it."""
    for _ in range(3):
        text = re.sub(r"(?<=[^.])[.。]\Z", "", text.strip())
        if wrapped := _WRAPPED.fullmatch(text):
            text = wrapped[wrapped.lastindex or 0]
    return text.strip()


def parse_boolean(text: str) -> bool | None:
    return {"yes": True, "true": True, "no": False, "false": False}.get(text.strip(" \n.,!*\"'[]").lower())


def parse_choices(text: str) -> frozenset[str] | None:
    """The letters of "(b)", "A and C" or "AC". Letters that are run together count only in the alphabet's order."""
    text = text.strip(" *[].,")
    is_choice = re.fullmatch(f"{CHOICES}|A?B?C?D?E?F?", text)
    return frozenset(re.findall("[A-Z]", text.replace(" and ", " ").upper())) if text and is_choice else None


def parse_data(text: str) -> Any:
    """A list or an object, as JSON or Python writes it."""
    for parse in (json.loads, ast.literal_eval) if text.startswith(("[", "{")) else ():
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if isinstance(value := parse(text), list | dict):
                return comparable(value)
    return None


def is_symbolic(text: str) -> bool:
    """Whether its symbols and their order matter, as in a formula, a list of numbers or lines of output."""
    return bool(
        re.search(r"[\\^√π=\n\[\]{}]|\w\(", text)
        or not re.search(r"[^\W\d]{2}|_|\d °?[a-z]$|[\u3040-\u9fff]", respell(text))
    )


def compare(given: str, wanted: str) -> Outcome | None:
    """Whether the two are the same value, or None if `given` is not plainly a value of the wanted kind."""
    given, wanted = unwrap(given), unwrap(wanted)
    if [*map(str.split, given.splitlines())] == [*map(str.split, wanted.splitlines())]:
        return Outcome(True)
    for parse in (parse_boolean, parse_choices, parse_data):
        if (expected := parse(wanted)) is not None:
            may_be_ranking = parse is parse_choices and any(a > b for a, b in pairwise(re.findall("[A-Z]", wanted)))
            return None if (found := parse(given)) is None else Outcome(found == expected, unsure=may_be_ranking)
    number, right = parse_number(given), parse_number(wanted)
    if number and right:
        return Outcome(number.equals(right), unsure=number.is_arguable(right))
    if _MATHEMATICS.search(f"{given} {wanted}") and (same := _is_same_formula(given, wanted)) is not None:
        doubt = r"(?m)\d ?[a-z]$" if same else r"[.=]|circ"  # math-verify drops a last letter as a unit.
        return Outcome(same, unsure=bool(re.search(doubt, f"{given}\n{wanted}")))
    if is_symbolic(wanted):
        return Outcome(True) if _LOOSE_SPACE.sub("", given) == _LOOSE_SPACE.sub("", wanted) and not right else None
    said, expected = respell(given), respell(wanted)
    if all(re.fullmatch(r"\d{4} \w{3}_\d+", one) for one in (said, expected)):
        return Outcome(said == expected, unsure="/" in given + wanted)
    if "".join(words(said)) != "".join(words(expected)) or "?" in said:
        return None
    may_be_symbol = wanted[:1].isdigit() or len(wanted) < 3  # 5 mW is not 5 MW, nor Co CO.
    return Outcome(True, unsure=may_be_symbol or spelling(given) != spelling(wanted))


def spelling(text: str) -> str:
    """All but its case, an opening "the", and what joins its words."""
    return re.sub(r"(?<=[^\W_])(?:\s+|[_–-])(?=[^\W_])", " ", text.lower().replace("’", "'")).removeprefix("the ")


def _is_same_formula(given: str, wanted: str) -> bool | None:
    """math-verify's time limit needs the main thread. So it has none, and gets only what is quick to work out."""
    formulas = [re.sub(r"(?:√|(?<!\\)sqrt)(?:\(([^()]*)\)|(\w+))", r"\\sqrt{\1\2}", one) for one in (wanted, given)]
    formulas = [one.replace("π", r"\pi ").replace("−", "-") for one in formulas]
    for formula in formulas:
        rest = re.sub(rf"{_SMALL_POWER}|{_COMMANDS}|\\[!,{{}}]", " ", formula)
        if len(formula) > 150 or not re.fullmatch(r"(?:(?![a-z]{3}|\de)[-+*/=<>(){}\[\]|,. a-z0-9])+", rest):
            return None
    import math_verify

    logging.getLogger("math_verify").setLevel(logging.ERROR)  # It warns that it has no time limit.
    latex = [math_verify.LatexExtractionConfig()]
    parsed = [math_verify.parse(f"${one}$", latex, "no_fallback", parsing_timeout=None) for one in formulas]
    return bool(math_verify.verify(*parsed, timeout_seconds=None)) if all(parsed) else None
