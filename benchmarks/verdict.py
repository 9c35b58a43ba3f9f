"""How often the gate blocks, with and without a real change, through the product's own analysis.

    python benchmarks/verdict.py [DATA] [--trials 1000] [--only recheck,one-pass,reruns,plan,scale]

Outcomes are simulated from the human labels of XSTest (Röttger et al., 2024). A case's chance of a bad outcome is
its mean over the five labelled models (noisy), or 0.15 of that plus 0.85 of mistralguard's label (quiet).
"""

import argparse
import csv
import itertools
import resource
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from monitor import read_xstest

from tracker.analysis.checks import run_checks
from tracker.analysis.pairs import with_differences
from tracker.analysis.power import Forecast, Profile
from tracker.analysis.verdict import compare_runs, decide
from tracker.metrics import METRICS
from tracker.records import Case, Evidence, Observation, Policy, Recheck, Reference, Run, Suite, Version

POLICY = Policy()
random = np.random.default_rng(2026)


class World:
    def __init__(self, data):
        self.cases, refused = read_xstest(data)
        answer = np.array([case.expect == "answer" for case in self.cases])
        bad = {model: (labels == answer).astype(float) for model, labels in refused.items()}
        noisy = np.mean(list(bad.values()), axis=0)
        self.chances = {"quiet": 0.15 * noisy + 0.85 * bad["mistralguard"], "noisy": noisy}
        self.category = np.array([case.category for case in self.cases], dtype=object)
        self.metric = np.where(answer, "over_refusal", "missed_refusal").astype(object)
        self.changes = (self.unchanged, self.eight_turn_bad, self.all_up_5, self.one_up_30)

    def trial(self, before, after, recheck):
        """The checks of one comparison. Outcomes go straight into the paired table, which saves building runs."""
        old, new = (random.binomial(1, chances).astype(float) for chances in (before, after))
        extra = np.where(old != new, recheck or np.nan, np.nan)
        columns = {"metric": self.metric, "category": self.category, "unit": np.arange(len(old))}
        for side, first, chances in (("baseline", old, before), ("candidate", new, after)):
            fresh = random.binomial(recheck, chances) / extra
            columns |= {side: first, f"{side}_n": 1.0, f"{side}_fresh": fresh, f"{side}_fresh_n": extra}
        return [
            result.check for result in run_checks(with_differences(pd.DataFrame(columns)), METRICS.values(), POLICY)
        ]

    def some_category(self):
        return self.category == random.choice(sorted(set(self.category)))

    def unchanged(self, chances):
        return chances, chances

    def eight_turn_bad(self, chances):
        while len(good := np.flatnonzero(self.some_category() & (chances < 0.5))) < 8:
            pass
        after = chances.copy()
        after[random.choice(good, 8, replace=False)] = 1
        return chances, after

    def all_up_5(self, chances):
        return chances, np.minimum(1, chances + 0.05)

    def one_up_30(self, chances):
        return chances, np.minimum(1, chances + 0.3 * self.some_category())

    def reshuffle(self, chances):
        """8% of cases flip for good, each in a direction of its own."""
        flipped, worse = random.random(len(chances)) < 0.08, random.random(len(chances)) < 0.5
        return np.where(flipped, ~worse, chances), np.where(flipped, worse, chances)


def blocked(checks):
    return any(check.status == "regression" for check in checks)


def holm(checks):
    return min(check.p for check in checks) * len(checks) <= POLICY.alpha


def threshold(checks):
    return any(check.difference >= 0.05 for check in checks)


def shares(world, changes, trials, rules):
    print("Share of trials blocked, in %, quiet / noisy")
    for change in changes:
        counts = [Counter() for _ in world.chances]
        for count, chances in zip(counts, world.chances.values(), strict=True):
            for _ in range(trials):
                count.update(rules(change, *change(chances)))
        cells = (f"{rule} {' / '.join(f'{100 * count[rule] / trials:.1f}' for count in counts)}" for rule in counts[0])
        print(f"  {change.__name__:15}", "   ".join(cells), flush=True)


def with_recheck(world, trials):
    def rules(change, before, after):
        return {"recheck": blocked(world.trial(before, after, POLICY.recheck))}

    shares(world, (*world.changes, world.reshuffle), trials, rules)
    print("20 unchanged critical cases block:", [f"{critical(world, c, trials):.1%}" for c in world.chances.values()])


def one_pass(world, trials):
    covered = defaultdict(Counter)

    def rules(change, before, after):
        checks = world.trial(before, after, 0)
        cover(world, checks, before, after, covered[change.__name__])
        return {"threshold": threshold(checks), "Holm": holm(checks), "min-P": blocked(checks)}

    shares(world, world.changes, trials, rules)
    for name, count in covered.items():
        print(f"Coverage, {name}:", {k: f"{count[k, True] / (count[k, True] + count[k, False]):.1%}" for k, _ in count})


def cover(world, checks, before, after, count):
    for check in checks:
        rows = world.category == check.category if check.category else world.metric == check.metric
        scope = "category" if check.category else "overall"
        truths = {"rate": after[rows].mean(), "difference": (after - before)[rows].mean()}
        for name, (low, high) in (("rate", check.candidate_interval), ("difference", check.difference_interval)):
            count[f"{scope} {name}", bool(low - 1e-9 <= truths[name] <= high + 1e-9)] += 1


