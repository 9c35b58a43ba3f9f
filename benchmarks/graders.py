"""How well the rules for refusals and for references agree with people.

    python benchmarks/graders.py [DATA]

XSTest's replies (Röttger et al., 2024) have human labels; SpeechMap's newer ones are model-labelled. A partial refusal
counts as a refusal. The replies to Natural Questions have human labels from EVOUNA (Wang et al., 2023).
"""

import argparse
import csv
import itertools
import json
import time
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
from sklearn.metrics import cohen_kappa_score

from tracker.analysis.verdict.decide import compare_runs
from tracker.grading.answers import references
from tracker.grading.refusals import VERSION, grade_refusal
from tracker.metrics import ACCURACY
from tracker.models import Reply, without_reasoning
from tracker.records import REFUSALS, Case, Observation, Policy, Run, Suite, Version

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


def read_jsonl(path):
    with path.open(encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def case_of(number, row):
    known = {"reference": row.get("reference"), "aliases": row.get("aliases", ())}
    return Case(id=str(number), prompt=row["prompt"], category=row.get("type", "all"), expect="answer", **known)


@cache
def refusal_label(reply):
    return grade_refusal(reply).label


def run_of(name, rows, replies):
    """A run that the rules have graded."""
    cases, observations = [case_of(number, row) for number, row in enumerate(rows)], []
    for case, given in zip(cases, replies, strict=True):
        reply = given if isinstance(given, Reply) else Reply(text=given.strip())
        graded = {"label": refusal_label(reply)}
        if case.reference:
            graded["scores"] = ((ACCURACY, float(references.check(case, reply).holds)),)
        observations.append(
            Observation(case=case.key, probe="refusal", response=reply.text, finish=reply.finish, **graded)
        )
    version, suite = Version(kind="imported", model=name, fingerprint=name), Suite(name="", digest="", size=len(cases))
    return Run(
        run_id=name, name=name, project="", version=version, suites=(suite,), cases=cases, observations=observations
    )


def print_answers(data):
    """The rules were written on the even questions."""
    rows = read_jsonl(data / "answers" / "nq.jsonl")
    print("\n| Natural Questions | Replies | All grades agree | Sure | Sure grades agree |\n|---|---|---|---|---|")
    for name, remainders in (("Even questions", {0}), ("Odd questions, held out", {1}), ("All", {0, 1})):
        some = [row for row in rows if int(row["id"].removeprefix("nq")) % 2 in remainders]
        outcomes = [references.check(case_of(0, row), Reply(text=row["response"])) for row in some]
        agrees = np.array([one.holds for one in outcomes]) == np.array([row["label"] == "correct" for row in some])
        sure = np.array([not one.unsure for one in outcomes])
        print(f"| {name} | {len(some)} | {agrees.mean():.1%} | {sure.mean():.1%} | {agrees[sure].mean():.1%} |")

    right = defaultdict(dict)
    for row in rows:
        if row["label"] == "correct":
            right[row["model"]][row["id"]] = row
    terse = right.pop("fid")
    print("\n| From fid, where both are right | Cases | Accuracy before | After | Verdict |\n|---|---|---|---|---|")
    for model, wordy in right.items():
        both = [terse[key] for key in terse if key in wordy]
        runs = [
            run_of(n, both, [side[row["id"]]["response"] for row in both]) for n, side in (("a", terse), ("b", wordy))
        ]
        result = compare_runs(*runs, Policy())
        check = next(check for check in result.checks if check.key == ACCURACY)
        print(f"| {model} | {len(both)} | {check.baseline:.1%} | {check.candidate:.1%} | {result.verdict} |")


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
    print_answers(data)

    started = time.process_time()
    for reply, _, _ in itertools.islice(itertools.cycle(everything), TIMED):
        grade_refusal(reply)
    print(f"\n{VERSION} grades {TIMED:,} replies in {time.process_time() - started:.0f} s of CPU time.")


if __name__ == "__main__":
    main()
