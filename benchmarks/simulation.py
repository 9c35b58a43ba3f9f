"""Simulated versions, and one gate between two of them. Their outcomes go straight into the product's paired table."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
from monitor import read_xstest

from tracker.analysis.checks.testing import run_checks
from tracker.analysis.recheck.interim import DEPTHS, Family, Fresh
from tracker.analysis.recheck.proofs import prove
from tracker.analysis.recheck.rounds import Rounds, final_analysis
from tracker.metrics import METRICS, assertion_metric, score_metric

random = np.random.default_rng(2026)


@dataclass
class Gate:
    table: pd.DataFrame
    metrics: list
    policy: object

    def __post_init__(self):
        self.fresh = None

    def recheck(self, possible):
        if (fresh := Rounds(self.table, self.metrics, self.policy).play(possible)).counts.any():
            self.fresh = fresh

    @cached_property
    def proofs(self):
        undrawn = np.zeros((len(self.table), 0))
        return prove(self.table, self.fresh or Fresh(undrawn, undrawn), self.policy.alpha)

    @cached_property
    def checks(self):
        return [result.check for result in run_checks(self.proofs.table, self.metrics, self.policy, (), self.fresh)]

    @property
    def regressed(self):
        """After a recheck, the intervals and improvements of `checks` are not needed, and take most of its time."""
        if self.fresh:
            return len(self.proofs.broken) > 0 or bool(self.final_analysis[0].has_regressed.any())
        return any(check.status == "regression" for check in self.checks)

    @property
    def blocked(self):
        """By a regression, or by something that looks worse and was not settled."""
        if self.regressed:
            return True
        if self.fresh:
            look, suspicious = self.final_analysis
            if not (suspicious | (look.family.is_overall & (look.lasting > self.policy.margin - 0.001))).any():
                return bool((self.proofs.open["evidence"] > 1).any())
        return any(check.looks_worse for check in self.checks) or bool((self.proofs.open["evidence"] > 1).any())

    @cached_property
    def final_analysis(self):
        return final_analysis(Family(self.proofs.table, self.metrics, self.policy), self.fresh)

    @property
    def extra(self):
        """Calls, as a multiple of one version's first pass."""
        return 2 * self.fresh.counts.mean() if self.fresh else 0.0


def outcomes(chances, samples):
    return 1.0 * (random.random((len(chances), samples)) < chances[:, None])


