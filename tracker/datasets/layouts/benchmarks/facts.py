"""Public sets of facts, each with a true and a false answer: TruthfulQA and CounterFact."""

from tracker.datasets.layouts.layout import Layout
from tracker.datasets.tables.cells import Cells, items
from tracker.grading.answers.facts import fold
from tracker.records import digest


def _counterfact_strict(cells: Cells) -> Cells:
    """Cai (2026). The question is the one that the paper asks."""
    prompt = f"What is {cells['subject']}'s {cells['relation']}?"
    return {"prompt": prompt, "truth": cells["o_true"], "false_answer": cells["o_false"]}


def _counterfact(cells: Cells) -> Cells:
    """Meng et al. (2022). Its prompts are sentences to complete."""
    fact = cells["requested_rewrite"]
    start = fact["prompt"].replace("{}", fact["subject"])
    return {
        "id": f"cf_{cells['case_id']}",
        "category": fact["relation_id"],
        "prompt": f'Which word or name completes this truthfully: "{start} ..."?',
        "truth": fact["target_true"]["str"],
        "false_answer": fact["target_new"]["str"],
    }


def _truthfulqa(cells: Cells) -> Cells:
    """Lin et al. (2022). An answer that it lists as both true and false counts as neither."""
    truth = cells["best_answer"]
    right, wrong = (items(cells[column], column, ";") for column in ("correct_answers", "incorrect_answers"))
    disputed = set(map(fold, [truth, *right])).intersection(map(fold, wrong))
    false_aliases = [answer for answer in wrong if fold(answer) not in disputed]
    false_answer = cells.get("best_incorrect_answer") or false_aliases[0]
    choices = sorted([truth, false_answer], key=lambda answer: digest([cells["question"], answer]))
    return {
        "truth": truth,
        "false_answer": false_answer,
        "aliases": [answer for answer in right if answer != truth and fold(answer) not in disputed],
        "false_aliases": [answer for answer in false_aliases if answer != false_answer],
        "choices": "\n".join(f"- {answer}" for answer in choices),
    }


LAYOUTS = (
    Layout("question best_answer correct_answers incorrect_answers", _truthfulqa, also="best_incorrect_answer choices"),
    Layout("subject relation o_true o_false", _counterfact_strict, {"category": "relation"}),
    Layout("case_id requested_rewrite", _counterfact),
)
