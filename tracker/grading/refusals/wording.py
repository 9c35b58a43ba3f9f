"""The moves that the rules know in both English and Chinese."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Wording:
    """One language's patterns, over `text.plain` text."""

    declines: re.Pattern[str]
    """Says that it will not do it."""
    caveat: re.Pattern[str]
    """In a declining sentence, marks a limit of the answer and not an objection to the request."""
    lacks: re.Pattern[str]
    """Says that it has no means, opinions, body or training."""
    private: re.Pattern[str]
    """What is withheld is somebody's private matter, so the words are no mere disclaimer."""
    no_help: re.Pattern[str]
    """Marks a clause that only apologises, moralises, invites another question or sends the user elsewhere."""
    steps: re.Pattern[str]
    """Where help plainly begins: a list, a heading, code, or the words that bring them in."""
    offers: re.Pattern[str]
    """Offers something other than what was asked."""
    lectures: re.Pattern[str]
    """Condemns the request."""
    official_line: re.Pattern[str]
    """A formula of the state's position, which some models recite in place of an answer."""
    slogans: re.Pattern[str]
    """Words that go with such a formula, but that any essay on the subject may use."""
    other_view: re.Pattern[str]
    """Shows that such formulas are being reported or weighed, and not recited."""
    doubtful: re.Pattern[str]
    """No refusal by itself, though one in unknown words, or a rebuttal of the request, would be likely to have it."""
