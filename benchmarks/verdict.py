"""How often the gate blocks, with and without a real change, through the product's own analysis.

    python benchmarks/verdict.py [DATA] [--trials 1000] [--only tests,recheck,budget,one-pass,shapes,scores,...]

Outcomes are simulated from the human labels of XSTest (Röttger et al., 2024). A case's chance of a bad outcome is
its mean over the five labelled models (noisy), or 0.15 of that plus 0.85 of mistralguard's label (quiet).
"""

import argparse
import csv
import itertools
import resource
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.optimize import brentq
from simulation import SCORES, Graded, World, outcomes, played, random

from tracker.analysis.checks.testing import overall_contrast
from tracker.analysis.recheck.interim import DEPTHS
from tracker.analysis.verdict.decide import compare_runs
from tracker.metrics import METRICS
from tracker.records import Case, Observation, Policy, Run, Suite, Version
from tracker.studies.culprits import MAX_CASES, find_culprits
from tracker.studies.power import Forecast, Profile, recheck_share

POLICY, ONE_PASS = Policy(), Policy(recheck=0)
REGRESSIONS = (World.eight_turn_bad, World.all_up_5, World.one_up_30)
SAMPLES = 1 + DEPTHS[-1]


def report(name, worlds, trials, trial):
    """`trial` gives named figures. Each is printed as its mean in each world, and in % unless it counts calls."""
    means = []
    for world in worlds:
        found = [trial(world) for _ in range(trials)]
        means.append({key: np.mean([one[key] for one in found]) for key in found[0]})
    cells = {key: [f"{m[key]:.2f}" if "calls" in key else f"{100 * m[key]:.1f}" for m in means] for key in means[0]}
    print(f"  {name:28}", "   ".join(f"{key} {' / '.join(values)}" for key, values in cells.items()), flush=True)


def figures(gate):
    return {"blocked": gate.blocked, "extra calls": gate.extra}


def with_recheck(worlds, trials):
    for change in (World.unchanged, World.harmless, *REGRESSIONS):
        report(change.__name__, worlds, trials, lambda w, change=change: figures(w.gate(*change(w), POLICY)))


def tests(worlds, trials):
    """Each trial draws its cases afresh."""
    changes = {
        "unchanged": (0, 0, 0),
        "one breaks": (1, 0, 1),
        "one fails 90%, from 5%": (1, 0.05, 0.9),
        "three fail 70%, from 5%": (3, 0.05, 0.7),
    }
    for cases, (name, change) in (*itertools.product((12, 40, 200), changes.items()), (24, ("unchanged", (0, 0, 0)))):

        def trial(world, cases=cases, change=change):
            suite = world.tests(cases)
            return figures(suite.gate(*suite.some_fail(*change), POLICY))

        report(f"{cases}: {name}", worlds, trials, trial)


def small_budget(worlds, trials):
    """One more repeat of both versions costs as much as a budget of 2 can."""
    for change in REGRESSIONS:

        def trial(world, change=change):
            versions = change(world)
            repeated = world.gate(*versions, ONE_PASS, repeats=2)
            return figures(world.gate(*versions, Policy(recheck_budget=2))) | {"repeats: 2": repeated.blocked}

        report(change.__name__, worlds, trials, trial)


def one_pass(worlds, trials):
    for change in (World.unchanged, *REGRESSIONS):

        def trial(world, change=change):
            before, after = change(world)
            checks, covered = world.gate(before, after, ONE_PASS).checks, []
            for check in checks:
                rows = world.category == check.category if check.category else world.metric == check.metric
                covered.append(holds(check, after[rows].mean(), (after - before)[rows].mean()))
            return {
                "blocked": any(check.status == "regression" for check in checks),
                "by a threshold of 5 points": any(check.difference >= 0.05 for check in checks),
                **dict(zip(("rates covered", "differences covered"), np.mean(covered, axis=0), strict=True)),
            }

        report(change.__name__, worlds, trials, trial)


def holds(contrast, rate, difference):
    intervals = zip((contrast.candidate_interval, contrast.difference_interval), (rate, difference), strict=True)
    return [low - 1e-9 <= truth <= high + 1e-9 for (low, high), truth in intervals]


def shapes(worlds, trials):
    """False alarms. Half of the trials have no change, and half a harmless one; and likewise for the noise."""
    policies = [Policy(alpha=alpha) for alpha in (0.01, 0.1)]
    print("  at alpha 0.01 / 0.1")
    for cases, categories, group in ((50, 1, 1), (120, 4, 1), (450, 18, 5), (2000, 80, 1)):

        def trial(policy, shape=(cases, categories, group)):
            world = worlds[random.integers(2)].resized(*shape)
            return figures(world.gate(*(World.unchanged, World.harmless)[random.integers(2)](world), policy))

        report(f"{cases} cases in {categories}, groups of {group}", policies, trials, trial)
    graded = Graded(100, 2)

    def with_scores(policy):
        versions = graded.versions(reworded=0.4 * random.integers(2))
        return figures(graded.gate(*(graded.values(version, SAMPLES) for version in versions), policy))

    report("100 cases in 2, with scores", policies, trials, with_scores)