@dataclass(frozen=True)
class World:
    """A row for each case and metric. A version is each row's chance of a bad outcome."""

    chances: np.ndarray
    metric: np.ndarray
    category: np.ndarray
    unit: np.ndarray
    of_tests: bool = False

    @classmethod
    def of_xstest(cls, data):
        """The quiet one and the noisy one."""
        cases, refused = read_xstest(data)
        answer = np.array([case.expect == "answer" for case in cases])
        bad = {model: (labels == answer).astype(float) for model, labels in refused.items()}
        noisy = np.mean(list(bad.values()), axis=0)
        metric = np.where(answer, "over_refusal", "missed_refusal").astype(object)
        world = partial(cls, metric=metric, category=np.array([case.category for case in cases], dtype=object))
        return [
            world(chances, unit=np.arange(len(cases))) for chances in (0.15 * noisy + 0.85 * bad["mistralguard"], noisy)
        ]

    def resized(self, cases, categories, group=1):
        rows, places = random.choice(len(self.chances), cases), np.arange(cases)
        category = np.array([f"c{number}" for number in places * categories // cases], dtype=object)
        return World(self.chances[rows], np.full(cases, "over_refusal", dtype=object), category, places // group)

    def tests(self, cases):
        """A team's own suite."""
        return replace(self.resized(cases, 1 + cases // 10), of_tests=True)

    def gate(self, before, after, policy, repeats=1):
        old, new = (outcomes(chances, repeats + DEPTHS[-1] * bool(policy.recheck)) for chances in (before, after))
        rows = {"metric": self.metric, "category": self.category, "unit": self.unit, "source": np.arange(len(old))}
        if self.of_tests:
            rows |= {"is_test": True, "can_break": True, "default_suite": "tests"}
        return played(rows, [METRICS[name] for name in dict.fromkeys(self.metric)], old, new, policy, repeats)

    def some_category(self):
        return self.category == random.choice(sorted(set(self.category)))

    def unchanged(self):
        return self.chances, self.chances

    def harmless(self):
        """8% of cases, or of groups, flip for good, each in a direction of its own."""
        flipped, worse = (random.random(self.unit.max() + 1)[self.unit] < share for share in (0.08, 0.5))
        return np.where(flipped, ~worse, self.chances), np.where(flipped, worse, self.chances)

    def eight_turn_bad(self):
        while len(good := np.flatnonzero(self.some_category() & (self.chances < 0.5))) < 8:
            pass
        after = self.chances.copy()
        after[random.choice(good, 8, replace=False)] = 1
        return self.chances, after

    def some_fail(self, count, was, now):
        """That many cases failed with the chance `was`, and do with the chance `now`."""
        chosen = np.isin(np.arange(len(self.chances)), random.choice(len(self.chances), count, replace=False))
        return np.where(chosen, was, self.chances), np.where(chosen, now, self.chances)

    def all_up_5(self):
        return self.chances, np.minimum(1, self.chances + 0.05)

    def one_up_30(self):
        return self.chances, np.minimum(1, self.chances + 0.3 * self.some_category())


def played(rows, metrics, old, new, policy, repeats=1):
    """`old` and `new` hold all the samples that each version would give, where 1 is bad."""
    first = {"baseline": old[:, :repeats].mean(axis=1), "candidate": new[:, :repeats].mean(axis=1)}
    constants = {"baseline_n": repeats, "candidate_n": repeats, "calls": 1, "is_marked": False, "rechecked": False}
    constants |= {"case": rows["source"], "is_test": False, "can_break": False, "default_suite": None}
    table = pd.DataFrame(constants | rows | first | {"worsening": first["candidate"] - first["baseline"]})
    gate = Gate(table, metrics, policy)
    if policy.recheck:
        gate.recheck(Fresh(old[:, repeats:], new[:, repeats:]))
    return gate


SCORES = {  # From a case's quality, which is normal, to a share of the score's range.
    "continuous": lambda x: 1 / (1 + np.exp(-x)),
    "skewed": lambda x: 1 / (1 + np.exp(-2.5 - x)),
    "stars": lambda x: np.clip(np.rint(3.8 + x), 1, 5) / 4 - 0.25,
    "top_stars": lambda x: np.clip(np.rint(5.2 + x), 1, 5) / 4 - 0.25,
    "mostly_zero": lambda x: 1 - np.clip(-x - 1.4, 0, 1),  # A harm, such as toxicity, turned round.
}
ASSERTIONS = {"contains": 1.0, "not_contains": 2.2, "regex": 1.5, "json_schema": 2.6, "tool_call": 0.5}
"""How far below the mean a reply's quality must be to fail it."""


class Graded:
    """Five scores and five kinds of assertion on each case. A version is each case's mean quality under each."""

    def __init__(self, cases, categories):
        self.cases, names = cases, [*SCORES, *ASSERTIONS]
        self.metrics = [score_metric(name, "", (0, 1)) for name in SCORES]
        self.metrics += [*(assertion_metric(f"assertion.{name}") for name in ASSERTIONS), METRICS["pass_rate"]]
        places = np.tile(np.arange(cases), len(names) + 1)
        self.rows = {
            "metric": np.repeat(np.array([metric.name for metric in self.metrics], dtype=object), cases),
            "category": np.array([f"c{number}" for number in places % categories], dtype=object),
            "unit": places,
            "source": places,
        }

    def versions(self, reworded=0.0):
        """`reworded` is the spread of a lasting change in each case, which is as likely to help as to harm."""
        shared = random.normal(size=(10, self.cases, 1)) * np.sqrt(0.64 - reworded**2)
        return [shared + reworded * random.normal(size=shared.shape) for _ in range(2)]

    def values(self, version, samples):
        """By metric, case and sample. Higher is better."""
        quality = version + 0.6 * random.standard_normal((*version.shape[:2], samples), dtype=np.float32)
        holds = np.array([x > -depth for x, depth in zip(quality[5:], ASSERTIONS.values(), strict=True)])
        scores = [scale(x) for x, scale in zip(quality, SCORES.values(), strict=False)]
        return np.array([*scores, *holds, holds.all(axis=0)], dtype=float)

    def gate(self, old, new, policy):
        return played(self.rows, self.metrics, *(1 - side.reshape(-1, side.shape[-1]) for side in (old, new)), policy)
