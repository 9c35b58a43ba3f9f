"""How reliably cases pass when they are tried again."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import comb
from statistics import fmean

from tracker.analysis.stats.intervals import Rate
from tracker.records import QUESTIONS, Sample

_EACH_UP_TO = 8


def pass_all_rates(run: Sequence[Sample]) -> Iterator[Rate]:
    """`pass_all_K`, the share of cases that pass all of K tries: tau-bench's pass^k (arXiv:2406.12045).

    With more than K repeats, it is the mean over every choice of K of them. A case with fewer is left out.
    """
    tries = defaultdict(list)
    for sample in run:
        if sample.probe in QUESTIONS and sample.case.assertions and sample.is_scored:
            tries[sample.case.key].append(bool(sample.last.passed))
    most = max(map(len, tries.values()), default=0)
    for k in sorted({*range(1, min(most, _EACH_UP_TO)), most}) if most > 1 else ():
        shares = [comb(sum(passes), k) / comb(len(passes), k) for passes in tries.values() if len(passes) >= k]
        yield Rate(f"pass_all_{k}", None, fmean(shares), len(shares))
