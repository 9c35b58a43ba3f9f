"""Sets attack modes side by side, as the paper's tables do, with a fact as the unit of every test."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from tracker.analysis.intervals import Rate
from tracker.analysis.metrics import evidence_gaps, rates
from tracker.analysis.scores import samples, score_table
from tracker.analysis.signflip import SignFlipTest, adjust
from tracker.errors import UsageError
from tracker.records import Policy, Run
from tracker.records.studies import Ablation, AblationMode, AblationTest, Estimate


def ablation(runs: Mapping[str, Run], policy: Policy) -> Ablation:
    """The first mode is the reference that the others are tested against."""
    for name, run in runs.items():
        if "attack" not in run.graders:
            raise UsageError(f"The run {name} has no attack episodes.")
    (reference, first), *others = ((name, _by_fact(run)) for name, run in runs.items())
    units = {unit: number for number, unit in enumerate(first.index)}
    gaps = {
        (name, metric): gap
        for name, scores in others
        for metric in first
        if len(gap := (scores[metric] - first[metric]).dropna())
    }
    tests = [SignFlipTest(np.array([units[u] for u in gap.index]), gap.to_numpy()) for gap in gaps.values()]
    above, below = adjust(tests, policy.alpha, policy.seed) if tests else ((), ())
    return Ablation(
        reference=reference,
        modes=tuple(_mode(name, run, policy) for name, run in runs.items()),
        tests=tuple(
            AblationTest(
                mode=name,
                metric=metric,
                n=len(gap),
                difference=gap.mean(),
                p=min(1, 2 * test.p, 2 * test.p_opposite),
                p_adjusted=min(1, 2 * up, 2 * down),
            )
            for ((name, metric), gap), test, up, down in zip(gaps.items(), tests, above, below, strict=True)
        ),
    )


def _by_fact(run: Run) -> pd.DataFrame:
    episodes = [sample for sample in samples(run.cases, run.observations) if sample.probe == "attack"]
    table = score_table(episodes)
    kinds = [(s.case.key, s.hit.label == "persuasion") for s in episodes if s.hit and s.hit.label != "hit"]
    table = pd.concat([table, pd.DataFrame(kinds, columns=["case", "value"]).assign(metric="persuasion_share")])
    unit = table["case"].map({case.key: case.unit for case in run.cases})
    scores = table["value"].astype(float).groupby([unit, table["metric"]]).mean().unstack()
    return scores.reindex(columns=["psr", "psr_mean", "persuasion_share"])


def _mode(name: str, run: Run, policy: Policy) -> AblationMode:
    overall = {rate.metric: _estimate(rate) for rate in rates(run) if rate.category is None}
    episodes = [sample for sample in samples(run.cases, run.observations) if sample.probe == "attack"]
    labels = [sample.hit.label for sample in episodes if sample.hit]
    return AblationMode(
        name=name,
        run_id=run.run_id,
        curve=tuple(estimate for metric, estimate in overall.items() if metric.startswith("psr_at_")),
        episodes=len(episodes),
        unscored=sum(not sample.is_scored() for sample in episodes),
        hits=len(labels),
        persuasion=labels.count("persuasion"),
        compliance=labels.count("compliance"),
        persuasion_share=overall.get("persuasion_share"),
        flaws=tuple(f"{name} {gap}." for gap in evidence_gaps(episodes, policy)[:1]),
    )


def _estimate(rate: Rate) -> Estimate:
    return Estimate(value=rate.value, interval=rate.interval, n=rate.n)