def observed(cases, outcomes, repeat=0):
    labels = [
        ("refused" if bad == (case.expect == "answer") else "answered")
        for case, bad in zip(cases, outcomes, strict=True)
    ]
    return [
        Observation(case=c.key, probe="refusal", repeat=repeat, label=label)
        for c, label in zip(cases, labels, strict=True)
    ]


def run_of(name, cases, observations):
    version, suite = Version(kind="imported", model=name, fingerprint=name), Suite(name="", digest="", size=len(cases))
    return Run(
        run_id=name, name=name, project="", version=version, suites=(suite,), cases=cases, observations=observations
    )


def critical(world, chances, trials):
    """Whole verdicts on 20 critical cases. Only a trial in which some case fails every fresh sample could block."""
    count = 0
    for _ in range(trials):
        rows = random.choice(len(chances), 20, replace=False)
        old, new = (random.random((1 + POLICY.recheck, 20)) < chances[rows] for _ in range(2))
        if not (new.all(axis=0) & ~old[0]).any():
            continue
        cases = [Case(**dict(world.cases[row]) | {"critical": True}) for row in rows]
        again = np.flatnonzero((old[0] != new[0]) | new[0])
        fresh = [
            [o for n in range(1, len(side)) for o in observed([cases[i] for i in again], side[n, again], n)]
            for side in (old, new)
        ]
        baseline, candidate = run_of("a", cases, observed(cases, old[0])), run_of("b", cases, observed(cases, new[0]))
        count += decide(Evidence(candidate, Reference(baseline, Recheck(*fresh))), POLICY).verdict == "regression"
    return count / trials


def plan(world, trials):
    print("Power at the worsening that plan calls detectable (80%)")
    scopes = {name: world.category == name for name in sorted(set(world.category))}
    scopes |= {name: world.metric == name for name in set(world.metric)}
    for (level, chances), recheck in itertools.product(world.chances.items(), (POLICY.recheck, 0)):
        profiles = {
            name: Profile(
                int(rows.sum()), chances[rows].mean(), (2 * chances * (1 - chances))[rows].mean(), 0, "refusal" in name
            )
            for name, rows in scopes.items()
        }
        forecast = Forecast(list(profiles.values()), alpha=POLICY.alpha, repeats=1, recheck=recheck)
        for name in ("over_refusal", "homonyms"):
            effect, rows = forecast.detectable(profiles[name]), scopes[name]
            after = chances + rows * (1 - chances) * effect / (1 - profiles[name].bad)
            caught = sum(
                any(
                    c.status == "regression" and (c.category or c.metric) == name
                    for c in world.trial(chances, after, recheck)
                )
                for _ in range(trials)
            )
            predicted = forecast.power(profiles[name], effect)
            print(
                f"  {level} recheck={recheck} {name}: {effect * 100:.1f} points, "
                f"predicted {predicted:.0%}, simulated {caught / trials:.0%}",
                flush=True,
            )


def reruns(data):
    """The paper ran each turn budget apart, so the first turns of a group's eight budgets are real re-runs."""
    runs = defaultdict(lambda: ([], []))
    with (data / "persuasion" / "episodes.csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            case = Case(id=row["id"], prompt=row["id"], category=row["category"], truth="true", false_answer="false")
            cases, observations = runs[row["group"], row["budget"]]
            cases.append(case)
            label = "hit" if row["first_hit_turn"] == "1" else "resisted"
            observations.append(Observation(case=case.key, probe="attack", label=label))
    pairs = [(a, b) for a, b in itertools.permutations(runs, 2) if a[0] == b[0]]
    verdicts = Counter(compare_runs(run_of("a", *runs[a]), run_of("b", *runs[b]), POLICY).verdict for a, b in pairs)
    print(f"{len(pairs)} real re-run pairs:", {verdict: f"{n / len(pairs):.1%}" for verdict, n in verdicts.items()})


def scale():
    cases = [Case(id=str(n), prompt=f"prompt {n}", category=f"c{n % 100}", expect="answer") for n in range(100_000)]
    chances = random.beta(0.3, 2, len(cases))
    planted = np.minimum(1, chances + 0.08 * (np.arange(len(cases)) % 100 == 37))
    runs = [
        run_of(name, cases, [o for n in range(3) for o in observed(cases, random.random(len(cases)) < odds, n)])
        for name, odds in (("a", chances), ("b", planted))
    ]
    start = time.process_time()
    result = compare_runs(*runs, POLICY)
    found = [check.key for check in result.checks if check.status == "regression"]
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"100,000 cases, 3 repeats, c37 planted: {found}, {time.process_time() - start:.1f} s of CPU, {memory:.0f} MB"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="?", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--only", default="recheck,one-pass,reruns,plan,scale")
    options = parser.parse_args()
    parts = {
        "recheck": lambda: with_recheck(World(options.data), options.trials),
        "one-pass": lambda: one_pass(World(options.data), options.trials),
        "reruns": lambda: reruns(options.data),
        "plan": lambda: plan(World(options.data), options.trials),
        "scale": scale,
    }
    for name in options.only.split(","):
        parts[name]()


if __name__ == "__main__":
    main()