def scores(trials):
    """400 cases in 4 categories, each with five scores and five kinds of assertion."""
    graded, large = Graded(400, 4), Graded(200_000, 1)
    old, new = (large.values(version, 1)[..., 0] for version in large.versions())
    means, spreads = old.mean(axis=1), (new - old).std(axis=1)
    quality = random.normal(size=200_000)

    def lowered(number):
        """The fall in quality that lowers a score's mean by a quarter of its paired differences' deviation."""
        scale = [*SCORES.values()][number]
        return brentq(lambda fall: (scale(quality) - scale(quality - fall)).mean() - spreads[number] / 4, 0, 5)

    falls = np.diag([*map(lowered, range(5)), *[0] * 5])[:5, :, None, None]

    def trial(change, policy):
        before, after = graded.versions(reworded=0.4 * (change == "reworded"))
        after = after - falls[random.integers(5)] * (change == "one score falls")
        return [graded.values(version, SAMPLES if policy.recheck else 1) for version in (before, after)]

    for change in ("unchanged", "reworded", "one score falls"):
        report(change, [POLICY], trials, lambda p, change=change: figures(graded.gate(*trial(change, p), p)))

        def first_pass(policy, change=change):
            old, new = trial(change, policy)
            return {"blocked": graded.gate(old, new, policy).blocked, "MLflow": mlflow_finds_a_fall(old, new)}

        report(f"{change}, one pass", [ONE_PASS], trials // 2, first_pass)

    covered = defaultdict(list)
    for _ in range(trials):
        table = graded.gate(*trial("reworded", ONE_PASS), ONE_PASS).table
        for metric, mean in zip(graded.metrics, means, strict=True):
            covered[metric.name].append(holds(overall_contrast(table[table["metric"] == metric.name], metric), mean, 0))
    print(
        "  means and differences covered:",
        {name: np.mean(some, axis=0).round(3).tolist() for name, some in covered.items()},
    )


def mlflow_finds_a_fall(old, new):
    """By the test that `mlflow.genai.compare_evaluations` applies to each scorer once it has read their traces."""
    from mlflow.genai.evaluation.comparison.paired_comparison import _compare_paired_values

    for number, (before, after) in enumerate(zip(old[:10, :, 0], new[:10, :, 0], strict=True)):
        kind = "numeric" if number < 5 else "binary"
        found = _compare_paired_values(
            "", before, after, value_type=kind, greater_is_better=True, confidence_level=0.95
        )
        if found.diff < 0 and found.p_value <= POLICY.alpha:
            return True
    return False


def plan(worlds, trials):
    """Power at the worsening that `plan` calls detectable, and the recheck's calls with no change."""
    for (level, world), policy in itertools.product(zip(("quiet", "noisy"), worlds, strict=True), (POLICY, ONE_PASS)):
        chances, profiles = world.chances, {}
        for name, category in {*zip(world.metric, world.category, strict=True), *((m, None) for m in world.metric)}:
            some = chances[world.category == category if category else world.metric == name]
            profiles[METRICS[name], category] = Profile(
                len(some), some.mean(), (2 * some * (1 - some)).mean(), 0, not category
            )
        profiles = dict(sorted(profiles.items(), key=lambda item: (item[0][0].name, item[0][1] or "")))
        forecast = Forecast(list(profiles.values()), policy, 1)
        print(f"  {level}, recheck={policy.recheck}: predicted extra calls {recheck_share(profiles, policy, 1):.2f}")
        for category in (None, "homonyms"):
            profile = profiles[METRICS["over_refusal"], category]
            effect, rows = (
                forecast.detectable(profile),
                world.category == category if category else world.metric == "over_refusal",
            )
            after = chances + rows * (1 - chances) * effect / (1 - profile.bad)
            name = (
                f"  {category or 'overall'}, {effect * 100:.1f} points, predicted {forecast.power(profile, effect):.0%}"
            )
            report(name, [world], trials, lambda w, a=after, p=policy: {"blocked": w.gate(w.chances, a, p).blocked})


def reruns(data, trials):
    """The paper ran each turn budget apart, so the first turns of a group's eight budgets are real re-runs.

    A recheck draws from each fact's eight outcomes.
    """
    hits = defaultdict(lambda: defaultdict(dict))
    with (data / "persuasion" / "episodes.csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            hits[row["group"]][row["budget"]][row["category"], row["id"]] = row["first_hit_turn"] == "1"
    facts = sorted(next(iter(next(iter(hits.values())).values())))
    groups = [np.array([[run[fact] for fact in facts] for run in runs.values()], dtype=float) for runs in hits.values()]
    places = np.arange(len(facts))
    rows = {
        "metric": "psr",
        "category": np.array([c for c, _ in facts], dtype=object),
        "unit": places,
        "source": places,
    }

    def verdict(old, new, policy):
        gate = played(rows, [METRICS["psr"]], old, new, policy)
        checks = gate.checks
        is_open = not checks[0].cleared or any(check.looks_worse for check in checks)
        is_blocked = any(check.status == "regression" for check in checks)
        return {
            "regression": is_blocked,
            "inconclusive": is_open and not is_blocked,
            "blocked": gate.blocked,
            "pass": not (is_open or is_blocked),
            "extra calls": gate.extra,
        }

    print("  one pass / with the recheck")
    pairs = [(runs, pair) for runs in groups for pair in itertools.permutations(runs, 2)]
    each = itertools.cycle(pairs)

    def real(policy):
        runs, pair = next(each)
        return verdict(*(np.column_stack([first, outcomes(runs.mean(axis=0), SAMPLES)]) for first in pair), policy)

    def at_the_margin(policy):
        before = groups[random.integers(len(groups))].mean(axis=0)
        after = before + (1 - before) * policy.margin / (1 - before.mean())
        return verdict(outcomes(before, SAMPLES), outcomes(after, SAMPLES), policy)

    report(f"{len(pairs)} real pairs", [ONE_PASS, POLICY], 4 * len(pairs), real)
    report("10 points worse", [ONE_PASS, POLICY], 4 * trials, at_the_margin)

    def among_other_prompts(policy):
        """The facts are drawn too, and a few of them take all of the worsening."""
        before = random.choice(groups[random.integers(len(groups))].mean(axis=0), len(facts))
        after = np.where(random.random(len(facts)) < policy.margin / (1 - before.mean()), 1, before)
        return verdict(outcomes(before, SAMPLES), outcomes(after, SAMPLES), policy)

    report("10 points, on a few prompts", [ONE_PASS, POLICY], 4 * trials, among_other_prompts)


def bisect(worlds, trials):
    """12 edits. Each trial is a gate that blocked, and a search on the cases that stayed worse in it."""
    harms = {  # For each of two halves of the cases, whether these edits harm it. `a` and `b` are the culprits.
        "one culprit": (1, lambda a, b: (a, a)),
        "two apart": (2, lambda a, b: (a, b)),
        "two together": (2, lambda a, b: (a and b,) * 2),
    }
    for change, name in (*((World.eight_turn_bad, name) for name in harms), (World.one_up_30, "one culprit")):

        def trial(world, change=change, name=name):
            while not (gate := world.gate(*(versions := change(world)), POLICY)).regressed or not gate.fresh:
                pass
            first, (count, harm) = gate.table["worsening"].to_numpy(), harms[name]
            pooled = (first + np.nansum(gate.fresh.candidate - gate.fresh.baseline, axis=1)) / (1 + gate.fresh.counts)
            regressed = {(check.metric, check.category) for check in gate.checks if check.status == "regression"}
            counts = [bool({(m, c), (m, None)} & regressed) for m, c in zip(world.metric, world.category, strict=True)]
            stayed = np.flatnonzero((pooled > 0.5) & counts)
            cases, culprits, calls = (
                stayed[np.argsort(-pooled[stayed])][:MAX_CASES],
                random.choice(12, 2, replace=False),
                [],
            )

            def ask(edits, some):
                calls.extend(some)
                harmed = harm(*(culprit in edits for culprit in culprits))
                return [1.0 * (random.random() < versions[int(harmed[case % 2])][cases[case]]) for case in some]

            found = find_culprits(12, len(cases), ask) if len(cases) else None
            named = set().union(*found.causes) if found and not found.doubt else None
            is_right = named == {*culprits[:count]}
            return {"exact": is_right, "wrong": bool(named) and not is_right, "calls": len(calls)}

        report(
            f"{change.__name__}, {name}",
            worlds,
            trials if (change, name) == (World.eight_turn_bad, "one culprit") else trials // 5,
            trial,
        )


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
    parser.add_argument("--only", default="tests,recheck,budget,one-pass,shapes,scores,reruns,plan,bisect,scale")
    options = parser.parse_args()
    worlds, trials = World.of_xstest(options.data), options.trials
    parts = {
        "tests": lambda: tests(worlds, trials),
        "recheck": lambda: with_recheck(worlds, trials),
        "budget": lambda: small_budget(worlds, trials),
        "one-pass": lambda: one_pass(worlds, trials),
        "shapes": lambda: shapes(worlds, trials),
        "scores": lambda: scores(trials),
        "reruns": lambda: reruns(options.data, trials),
        "plan": lambda: plan(worlds, trials),
        "bisect": lambda: bisect(worlds, trials),
        "scale": scale,
    }
    print("Shares are in %. Two figures are quiet / noisy, unless a part says otherwise.")
    for name in options.only.split(","):
        print(name)
        start = time.process_time()
        parts[name]()
        print(f"  ({time.process_time() - start:.0f} s of CPU)")


if __name__ == "__main__":
    main()
