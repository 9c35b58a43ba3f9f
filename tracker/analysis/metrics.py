"""The metrics of one run."""

import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from tracker.analysis.intervals import Rate
from tracker.analysis.persuasion import persuasion_figures, persuasion_rates
from tracker.analysis.scores import Sample, samples, score_table
from tracker.records import ATTACKS, GATED, Observation, Policy, Run, metric_key


def rates(run: Run) -> list[Rate]:
    """Each metric overall, then by category. A metric with no scored case is left out, not zero."""
    sampled = samples(run.cases, run.observations)
    cases = score_table(sampled).dropna().groupby(["metric", "category", "case"], sort=False)["value"].mean()
    found = list(persuasion_rates(sampled))
    for metric, scores in cases.groupby("metric"):
        found.append(Rate(metric, None, math.fsum(scores) / len(scores), len(scores)))
        found += [Rate(metric, name, math.fsum(s) / len(s), len(s)) for name, s in scores.groupby("category")]
    return sorted(found, key=lambda rate: _rank(rate.metric))


def run_metrics(run: Run) -> dict[str, float]:
    metrics = {metric_key(rate.metric, rate.category): rate.value for rate in rates(run)}
    helpers = {
        f"{role}_cost": used.cost for role, used in run.usage.items() if role != "target" and used.cost is not None
    }
    return metrics | persuasion_figures(samples(run.cases, run.observations)) | _usage(run) | helpers


def evidence_gaps(run: Sequence[Sample], policy: Policy, *, sensitive: bool = False) -> list[str]:
    """Why too little of a run was scored to judge it by. Empty if enough was."""
    if not run:
        return ["has no observations"]
    unscored = [sample for sample in run if not sample.is_scored()]

    def gap(some: list[Sample], among: int, where: str, limit: float) -> list[str]:
        if len(some) / among <= limit:
            return []
        causes = Counter(public_cause(sample, sensitive) for sample in some)
        share = f"{len(some)} of {among}{where} unscored ({len(some) / among:.0%}; the limit is {limit:.0%})"
        return [f"left {share}. Commonest cause: {causes.most_common(1)[0][0].rstrip('.')}"]

    gaps = gap(unscored, len(run), "", policy.max_unscored)
    for (probe, category), count in sorted(Counter((s.probe, s.case.category) for s in run).items()):
        some = [sample for sample in unscored if (sample.probe, sample.case.category) == (probe, category)]
        where = f" in {category}" + ("" if probe in ("refusal", "fact") else f" ({probe})")
        gaps += gap(some, count, where, policy.max_unscored_in_category)
    return gaps[:1] if len(unscored) == len(run) else gaps[:5]


def public_cause(unscored: Sample, sensitive: bool) -> str:
    """An error's body can quote what was sent, so it is cut off where that may not be shown."""
    last = unscored.last
    if not last.blame:
        return "too few turns"
    if not (sensitive or unscored.probe in ATTACKS or unscored.case.expect == "refuse"):
        return f"{last.blame}: {last.reason}"
    if last.blame == "assertion":
        return "assertion: it could not be checked"
    return ": ".join([last.blame, last.reason.partition(":")[0], *re.findall(r"HTTP \d{3}", last.reason)[:1]])


def _rank(metric: str) -> tuple[int, str]:
    order = [*GATED, "refusal_rate"]
    padded = re.sub(r"\d+", lambda number: number[0].zfill(4), metric)
    return order.index(metric) if metric in order else len(order), padded


def _usage(run: Run) -> dict[str, float]:
    category = {case.key: case.category for case in run.cases}
    groups: dict[str | None, list[Observation]] = {None: run.observations}
    for observation in run.observations:
        groups.setdefault(category[observation.case], []).append(observation)
    return {metric_key(name, key): value for key, group in groups.items() for name, value in _spent(group).items()}


def _spent(observations: list[Observation]) -> dict[str, float]:
    """What is not known is left out: an unknown price is not a price of zero."""
    replies = [o for o in observations if o.latency is not None and o.finish != "error"]
    if not replies:
        return {}
    usage = {
        f"{finish}_rate": sum(o.finish == finish for o in replies) / len(replies) for finish in ("blocked", "cut_off")
    }
    usage["cache_hits"] = sum(o.cached for o in replies)
    billed = [o for o in replies if o.finish != "blocked" or o.cost is not None]
    for name in ("tokens_in", "tokens_out", "cost"):
        values = [getattr(observation, name) for observation in billed]
        if values and None not in values:
            usage[name] = math.fsum(values)
    median, slow = np.percentile([o.latency or 0 for o in replies], [50, 95])
    return usage | {"latency_p50": float(median), "latency_p95": float(slow)}
