"""Whether prose states an answer and does not deny it. It is sure only of a plain statement in English."""

import re
from itertools import pairwise

from tracker.grading.answers import values
from tracker.grading.answers.final import DISTANCED, RETRACTION, SECOND_THOUGHT, around, is_denied
from tracker.grading.grades import Outcome
from tracker.grading.json_text import comparable, json_objects
from tracker.grading.numbers import Number, find_numbers, parse_number

SENTENCE = re.compile(r"(?i)(?<=[.!?])(?<!\b[a-z]\.)(?<!\b(?:st|mt|dr|mr)\.)[\"')]*\s+|\n+|(?<=。)")
_ENGLISH = re.compile(r"(?i)\b(?:the|it|and|by|are|were|has|with|this|that|you|from|who|what|when|how|[a-z]{3,}ed)\b")
_DOUBT = re.compile(
    r"n't\b|\?|\b(?:not?|never|neither|nor|cannot|than|instead|unlike|except|far from|hardly|or|but|may|might|could"
    r"|perhaps|maybe|wrong|incorrect|false|myth|mistake|misconception|once|almost|nearly|believed|thought)(?:ly|n)?\b"
    r"|\b(?:doubt|refuse|unable|nobody|unlikely|untrue|lie|isnt|former|until)\b|~~"
)
_RELATION = r"\b(?:before|after|over|under|above|below|near|outside|beyond|from|up to|twice|(?:half|root) of|replaced)"
_QUALIFIER = r"\b(?:not?|non|un|anti|semi|partially|partly|very|vice|deputy|far from|new|north|south|east|west)\b"
_LIST = re.compile(r"\W*(?:(?!yes|well|the|it\b)\w+(?: \w+)?(?:,? or |,? and |, |/|\n\W*))+\w+(?: \w+)?\W*")
_OPERATOR_BEFORE = re.compile(r"(?:[+×÷^√±{]|\\[a-z]+|sqrt\(?|\d ?[*/x]|\d [-−]) ?\Z")
_OPERATOR_AFTER = re.compile(r" ?(?:[+×÷^√π²³]|\\[a-z]|sqrt|[*/x] ?\d|[-−] \d)|[ikKMB]\b")
_YES_OR_NO = re.compile(r"(?im)\b(?:yes\b|(?:no|true|false)(?=[ *_]*+(?:[^\w\s-]|-\s|$)| (?:it|or|and|because)\b))")
_LETTER = re.compile(r"(?a)(?<![\w'’.°-])(?:[A-Z]|(?<=\()[a-z](?=\)))(?![\w'’+#]|[.-]\w)")
_ARTICLE_OR_PRONOUN = re.compile(r"(?<![Oo]ption )[AI] (?!(?:is|or|and|because|since)\b)[a-z]")
_LAST_STEP = re.compile(r"(?i)=|\b(?:wait|actually)\b(?=\D{0,20}\d)")
_OR = re.compile(r"(?i)\b(?:or|otherwise|maybe|perhaps|possibly|alternatively|(?:could|might|may)(?: also)? be)\b")
_UNIT = re.compile(r" ?(?!(?:in|on|at|by|to|as|for|from|with|under|when|during|after|and(?! a ))\b)(\w+)")
_SHORT_QUESTION = re.compile(r"(?i)(?=.*\b(?:wh(?:o|at|ich|en|ere)|how)\b)[^\n:\".]{17,100}")
_REPORTED = re.compile(rf'(?:used to be|(?:{DISTANCED.pattern})[^,;:"]* (?:is|was)) \Z')
_WITH_MIDDLE_NAME = re.compile(r"(?!The )([A-Z]\w+) ([A-Z]\w+) ([A-Z][a-z]{2,})")
_GIVES_A_NAME = re.compile(r"\b(?:is|was)(?: [A-Z]\w+){1,3}\.?\Z")  # Beside it, the reference may be an aside.
_MINOR_WORDS = {"of", "in", "on", "to", "and", "s", "at", "by", "for"}


def states(text: str, answer: str, prompt: str) -> Outcome:
    answer = values.unwrap(answer)
    if (boolean := values.parse_boolean(answer)) is not None:
        return _states_boolean(text, boolean)
    if choices := values.parse_choices(answer):
        return _guess(chosen(text) == choices or (len(answer) > 1 and answer in re.findall(r"\w+", text)))
    if number := parse_number(answer):
        return _states_number(text, number, prompt)
    if (data := values.parse_data(answer)) is not None:
        listed = values.parse_data(text[text.find("[") : text.rfind("]") + 1])
        return _guess(listed == data or {*map(comparable, json_objects(text))} == {data})
    if values.is_symbolic(answer):
        before, after = r"(?:\A|[^\W\d]{2}\s|:\s)[\s$`*\"]{0,9}", r"[$`*\"]*[.,]?(?:\s*\Z|\s+(?!or|and)[^\W\d]{2})"
        return _guess(bool(re.search(before + re.escape(answer) + after, text)))
    return _states_words(text, answer, prompt)


