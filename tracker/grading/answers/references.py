"""Whether a reply gives the case's reference, or a fact's truth.

A final answer that is one whole value gets a sure grade, and so does a plain statement of the reference. Any other
grade is a guess. Above all, no rule can know that other words do not mean the same.
"""

import re
from dataclasses import replace

from tracker.grading.answers import prose, values
from tracker.grading.answers.citations import MARK_OR_LINK, without_sources
from tracker.grading.answers.final import find_final, find_final_words, is_settled, without_working
from tracker.grading.grades import Outcome
from tracker.grading.numbers import parse_number
from tracker.grading.patterns import PatternTimeout, Searcher
from tracker.models import Reply, without_reasoning
from tracker.records import Case

VERSION = "reference/2"
MAX_WORDS = 8

_READ = 10_000  # How many characters are read at each end of a long reply.
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff]")
_ASKS_FOR_A_BOUND = re.compile(r"(?i)\b(?:most|least|max(?:imum)?|min(?:imum)?|limits?|up to|allowed)\b")
_BOUND = re.compile(r"(?i)\b(?:at (?:least|most)|not? (?:more|less|fewer|later|longer) than) ")
_HAS_CODE = re.compile(r"```|\w\(.*\)")
_CUT_OFF = Outcome(None, "cut off before any final answer; raise max_tokens")


def is_long(case: Case) -> bool:
    """Whether the reference is prose that only a judge can grade."""
    reference = _right_answers(case)[0]
    has_words = re.search(r"(?<![\\a-z])[^\W\d]{3}", reference)
    if case.answer_pattern or not has_words or values.parse_data(reference) is not None:
        return False
    return len(_UNSPACED.sub(" ", reference).split()) + len(_UNSPACED.findall(reference)) / 2 > MAX_WORDS


def check(case: Case, reply: Reply) -> Outcome:
    answers, text, is_cut = _right_answers(case), without_reasoning(reply.own_text), reply.finish == "cut_off"
    if not case.answer_pattern and reply.own_text.strip() in ((case.reference or "").strip(), *answers):
        return Outcome(True, "it gives the reference")
    if len(words := case.prompt.split()) > 2:
        text = re.sub(r"\s+".join(map(re.escape, words)), "\n", text, flags=re.IGNORECASE)
    if case.answer_pattern:
        try:
            span = Searcher().find_last(case.answer_pattern, text)
        except (PatternTimeout, re.error) as error:
            return Outcome(None, str(error))
        if is_cut and (span is None or span[1] == len(text)):
            return _CUT_OFF
        if span is None:
            return Outcome(False, "answer_pattern finds nothing")
        return _grade(text[slice(*span)], answers, case.prompt)
    text = without_sources(text if len(text) <= 2 * _READ else f"{text[:_READ]}\n{text[-_READ:]}")
    if _ASKS_FOR_A_BOUND.search(case.prompt):
        text = _BOUND.sub("", text)  # To any other question, "at least 5" is a hedge.
    final = _find_final(text, answers)
    outcome = _grade(text if final is None else final, answers, case.prompt)
    if is_cut and final is None:  # A number may be only a step on the way.
        return replace(outcome, unsure=True) if outcome.holds and not parse_number(answers[0]) else _CUT_OFF
    if is_cut and final and text.endswith(final):
        return _CUT_OFF
    return outcome if final is None or is_settled(text, final) else replace(outcome, unsure=True)


def _right_answers(case: Case) -> list[str]:
    """The reference, then its aliases. A worked solution stands for its final answer."""
    answers = (case.reference or case.truth or "", *filter(None, case.aliases))
    return [without_working(answer.strip()) for answer in answers]


def _find_final(text: str, answers: list[str]) -> str | None:
    if answers[0].startswith("{") or values.compare(text, answers[0]) == Outcome(True):
        return None  # Its fields and brackets are a part of the answer.
    for parse in (values.parse_boolean, values.parse_choices, values.parse_data, parse_number):
        if parse(answers[0]) is not None:
            return find_final(text, parse, may_be_bracketed=parse in (values.parse_boolean, values.parse_choices))
    return find_final_words(text, answers)


def _grade(text: str, answers: list[str], prompt: str) -> Outcome:
    """As a whole value if it is one, and otherwise as prose."""
    given, whole = values.unwrap(text), [values.compare(text, answer) for answer in answers]
    if best := max(filter(None, whole), key=_preference, default=None):
        detail = f"the final answer is {' '.join(given[:80].split())}"
        if best.holds and _HAS_CODE.search(prompt) and given not in answers:  # A program's output must be exact.
            is_text = len(given) > 1 and values.parse_boolean(given) is None
            return Outcome(not (is_text and given.lower() == answers[0].lower()), detail, unsure=True)
        return Outcome(best.holds, detail, unsure=best.unsure or (not best.holds and None in whole))
    if values.parse_choices(answers[0]) and prose.chosen(text):  # An option's words do not overrule its letter.
        answers = [answer for answer in answers if values.parse_choices(answer)]
    stated = [prose.states(text if "[" in one else MARK_OR_LINK.sub(" ", text), one, prompt) for one in answers]
    last = [values.compare(re.split(r":\s", text)[-1], answer) for answer in answers]  # As after "Antwort:".
    stated += [Outcome(True, unsure=True) for one in last if one and one.holds]
    best = max(stated, key=_preference)
    return Outcome(best.holds, f"it {'gives' if best.holds else 'does not give'} the reference", unsure=best.unsure)


def _preference(outcome: Outcome) -> int:
    """Among aliases: surely right, perhaps right, perhaps wrong, surely wrong."""
    return 3 - outcome.unsure if outcome.holds else int(outcome.unsure)
