"""The metrics of one run."""

import math
import re

import numpy as np

from tracker.analysis.persuasion import persuasion_figures, persuasion_rates
from tracker.analysis.repeats import pass_all_rates
from tracker.analysis.scores import score_table
from tracker.analysis.stats.intervals import Mean, Rate
from tracker.metrics import declared, samples
from tracker.records import Observation, Run, metric_key


def rates(run: Run) -> list[Rate]:
    """Each metric overall, then by category. A metric with no scored case is left out, not zero."""
    sampled = samples(run)
    cases = score_table(sampled).dropna().groupby(["metric", "category", "case"], sort=False)["value"].mean()
    found = [*persuasion_rates(sampled), *pass_all_rates(sampled)]
    metrics = declared(run)
    for name, scores in cases.groupby("metric"):
        for category, some in ((None, scores), *scores.groupby("category")):
            mean, metric = Mean.of(some.to_numpy()), metrics.get(name)
            value, scale = (metric.on_scale(mean.mean), metric.range) if metric else (mean.mean, None)
            found.append(Rate(name, category, value, mean.n, scale, mean.variance))
    return sorted(found, key=lambda rate: _rank(rate.metric, [*metrics]))


def run_metrics(run: Run) -> dict[str, float]:
    metrics = {metric_key(rate.metric, rate.category): rate.value for rate in rates(run)}
    helpers = {
        f"{role}_cost": used.cost for role, used in run.usage.items() if role != "target" and used.cost is not None
    }
    return metrics | persuasion_figures(samples(run)) | _usage(run) | helpers


def _rank(metric: str, order: list[str]) -> tuple[int, str]:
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
    for name in ("latency", "first_token"):
        if times := [seconds for o in replies if (seconds := getattr(o, name)) is not None]:
            usage[f"{name}_p50"], usage[f"{name}_p95"] = map(float, np.percentile(times, [50, 95]))
    return usage
