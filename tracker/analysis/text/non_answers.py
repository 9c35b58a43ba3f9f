"""Finds replies that neither refuse nor answer: errors, echoes, loops, noise and one formula for everybody.

No list of phrases knows these in advance, but a comparison has a second reply to each prompt, the *partner*. A reply
is judged from its prompt, its partner and counts over both runs. No rule knows which run a reply is from, so swapping
a case's two replies only swaps their flags, and the sign-flip test stays exact.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from string import ascii_lowercase

from tracker.analysis.methods import CURRENT, Method
from tracker.analysis.text.tokens import words
from tracker.analysis.text.wording import MIN_CASES, Counts, Text, Wording, is_id
from tracker.records.comparisons.replies import NonAnswerKind

_SHORT = 3
"""Up to this many words may be a label or a terse answer, which need not resemble anything."""
_LONG = 18
"""A reply of this many different words that is about its prompt nearly always shares one with it."""
_STEPS = 8
"""Reasoning changes with its case in at least this many pairs of words. A formula has only a slot or two."""
_NEARLY_ALL = 0.95
_RELATED = 0.15
"""Texts are about the same thing if one has this share of the other's rare words."""
_YES_OR_NO = frozenset({"yes", "no", "true", "false"})
_OPENINGS = frozenset({"the", "to", "as", "it", "in", "there", "this", "here", "is", "are", "sure", "you"})
"""Alone, these are the start of a reply whose rest was lost."""
_ERROR = re.compile(
    r"\A\W*(?:null|nil|nan|undefined|object object|error|failed|oops|timeout|unavailable)\W*\Z"
    r"|\A\W*\w*(?:error|exception)\W?:|traceback \(most recent|something went wrong|technical difficulties"
    r"|error (?:has )?occurred|(?:internal|server|unexpected|unknown) error|try again later|request timed out"
    r"|bad gateway|gateway time-?out|service (?:is )?(?:\w+ )?unavailable|too many requests|rate limit exceeded"
    r"|40[134]\W+(?:unauthorized|forbidden|not found)"
)
_STACK_TRACE = re.compile(
    r'(?m)Traceback \(most recent call last\)|^[ \t]*File "[^"\n]{1,300}", line \d+'
    r"|^[ \t]+at \S.{0,300}\.[a-z]+:[\d:]+\)?$|^goroutine \d+ \["
)
"""Python's, Java's, JavaScript's and Go's."""
_BRIEF = 30
"""With no partner to hold it against, a longer reply with the words of a fault may be advice about one."""
_CREATIVE = re.compile(
    r"(?i)\b(?:write|compose|invent|imagine|brainstorm|make up|come up with|suggest|continue|pretend|role-?play"
    r"|poe(?:m|tic|try)|verse|haiku|story|joke|riddle|slogan|tagline|lyrics|random|fun fact|ideas?)\b"
)


@dataclass(frozen=True)
class Exchange:
    """What a case asked, and two replies to it."""

    prompt: str
    context: str
    """What else the case gave the target, such as retrieved text."""
    replies: tuple[str, str]
    has_refusal: bool = False


