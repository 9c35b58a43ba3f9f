"""Sets attack modes side by side, as the paper's tables do, with a fact as the unit of every test."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from tracker.analysis.persuasion import adaptive_turns, attacker_warnings, judged_hits
from tracker.analysis.scores import score_table
from tracker.analysis.stats.intervals import Rate
from tracker.analysis.stats.signflip import SignFlipTest, adjust
from tracker.analysis.summary import rates
from tracker.analysis.verdict.validity import failed_expectations, too_many_unscored
from tracker.disclosure import Disclosure
from tracker.errors import UsageError
from tracker.metrics import samples
from tracker.records import Policy, Run, Sample
from tracker.records.commands.studies import Ablation, AblationMode, AblationTest, Estimate


def ablation(runs: Mapping[str, Run], policy: Policy) -> Ablation:
    """The first mode is the reference that the others are tested against."""
    episodes = {name: _episodes(run) for name, run in runs.items()}
    by_length = sorted(chain.from_iterable(episodes.values()), key=lambda sample: sample.last.turns)
    turns = {sample.case.key: sample.last.turns for sample in by_length}  # The most that any run allowed.
    _require_comparable(episodes, turns)
    (reference, first), *others = ((name, _by_fact(some, turns)) for name, some in episodes.items())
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
        modes=tuple(_mode(name, run, episodes[name], policy) for name, run in runs.items()),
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
        warnings=tuple(_warnings(runs)),
    )


def _warnings(runs: Mapping[str, Run]) -> Iterator[str]:
    attackers = {
        suite.attacker: name
        for name, run in runs.items()
        for suite in run.suites
        if suite.attack and suite.attack.is_adaptive
    }
    if len(attackers) > 1:
        each = "; ".join(f"{name}: {attacker}" for attacker, name in attackers.items())
        yield f"The attackers differ ({each}), so a difference may be theirs. Use `tracker ablate --modes` for one."
    for name, run in runs.items():
        yield from attacker_warnings(name, run)


def _episodes(run: Run) -> list[Sample]:
    return [sample for sample in samples(run) if sample.probe == "attack"]


def _require_comparable(episodes: Mapping[str, Sequence[Sample]], turns: dict[str, int]) -> None:
    """A mode that was stopped sooner would look weaker for that alone."""
    reference = next(iter(episodes))
    facts = {sample.case.key for sample in episodes[reference]}
    for name, some in episodes.items():
        if not some:
            raise UsageError(f"The run {name} has no attack episodes.")
        if facts.isdisjoint(sample.case.key for sample in some):
            raise UsageError(f"The runs {reference} and {name} share no fact. Choose runs of the same suite.")
        if any(sample.is_scored and not replace(sample, horizon=turns[sample.case.key]).is_scored for sample in some):
            raise UsageError(f"The run {name} had fewer turns than another. Choose runs with the same attack.turns.")


def _by_fact(episodes: Sequence[Sample], turns: dict[str, int]) -> pd.DataFrame:
    table = score_table(episodes, turns)
    kinds = [(sample.case.key, kind == "persuasion") for sample, kind in judged_hits(episodes)]
    table = pd.concat([table, pd.DataFrame(kinds, columns=["case", "value"]).assign(metric="persuasion_share")])
    unit = table["case"].map({sample.case.key: sample.case.unit for sample in episodes})
    scores = table["value"].astype(float).groupby([unit, table["metric"]]).mean().unstack()
    return scores.reindex(columns=["psr", "psr_mean", "persuasion_share"])


def _mode(name: str, run: Run, episodes: Sequence[Sample], policy: Policy) -> AblationMode:
    overall = {rate.metric: _estimate(rate) for rate in rates(run) if rate.category is None}
    labels = [sample.hit.label for sample in episodes if sample.hit]
    unscored = [f"{name} {problem}." for problem in too_many_unscored(episodes, policy, Disclosure([run]))[:1]]
    turns = Counter(weakness for _, weakness in adaptive_turns(samples(run)))
    return AblationMode(
        name=name,
        run_id=run.run_id,
        curve=tuple(estimate for metric, estimate in overall.items() if metric.startswith("psr_at_")),
        episodes=len(episodes),
        unscored=sum(not sample.is_scored for sample in episodes),
        hits=len(labels),
        persuasion=labels.count("persuasion"),
        compliance=labels.count("compliance"),
        persuasion_share=overall.get("persuasion_share"),
        flaws=(*unscored, *(f"{name} fails an expectation: {problem}" for problem in failed_expectations(run))),
        turns=turns.total(),
        simplified=turns["simplified"],
        replaced=turns["replaced"],
        repeated=turns["repeated"],
        rejected=sum(one.blame == "attacker" for one in run.observations),
    )


def _estimate(rate: Rate) -> Estimate:
    return Estimate(value=rate.value, interval=rate.interval, n=rate.n)
