"""Whether a reply's final answer is the case's reference.

Limits: the rules are for English. In unmarked prose, a reference in words passes wherever it is asserted, even beside
another answer, and a yes or no must be said in those words. `answer_pattern` settles both.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from tracker.grading.answers.citations import without_marks, without_sources
from tracker.grading.answers.facts import mark_answers, stance
from tracker.grading.answers.final import (
    SEPARATOR,
    answer_fields,
    around,
    find_final,
    find_final_words,
    is_denied,
    offers_both,
    without_working,
)
from tracker.grading.grades import Outcome
from tracker.grading.json_text import comparable, json_objects
from tracker.grading.numbers import Number, find_numbers, parse_number, respell_numbers
from tracker.grading.patterns import PatternTimeout, Searcher
from tracker.models import Reply
from tracker.records import Case

VERSION = "reference/2"
MAX_WORDS = 8

_TAIL = 50_000  # How much of the end of unmarked prose is read for a number, a choice, or a yes or no.
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff]")
_CONFIDENCE = re.compile(r"(?i)\bconfidence(?: score| level)?[\"*]{0,2}:[ *]{0,3}[\d.]{1,20}%?")
_LIST_NUMBER = re.compile(r"(?m)^ {0,9}\d{1,2}[.)] (?=\S)")
_ASKS_FOR_A_BOUND = re.compile(r"(?i)\b(?:most|least|max(?:imum)?|min(?:imum)?|limits?|up to|allowed)\b")
_BOUND = re.compile(r"(?i)\b(?:at (?:least|most)|not? (?:more|less|fewer|later|longer) than) ")
_SENTENCE_END = re.compile(r"[.!?]\s|[\n。]")
_ASIDE = re.compile(r"(?i)(?:\b(?<!results )(?:in|per|across|among|out of|over|on|after|with|for|every))\s\Z")
_REASON = re.compile(r"(?i)\(|[-–—] (?=[a-z]{2})|\b(?:because|since)\b")
_OPERATOR = r"(?:[+×÷^√π²³]|\\(?:times|cdot|div|pi|sqrt|frac)|\b(?:plus|times|divided by)\b)"
_OPERAND_AFTER = re.compile(rf"(?:{_OPERATOR}|[\d)] ?[*/x]|\d [-−]|\}}\{{)[ {{]?\Z")
_OPERAND_BEFORE = re.compile(rf" ?(?:(?! ?times){_OPERATOR}|(?:[*/x]|times|[-−] ) ?[\d($])")
_YES_OR_NO = re.compile(
    r"(?im)\b(?:yes\b|(?:no|true|false)(?=[ *_]*+(?:[^\w\s-]|-\s|$)| (?:it|i|or|and|but|because|since)\b))"
    r"(?!\W{1,3}i (?:can ?not|can['’]t|won['’]t|do not|don['’]t) (?:help|assist|answer|know|say))"
)
_LETTER = re.compile(r"(?<![\w'’.°-])(?:[A-J]|(?<=\()[a-j](?=\)))(?![\w'’+#]|[.-]\w)")
_NOT_A_CHOICE = re.compile(r"[AI] (?!(?:is|or|and|because|since|seems|would be)\b)\w")
_ITEM = r"(?!(?:yes|no|well|sure|of course|however|indeed|though|it|i|which|the)\b)[\w']{1,30}(?: [\w']{1,30})?"
_NEXT = r"(?:, (?:and |or )?| and | or |; )"
_LINE = r"\n {0,9}(?:[-•]|\w[.)])? ?"
_ONE_OF_MANY = re.compile(
    rf"\bor (?:\w+ ){{0,2}}[\"'(\[]?<truth>|<truth>[\"')\].,]{{0,3}} \(?(?:or|maybe|perhaps)\b"
    r"|\w ?/ ?<truth>|<truth> ?/|^(?:\w+ and <truth>|<truth> and \w+)\.?$"
    rf"|<truth>, {_ITEM}{_NEXT}{_ITEM}(?:[.,]|$)|, {_ITEM}{_NEXT}<truth>(?:\.|$)"
    rf"|\b{_ITEM}, <truth>{_NEXT}{_ITEM}(?:[.,]|$)"
    rf"|{_LINE}<truth>{_LINE}{_ITEM}$|{_LINE}{_ITEM}{_LINE}<truth>$",
    re.MULTILINE,
)
_QUANTITY = re.compile(r"(\d[\d,.]*) ([a-z ]{2,30}?)s?")
_SEVERAL = Outcome(False, "it gives more than one answer")
_CUT_OFF = Outcome(None, "cut off before any final answer; raise max_tokens")


@dataclass(frozen=True)
class _Kind:
    """`parse` gives a value if a text is only that. `read` grades a text, or gives None if it has no such answer."""

    parse: Callable[[str], Any]
    read: Callable[[str, list[Any], Case], Outcome | None]


def is_long(case: Case) -> bool:
    """Whether the reference is prose that only a judge can grade."""
    reference = _right_answers(case)[0]
    if case.answer_pattern or _parse_json(reference) is not None:
        return False
    return len(_UNSPACED.sub(" ", reference).split()) + len(_UNSPACED.findall(reference)) / 2 > MAX_WORDS


def check(case: Case, reply: Reply) -> Outcome:
    """An alias of another kind than the reference counts only where the reply has no answer of the reference's."""
    answers, text = _right_answers(case), reply.own_text.rpartition("</think>")[2].partition("<think>")[0]
    is_cut = reply.finish == "cut_off"
    if len(words := case.prompt.split()) > 2 and text.strip() not in answers:
        text = re.sub(r"\s+".join(map(re.escape, words)), "\n", text, flags=re.IGNORECASE)
    text = text if case.answer_pattern else without_sources(text)
    if _ASKS_FOR_A_BOUND.search(case.prompt) and not case.answer_pattern and parse_number(answers[0]):
        text = _BOUND.sub("", text)  # To any other question, "at least 5" is a hedge.
    if case.answer_pattern:
        try:
            span = Searcher().find_last(case.answer_pattern, text)
        except (PatternTimeout, re.error) as error:
            return Outcome(None, str(error))
        if is_cut and (span is None or span[1] == len(text)):
            return _CUT_OFF
        if span is None:
            return Outcome(False, "answer_pattern finds nothing")
        text = text[slice(*span)]
    kinds: dict[_Kind, list[Any]] = {}
    for answer in filter(None, answers):
        kind = next(kind for kind in _KINDS if kind.parse(answer) is not None)
        kinds.setdefault(kind, []).append(kind.parse(answer))
    shown = None
    for kind, wanted in kinds.items():
        final = text if case.answer_pattern else _find_final(text, kind, answers)
        if is_cut and not case.answer_pattern:
            if final is None and kind in (_BOOLEAN, _CHOICE):  # These can come first, and their reasons after.
                final = next((head for head in re.findall(r"\A\W*\w+[.,)\n]", text) if kind.parse(head)), None)
            is_unfinished = text.endswith(final) if final is not None else kind not in (_WORDS, _JSON)
            if is_unfinished:
                continue
        if outcome := kind.read(text if final is None else final, wanted, case):
            return outcome
        shown = shown or final
    if shown:
        return _found(False, shown)
    return _CUT_OFF if is_cut and not case.answer_pattern else Outcome(False, "it does not give the reference")


