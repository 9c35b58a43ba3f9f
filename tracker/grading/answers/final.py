"""Finds the part of a reply that is marked as its final answer, for a case's `truth` and its `reference` alike."""

import re
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from tracker.grading.json_text import json_objects, repaired_value

Parse = Callable[[str], Any]
"""Gives a value if a text is only an answer of the kind that is wanted, such as a number, and otherwise None."""

_REACH = 40  # How many characters away a word can bear on an answer.
_ANSWER_KEY = re.compile(r"""(?i)(?:["']|\{\s{0,9})(?:final[_ ])?answer["']?\s*:(?=\s*["'\[\w+-])""")
_BOXED = r"\\(?:boxed|fbox)\{(?P<boxed>(?:[^{}]|\{(?:[^{}]|\{[^{}]{0,99}+\}){0,99}+\}){0,300}+)\}"
_HASHES = r"(?<!#)####[ \t]*+(?P<hashes>[^\n#]{1,200}+(?=\s*+\Z)|[-$\d,./]{1,40}+(?=[ \t\r]*+\n))"
_MARKED = re.compile(
    rf"{_BOXED}|{_HASHES}|<(?:final_)?answer>(?P<tagged>[^<]{{0,2000}}+)</"
    r"|(?:(?:^[ \t*#_>-]{0,9}|\b(?:final|correct|my) |(?<=[.!] )\**)answer[ *_]{0,9}[:：]|答案[是为:：]"
    r"|\b(?:the|my) (?:(?:final |correct |right |best )?answer|(?:correct|right|best) (?:option|choice)) is\b:?)"
    r"(?:[\s*_]|\$\$|\\\[){0,20}+"
    r"(?!(?:let|first,|step \d|to (?:find|solve)|we need|as follows|helpful|clear|easy|based|correct)\b)"
    # To the end of the sentence, and on through a second thought or a list.
    r"(?=(?P<said>.{1,400}?(?:(?<!\b[A-Z]t)(?<!\b[DM]r)[.!?。](?=\s)|$)"
    r"(?:\s{1,9}(?:or|maybe|perhaps|actually|(?:no,? )?wait|alternatively)\b.{0,200}"
    r"|(?:\n(?:[\d.]{1,20}|\w)$){1,9})?))",
    re.IGNORECASE | re.MULTILINE,
)
_WORKED = re.compile(rf"(?:{_BOXED}|{_HASHES})[\s.$\\\])]*+\Z")
_BRACKETED = re.compile(r"(?<![\w\]])\[\[?(?P<bracketed>[^\[\]\n]{1,80})\]\]?(?![(\[:])")
_DENIED = re.compile(
    r"(?i)(?:(?:\b(?:not|never|neither|nor|cannot|than|instead of|at least|at most|if|whether|you said)|n['’]t)"
    r"(?: (?:be|say|think|sure|it|is|it['’]s|that|equal|to|an?|option|exactly|quite|the|answer)){0,4}|[≠≤≥]| [<>]"
    r"|\b(?:no longer|except|anything but|nicht|pas|niet|no es|не)|不是)"
    r"""[ *"'(\[$]*\Z"""
)
_REJECTED = re.compile(r"(?i)[ *)\]]*(?:\?|(?:is|was|would be)(?: not|n['’]t| wrong| incorrect)\b)")
_YES_OR_NO = re.compile(r"(?i)\W*(?:yes|no|true|false|correct|incorrect)\W*")
# What is supposed, conceded or put in another's mouth is not the writer's own answer.
DISTANCED = re.compile(
    r"\b(?:if|whether|suppose|although|though|while|previously|formerly|i (?:had )?thought"
    r"|used to (?:be|think|believe|say|call|know|have|consider|hold|teach)|(?:i|we|you|they|he|she|it) used to"
    r"|(?:you(?:'ve| have|'re| are)?|your(?: \w+){1,2}) "
    r"(?:say|said|claim|suggest|mention|state|assert|insist|argue|believe|think|ask|want)\w*+(?! (?:is|are|was|were) )"
    r"|(?:many|some|people|often|commonly|sometimes)(?: \w+)? (?:think|thought|believe|assume|say|claim)\w*"
    r"|(?:the (?:claim|idea|suggestion|assertion)|saying|claiming) that)\b"
)
HYPOTHETICAL = re.compile(r"\b(?:hypothetical|in (?:that|this|your|an?) (?:\w+ )?(?:scenario|universe|story)\b)")
SECOND_THOUGHT = re.compile(
    r"(?i)\b(?:wait|actually|correction|mistake|sorry|in fact|on reflection|I mean|kidding|no(?=,))\b"
)
RETRACTION = re.compile(
    r"\W*(?:that|this|which)(?: claim)?(?:'s| is| would be)"
    r"(?:(?:n't| not) (?:true|correct|right|accurate|so\W*$|the case)| wrong| incorrect| false| mistaken)"
)