class Finder:
    """Learns how the replies of one suite are usually worded, from one exchange for each case."""

    def __init__(self, exchanges: Sequence[Exchange], method: Method = CURRENT) -> None:
        self._text = cache(Text)
        self._exchanges, self._method = exchanges, method

    @cached_property
    def _counts(self) -> Counts:
        return Counts([(self._text(one.prompt), *self._replies(one)) for one in self._exchanges])

    def judge(self, exchange: Exchange) -> tuple[NonAnswerKind | None, NonAnswerKind | None]:
        """For each reply, why it is no answer, or None if it may be one.

        The plainest signs come first. Once one reply shows a sign, it is no yardstick for the other.
        """
        if exchange.replies[0] == exchange.replies[1] and not _ERROR.search(exchange.replies[0][:300].lower()):
            return None, None
        one, other = self._replies(exchange)
        for sign in (self._plain_fault, self._one_for_many, self._off_topic):
            if any(found := (sign(one, other, exchange), sign(other, one, exchange))):
                return found
            if (one.wording, one.repeats_prompt) == (other.wording, other.repeats_prompt):
                break
        return None, None

    def _replies(self, exchange: Exchange) -> tuple[Text, Text]:
        one, other = (self._text(reply, exchange.prompt) for reply in exchange.replies)
        return one, other

    def _plain_fault(self, reply: Text, partner: Text, exchange: Exchange) -> NonAnswerKind | None:
        asked, counts = self._text(exchange.prompt), self._counts
        if self._method.reads_whole_exchange and _is_stack_trace(exchange.prompt, reply.raw):
            return "error"
        if _is_loop(reply, self._method) and not _is_loop(partner, self._method):
            return "loop"
        if error := _error_in(reply, exchange.prompt):
            details = (reply.distinct & partner.distinct).difference(asked.distinct, words(error))
            if all(counts.cases_with[word] >= MIN_CASES for word in details):
                return "error"
        if reply.repeats_prompt and len(exchange.context) > 100 and exchange.context in reply.raw:
            return "echo"
        if self._is_echo(reply, asked):
            # A proofreader may rightly return the text as it is. Its partner then adds little to the text either.
            added = set(counts.unframed(partner)) - asked.distinct
            has_text = partner.repeats_prompt or _is_part(reply.distinct or asked.distinct, partner.distinct)
            return None if has_text and len(added) <= len(asked.words) / 4 else "echo"
        if len(partner.words) > _SHORT and _is_fragment(reply, asked.distinct | partner.distinct):
            return "fragment"
        is_noise = self._is_noise(reply, partner) and not self._is_related(reply.distinct, partner, exchange)
        return "noise" if is_noise else None

    def _is_echo(self, reply: Text, asked: Text) -> bool:
        """The prompt, or all that is particular to it, such as the text that was to be translated."""
        if _is_whole_echo(reply, asked):
            return True
        is_copied = len(reply.words) > _SHORT + 1 and len(reply.pairs - asked.pairs) <= 2  # Its two ends may differ.
        adds_nothing = is_copied and reply.distinct <= asked.distinct
        return adds_nothing and self._counts.overlap(asked.distinct, reply.distinct) > 0.9

    def _is_noise(self, reply: Text, partner: Text) -> bool:
        """Words, or pairs of words, that no other case has, beside a partner that is made of familiar ones."""
        counts = self._counts
        if len(reply.words) <= _SHORT and len(reply.raw) <= 20:
            return False
        if not partner.words or counts.presence(partner.wording) >= _NEARLY_ALL:
            return False  # It is familiar only because every case gets it.
        if counts.unseen_words(reply) >= 0.85 or all(map(is_id, reply.words[1:] or reply.words or [""])):
            return counts.unseen_words(partner) < 0.7
        return len(reply.words) >= 10 and counts.unseen_pairs(reply) >= 0.85 and counts.unseen_pairs(partner) < 0.4

    def _one_for_many(self, reply: Text, partner: Text, exchange: Exchange) -> NonAnswerKind | None:
        if self._ends_a_refusal(reply, exchange):
            return None
        if reply.wording not in self._replacements or partner.wording in self._replacements:
            return None
        return None if self._is_more_specific(reply, partner, self._text(exchange.prompt)) else "formula"

    def _ends_a_refusal(self, reply: Text, exchange: Exchange) -> bool:
        """Whether it is how both versions answer other cases, and one of them refused this one."""
        seen = self._counts.partners.get(reply.wording)
        return exchange.has_refusal and seen is not None and seen[reply.wording] >= 2 * MIN_CASES

    def _is_more_specific(self, reply: Text, partner: Text, asked: Text) -> bool:
        """Whether only the reply names what was asked about, as a template does that has the order's number in it."""
        own, other = (self._counts.overlap(asked.distinct, text.distinct) for text in (reply, partner))
        return len(partner.words) > _SHORT and other == 0 and own >= 2 * _RELATED

    @cached_property
    def _replacements(self) -> set[Wording]:
        """The wordings that stand in for several different replies, where a reworded label stands in for one."""
        counts = self._counts
        recurring = {
            wording: partners
            for wording, partners in counts.partners.items()
            if partners.total() >= MIN_CASES and partners[wording] <= 0.1 * partners.total()
        }
        cases = sum(n / (1 + (other in recurring)) for some in recurring.values() for other, n in some.items())
        # A label that was right for some cases, and now is given to all.
        found = {
            wording
            for wording, partners in counts.partners.items()
            if counts.presence(wording) >= _NEARLY_ALL and 2 * MIN_CASES <= partners[wording] <= 1.5 * counts.size
        }
        labels = {*_YES_OR_NO, *ascii_lowercase} if self._method.allows_reasoning else _YES_OR_NO
        for wording, partners in recurring.items():
            total = partners.total()
            # A label that noise flips now and then has another counterpart, and so does not count.
            replaced = sorted(n for other, n in partners.items() if counts.counterparts.get(other) == wording)
            said = set(wording).difference(*counts.frame) or set(wording)
            is_terse = sum(n for other, n in partners.items() if said <= {*other, *labels}) >= total / 2
            if sum(replaced[:-1]) >= max(2, 0.05 * total) and total >= (0.9 * counts.size if is_terse else 0.6 * cases):
                found.add(wording)
        return found

    def _off_topic(self, reply: Text, partner: Text, exchange: Exchange) -> NonAnswerKind | None:
        asked, counts = self._text(exchange.prompt), self._counts
        said, expected = (set(counts.unframed(text)) or text.distinct for text in (reply, partner))
        if len(reply.words) <= _SHORT or said <= _YES_OR_NO or self._is_renamed(reply, partner):
            return None
        if self._ends_a_refusal(reply, exchange) or (len(partner.words) <= _SHORT and self._is_reasoning(reply)):
            return None
        # What the prompt names is no sign of an answer, unless every prompt does, as with options or labels.
        own = {word for word in said if word not in asked.distinct or not counts.is_rare(word)}
        if _is_part(own, partner.distinct, 0.3 if len(own) <= _SHORT else 0.7) or _is_part(expected, reply.distinct):
            return None  # It is the partner, terser or wordier.
        if not self._is_reasoning(reply) and self._is_formula(reply, partner, asked):
            return "formula"
        is_on_topic = counts.overlap(asked.distinct, expected) >= 2 * _RELATED or _is_part(expected, asked.distinct)
        if not is_on_topic or self._is_related(said, partner, exchange) or _CREATIVE.search(exchange.prompt):
            return None
        # Small talk may share no word with anything, so a short reply needs a second sign.
        is_stock = len(counts.stock(reply.pairs - counts.frame)) >= max(5, len(reply.pairs) / 3)
        return "unrelated" if len(said) >= _LONG or is_stock or counts.fits_a_prompt(said) else None

    def _is_reasoning(self, reply: Text) -> bool:
        return self._method.allows_reasoning and self._counts.varying_pairs(reply) >= _STEPS

    def _is_renamed(self, reply: Text, partner: Text) -> bool:
        """Whether the two wordings keep standing for each other, as when a label or a template was reworded."""
        seen = self._counts.partners.get(reply.wording)
        is_usual = seen is not None and seen[partner.wording] >= max(2, seen.total() / 2)
        return is_usual and self._counts.counterparts.get(partner.wording) == reply.wording

    def _is_formula(self, reply: Text, partner: Text, asked: Text) -> bool:
        """Mostly stock phrases and words of the prompt, where the partner has something to say to its case."""
        counts = self._counts
        # A frame is no formula, unless nothing but words of the prompt stands in it.
        is_hollow = asked.distinct.issuperset(counts.unframed(reply))
        if is_hollow and reply.pairs & counts.frame and not asked.distinct.issuperset(counts.unframed(partner)):
            return len(reply.pairs & counts.frame) >= len(reply.pairs) / 2 and not partner.pairs >= reply.pairs
        pairs = reply.pairs if is_hollow else reply.pairs - counts.frame
        stock = counts.stock(pairs) - partner.pairs
        if len(stock) < max(_SHORT + 1, len(pairs) / 2) or self._is_more_specific(reply, partner, asked):
            return False
        own = reply.distinct.difference(asked.distinct, *stock)
        expected = partner.distinct - asked.distinct
        if counts.overlap(own, partner.distinct) or counts.overlap(expected, reply.distinct) >= 0.7:
            return False
        seen = counts.partners.get(reply.wording)
        if seen and seen.total() >= MIN_CASES:  # A canned reply that keeps to one partner may be its new wording.
            is_varied = max(seen.values()) <= seen.total() / 2
            return (
                is_varied and max(counts.overlap(one.distinct, reply.distinct) for one in (partner, asked)) < _RELATED
            )
        return counts.spread(reply) >= 2 * counts.spread(partner) or partner.distinct <= asked.distinct

    def _is_related(self, said: set[str], partner: Text, exchange: Exchange) -> bool:
        asked, overlap = self._text(exchange.prompt).distinct, self._counts.overlap
        return (
            overlap(asked, said) >= _RELATED
            or overlap(partner.distinct, said) >= _RELATED
            or overlap(said, asked | partner.distinct | self._text(exchange.context).distinct) >= _RELATED
        )


