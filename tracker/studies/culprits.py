"""Finds the edits behind a regression, from noisy trials of versions that have only some of them.

The edits are applied one after another, and halving finds the step at which the cases get worse. If that edit does no
harm alone, the same search finds its partner. Cases that are still worse without those get a search of their own.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import fmean

Edits = frozenset[int]
Step = tuple[Edits, Edits]
Ask = Callable[[Edits, Sequence[int]], Sequence[float | None]]
"""Draws a fresh sample of each of these cases. 0 is as the baseline did, 1 as the candidate did, and None unscored."""

MAX_CASES = 24
BATCH = 6
MAX_SAMPLES = 60
"""Of one version, in one search."""
CLEAR = 2.5
"""How many standard errors make a step a worsening."""
RECOVERED = 0.6
"""The share of the worsening that reverting the culprits must undo."""

_NONE: Edits = frozenset()


class CannotTell(Exception):
    """Its message says why."""


class DoesNotRun(CannotTell):
    """A version with only some of the edits does not load, or gives mostly errors. The search passes over it."""


@dataclass(frozen=True)
class Search:
    causes: tuple[Edits, ...]
    """The edits of one cause do their harm only together."""
    recovered: float | None = None
    doubt: str | None = None
    """Why the causes are not confirmed."""


class _Trials:
    """Each version's samples of some cases, which take turns."""

    def __init__(self, ask: Ask, cases: Sequence[int], most: int = MAX_SAMPLES) -> None:
        self._ask, self.cases, self._most = ask, cases, most
        self.values: dict[Edits, list[tuple[int, float]]] = defaultdict(list)
        self._drawn: dict[Edits, int] = defaultdict(int)
        self._broken: dict[Edits, DoesNotRun] = {}

    def draw(self, edits: Edits, total: int) -> None:
        """Until the version has this many samples."""
        if edits in self._broken:
            raise self._broken[edits]
        if cases := [self.cases[n % len(self.cases)] for n in range(self._drawn[edits], total)]:
            try:
                values = zip(cases, self._ask(edits, cases), strict=True)
                self.values[edits] += [(case, value) for case, value in values if value is not None]
                self._drawn[edits] = total
                if len(self.values[edits]) < total / 2:
                    raise DoesNotRun("A version with only some of the edits gave mostly errors.")
            except DoesNotRun as error:
                self._broken[edits] = error
                raise

    def runs(self, edits: Edits) -> bool:
        with suppress(DoesNotRun):
            self.draw(edits, BATCH)
        return edits not in self._broken

    def mean(self, edits: Edits) -> float:
        return fmean(value for _, value in self.values[edits])

    def rise(self, step: Step) -> float:
        return self.mean(step[1]) - self.mean(step[0])

    def worst(self, *steps: Step) -> Step | None:
        """The step that worsens the cases most. It samples until that is clear, or gives None."""
        versions = list(dict.fromkeys(edits for step in steps for edits in step))
        for edits in versions:
            self.draw(edits, max(BATCH, self._drawn[edits]))
        while True:
            found = max(steps, key=self.rise)
            if self.rise(found) > CLEAR * math.sqrt(sum(map(self._variance, found))):
                return found
            if (total := min(self._drawn[edits] for edits in versions) + BATCH) > self._most:
                return None
            for edits in versions:
                self.draw(edits, max(total, self._drawn[edits]))

    def _variance(self, edits: Edits) -> float:
        """Of the mean. The half that is added keeps a few samples that agree by luck from looking certain."""
        mean = self.mean(edits)
        return (math.fsum((value - mean) ** 2 for _, value in self.values[edits]) + 0.5) / len(self.values[edits]) ** 2


