"""Counts how a suite's replies are worded, over two runs together.

Nothing here records which run a reply is from: every count stays the same if a case's two replies swap places.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise

from tracker.analysis.text.tokens import words

Wording = tuple[str, ...]
WordPair = tuple[str, str]

MIN_CASES = 3
"""What fewer cases have is no habit of the application."""
_RARE = 0.3
"""A word is rare if a smaller share of the cases has it."""
_STOCK = 0.02
"""The smallest share of the cases that a stock phrase has."""
_HEAD, _TAIL = 700, 300
"""The characters that are read at each end of a long text."""


class Text:
    """A text's words. If a reply repeats its prompt, that part is left out."""

    def __init__(self, text: str, prompt: str = "") -> None:
        self.raw = text
        self.repeats_prompt = len(prompt) > 3 and prompt.lower() in text.lower()
        own = text.lower().replace(prompt.lower(), " ") if self.repeats_prompt else text
        self.words = words(own if len(own) <= _HEAD + _TAIL else f"{own[:_HEAD]} {own[-_TAIL:]}")
        self.distinct = set(self.words)
        self.pairs = set(pairwise(["", *self.words, ""]))

    @cached_property
    def wording(self) -> Wording:
        """The same for replies that differ only in an id. Ids or symbols alone stand as they are."""
        kept = tuple(word for word in self.words if not is_id(word))
        return kept or tuple(self.words) or ("" if self.repeats_prompt else self.raw.strip()[:20],)


def is_id(word: str) -> bool:
    return len(word) > 5 and not word.isalpha() and any(map(str.isdigit, word))


class Counts:
    """`cases` holds each case's prompt and its two replies."""

    def __init__(self, cases: Sequence[tuple[Text, Text, Text]]) -> None:
        self.size = len(cases)
        self._prompts = [prompt for prompt, _, _ in cases]
        self.cases_with: Counter[str] = Counter()
        self.partners: dict[Wording, Counter[Wording]] = defaultdict(Counter)
        """For each wording, those of the other replies to the same cases."""
        self._with_pair: Counter[WordPair] = Counter()
        self._both_with_pair: Counter[WordPair] = Counter()
        for prompt, one, other in cases:
            self.cases_with.update(prompt.distinct | one.distinct | other.distinct)
            self._with_pair.update(one.pairs | other.pairs)
            self._both_with_pair.update(one.pairs & other.pairs)
            self.partners[one.wording][other.wording] += 1
            self.partners[other.wording][one.wording] += 1
        self.frame = {pair for pair, n in self._with_pair.items() if n >= max(MIN_CASES, 0.8 * self.size)}
        """The pairs of words that nearly every case has: a greeting, a footer or a template."""
        rare = max(MIN_CASES, _RARE * self.size)
        # Whole numbers, so that a sum over a set does not depend on its order.
        self._weights = [
            round(10 * math.log(1 + self.size / max(1, n)) ** 2) if n < rare else 0 for n in range(self.size + 1)
        ]

    def presence(self, wording: Wording) -> float:
        """The share of the cases in which a reply has this wording."""
        partners = self.partners.get(wording, Counter())
        return (partners.total() - partners[wording] / 2) / self.size

    def is_rare(self, word: str) -> bool:
        return self._weights[self.cases_with[word]] > 0

    def overlap(self, some: Iterable[str], others: set[str]) -> float:
        """The share of the rare words in `some` that are in `others`. The rarer a word, the more it counts."""
        total = shared = 0
        for word in some:
            weight = self._weights[self.cases_with[word]]
            total += weight
            if word in others:
                shared += weight
        return shared / total if total else 0.0

    def fits_a_prompt(self, said: set[str]) -> bool:
        """Whether these words hold most of some prompt's rare ones."""
        sharing = {number for word in said for number in self._prompts_with.get(word, ())}
        return any(self.overlap(self._prompts[number].distinct, said) >= 0.6 for number in sharing)

    @cached_property
    def _prompts_with(self) -> dict[str, list[int]]:
        """Each prompt under its rarest words. A few for each word are enough."""
        found: dict[str, list[int]] = defaultdict(list)
        for number, prompt in enumerate(self._prompts):
            for word in sorted(prompt.distinct, key=lambda word: (self.cases_with[word], word))[:3]:
                if len(found[word]) < 20:
                    found[word].append(number)
        return found

    def unseen_words(self, text: Text) -> float:
        """The share of its words that no other case has."""
        return sum(self.cases_with[word] <= 1 for word in text.distinct) / max(1, len(text.distinct))

    def unseen_pairs(self, text: Text) -> float:
        return sum(self._with_pair[pair] <= 1 for pair in text.pairs) / len(text.pairs)

    def stock(self, pairs: set[WordPair]) -> set[WordPair]:
        """Those that many cases have, and seldom in both replies."""
        least = max(MIN_CASES, _STOCK * self.size)
        return {p for p in pairs if (n := self._with_pair[p]) >= least and self._both_with_pair[p] <= 0.15 * n}

    def unframed(self, text: Text) -> list[str]:
        """Its words outside the frame."""
        if self.frame.isdisjoint(text.pairs):
            return text.words
        framed = [pair in self.frame for pair in pairwise(["", *text.words, ""])]
        return [word for word, ends in zip(text.words, pairwise(framed), strict=True) if not any(ends)]

    def spread(self, text: Text) -> int:
        """How many cases have its typical pair of words."""
        return sorted(self._with_pair[pair] for pair in text.pairs)[len(text.pairs) // 2]

    def varying_pairs(self, text: Text) -> int:
        """How many of its pairs of words the texts of the same pattern often lack. A canned reply has none."""
        if self.partners.get(text.wording, Counter()).total() >= MIN_CASES:
            return 0
        cases = sorted(self._with_pair[pair] for pair in text.pairs)
        return sum(n < 0.8 * cases[len(cases) * 3 // 4] for n in cases)

    @cached_property
    def counterparts(self) -> dict[Wording, Wording]:
        """For each wording, the other that most often stands beside it. Of two that tie, neither."""
        found = {}
        for wording, partners in self.partners.items():
            top = [(other, n) for other, n in partners.most_common(3) if other != wording]
            if top and (len(top) == 1 or top[0][1] > top[1][1]):
                found[wording] = top[0][0]
        return found
