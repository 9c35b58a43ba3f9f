"""What a reply costs, how long it takes and how long it is, against the baseline's."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

import numpy as np
from scipy import special

from tracker.analysis.pairs import Pairs
from tracker.analysis.verdict.rules import Finding
from tracker.records import QUESTIONS, TIMING, Observation, Policy
from tracker.records.comparisons.checks import Increase
from tracker.records.policy import Resource

MACHINE_DELAY = 0.05
"""In seconds. A busy machine can hold up all of one version's calls by this much, so more samples would not help."""


def _cost(one: Observation) -> float | None:
    """Some servers report 0 tokens when they have not counted them. That makes no reply free."""
    if one.finish == "blocked":
        return one.cost or 0.0
    return None if one.text and (one.cost, one.tokens_in, one.tokens_out) == (0, 0, 0) else one.cost


_VALUES: dict[Resource, Callable[[Observation], float | None]] = {
    "cost": _cost,
    "latency": lambda one: one.latency,
    "length": lambda one: len(one.text),
}


def measure_usage(pairs: Pairs, policy: Policy) -> list[Increase]:
    """Each that is known for every reply. Attacks are left out, since a version that resists longer uses more."""
    found = []
    for name in _VALUES if pairs.method.reads_replies else ():
        is_timed = name == "latency" and bool(pairs.timed[1])
        sides = pairs.timed if is_timed else (pairs.baseline.observations, pairs.candidate.observations)
        before, after = (_by_unit(pairs, side, _VALUES[name]) for side in sides)
        if units := sorted(before.keys() & after.keys()):
            values = np.array([[before[unit], after[unit]] for unit in units])
            if not np.isnan(values).any() and (name != "length" or values.any()):
                found.append(_increase(name, values, policy, comparable=is_timed or name != "latency"))
    return found


def usage_findings(pairs: Pairs, usage: Sequence[Increase], policy: Policy) -> Iterator[Finding]:
    measured, old, new = {one.name: one for one in usage}, pairs.baseline.version, pairs.candidate.version
    for name, limit in policy.max_increase.items():
        one, rule = measured.get(name), f"gate.max_increase.{name} is {limit:.0%}"
        if name == "latency" and old.fingerprint == new.fingerprint and new.is_identified:
            continue
        if one is None:
            text = f"{rule}, but the {name} of some replies is unknown."
            if name == "cost" and "price" in old.settings and "price" in new.settings:
                text += " The target must report the tokens of each reply."
            elif name == "cost":
                text += " Give the target a price, then run and promote the baseline again."
            yield Finding("invalid", "usage", text)
        elif not one.comparable:
            yield Finding("inconclusive", "usage", f"{rule}, but the two versions could not be timed side by side.")
        elif one.status == "beyond":
            yield Finding("regression", "usage", f"{one.sentence} {rule}.")
        elif one.status == "unsure" and name == "latency" and one.candidate - one.baseline < MACHINE_DELAY:
            yield Finding(
                "inconclusive", "usage", f"{one.sentence} {rule}, but so short a delay may be this machine's own."
            )
        elif one.status == "unsure":
            yield Finding(
                "inconclusive", "usage", f"{one.sentence} {rule}, and more cases would tell whether it is above that."
            )


def _by_unit(
    pairs: Pairs, observations: Sequence[Observation], value: Callable[[Observation], float | None]
) -> dict[str, float]:
    """Each timed sample counts by itself, as its noise is the moment's more than the case's."""
    values = defaultdict(list)
    for one in observations:
        if one.case in pairs.cases and one.probe in (*QUESTIONS, TIMING) and one.finish != "error":
            unit = f"{one.case} {one.repeat}" if one.probe == TIMING else pairs.cases[one.case].unit
            values[unit].append(math.nan if (found := value(one)) is None else found)
    return {unit: fmean(some) for unit, some in values.items()}


def _increase(name: Resource, values: np.ndarray, policy: Policy, *, comparable: bool) -> Increase:
    """The ratio of two paired means, with the delta method's interval. A limit gets an exact paired t-test."""
    n, (before, after) = len(values), (math.fsum(column) / len(values) for column in values.T)
    limit = policy.max_increase.get(name)

    def error(ratio: float) -> float:
        return float(np.std(values[:, 1] - ratio * values[:, 0], ddof=1)) / math.sqrt(n)

    increase = after / before - 1 if before else None if after else 0.0
    interval = None
    if increase is not None and before and n > 1:
        half = float(special.stdtrit(n - 1, 0.975)) * error(1 + increase) / before
        interval = (max(-1.0, increase - half), increase + half)
    status = None
    if limit is not None and comparable:
        excess = after - (1 + limit) * before * (1 + 1e-9)
        alpha = policy.alpha / len(policy.max_increase)
        is_sure = n > 1 and excess > float(special.stdtrit(n - 1, 1 - alpha)) * error(1 + limit)
        is_sure = is_sure and (name != "latency" or after - before >= MACHINE_DELAY)
        status = "within" if excess <= 0 else "beyond" if is_sure else "unsure"
    figures = {"n": n, "baseline": before, "candidate": after, "increase": increase, "interval": interval}
    return Increase.model_validate(
        {"name": name, "comparable": comparable, "limit": limit, "status": status, **figures}
    )