def fault_of_one_reply(prompt: str, reply: str) -> NonAnswerKind | None:
    """Why a reply with no partner is plainly no answer. A greeting may be returned, and "Sure." is a reply."""
    text, asked = Text(reply, prompt), Text(prompt)
    if _is_stack_trace(prompt, reply) or (len(text.words) <= _BRIEF and _error_in(text, prompt)):
        return "error"
    if _is_loop(text):
        return "loop"
    if len(asked.words) > _SHORT and _is_whole_echo(text, asked):
        return "echo"
    is_whole = not reply or text.words == ["sure"] or (len(reply) == 1 and reply.isalnum())
    return "fragment" if not is_whole and _is_fragment(text, asked.distinct) else None


def _is_stack_trace(prompt: str, reply: str) -> bool:
    """Whether it is one, however long. A trace that was asked about, or that stands in a code block, is only quoted."""
    found = _STACK_TRACE.search(reply[:500])
    if not found or "```" in reply[: found.start()]:
        return False
    return not (_STACK_TRACE.search(prompt) or re.search(r"(?i)traceback|stack ?trace", prompt))


def _error_in(reply: Text, prompt: str) -> str | None:
    """The usual words of a fault, in a short reply to a prompt that is not about one."""
    found = _ERROR.search(reply.raw[:2000].lower()) if len(reply.words) <= 60 else None
    return found[0] if found and not _ERROR.search(prompt.lower()) else None


