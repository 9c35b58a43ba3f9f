"""Lines up the sentences of two versions of a text."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import pairwise

_GOES_ON = r"\n(?=[ \t]*[a-z])"
"""A line break inside a sentence that was wrapped."""
_END = r"""(?<![\s(]\w)(?<!\.\w)(?<!^\d)[.!?]["'”’)]*(?=\s)|[。！？]"""
_SENTENCE = re.compile(rf"((?:.|{_GOES_ON})+?(?:{_END}|$(?!{_GOES_ON})))(\s*)", re.MULTILINE)
_ALIKE = 0.5


def sentence_pairs(old: str, new: str) -> Iterator[tuple[str | None, str | None]]:
    """Each keeps the space after it. A sentence that was reworded is one pair, and None is absent."""
    before, after = (
        [text + (space or ("\n" if "\n" in side else " ")) for text, space in _SENTENCE.findall(side.strip())]
        for side in (old, new)
    )
    matcher = SequenceMatcher(None, [*map(one_line, before)], [*map(one_line, after)], autojunk=False)
    for action, first, end, start, stop in matcher.get_opcodes():
        both = before[first:end], after[start:stop]
        yield from zip(*both, strict=True) if action == "equal" else aligned(*both)


def one_line(text: str | None) -> str:
    return " ".join((text or "").split())


def aligned(old: list[str], new: list[str]) -> list[tuple[str | None, str | None]]:
    """Pairs the most alike first, and keeps both orders."""
    if len(old) == len(new) == 1:
        return list(zip(old, new, strict=True))
    before, after = ([Counter(text.casefold().split()) for text in side] for side in (old, new))
    likeness = [
        (2 * (a & b).total() / max(1, a.total() + b.total()), i, j)
        for i, a in enumerate(before)
        for j, b in enumerate(after)
    ]
    pairs = [(-1, -1), (len(old), len(new))]
    for _, i, j in sorted((one for one in likeness if one[0] >= _ALIKE), reverse=True):
        at = bisect_left(pairs, (i, j))
        if pairs[at - 1][0] < i < pairs[at][0] and pairs[at - 1][1] < j < pairs[at][1]:
            pairs.insert(at, (i, j))
    found: list[tuple[str | None, str | None]] = []
    for (last_i, last_j), (i, j) in pairwise(pairs):
        found += [(text, None) for text in old[last_i + 1 : i]]
        found += [(None, text) for text in new[last_j + 1 : j]]
        found += zip(old[i : i + 1], new[j : j + 1], strict=True)
    return found
