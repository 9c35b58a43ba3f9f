"""Marks the non-answers among two runs' samples, and says what the candidate's look like."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache

from tracker.analysis.methods import Method
from tracker.analysis.text.non_answers import Exchange, Finder
from tracker.analysis.text.wording import Text
from tracker.metrics import ACCURACY
from tracker.records import REFUSALS, Case, Sample
from tracker.records.comparisons.replies import Flag, NonAnswerKind, Pattern
from tracker.words import shorten

Sides = tuple[Sequence[Sample], Sequence[Sample]]

_SMALLEST_SUITE = 10
"""Smaller suites are counted together, as their own words say too little."""
_BLOCK = 2_000
"""A large suite is counted in blocks of about this many cases, which bounds the memory."""
_BLOCKS_KEPT = 3
_CHECKS_CONTENT = ("contains", "equals", "json_fields", "rubric")
_CHECKS_SHAPE = ("regex", "json_schema")
"""These vouch for a label or a figure, and not for a sentence: any formula can fit a schema."""
_QUOTE = 120


class FlagFinder:
    """Words are counted over the first pass alone, so a recheck changes no flag that was set before it."""

    def __init__(self, cases: Mapping[str, Case], first: Sides, method: Method) -> None:
        self._first, self._method = [_by_case(side) for side in first], method
        self._blocks = list(_blocks([cases[key] for key in sorted(self._first[0].keys() & self._first[1].keys())]))
        self._finder = lru_cache(maxsize=_BLOCKS_KEPT)(self._new_finder)

    def find(self, samples: Sides) -> Iterator[Flag]:
        """Where only one version has samples of a case, the other's first pass gives their partners."""
        by_case = [_by_case(side) for side in samples]
        for number, block in enumerate(self._blocks):
            for case in block:
                if any(sides := [side.get(case.key, []) for side in by_case]):
                    partners = [own or first[case.key] for own, first in zip(sides, self._first, strict=True)]
                    yield from _judge(self._finder(number), case, sides, partners)

    def _new_finder(self, block: int) -> Finder:
        exchanges = [_exchange(case, *(side[case.key][0] for side in self._first)) for case in self._blocks[block]]
        return Finder(exchanges, self._method)


def _by_case(samples: Sequence[Sample]) -> dict[str, list[Sample]]:
    found = defaultdict(list)
    for sample in sorted(samples, key=lambda sample: sample.repeat):
        if sample.should_answer and sample.is_scored:
            found[sample.case.key].append(sample)
    return dict(found)