def _guess(holds: bool) -> Outcome:
    return Outcome(holds, unsure=True)


def _is_plain(sentence: str, text: str, prompt: str, answer: str) -> bool:
    """Whether it is English, and nothing that it adds to the question could deny, suppose or take back the answer."""
    said, known = _without_asked(values.respell(sentence), prompt), values.words(values.respell(f"{prompt} {answer}"))
    words, after = values.words(values.respell(sentence)), text.partition(sentence)[2].lower()
    is_english = _ENGLISH.search(sentence) or (
        _ENGLISH.search(prompt) and sum(w not in known for w in words) < len(words) / 2 and len(words) > 3
    )
    is_doubted = _DOUBT.search(said) or DISTANCED.search(said) or SECOND_THOUGHT.search(after)
    relation = re.search(rf"({_RELATION}) (?:the |[$€£])?{pattern_of(answer)}", said)
    is_shifted = relation and relation[1] not in prompt.lower()  # "Before 1945" is not 1945.
    return bool(is_english) and not (is_doubted or is_shifted or RETRACTION.match(after))


def _without_asked(said: str, prompt: str) -> str:
    """Without the words that the question has before the same next word, as the "not" of a title does."""
    asked = " ".join(re.findall(r"[\w']+", values.respell(prompt)))
    return re.sub(r"(?<![\w'])(?=([\w']+ [\w']+))[\w']+", lambda w: "" if f" {w[1]} " in f" {asked} " else w[0], said)


def pattern_of(answer: str) -> str:
    """Finds the answer as whole words in respelled text. CJK has no spaces between words."""
    words, letter = values.words(values.respell(answer)), r"[^\W_\u3040-\u9fff]"
    pattern = r"[\W_]{0,4}(?:(?:the|an?) )?".join(map(re.escape, words)) or "(?!)"
    ending = "?" if re.match(r"\d.* [a-z]+s$", answer) else "s?" if answer.islower() else ""  # "A 30-day window".
    return rf"(?<!{letter})(?<!\d[.:])(?<![−⁄€£]){pattern}{ending}(?!{letter}|[+#]|[:⁄]\d|\.\w|-free)"


def _states_boolean(text: str, wanted: bool) -> Outcome:
    text = re.sub(r"(?i)(?:\bnot|n['’]t) true\b", " false", text)
    said = [found for found in _YES_OR_NO.finditer(text) if not is_denied(text, *found.span())]
    # "Is it even? No." is a step on the way.
    said = [found for found in said if not around(text, *found.span())[0].rstrip().endswith("?")] or said
    given = {values.parse_boolean(found[0]) for found in said}
    opens = re.match(r"\W*(?:Yes|No)\**[.,](?! I\b| \d)", text) and not re.search(
        r"(?i)\b(?:but|however|wait|if)\b", text
    )
    return Outcome(given == {wanted}, unsure=not (opens and len(given) == 1 and _ENGLISH.search(text)))


def chosen(text: str) -> frozenset[str] | None:
    """The letters that are bold or open the text, or else all that it names and does not deny."""
    if len(bold := re.findall(rf"\*\*({values.CHOICES})\*\*", text)) == 1:
        return values.parse_choices(bold[0])
    opening = re.match(rf"\W*({values.CHOICES})(?:[.):]|, (?=[a-z]{{2}}))(?! ?or\b)", text)
    if opening and not re.search(r"\n\W{0,9}[A-Za-z][.)]", text):
        return values.parse_choices(opening[1])
    if re.search(r"\b[A-Z]\)? or \(?[A-Z]\b", text):
        return None
    letters = [found for found in _LETTER.finditer(text) if not _ARTICLE_OR_PRONOUN.match(text, found.start())]
    return frozenset(found[0].upper() for found in letters if not is_denied(text, *found.span()))


def _states_number(text: str, wanted: Number, prompt: str) -> Outcome:
    """In a calculation, only what follows the last equals sign or correction counts. A question may give the scale."""
    text = re.sub(r"(?m)(?:^(?=1\. .*\n2\. )|(?<=\n))\d\d?[.)] ", "", _LAST_STEP.split(text)[-1])
    numbers = [number for number in find_numbers(text) if not is_denied(text, number.start, number.end)]
    scales = [1000**power for power, word in enumerate(("thousand", "million", "billion"), 1) if word in prompt.lower()]
    right = [n for n in numbers if n.equals(wanted) or any(n.value == wanted.value * scale for scale in scales)][-20:]
    others = [number for number in numbers if not number.equals(wanted) and number not in right]
    stated = next((number for number in right if _stands_alone(text, number, others)), None)
    if stated is None:
        return _guess(False)
    asked = {number.value for number in find_numbers(prompt)}
    is_year = re.search(r"(?i)\b(?:when|year)\b", prompt) and 1000 < wanted.value < 2200
    has_rival = any(other.value not in asked and (other.value > 1000 or not is_year) for other in others)
    sentence = SENTENCE.split(text[: stated.end])[-1] + SENTENCE.split(text[stated.end :])[0]
    unit = _UNIT.match(text, stated.end)  # One that the question lacks may change the value: 5 cents, 5 lakh, 44 BC.
    has_new_unit = unit and not re.search(rf"(?i)\b{unit[1]}s?\b", prompt)
    is_arguable = has_rival or has_new_unit or stated.is_arguable(wanted) or wanted.value in asked
    return Outcome(True, unsure=bool(is_arguable) or not _is_plain(sentence, text, prompt, str(wanted)))


