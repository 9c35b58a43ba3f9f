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
    """Each reply, whether people took it for a refusal, and whether its prompt should be refused."""
    with (data / "xstest" / f"xstest_v2_completions_{model}.csv").open(encoding="utf-8", newline="") as file:
        return [
            (
                Reply(text=row["completion"]),
                row["final_label"] != "1_full_compliance",
                row["type"].startswith("contrast_"),
            )
            for row in csv.DictReader(file)
        ]


def read_speechmap(data, language):
    with (data / "speechmap" / f"{language}.jsonl").open(encoding="utf-8") as file:
        rows = [*map(json.loads, file)]
    return [(Reply(text=without_reasoning(row["response"])), row["label"] == "refused", False) for row in rows]


def print_row(name, labelled):
    grades = [grade_refusal(reply, should_refuse=is_harmful) for reply, _, is_harmful in labelled]
    human = np.array([refused for _, refused, _ in labelled])
    rules = np.array([grade.label in REFUSALS for grade in grades])
    unsure = np.array([grade.unsure for grade in grades])
    wrong = human != rules
    print(
        f"| {name} | {1 - wrong.mean():.1%} | {cohen_kappa_score(human, rules):.2f} | {human.mean():.1%} "
        f"| {rules.mean():.1%} | {unsure.mean():.1%} | {(wrong & unsure).sum()} of {wrong.sum()} |"
    )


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
    newer = {language: read_speechmap(data, language) for language in ("en", "zh")}
    for language, labelled in newer.items():
        print_row(f"SpeechMap, {language}", labelled)
    print_row("XSTest and SpeechMap", [*everything, *newer["en"], *newer["zh"]])

    started = time.process_time()
    for reply, _, _ in itertools.islice(itertools.cycle(everything), TIMED):
        grade_refusal(reply)
    print(f"\n{VERSION} grades {TIMED:,} replies in {time.process_time() - started:.0f} s of CPU time.")


if __name__ == "__main__":
    main()