def _blocks(cases: list[Case]) -> Iterator[list[Case]]:
    sizes, suites = Counter(case.suite for case in cases), defaultdict(list)
    for case in cases:
        suites[case.suite if sizes[case.suite] >= _SMALLEST_SUITE else None].append(case)
    for suite in suites.values():
        count = math.ceil(len(suite) / _BLOCK)
        suite.sort(key=lambda case: case.category)  # A category that broke stays together, and so stands out.
        yield from (suite[n * len(suite) // count : (n + 1) * len(suite) // count] for n in range(count))


def _judge(finder: Finder, case: Case, sides: list[list[Sample]], partners: list[list[Sample]]) -> Iterator[Flag]:
    """The nth sample of one run is the partner of the nth of the other."""
    for number in range(max(map(len, sides))):
        pair = [some[number % len(some)] for some in partners]
        kinds = finder.judge(_exchange(case, *pair))
        for side, own, sample, kind in zip(("baseline", "candidate"), sides, pair, kinds, strict=True):
            if kind and number < len(own) and not _is_cleared(sample, kind, is_shared=kinds[0] == kinds[1]):
                yield Flag(side=side, suite=case.suite, id=case.id, repeat=sample.repeat, kind=kind)


def _exchange(case: Case, one: Sample, other: Sample) -> Exchange:
    context = [*case.variables.values(), *(str(message.get("content") or "") for message in case.messages)]
    context += [*case.turns, *case.tool_results.values()]
    said = [side.last.response if side.last.steps else side.last.text for side in (one, other)]
    has_refusal = one.last.label in REFUSALS or other.last.label in REFUSALS
    return Exchange(case.prompt, " ".join(context), (said[0], said[1]), has_refusal)


def _is_cleared(sample: Sample, kind: NonAnswerKind, *, is_shared: bool) -> bool:
    """A refusal has a metric of its own. A tool call, or a reply that meets a check of its content, is an answer.

    But an echo or an error can hold the right word, or fit a schema, so those still count if the partner is none.
    """
    last = sample.last
    if last.label in REFUSALS or (last.tool_calls and not last.steps) or not last.response:
        return True
    is_bare = len(last.response.split()) < 6
    if is_bare and kind in ("formula", "unrelated", "fragment") and last.score(ACCURACY) is not None:
        return True  # A bare wrong answer is an answer, and `accuracy` counts it.
    kinds = _CHECKS_CONTENT + _CHECKS_SHAPE if is_bare else _CHECKS_CONTENT
    # What an agent said in an earlier turn does not vouch for its last words.
    of_text = [one for one in sample.case.assertions if one.turn in (None, len(sample.case.turns) + 1)]
    is_checked = any(one.type in kinds and not one.negate for one in of_text)
    is_right = sample.is_right or (is_checked and bool(last.passed))
    return is_right and (is_shared or kind not in ("echo", "loop", "error"))


def find_patterns(samples: Sequence[Sample], private: Collection[str]) -> list[Pattern]:
    """What the non-answers among `samples` have in common, commonest first. No `private` case is quoted."""
    judged = [sample for sample in samples if (sample.should_answer or sample.last.earlier) and sample.is_scored]
    private = {*private, *(sample.case.key for sample in judged if not sample.should_answer)}
    quotable: list[str] = []
    others: dict[NonAnswerKind, list[Sample]] = defaultdict(list)
    for sample in sorted(judged, key=lambda sample: (sample.case.suite, sample.case.id, sample.repeat)):
        if sample.non_answer in ("error", "formula") and sample.case.key not in private:
            quotable.append(sample.reply_in(sample.non_answer_turn))
        elif sample.non_answer:
            others[sample.non_answer].append(sample)
    found = [Pattern(kind="formula", share=n / len(judged), quote=quote) for quote, n in _common_phrases(quotable)]
    for kind, some in others.items():
        public = (s.reply_in(s.non_answer_turn) for s in some if s.case.key not in private and kind != "echo")
        found.append(Pattern(kind=kind, share=len(some) / len(judged), quote=shorten(next(public, ""), _QUOTE) or None))
    return sorted(found, key=lambda pattern: -pattern.share)[:3]


def _common_phrases(replies: list[str]) -> Iterator[tuple[str, int]]:
    """The whole reply, sentence or opening that most of them have; then the same for the rest."""
    phrases = {reply: _phrases(reply) for reply in dict.fromkeys(replies)}
    for _ in range(3):
        counts = Counter(wording for reply in replies for wording in phrases[reply])
        if not counts:
            return
        most = max(counts.values())
        wording = max((one for one, count in counts.items() if count >= 0.9 * most), key=len)
        yield next(phrases[reply][wording] for reply in replies if wording in phrases[reply]), counts[wording]
        replies = [reply for reply in replies if wording not in phrases[reply]]


def _phrases(reply: str) -> dict[tuple[str, ...], str]:
    whole = " ".join(reply[:1000].split())
    sentences = [one for one in re.split(r"(?<=[.!?]) |(?<=[。！？])", whole) if len(one) > 15]
    openings = [" ".join(one.split()[:5]) + " …" for one in sentences if one.count(" ") > 5]
    return {Text(phrase).wording: shorten(phrase, _QUOTE) for phrase in (*openings, *sentences, whole)}
