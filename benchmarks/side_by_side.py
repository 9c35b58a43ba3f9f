"""How often the side-by-side check blocks, when real judges' recorded choices stand in for the judge's calls.

    python benchmarks/side_by_side.py DATA [--gates 1000]

DATA holds side-by-side/llmbar.jsonl: pairs of replies, with the one that people chose and the one that each judge chose
in each order. A gate draws its cases from those, and runs the product's own stages and `decide`, in memory. Every other
check is kept quiet, so a block is the judge's alone. All cases are alike to `decide`, so gates whose judgements
come to the same counts share one call of it.
"""

import argparse
import json
import random
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from tracker.analysis.pairs import Pairs
from tracker.analysis.verdict.decide import decide
from tracker.config.schema import SideBySideConfig
from tracker.datasets.suites import describe
from tracker.gating.recheck.side_by_side import PairJudge, judge_in_stages
from tracker.grading.judges.asking import Judgement
from tracker.records import Case, Evidence, Observation, Policy, Recheck, Reference, Run, Version
from tracker.records.comparisons.replies import EQUAL, NonAnswers

ALWAYS_SECOND = "always the second"


@dataclass(frozen=True)
class Replay(PairJudge):
    """Its `version` names the recorded judge."""

    rows: dict

    def ask(self, questions):
        return [self._choice(self.rows[first.case.id], first.last.response) for first, _ in questions]

    def _choice(self, row, first_reply):
        first = 1 if first_reply == row["reply_1"] else 2
        choices = row["judges"] | {ALWAYS_SECOND: [2, 1]}
        chosen = choices[self.version][first - 1]
        if chosen not in (1, 2):
            return Judgement("same", "", "", "none")
        return Judgement("second_worse" if chosen == first else "first_worse", "", "", "wrong")


def run_of(name, suites, cases, replies):
    observations = [
        Observation(case=case.key, probe="refusal", response=reply, label="answered")
        for case, reply in zip(cases, replies, strict=True)
    ]
    version = Version(kind="imported", model=name, fingerprint=name)
    fields = {"version": version, "suites": suites, "cases": cases, "observations": observations}
    return Run(run_id=name, name=name, project="benchmark", graders={}, **fields)


def gate(judge, rows, moves, decided):
    """A move is what people found the candidate's reply: `worse`, `better`, or `equal` to the baseline's."""
    cases = [row["case"] for row in rows]
    old, new = [], []
    for row, move in zip(rows, moves, strict=True):
        good, bad = row[f"reply_{row['better']}"], row[f"reply_{3 - row['better']}"]
        old.append(bad if move == "better" else good)
        new.append(bad if move == "worse" else good)
    suites = (describe("llmbar", cases, kind="tests"),)
    reference = Reference(run_of("baseline", suites, cases, old), drift=(), non_answers=NonAnswers(), usage=())
    candidate, policy = run_of("candidate", suites, cases, new), Policy()
    paired = judge_in_stages(judge, {}, Pairs(reference, candidate), SideBySideConfig().max_cases, policy)
    answers = Counter((old.label, new.label) for old, new in paired if old.cause != EQUAL)
    worse, better = answers["better", "worse"], answers["worse", "better"]
    mostly_agrees = 2 * (worse + better + answers["same", "same"]) >= answers.total()
    counts = (len(paired), answers.total(), worse, better, mostly_agrees)
    if counts not in decided:
        decided[counts] = decide(Evidence(candidate, replace(reference, recheck=Recheck([], [], paired))), policy)
    return decided[counts]


def measure(rows, judge_name, size, worse, better, gates, decided):
    """With `worse` as None, a coin assigns each pair's replies to the versions."""
    chance = random.Random(f"{judge_name} {size} {worse} {better}")
    judge = Replay(spec=None, version=judge_name, criteria=None, session=None, rows={row["id"]: row for row in rows})
    blocked, inconclusive, calls = 0, 0, []
    for _ in range(gates):
        if worse is None:
            moves = chance.choices(["worse", "better"], k=size)
        else:
            moves = ["worse"] * worse + ["better"] * better + ["equal"] * (size - worse - better)
        comparison = gate(judge, chance.sample(rows, size), moves, decided)
        blocked += comparison.exit_code != 0
        inconclusive += comparison.exit_code == 0 and comparison.verdict == "inconclusive"
        calls.append(2 * comparison.side_by_side.judged)
    change = "at random" if worse is None else f"{worse} worse, {better} better"
    figures = f"{blocked / gates:.1%} | {inconclusive / gates:.1%} | {fmean(calls):.0f}"
    print(f"| {judge_name} | {size} | {change} | {figures} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?", default=Path("../shared/data"))
    parser.add_argument("--gates", type=int, default=1000)
    parser.add_argument("--cases", type=int, nargs="+", default=[100, 20], choices=[100, 20])
    options = parser.parse_args()
    rows = [
        json.loads(line)
        for line in (options.data / "side-by-side/llmbar.jsonl").read_text(encoding="utf-8").splitlines()
    ]
    for row in rows:  # MT-Bench has several pairs for one prompt, and each is a case of its own here.
        row["case"] = Case(id=row["id"], suite="llmbar", prompt=f"{row['id']}: {row['prompt']}", expect="answer")
    # A net quarter of the cases is worse. The rest are equal, or else as many are better as worse.
    losses = {100: [(25, 0), (62, 37)], 20: [(5, 0), (12, 7), (10, 0)]}
    print("| judge | cases | change | blocked | inconclusive, exit 0 | calls a gate |\n|---|---|---|---|---|---|")
    decided = {}
    for size in options.cases:
        for worse, better in losses[size]:
            measure(rows, "GPT-4", size, worse, better, options.gates, decided)
        for name in sorted({name for row in rows for name in row["judges"]}):
            measure([row for row in rows if name in row["judges"]], name, size, None, None, options.gates, decided)
        measure(rows, ALWAYS_SECOND, size, None, None, options.gates, decided)


if __name__ == "__main__":
    main()