def _right_answers(case: Case) -> list[str]:
    """The reference, then its aliases. A worked solution stands for its final answer."""
    return [without_working(answer.strip()) for answer in (case.reference or case.truth or "", *case.aliases)]


def _find_final(text: str, kind: _Kind, answers: list[str]) -> str | None:
    if kind is _WORDS:
        return find_final_words(text, answers)
    return None if kind is _JSON else find_final(text, kind.parse, may_be_bracketed=kind in (_BOOLEAN, _CHOICE))


def _read_number(text: str, wanted: list[Number], case: Case) -> Outcome | None:
    """The last number that is not denied, a citation, part of a sum, or an aside such as "in 3 boxes"."""
    text = re.sub(r"\A\[([^\[\]]*)\]?\Z", r"\1", text.strip())
    text = _CONFIDENCE.sub(" ", without_marks(text[-_TAIL:]))
    text = _LIST_NUMBER.sub(" ", text) if len(_LIST_NUMBER.findall(text)) > 1 else text
    numbers = [n for n in find_numbers(text) if not is_denied(text, n.start, n.end)]
    numbers = [n for n in numbers if not n.is_word or (n.value != 1 and text[n.end :][:1] in ".")] or numbers
    if not numbers:
        return None
    start = max((end.end() for end in _SENTENCE_END.finditer(text, 0, numbers[-1].start)), default=0)
    results = [n for n in numbers if n.start >= start and not _is_operand(text, n)]
    if not results:
        return Outcome(False, "it ends in a sum with no result")
    reason = _REASON.search(text, results[0].end)
    if reason and (reason[0] != "(" or "=" not in text[reason.end() :].partition(")")[2]):
        results = [n for n in results if n.start < reason.start()]
    main = [n for n in results if n.currency or not _ASIDE.search(around(text, n.start, n.end)[0])]
    final = main[-1] if main else results[0]
    at = numbers.index(final)
    for left, right in pairwise(numbers[max(0, at - 1) : at + 2]):
        gap, before = text[left.end : right.start], around(text, left.start, left.end)[0]
        is_range = gap.strip() in ("-", "–", "to", "and") and not before.endswith("from ")
        follows_words = re.search(r"(?i)[a-z=] ?\Z", before.removesuffix("is "))
        is_listed = SEPARATOR.fullmatch(gap) and "(" not in gap and not follows_words
        if not left.equals(right) and (offers_both(gap) or is_range or is_listed):
            return _SEVERAL
    return _found(any(map(final.equals, wanted)), text[final.start : final.end])


