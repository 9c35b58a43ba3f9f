"""How much of a reply its context supports, by words alone. It stands in where there is no judge.

It sees a reply that ignores its context or invents a figure. It does not see a denial in the context's own words.
"""

import re

from tracker.grading.answers.citations import without_marks, without_sources
from tracker.grading.answers.facts import fold
from tracker.grading.numbers import find_numbers

VERSION = "word overlap/1"

_SENTENCE = re.compile(r"(?<=[.!?])\s+|\n+|(?<=[。！？])")
_FIGURE = re.compile(r"\d+(?:[.,]\d+)*")
# A list's numbering, a heading, a lead-in and a greeting.
_NOT_A_CLAIM = re.compile(r"^\s*\d+[.)](?!\d)|^#.*|^\D*:$|\bfeel free\b|^(?:thank(?:s| you) for|have a|enjoy) [^\d,]*$")
_SOURCE = re.compile(
    r"\b(?:according to|based on|going by|^per|as per|as (?:\w+ ){0,3}?(?:in|by)|from what)\b[^,:\d]{1,60}[,:]"
    r"|\b(?:the|our|your) (?:\w+ ){1,3}(?:says?|states?|notes?|shows?|mentions?|explains?|indicates?|confirms?)\b"
)
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\d\u3040-\u9fff]{3,}")
_STEM = 5
_MIN_WORDS = 2
_COMMON = """about according all also and any anything are ask asking based because been but can could does don else
feel for from further glad good great had happy has have hello help helps here hope how information into its just
know let more need not other our out please question questions says should some sorry sure than thank thanks that the
their them then there these they this those was were what when where which who why will with would yes you your"""
_IGNORED = {word[:_STEM] for word in _COMMON.split()}


def supported_share(reply: str, context: str, question: str) -> tuple[float, str]:
    """The share of the reply's statements that are supported, and the first that is not.

    A statement is supported if the context has all of its figures and half of the words that it adds to the question.
    """
    context, question = _in_digits(fold(context)), _in_digits(fold(question))
    known, figures, asked = _words(context), _figures(f"{context} {question}"), _words(question)
    statements, unsupported = 0, []
    for sentence in _SENTENCE.split(without_marks(without_sources(reply))):
        said = _SOURCE.sub(" ", _in_digits(_NOT_A_CLAIM.sub("", fold(sentence))))  # Naming the source claims nothing.
        words, stated = _words(said) - asked, _figures(said)
        is_on_topic = words and _words(said) & (known | asked)
        if not said.endswith("?") and (stated or len(words) >= _MIN_WORDS or is_on_topic):
            statements += 1
            if stated - figures or len(words & known) < len(words) / 2:
                unsupported.append(sentence.strip())
    return 1 - len(unsupported) / max(1, statements), next(iter(unsupported), "")


def _words(text: str) -> set[str]:
    return {word.removesuffix("s")[:_STEM] for word in _WORD.findall(text) if word[:_STEM] not in _IGNORED}


def _figures(text: str) -> set[str]:
    figures = (re.sub(r",(?=\d{3}\b)", "", figure) for figure in _FIGURE.findall(text))
    return {figure.rstrip("0").rstrip(".") if figure.count(".") == 1 else figure for figure in figures}


def _in_digits(text: str) -> str:
    """With 30 for "thirty". "One" is seldom a figure."""
    for number in reversed([number for number in find_numbers(text) if number.is_word and number.value > 1]):
        text = f"{text[: number.start]}{number}{text[number.end :]}"
    return text
