"""Draws a varied sample: each pick is the message least like those already picked, with a bonus for a common one."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from tracker.analysis.text.tokens import words
from tracker.scaffold.traffic.logs import Exchange

NEAR = 0.75
"""Two messages are near-duplicates if they share this much of the words that either has."""
_SHORT = 4
_EMAIL = re.compile(r"(?<!\S)[^\s@]+@\S+")


def draw(exchanges: Sequence[Exchange], size: int, unlike: Sequence[Exchange] = ()) -> tuple[list[Exchange], int]:
    """The sample, and how many of the others are near-duplicates of it.

    Each category gets one place, then come the exchanges that went wrong, and then the categories take turns. No
    near-duplicate of one in `unlike` is drawn, unless it has a reference.
    """
    if not exchanges:
        return [], 0
    alike = defaultdict(list)
    template = _shared_lines([*exchanges, *unlike])
    for exchange in exchanges:
        alike[_words(exchange, template)].append(exchange)
    pool = [max(group, key=lambda one: (bool(one.trouble), bool(one.reference))) for group in alike.values()]
    bags, counts = list(alike), np.array([len(group) for group in alike.values()])
    holders = defaultdict(list)
    for number, bag in enumerate(bags):
        for word in bag:
            holders[word].append(number)
    index = {word: np.array(numbers) for word, numbers in holders.items()}
    lengths, is_fine = np.array([len(bag) for bag in bags]), np.array([not one.trouble for one in pool])
    _, categories = np.unique([one.category.casefold() for one in pool], return_inverse=True)
    taken, nearest = np.zeros(categories.max() + 1, int), np.zeros(len(pool))

    def likeness(bag: frozenset[str]) -> np.ndarray:
        holding = [index[word] for word in bag if word in index]
        shared = np.bincount(np.concatenate(holding), minlength=len(pool)) if holding else np.zeros(len(pool))
        return np.asarray(shared / (lengths + len(bag) - shared))

    has_no_reference = np.array([not one.reference for one in pool])
    for bag in {_words(one, template) for one in unlike}:
        nearest[(likeness(bag) >= NEAR) & has_no_reference] = 1

    picks: list[int] = []
    while len(picks) < size and (left := np.flatnonzero(nearest < NEAR)).size:
        so_far = taken[categories]
        for rank in (so_far > 0, is_fine, so_far, (nearest - 1) * (1 + np.log(counts))):
            left = left[rank[left] == rank[left].min()]
        picks.append(pick := int(left[0]))
        taken[categories[pick]] += 1
        nearest = np.maximum(nearest, likeness(bags[pick]))
    sample = sorted((pool[pick] for pick in picks), key=lambda one: (not one.trouble, one.category.casefold()))
    return sample, int(counts[nearest >= NEAR].sum()) - len(sample)


def _shared_lines(exchanges: Sequence[Exchange]) -> set[str]:
    """Lines that most prompts have are an application's template, and make no two of them alike."""
    prompts = {exchange.prompt for exchange in exchanges}
    counts = Counter(line for prompt in prompts for line in set(prompt.splitlines()))
    return {line for line, count in counts.items() if count > max(2, len(prompts) / 2)}


def _words(exchange: Exchange, template: set[str]) -> frozenset[str]:
    """All numbers count as one word. A reply as short as "Yes, please" is read with the message before it."""
    text = "\n".join(line for line in exchange.prompt.splitlines() if line not in template)
    found = words(_EMAIL.sub("0", text))
    if len(found) < _SHORT and exchange.messages:
        found += words(exchange.messages[-1].text)
    return frozenset(word if word.isalpha() or not re.search(r"\d", word) else "0" for word in found or [text])