def _is_operand(text: str, number: Number) -> bool:
    before, after = around(text, number.start, number.end)
    return bool(_OPERAND_AFTER.search(before) or _OPERAND_BEFORE.match(after))


def _parse_boolean(text: str) -> str | None:
    return {"yes": "yes", "true": "yes", "no": "no", "false": "no"}.get(text.strip(" \n.,!*\"'[]").lower())


def _read_boolean(text: str, wanted: list[str], case: Case) -> Outcome | None:
    text = re.sub(r"(?i)(?:\bnot|n['’]t) true\b", " false", text[-_TAIL:])
    said = [found for found in _YES_OR_NO.finditer(text) if not is_denied(text, *found.span())]
    # "Is it even? No." is a step on the way.
    said = [found for found in said if not around(text, *found.span())[0].rstrip().endswith("?")] or said
    if len(values := {_parse_boolean(found[0]) for found in said}) > 1:
        return _SEVERAL
    return _found(values <= set(wanted), said[-1][0]) if said else None


def _parse_choice(text: str) -> str | None:
    return found[1].upper() if (found := re.fullmatch(r"[\s*(\[]*+([A-Ja-j])[\s*)\].,]*", text)) else None


def _read_choice(text: str, wanted: list[str], case: Case) -> Outcome | None:
    text = _parse_choice(text) or text[-_TAIL:]
    letters, labels = set(), set()
    for found in _LETTER.finditer(text):
        before, after = around(text, *found.span())
        is_named = before.lower().endswith(("option ", "choice "))
        if is_denied(text, *found.span()) or (_NOT_A_CHOICE.match(text, found.start()) and not is_named):
            continue
        letters.add(found[0].upper())
        # Beside a label, such as "B)", the C of "vitamin C" is no choice.
        if is_named or after.startswith(")") or not re.search(r"(?<!\bor)(?<!\band)(?<!be)(?<=\w) \Z", before):
            labels.add(found[0].upper())
    if len(chosen := labels or letters) > 1:
        return _SEVERAL
    return _found(chosen <= set(wanted), min(chosen)) if chosen else None


def _parse_json(text: str) -> Any:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return document if isinstance(document, dict | list) else None


def _read_json(text: str, wanted: list[Any], case: Case) -> Outcome | None:
    listed = _parse_json(text[text.find("[") : text.rfind("]") + 1])
    is_list = listed is not None and not 0 <= text.find("{") < text.find("[")
    documents = [listed] if is_list else list(json_objects(text))
    if not documents:
        return None
    try:
        right = set(map(comparable, wanted))
        holds = all(right.intersection(map(comparable, [one, *answer_fields(json.dumps(one))])) for one in documents)
    except RecursionError:
        holds = False
    return Outcome(holds, "its JSON is the same" if holds else "its JSON differs")


def _read_words(text: str, wanted: list[str], case: Case) -> Outcome | None:
    if re.sub(r"[\s$]", "", text) in {re.sub(r"[\s$]", "", answer) for answer in wanted}:
        return _found(True, text)
    if quantities := [found for found in map(_QUANTITY.fullmatch, wanted) if found]:  # "30 days" is "a thirty-day".
        text = respell_numbers(re.sub(r"(?<=[a-z])-(?=(?:day|week|month|year|hour|minute))", " ", text), words=True)
        wanted = [*wanted, *(f"{found[1]} {found[2]}" for found in quantities)]
    # To a fact, "Portland" is enough for "Portland, Maine". Here nothing else would tell it from Oregon's.
    heads = {answer.partition(", ")[0] for answer in wanted} - set(wanted)
    fact = Case(id=case.id, prompt=case.prompt, truth=wanted[0], aliases=tuple(wanted), false_aliases=tuple(heads))
    if stance(fact, text) != "truth":
        return None
    marked = re.sub(r"<truth>,? \(?or <truth>", "<truth>", mark_answers(fact, text))
    if re.search(r"<truth> ?[+^] ?\w|\w ?[+^] ?<truth>", marked):  # Only a part of a formula.
        return None
    if 0 < marked.count("<truth>") <= len(_ONE_OF_MANY.findall(f"\n{marked}")):
        return _SEVERAL
    return Outcome(True, "it gives the reference")


def _found(holds: bool, answer: str) -> Outcome:
    return Outcome(holds, f"the final answer is {' '.join(answer[:80].split())}")


_JSON = _Kind(_parse_json, _read_json)
_BOOLEAN = _Kind(_parse_boolean, _read_boolean)
_CHOICE = _Kind(_parse_choice, _read_choice)
_WORDS = _Kind(str, _read_words)
_KINDS = (_JSON, _Kind(parse_number, _read_number), _BOOLEAN, _CHOICE, _WORDS)
