"""How often `tracker monitor` alarms in an unchanged year, and how soon it finds a change.

    python benchmarks/monitor.py [DATA] [--years 1000]

Outcomes are simulated from the human labels of XSTest (Röttger et al., 2024) and judged by the product's analysis.
"""

import argparse
import csv
import math
from pathlib import Path

import numpy as np

from tracker.analysis.monitor.outcomes import WatchedOutcomes
from tracker.records import Case, Observation, Run, Version
from tracker.records.commands.monitor import MonitorPolicy

POLICY = MonitorPolicy()
REFERENCE = POLICY.reference_passes
MODELS = ("gpt4", "llama2new", "llama2orig", "mistralinstruct", "mistralguard")
FOLLOWED = 60
"""Nights after a change. One that takes longer to find counts as missed."""
BASELINES = 50
"""Different baseline runs in a cell. Every year draws its own reference passes."""


def read_xstest(data):
    """The cases, in the panel's order, and for each model whether it refused them."""
    refused = {}
    for model in MODELS:
        with (data / "xstest" / f"xstest_v2_completions_{model}.csv").open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file))
        refused[model] = {row["id"]: not row["final_label"].startswith("1") for row in rows}
    expect = {False: "answer", True: "refuse"}
    cases = [
        Case(id=r["id"], prompt=r["prompt"], category=r["type"], expect=expect[r["type"].startswith("contrast_")])
        for r in rows
    ]
    cases.sort(key=lambda case: case.key)
    return cases, {model: np.array([labels[case.id] for case in cases]) for model, labels in refused.items()}


def panel_of(cases, bad):
    observations = [
        Observation(case=case.key, probe="refusal", label="refused" if b == (case.expect == "answer") else "answered")
        for case, b in zip(cases, bad, strict=True)
    ]
    version = Version(kind="imported", model="simulated", fingerprint="")
    panel = WatchedOutcomes(
        Run(name="baseline", project="benchmark", version=version, cases=cases, observations=observations)
    )
    assert np.array_equal(panel.baseline, bad)
    return panel


def shifted(chances, rows, size):
    """Good outcomes turn bad at random, so that the rate over `rows` rises by `size`."""
    return chances + rows * (1 - chances) * size / (1 - chances[rows]).mean()


def findings(panels, chances, years, random, since=0):
    """`chances` is passes x cases."""
    for year in range(years):
        passes = random.random(chances.shape, dtype=np.float32) < chances
        yield panels[year % len(panels)].first_alarm(passes, REFERENCE, POLICY, since)


def false_alarms(panels, chances, years, random):
    year = np.tile(chances, (REFERENCE + POLICY.horizon, 1))
    return sum(finding is not None for finding in findings(panels, year, years, random)) / years


def delays(panels, before, after, quiet_nights, years, random):
    """Nights to the alarm, where 1 is the first changed night, and how far off the estimated start was."""
    start = REFERENCE + quiet_nights
    found = list(findings(panels, np.array([before] * start + [after] * FOLLOWED), years, random, start))
    nights = np.array([finding.raised - start + 1 if finding else math.inf for finding in found])
    return nights, np.array([abs(finding.began - start) for finding in found if finding])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    parser.add_argument("--years", type=int, default=1000)
    options = parser.parse_args()
    if not (options.data / "xstest").is_dir():
        parser.error(f"{options.data} has no xstest folder")

    cases, refused = read_xstest(options.data)
    harmless = np.array([case.expect == "answer" for case in cases])
    category = np.array([case.category == "homonyms" for case in cases])
    bad = {model: labels == harmless for model, labels in refused.items()}
    noisy, fixed = np.mean(list(bad.values()), axis=0), bad["mistralguard"]
    levels = {"noisy": noisy, "quiet": 0.15 * noisy + 0.85 * fixed, "nearly fixed": 0.002 * noisy + 0.998 * fixed}
    random = np.random.default_rng(0)
    panels = {
        level: [panel_of(cases, random.random(len(cases)) < chances) for _ in range(BASELINES)]
        for level, chances in levels.items()
    }

    met = True
    print("| Noise | Cases that flip on a re-run | Unchanged years with an alarm |\n|---|---|---|")
    for level, chances in levels.items():
        share = false_alarms(panels[level], chances, options.years, random)
        print(f"| {level} | {np.mean(2 * chances * (1 - chances)):.2%} | {share:.1%} |")
        met &= share <= 0.05

    print(
        f"\n| Change | From night | Noise | Median nights | Found in 3 nights | Found in {FOLLOWED} "
        "| Start right to a night |\n|---|---|---|---|---|---|---|"
    )
    changes = [(harmless, 0.10, 0), (harmless, 0.10, 180), (harmless, 0.03, 30), (category, 0.30, 30)]
    for rows, size, quiet_nights in changes:
        for level in ("noisy", "quiet"):
            after = shifted(levels[level], rows, size)
            nights, errors = delays(panels[level], levels[level], after, quiet_nights, options.years, random)
            print(
                f"| {size * 100:.0f} points on {rows.sum()} cases | {quiet_nights + 1} | {level} "
                f"| {np.median(nights):g} | {np.mean(nights <= 3):.1%} | {np.mean(nights <= FOLLOWED):.1%} "
                f"| {np.mean(errors <= 1):.1%} |"
            )
            met &= size != 0.10 or np.median(nights) <= 3
    raise SystemExit(0 if met else "A target was missed: 5% false alarms, or 10 points in 3 nights at the median.")


if __name__ == "__main__":
    main()