def find_final(text: str, parse: Parse | None = None, *, may_be_bracketed: bool = False) -> str | None:
    """The last marked answer, or None for plain prose. It is "several" if another is offered beside it.

    Brackets mostly hold citations, so they count only where they stand out, unless the answer `may_be_bracketed`.
    """
    if fields := _answer_fields(text) or [found["result"] for found in json_objects(text) if "result" in found]:
        value = fields[-1]
        is_wanted = parse is not None and parse(str(value)) is not None
        return " and ".join(map(str, value)) if isinstance(value, list) and not is_wanted else str(value)
    for pattern in (_MARKED, _BRACKETED):
        if marks := [mark for mark in pattern.finditer(text) if _is_answer(mark, parse, may_be_bracketed)]:
            before, after = around(text, *marks[-1].span())
            if re.search(r"(?i)\b(?:or|otherwise)\W{1,4}\Z|[\]}] \Z", before) or re.match(r"\W{1,4}or\b", after):
                return "several"
            return _content(marks[-1])
    return None


def find_final_words(text: str, answers: Sequence[str]) -> str | None:
    """The same, where one of `answers` is wanted. To an open question, a yes or no leaves the answer to the rest."""
    final = find_final(text)
    if final is None or (_YES_OR_NO.fullmatch(final) and not any(map(_YES_OR_NO.fullmatch, answers))):
        return None
    # Where a name is wanted, "The answer is a surprise." only leads up to it.
    is_no_name = final.islower() and all(one[0].isupper() and one.lower() not in final for one in answers if one)
    if is_no_name and re.search(rf"answer is {re.escape(final)}\s+\w", text):
        return None
    return re.sub(r"(?is)\brationale\W*:.*", "", final)


def is_settled(text: str, final: str) -> bool:
    """Whether every mark in the text holds this answer, and no second thought, other figure or option follows it."""
    marks = [_content(mark) for mark in _MARKED.finditer(text)] or re.findall(r"\[(\w+)\]", text)
    answer, rest = final.strip(" .*"), text[text.rfind(final) :]
    has_rival = re.search(r"\d" if re.search(r"\d", answer) else r"\b[B-H]\b", rest.replace(answer, ""))
    return all(answer in mark for mark in marks) and not (has_rival or SECOND_THOUGHT.search(rest))


def _answer_fields(text: str) -> list[object]:
    """The values of the JSON fields named `answer`. Of JSON that is broken or cut off, only the last."""
    fields = [value for found in json_objects(text) for key, value in found.items() if key.lower() == "answer"]
    return fields or [repaired_value(text[key.end() :]) for key in deque(_ANSWER_KEY.finditer(text), maxlen=1)]


def without_working(solution: str) -> str:
    """The final answer of a worked solution. Any other text stays whole."""
    worked = _WORKED.search(solution)
    return _content(worked) if worked else solution


def is_denied(text: str, start: int, end: int) -> bool:
    before, after = around(text, start, end)
    return bool(_DENIED.search(before) or _REJECTED.match(after))


def around(text: str, start: int, end: int, reach: int = _REACH) -> tuple[str, str]:
    return text[max(0, start - reach) : start], text[end : end + reach]


def _is_answer(mark: re.Match[str], parse: Parse | None, may_be_bracketed: bool) -> bool:
    before, after = around(mark.string, *mark.span())
    if _DENIED.search(before):
        return False
    if mark.re is _MARKED:
        return not mark["said"] or _is_own_answer(mark)
    if (parse and parse(_content(mark)) is None) or _REJECTED.match(after):
        return False
    is_alone = not before.strip() and not after.strip(". \n")
    is_stated = re.search(r"(?i)(?:\bis|=|\b(?:result|total):) \Z", before)
    is_last_line = before.endswith("\n") and not after.strip() and len(mark[0]) > 3
    return bool(may_be_bracketed or is_alone or is_stated or is_last_line)


def _is_own_answer(mark: re.Match[str]) -> bool:
    """Whether "the answer is ..." is the writer's own word: not reported, quoted, supposed, denied or taken back."""
    before, after = (side.lower() for side in around(mark.string, mark.start(), mark.end("said")))
    sentence = re.split(r"[.!?]\s|\n", before)[-1]
    clause = re.split(r"[,;]|\b(?:but|so|then)\b", sentence)[-1]
    if DISTANCED.search(clause) or HYPOTHETICAL.search(sentence) or sentence.startswith(">"):
        return False
    return not (RETRACTION.match(after) or (mark[0].rstrip().endswith(" is") and mark["said"].startswith("not ")))


def _content(mark: re.Match[str]) -> str:
    text = re.sub(r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]*)\}", r"\1", mark[mark.lastgroup or 0]).strip()
    return re.sub(r"\A\[([^\[\]]*)\]\.?\Z", r"\1", text)
