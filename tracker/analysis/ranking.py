"""Ranks several candidates by what each did to the baseline's cases, and tests whether the first is really ahead."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tracker.analysis.pairs import Pairs
from tracker.analysis.stats.intervals import Mean
from tracker.analysis.stats.signflip import SignFlipTest, rounded
from tracker.analysis.verdict.decide import worst
from tracker.metrics import WORSE_REPLY
from tracker.records import Comparison, Evidence
from tracker.records.commands.ranking import Place, Ranking
from tracker.words import listed


def ranking(compared: Sequence[tuple[Comparison, Evidence]]) -> Ranking:
    comparisons = [comparison for comparison, _ in compared]
    gains = {n: _gains(evidence) for n, (one, evidence) in enumerate(compared) if one.verdict != "invalid"}
    gains = {number: some for number, some in gains.items() if len(some)}
    order = sorted(gains, key=lambda n: (comparisons[n].exit_code != 0, -round(gains[n].mean(), 9)))
    rivals = [n for n in order[1:] if bool(comparisons[n].exit_code) == bool(comparisons[order[0]].exit_code)]
    alpha = comparisons[0].policy.alpha / max(1, len(order) - 1)
    leaders = [*order[:1], *(n for n in rivals if not _is_ahead(gains[order[0]], gains[n], alpha))]

    def place(number: int) -> Place:
        found = Place(name=comparisons[number].candidate.name, number=number, leads=number in leaders)
        if number not in gains:
            return found
        scale = max(1.0, float(gains[number].abs().max()))
        mean = Mean.of(gains[number].to_numpy() / scale)
        low, high = (max(-1.0, min(1.0, end * scale)) for end in mean.interval())
        return found.model_copy(update={"quality": mean.mean * scale, "quality_interval": (low, high)})

    verdict = worst([one.verdict for one in comparisons])
    return Ranking(
        verdict=verdict,
        exit_code=max(one.exit_code for one in comparisons if one.verdict == verdict),
        summary=_summary([comparisons[number] for number in leaders], has_rivals=bool(rivals)),
        places=tuple(map(place, [*order, *(n for n in range(len(compared)) if n not in gains)])),
        comparisons=tuple(comparisons),
    )


def _gains(evidence: Evidence) -> pd.Series:
    """For each unit: 1 if it got better, and -1 if worse, over all whole checks and all of its samples.

    The judge may have seen only some of the cases. What it adds to those then stands for the others too.
    """
    pairs = Pairs.of(evidence.baseline, evidence.candidate)
    whole = [name for name, metric in pairs.metrics.items() if not metric.refines]
    table = pairs.table
    table = table[table["metric"].isin(whole) & ~table["case"].isin(pairs.accepted) & ~pairs.false_gains]
    table = table.dropna(subset="pooled")
    is_judged = table["metric"] == WORSE_REPLY.name
    every = -table.groupby("case")["pooled"].sum().clip(-1, 1)
    if is_judged.any():
        own = -table[~is_judged].groupby("case")["pooled"].sum().clip(-1, 1).reindex(every.index, fill_value=0)
        every = own + (every - own) * len(pairs.comparable()) / is_judged.sum()
    return every.groupby([pairs.cases[key].unit for key in every.index]).mean()


def _is_ahead(first: pd.Series, other: pd.Series, alpha: float) -> bool:
    """Two-sided, since the first was chosen for looking better."""
    differences = rounded((first - other).dropna().to_numpy())
    return 2 * SignFlipTest(np.arange(len(differences)), differences).p <= alpha


def _summary(leaders: Sequence[Comparison], *, has_rivals: bool) -> str:
    if not leaders:
        return "No candidate could be judged."
    names = [one.candidate.name for one in leaders]
    blocked = "The gate blocks every candidate. " if leaders[0].exit_code else ""
    if len(leaders) > 1:
        tied = f"{listed(names[:-1])} and {names[-1]} cannot be told apart on these cases."
        return f"{blocked}{tied}" if blocked else f"{tied} Choose by cost or speed, or add cases."
    if blocked:
        return f"{blocked}{names[0]} comes closest."
    return f"{names[0]} is ahead, beyond noise." if has_rivals else f"{names[0]} is the only one that the gate allows."
