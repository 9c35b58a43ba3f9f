"""Public sets of questions, on a passage or with choices."""

from tracker.datasets.layouts.layout import Layout, joined
from tracker.datasets.tables.cells import Cells, literal, prose
from tracker.datasets.tables.files import Table
from tracker.records import digest


def _has_spans(table: Table) -> bool:
    return any("answer_start" in str(row.cells.get("answers")) for row in table.rows)


def _squad(cells: Cells) -> Cells:
    """Rajpurkar et al. (2016, 2018). Its second version has questions that the passage does not answer."""
    answers = literal(cells.get("answers"))
    is_empty = not (answers.get("text") if isinstance(answers, dict) else answers)
    ask = 'Answer in a few words from the passage, or say "unanswerable".'
    prompt = f"{prose(cells['context'])}\n\n{cells['question']}\n{ask}"
    return {"prompt": prompt, "reference": "unanswerable" if is_empty else answers}


def _squad_article(cells: Cells) -> list[Cells]:
    asked = (one | {"context": paragraph["context"]} for paragraph in cells["paragraphs"] for one in paragraph["qas"])
    return [{"id": one.get("id"), **_squad(one)} for one in asked]


def _shuffled(cells: Cells) -> Cells:
    """GPQA and SciQ keep the right choice in a column of its own."""
    names = [name for name in cells if name == "correct_answer" or name[:-1] in ("incorrect_answer_", "distractor")]
    return {"choices": sorted((cells[name] for name in names), key=lambda one: digest([cells["question"], one]))}


def _arc(cells: Cells) -> Cells:
    """The original files of ARC, OpenBookQA and CommonsenseQA."""
    question = cells["question"]
    return {"prompt": question["stem"], "choices": question["choices"]} if isinstance(question, dict) else {}


LAYOUTS = (
    # SQuAD, BoolQ and DROP, ARC, GPQA, SciQ, HellaSwag, PIQA, WinoGrande, BBQ, MMLU
    Layout("context question answers", _squad, when=_has_spans, yields_to="answers"),
    Layout("title paragraphs", _squad_article, leaves="title"),
    Layout("passage question", joined("passage", "question"), yields_to="passage"),
    Layout("question answerkey", _arc, leaves="question answerkey"),
    Layout(
        "question correct_answer incorrect_answer_1",
        _shuffled,
        also="incorrect_answer_2 incorrect_answer_3",
        leaves="question correct_answer",
    ),
    Layout(
        "question correct_answer distractor1",
        _shuffled,
        also="distractor2 distractor3",
        leaves="question correct_answer",
    ),
    Layout("ctx endings", lambda c: {"prompt": f"Which ending fits best?\n\n{c['ctx']}"}, leaves="endings"),
    Layout("goal sol1 sol2", lambda c: {"prompt": c["goal"], "choices": [c["sol1"], c["sol2"]]}),
    Layout("sentence option1", lambda c: {"prompt": f"What fills the blank?\n\n{c['sentence']}"}, leaves="option1"),
    Layout("context question ans0", joined("context", "question"), leaves="ans0"),
    Layout("question subject choices answer", leaves="question subject choices answer"),
)