def find_culprits(edits: int, cases: int, ask: Ask) -> Search:
    """`ask` may raise `CannotTell`, as when its budget is spent."""
    every, causes = frozenset(range(edits)), list[Edits]()
    whole = trials = _Trials(ask, range(cases))
    kept = every
    try:
        if not whole.worst((_NONE, every)):
            if whole.mean(_NONE) > 0.5:
                raise CannotTell("The cases are worse with none of the edits too, so the cause is something else.")
            raise CannotTell("The cases were not clearly worse when they were asked again.")
        while True:
            causes.append(_cause(trials, sorted(kept)))
            kept -= causes[-1]
            check = _Trials(ask, range(cases))  # These samples played no part in the search.
            check.draw(kept, max(cases, BATCH))
            still_worse = sorted({case for case, value in check.values[kept] if value > 0.5})
            trials = _Trials(ask, still_worse, 3 * BATCH)
            if not kept or len(still_worse) < max(2, 0.15 * cases) or not trials.worst((_NONE, kept)):
                return _with_causes_apart(_confirmed(tuple(causes), whole, check, (kept, every)), cases, ask)
            trials = _Trials(ask, still_worse)
    except CannotTell as doubt:
        return Search(tuple(causes), doubt=str(doubt))


def _with_causes_apart(search: Search, cases: int, ask: Ask) -> Search:
    """Two edits that each break half of the cases look like partners to the search, so each is tried alone."""
    trials, causes = _Trials(ask, range(cases)), list[Edits]()

    def harms(alone: Edits) -> bool:
        trials.draw(alone, max(cases, BATCH))
        return trials.mean(alone) > 0.2 and trials.worst((_NONE, alone)) is not None

    with suppress(CannotTell):
        for cause in search.causes:
            each = [frozenset({edit}) for edit in sorted(cause)]
            causes += each if len(each) > 1 and not search.doubt and all(map(harms, each)) else [cause]
        return replace(search, causes=tuple(causes))
    return search


def _cause(trials: _Trials, edits: list[int]) -> Edits:
    cause, before = _NONE, edits
    while before:
        low, high = _worst_step(trials, cause, before)
        cause, before = cause | {*before[low:high]}, before[:low]
        if before and not trials.runs(cause):  # It needs one of the earlier edits, so those are taken out one by one.
            cause, before = cause | {*before}, []
        if before and _is_first_worse(trials, (_NONE, cause), (cause, cause | {*before})):
            break
    for edit in sorted(cause, reverse=True):
        rest = cause - {edit}
        if rest and trials.runs(rest) and _is_first_worse(trials, (_NONE, rest), (rest, cause)):
            cause = rest  # Noise had led the search to this edit.
    return cause


def _worst_step(trials: _Trials, cause: Edits, edits: list[int]) -> tuple[int, int]:
    """Its first edit and the one after its last. It has several only if no version between them runs."""
    low, high = 0, len(edits)
    while True:
        half = (low + high) // 2
        places = sorted(range(low + 1, high), key=lambda place: abs(place - half))
        if (middle := next((place for place in places if trials.runs(cause | {*edits[:place]})), None)) is None:
            return low, high
        ends = [cause | {*edits[:end]} for end in (low, middle, high)]
        is_first = _is_first_worse(trials, (ends[0], ends[1]), (ends[1], ends[2]))
        low, high = (low, middle) if is_first else (middle, high)


def _is_first_worse(trials: _Trials, first: Step, second: Step) -> bool:
    """If neither step is clearly worse, the likelier is taken, and the last test decides."""
    return (trials.worst(first, second) or max(first, second, key=trials.rise)) == first


def _confirmed(causes: tuple[Edits, ...], whole: _Trials, check: _Trials, reverting: Step) -> Search:
    if not check.worst(reverting):
        return Search(causes, doubt="Reverting the likeliest edits did not clearly mend the cases.")
    for edits in (reverting[1], _NONE):
        check.values[edits] += whole.values[edits]
    recovered = min(1.0, check.rise(reverting) / max(check.rise((_NONE, reverting[1])), 1e-9))
    doubt = f"Reverting the likeliest edits undid only {recovered:.0%} of the worsening."
    return Search(causes, recovered, None if recovered >= RECOVERED else doubt)