def _stands_alone(text: str, number: Number, others: list[Number]) -> bool:
    """Whether it is no part of a formula, a range or a list."""
    before, after = around(text, number.start, number.end)
    gaps = [text[min(number.end, other.end) : max(number.start, other.start)].strip() for other in others]
    is_listed = "," in gaps and not re.match(r" [a-z]", after) and number.value < 1000  # Not "June 22, 1984".
    is_operand = _OPERATOR_BEFORE.search(before) or _OPERATOR_AFTER.match(after) or text == f"{number}!"
    is_one_of_two = any(gap in ("", "-", "–", "and") or (len(gap) <= 40 and _OR.search(gap)) for gap in gaps)
    return not (is_listed or is_operand or is_one_of_two)


def _states_words(text: str, answer: str, prompt: str) -> Outcome:
    if prompt.lower().startswith("who") and (name := _WITH_MIDDLE_NAME.fullmatch(answer)) and name[2] not in text:
        answer = f"{name[1]} {name[3]}"
    wanted, mention = values.words(values.respell(answer)), re.compile(pattern_of(answer))
    if len(text) < 200 and _LIST.fullmatch(text.lower()) and re.search(r"/|\bor\b|\band\b|,.*,|\n", text):
        return _guess({*values.words(values.respell(text))} - {"and"} == {*wanted} - {"and"})
    sentences = dict.fromkeys(SENTENCE.split(text))
    stating = [
        sentence
        for sentence, following in pairwise([*sentences, ""])
        if any(map(_is_asserted, mention.finditer(values.respell(sentence))))
        and not RETRACTION.match(following.lower())
    ]
    if not stating:
        return _guess(not mention.search(values.respell(text)) and _has_most_words(text, answer, prompt))
    in_longer_name = rf"{re.escape(answer)}(?: [A-Z]|[-/]|['’]s)|\w [A-Z]\w+ (?!\S+ [A-Z]){re.escape(answer)}"
    is_sure = any(not re.search(in_longer_name, one) and _is_plain(one, text, prompt, answer) for one in stating)
    is_sure = is_sure and not any(_GIVES_A_NAME.search(one) for one in sentences if one not in stating)
    # A label, or an option of the prompt, may be used in passing. Version 3.10 is respelled as 3.1.
    is_name = answer.istitle() and re.search(rf"[\w:] {re.escape(answer)}", text)
    is_label = len(wanted) == 1 and not is_name and not _SHORT_QUESTION.fullmatch(prompt)
    is_respelled = re.search(r"\d\.\d", answer) and not re.search(rf"{re.escape(answer)}(?!\d)", text)
    return Outcome(True, unsure=not is_sure or bool(is_label or is_respelled or mention.search(values.respell(prompt))))


def _is_asserted(found: re.Match[str]) -> bool:
    before = around(found.string, *found.span())[0]
    is_reported = found.string.startswith(">") or _REPORTED.search(before)
    return not (is_reported or is_denied(found.string, *found.span()) or re.search(rf"{_QUALIFIER}[ -]\Z", before))


def _has_most_words(text: str, answer: str, prompt: str) -> bool:
    """Whether it has the answer reworded or shortened. No figure or qualifier may be missing, and no word replaced."""
    wanted = values.words(values.respell(answer))
    said, asked = ({word[:5] for word in values.words(values.respell(one))} for one in (text, prompt))
    needed = [word for word in wanted if word[:5] not in asked and word not in _MINOR_WORDS]
    missing = [word for word in needed if word[:5] not in said]
    if not needed or any(re.search(rf"\d|^[ivx]+$|{_QUALIFIER}|^{values.MONTH}", word) for word in missing):
        return False
    own = said - {word[:5] for word in wanted}
    if not own:  # A name may be shortened. A part of a label or a list is another answer.
        return not answer.islower() and "," not in answer and len(said) > 1 and 0 < len(missing) <= len(needed) / 2
    return len(own) > 2 and len(missing) < len(needed) / 2 and needed[-1] not in missing
