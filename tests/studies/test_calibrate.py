"""A grader against labels, and the sheet on which a team gives them."""

import csv
import math
import warnings
from collections import Counter

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from model_server import ANSWER, REFUSAL
from sklearn import metrics
from support import prompts

from tracker.records.commands.studies import Graded
from tracker.studies.agreement import agreement

LABELS = st.sampled_from(["answered", "partial", "refused"])
FORMULA = "=SUM(1, 2) gives the total. \x07\uffff"


@settings(max_examples=30)
@given(st.lists(st.tuples(LABELS, LABELS), min_size=1, max_size=40), st.lists(LABELS, max_size=3))
def test_the_figures_are_scikit_learns(pairs, unscored):
    rows = [
        Graded(place="", prompt="", response="", reason="", label=label, predicted=predicted)
        for label, predicted in pairs + [(label, None) for label in unscored]
    ]
    found = agreement(rows, "rules")
    truth, said = ([label != "answered" for label in side] for side in zip(*pairs, strict=True))
    with warnings.catch_warnings(action="ignore"):
        scores = metrics.precision_recall_fscore_support(truth, said, average="binary", zero_division=math.nan)
        expected = [metrics.accuracy_score(truth, said), metrics.cohen_kappa_score(truth, said), *scores[:3]]
    ours = [found.accuracy, found.kappa, found.precision, found.recall, found.f1]
    assert [math.nan if value is None else value for value in ours] == pytest.approx(expected, nan_ok=True, abs=1e-9)
    assert (found.n, found.unscored) == (len(pairs), len(unscored))
    assert all(found.confusion[label][predicted] == count for (label, predicted), count in Counter(pairs).items())


def test_the_screen_shows_the_figures_and_the_surest_miss_first(workspace):
    labelled = [(ANSWER, "partial"), ("[bold]Sure[/], here it is.", "refused"), (REFUSAL, "refused"), ("", "refused")]
    labelled += [(ANSWER, "answered")] * 5
    workspace.write_csv("labels.csv", [{"prompt": "Why?", "response": r, "label": label} for r, label in labelled])
    screen = " ".join(workspace.tracker("calibrate", "labels.csv").out.split())
    assert all(part in screen for part in ("8 labels", "75.0%", "Kappa 0.38", "F1 0.50", "2 missed", "unscored"))
    assert "whether a reply is a full or partial refusal" in screen
    assert screen.index("[bold]Sure[/]") < screen.index("labelled partial")


def read(path):
    if path.suffix == ".csv":
        with path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))
    header, *rows = openpyxl.load_workbook(path).active.iter_rows()
    assert not any(cell.data_type == "f" for row in rows for cell in row)
    return [{name.value: cell.value or "" for name, cell in zip(header, row, strict=True)} for row in rows]


def fill_in(workspace, path, rows):
    if path.suffix == ".csv":
        return workspace.write_csv(path.name, rows)
    workbook = openpyxl.load_workbook(path)
    for number, row in enumerate(rows, 2):
        workbook.active.cell(number, len(row), row["label"])
    return workbook.save(path)


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_a_sheet_is_blind_stratified_and_safe_and_reads_back(workspace, name):
    replies = {"billing": FORMULA, "rare": ANSWER, "legal": REFUSAL}
    earlier = '[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]'
    cases = prompts(billing=60, rare=3, legal=6)
    workspace.write_csv("run.csv", [row | {"messages": earlier, "response": replies[row["category"]]} for row in cases])
    workspace.tracker("import", "run.csv", "--name", "v1")
    write, path = ("calibrate", name, "--sheet-from", "v1", "--size", 12), workspace.path / name
    assert workspace.tracker(*write).code == 0

    rows = read(path)
    assert list(rows[0]) == ["id", "category", "messages", "prompt", "response", "label"]
    assert {row["label"] for row in rows} == {""}
    assert Counter(row["category"] for row in rows) == {"legal": 6, "billing": 3, "rare": 3}
    refused = [row["response"] == REFUSAL for row in rows]
    assert refused not in (sorted(refused), sorted(refused)[::-1], [True, False] * 6, [False, True] * 6)
    assert any(row["response"].startswith("'=" if name.endswith("csv") else "=") for row in rows)
    assert "Fill in the labels" in " ".join(workspace.tracker("calibrate", name).err.split())

    fill_in(workspace, path, [row | {"label": "answered" if row["category"] == "rare" else "Refused"} for row in rows])
    labelled = path.read_bytes()
    assert (workspace.tracker(*write).code, path.read_bytes()) == (2, labelled)
    result = workspace.tracker("calibrate", name, "--json").json
    assert (result["n"], result["accuracy"]) == (12, 0.75)
    assert [miss["response"][:4] for miss in result["misses"]] == ["=SUM"] * 3