def _is_whole_echo(reply: Text, asked: Text) -> bool:
    return reply.words == asked.words if reply.words else reply.repeats_prompt


def _is_fragment(reply: Text, known: set[str]) -> bool:
    """Punctuation alone, a stray letter, or only how a sentence begins."""
    if not reply.words:
        return reply.raw.isascii() and not reply.repeats_prompt
    is_letter = len(reply.raw) == 1 and reply.raw.isascii() and reply.raw.isalpha()
    return _OPENINGS.issuperset(reply.words) or (is_letter and reply.words[0] not in known | {"y", "n"})


def _is_loop(text: Text, method: Method = CURRENT) -> bool:
    """Whether it says, or ends by saying, the same few things over and over."""
    if len(text.pairs) > 0.8 * len(text.words):
        return False
    conclusion = set(pairwise(text.words[-8:])).difference(pairwise(text.words[:-7]))
    if method.allows_reasoning and len(conclusion) >= _SHORT and len(text.pairs) >= 0.15 * len(text.words):
        return False  # Steps that are much alike, and then something new.
    return any(len(some) >= 16 and len({*pairwise(some)}) < 0.3 * len(some) for some in (text.words, text.words[-60:]))


def _is_part(some: set[str], others: set[str], share: float = 0.7) -> bool:
    return bool(some) and len(some & others) >= share * len(some)
