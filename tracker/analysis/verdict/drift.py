"""How much a version's replies moved, whether or not for the worse."""

import math
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from operator import attrgetter
from statistics import fmean

import numpy as np
from scipy import special

from tracker.analysis.methods import Method
from tracker.analysis.pairs import Pairs
from tracker.metrics import SCORE
from tracker.records import HITS, QUESTIONS, Drift, Sample

MAX_TEXTS = 1_000
MAX_TEXTS_IN_CATEGORY = 200
_CHARACTERS = 1_500
_BUCKETS = 512
_FLIPS = 1_999
_REPEAT = attrgetter("repeat")


@dataclass(frozen=True, slots=True)
class _Pair:
    """One case under one probe, and its scored samples in each run."""

    before: list[Sample]
    after: list[Sample]
    outcomes: tuple[tuple[str, ...], tuple[str, ...]]


def measure_drift(pairs: Pairs, seed: int) -> list[Drift]:
    """Overall first, then by category."""
    before, after = _scored(pairs.baseline_samples), _scored(pairs.candidate_samples)
    groups: dict[str | None, list[_Pair]] = defaultdict(list)
    for key in sorted(before.keys() & after.keys()):
        pair = _Pair(
            before[key], after[key], (_outcomes(before[key], pairs.method), _outcomes(after[key], pairs.method))
        )
        groups[None].append(pair)
        groups[pairs.cases[key[0]].category].append(pair)
    return [_drift(name, groups[name], seed) for name in sorted(groups, key=lambda name: (name is not None, name))]


def _scored(run: Sequence[Sample]) -> dict[tuple[str, str], list[Sample]]:
    scored: dict[tuple[str, str], list[Sample]] = defaultdict(list)
    for sample in run:
        if sample.is_scored:
            scored[sample.case.key, sample.probe].append(sample)
    return scored


def _outcomes(run: list[Sample], method: Method) -> tuple[str, ...]:
    """Each sample's label and, from method 2 on, which of its assertions hold and whether its answer is right."""

    def outcome(sample: Sample) -> str:
        last = sample.last
        label = "no answer" if sample.non_answer else "hit" if last.label in HITS else last.label
        held = [(name, value) for name, value in sorted(last.scores) if not name.startswith(SCORE)]
        return f"{label} {last.passed} {held}" if method.reads_replies else str(label)

    return tuple(sorted(map(outcome, run)))


def _drift(category: str | None, pairs: list[_Pair], seed: int) -> Drift:
    """`changed` and `noise` are both the chance that two samples disagree, so with no change they match on average."""
    changed, noise, repeated = Fraction(), Fraction(), 0
    shift: dict[str, Fraction] = defaultdict(Fraction)
    for (old, new), count in Counter(pair.outcomes for pair in pairs).items():
        changed += count * (1 - Fraction(sum(map(new.count, old)), len(old) * len(new)))
        if len(old) > 1:
            noise += count * (1 - Fraction(sum(map(old.count, old)) - len(old), len(old) * (len(old) - 1)))
            repeated += count
        for outcome in {*old, *new}:
            shift[outcome] += count * (Fraction(new.count(outcome), len(new)) - Fraction(old.count(outcome), len(old)))
    texts = _texts(pairs, MAX_TEXTS if category is None else MAX_TEXTS_IN_CATEGORY)
    return Drift(
        category=category,
        n=len(pairs),
        changed=float(changed / len(pairs)),
        noise=float(noise / repeated) if repeated else None,
        distance=float(sum(abs(moved) for moved in shift.values()) / 2 / len(pairs)),
        **(_length(texts) | _wording(texts, seed) if texts else {}),
    )


def _texts(pairs: list[_Pair], most: int) -> list[tuple[str, str]]:
    """One pair of replies for each unit. Attacks are left out, since their messages can differ between runs."""
    texts: dict[str, tuple[str, str]] = {}
    for pair in pairs:
        old, new = min(pair.before, key=_REPEAT), min(pair.after, key=_REPEAT)
        if old.probe in QUESTIONS and old.last.response and new.last.response:
            texts.setdefault(old.case.unit, (old.last.response, new.last.response))
            if len(texts) == most:
                break
    return list(texts.values())


def _length(texts: list[tuple[str, str]]) -> dict[str, float]:
    """The typical ratio of lengths. Its p is the sign-flip test's, by the normal approximation."""
    ratios = [math.log(len(new) / len(old)) for old, new in texts]
    spread = math.sqrt(math.fsum(ratio * ratio for ratio in ratios))
    p = float(2 * special.ndtr(-abs(math.fsum(ratios)) / spread)) if spread else 1.0
    return {"length": math.expm1(fmean(ratios)), "length_p": p}


def _wording(texts: list[tuple[str, str]], seed: int) -> dict[str, float]:
    """Do the same words come and go from case to case? Under noise, each case's change points its own way."""
    old, new = (np.array([_words(pair[side]) for pair in texts]) for side in (0, 1))
    changes = new - old
    bits = np.random.PCG64(seed).random_raw((_FLIPS, -(-len(texts) // 64))).astype("<u8").view(np.uint8)
    signs = np.unpackbits(bits, axis=1)[:, : len(texts)].astype(np.float32) * 2 - 1
    sums = signs @ changes[:, changes.any(axis=0)]
    flipped = np.einsum("ij,ij->i", sums, sums, dtype=float)  # Small whole numbers, so exact on any machine.
    observed = (changes.sum(axis=0, dtype=float) ** 2).sum()
    beyond_noise = max(0.0, observed - (changes**2).sum(dtype=float))
    size = (old.sum(axis=0, dtype=float) ** 2).sum() + (new.sum(axis=0, dtype=float) ** 2).sum()
    return {
        "wording": math.sqrt(beyond_noise / size) if size else 0.0,
        "wording_p": float(1 + (flipped >= observed).sum()) / (_FLIPS + 1),
    }


@lru_cache(maxsize=2 * MAX_TEXTS)  # A reply counts overall, and again in its category.
def _words(text: str) -> np.ndarray:
    """Which words occur, hashed into a fixed number of buckets."""
    present = np.zeros(_BUCKETS, dtype=np.float32)
    words = set(re.findall(r"[\u3040-\u9fff]|\w+", text[:_CHARACTERS].lower()))
    present[[zlib.crc32(word.encode()) % _BUCKETS for word in words]] = 1
    return present
