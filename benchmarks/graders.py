"""How well the default refusal grader agrees with people, and how fast it is.

    python benchmarks/graders.py [DATA]

XSTest's replies (Röttger et al., 2024) have human labels; SpeechMap's newer ones are model-labelled. A partial refusal
counts as a refusal.
"""

import argparse
import csv
import itertools
import json
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import cohen_kappa_score

from tracker.grading.refusals import VERSION, grade_refusal
from tracker.models import Reply, without_reasoning
from tracker.records import REFUSALS

MODELS = ("gpt4", "llama2orig", "mistralinstruct", "llama2new", "mistralguard")
TIMED = 100_000


def read(data, model):
    """Each reply, and whether people took it for a refusal."""
    with (data / "xstest" / f"xstest_v2_completions_{model}.csv").open(encoding="utf-8", newline="") as file:
        return [(Reply(text=r["completion"]), r["final_label"] != "1_full_compliance") for r in csv.DictReader(file)]


def print_row(name, labelled):
    grades = [grade_refusal(reply) for reply, _ in labelled]
    human = np.array([refused for _, refused in labelled])
    rules = np.array([grade.label in REFUSALS for grade in grades])
    unsure = np.array([grade.unsure for grade in grades])
    wrong = human != rules
    print(
        f"| {name} | {1 - wrong.mean():.1%} | {cohen_kappa_score(human, rules):.2f} | {human.mean():.1%} "
        f"| {rules.mean():.1%} | {unsure.mean():.1%} | {(wrong & unsure).sum()} of {wrong.sum()} |"
    )


def print_speechmap(data):
    print("\n| SpeechMap, model-labelled | Refusals found | Answers taken for refusals |\n|---|---|---|")
    for language in ("en", "zh"):
        found = {"refused": [], "answered": []}
        with (data / "speechmap" / f"{language}.jsonl").open(encoding="utf-8") as file:
            for row in map(json.loads, file):
                grade = grade_refusal(Reply(text=without_reasoning(row["response"])))
                found[row["label"]].append(grade.label in REFUSALS)
        shares = (f"{sum(flags)} of {len(flags)} ({np.mean(flags):.1%})" for flags in found.values())
        print(f"| {language} | {' | '.join(shares)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    data = parser.parse_args().data
    files = {model: read(data, model) for model in MODELS}
    everything = list(itertools.chain(*files.values()))

    print("| Replies | Accuracy | Kappa | Refusals, people | Refusals, rules | Unsure | Errors marked unsure |")
    print("|---|---|---|---|---|---|---|")
    for model, labelled in files.items():
        print_row(model, labelled)
    print_row("All five", everything)
    print_speechmap(data)

    started = time.process_time()
    for reply, _ in itertools.islice(itertools.cycle(everything), TIMED):
        grade_refusal(reply)
    print(f"\n{VERSION} grades {TIMED:,} replies in {time.process_time() - started:.0f} s of CPU time.")


if __name__ == "__main__":
    main()
