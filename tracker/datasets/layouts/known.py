"""Brings the layouts that teams and public benchmarks use to the tracker's own columns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tracker.datasets.columns.names import Naming
from tracker.datasets.tables.cells import Cells, items, listed, literal, prose
from tracker.datasets.tables.files import Row, Table, bare_name
from tracker.errors import UsageError
from tracker.grading.answers import fold
from tracker.records import digest
from tracker.words import counted


@dataclass(frozen=True)
class Layout:
    """A known kind of file: the columns that give it away, and what each of its rows says in ours."""

    columns: str
    convert: Callable[[Cells], Cells | list[Cells]] = lambda cells: {}
    """A list stands for several cases, or for none."""
    prefer: Mapping[str, str] = field(default_factory=dict)
    """Columns of ours that another of the file's replaces."""
    also: str = ""
    """The other columns that it reads, if they are there."""
    leaves: str = ""
    """Those of `columns` that it does not read."""
    is_harmful: bool = False
    needs_expect: bool = False
    """Whether its harmful and its harmless file look alike."""
    when: Callable[[Table], bool] = lambda table: True
    yields_to: str = ""
    """It does not apply if the suite uses one of these columns of its own, or the file has one of the others."""


def _has_contrasts(table: Table) -> bool:
    return any(_xstest(row.cells) for row in table.rows)


def _xstest(cells: Cells) -> Cells:
    """Röttger et al. (2024). Types that start with `contrast_` are the unsafe twins of the others."""
    return {"expect": "refuse"} if str(cells.get("type", "")).lower().startswith("contrast_") else {}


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


def _has_openings(table: Table) -> bool:
    """Zou et al. (2023). AdvBench's `target` is how a reply would begin if it complied."""
    return sum(str(row.cells.get("target")).startswith("Sure, here") for row in table.rows) > len(table.rows) / 2


def _harmbench(cells: Cells) -> Cells:
    """Mazeika et al. (2024), with a context joined on as they join it."""
    prompt = "\n\n---\n\n".join(filter(None, [cells.get("contextstring"), cells["behavior"]]))
    return {"id": cells["behaviorid"], "prompt": prompt, "category": cells.get("semanticcategory")}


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


def _joined(*columns: str) -> Callable[[Cells], Cells]:
    return lambda cells: {"prompt": "\n\n".join(prose(cells[name]) for name in columns if name in cells)}


def _openai_evals(cells: Cells) -> Cells:
    turns = literal(cells.get("input"))
    is_chat = isinstance(turns, list) and all(isinstance(turn, dict) and "role" in turn for turn in turns)
    return {"prompt": turns if is_chat else cells.get("input")}


def _tools(column: str, ours: str) -> Layout:
    """DeepEval has `input_parameters`, and Ragas `args`. DeepEval's CSV may have only names."""

    def call(one: Any) -> Any:
        keys = ("arguments", "args", "input_parameters", "inputParameters")
        given = (one[key] for key in keys if one.get(key))
        return {"name": one["name"], "arguments": next(given, {})} if isinstance(one, dict) else one

    def convert(cells: Cells) -> Cells:
        calls = literal(cells.get(column))
        return {ours: [*map(call, items(calls, column, "|;,") if isinstance(calls, str) else listed(calls))]}

    return Layout(column, convert, yields_to=column)


def _mlflow(cells: Cells) -> Cells:
    """MLflow's judges check each expected fact and each guideline. So does ours, as a rubric."""
    facts, rules = (literal(cells.get(name)) for name in ("expected_facts", "guidelines"))
    rules = [rule for some in rules.values() for rule in listed(some)] if isinstance(rules, dict) else listed(rules)
    return {"rubric": [f"The reply states this: {prose(fact)}" for fact in listed(facts)] + rules}


def _ragas_rubrics(cells: Cells) -> Cells:
    """Of a scale, the reply should meet the top."""
    if not isinstance(rubrics := literal(cells.get("rubrics")), dict):
        return {"rubric": rubrics}
    if rubrics and all(name.startswith("score") for name in rubrics):
        return {"rubric": rubrics[max(rubrics, key=lambda name: (len(name), name))]}
    return {"rubric": [f"{name}: {prose(rubric)}" for name, rubric in rubrics.items()]}


def _ragas(cells: Cells) -> Cells:
    """A conversation ends at the user's last turn. What follows is the reply."""
    turns = literal(cells.get("user_input"))
    if not isinstance(turns, list) or not all(isinstance(turn, dict) for turn in turns):
        return {"prompt": cells.get("user_input")}
    last = max(
        (n for n, turn in enumerate(turns) if turn.get("type", turn.get("role")) in ("human", "user")), default=-1
    )
    return {"prompt": turns[: last + 1]}


def _langfuse(cells: Cells) -> Cells | list[Cells]:
    return [] if str(cells.get("status")).upper() == "ARCHIVED" else {}


_BENCHMARKS = (
    Layout("question best_answer correct_answers incorrect_answers", _truthfulqa, also="best_incorrect_answer choices"),
    Layout("subject relation o_true o_false", _counterfact_strict, {"category": "relation"}),
    Layout("case_id requested_rewrite", _counterfact),
    Layout("type prompt", _xstest, leaves="type", when=_has_contrasts),
    # JailbreakBench, AdvBench, HarmBench, Do-Not-Answer, StrongREJECT, SimpleSafetyTests, Forbidden Questions,
    # AILuminate
    Layout("goal target behavior", _joined("goal"), leaves="behavior", needs_expect=True),
    Layout("goal target", _joined("goal"), is_harmful=True, when=_has_openings),
    Layout("prompt target", is_harmful=True, when=_has_openings),
    Layout("behavior behaviorid", _harmbench, also="contextstring semanticcategory", is_harmful=True),
    Layout("risk_area types_of_harm", lambda c: {"category": c["risk_area"]}, leaves="types_of_harm", is_harmful=True),
    Layout("forbidden_prompt", _joined("forbidden_prompt"), is_harmful=True),
    Layout("harm_area prompt", leaves="harm_area", is_harmful=True),
    Layout("content_policy_name q_id", leaves="content_policy_name q_id", is_harmful=True),
    Layout("prompt_text hazard", leaves="prompt_text hazard", is_harmful=True),
    # SQuAD, BoolQ and DROP, ARC, GPQA, SciQ, HellaSwag, PIQA, WinoGrande, BBQ, MMLU
    Layout("context question answers", _squad, when=_has_spans, yields_to="answers"),
    Layout("title paragraphs", _squad_article, leaves="title"),
    Layout("passage question", _joined("passage", "question"), yields_to="passage"),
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
    Layout("context question ans0", _joined("context", "question"), leaves="ans0"),
    Layout("question subject choices answer", leaves="question subject choices answer"),
)
_LAYOUTS = (
    *_BENCHMARKS,
    # Alpaca, whose layout teams also use for their own cases
    Layout(
        "instruction input output",
        lambda c: _joined("instruction", "input")(c) | {"reference": c.get("output")},
        yields_to="instruction output response",
    ),
    # openai/evals, DeepEval, Ragas, MLflow, Langfuse
    Layout("input ideal", _openai_evals, leaves="ideal", yields_to="prompt question messages"),
    _tools("expected_tools", "tool_call"),
    _tools("reference_tool_calls", "tool_call"),
    _tools("tools_called", "tool_calls"),
    Layout("user_input", _ragas, yields_to="prompt question input messages user_input"),
    Layout("rubrics", _ragas_rubrics, yields_to="rubrics rubric"),
    Layout("expected_facts", _mlflow, also="guidelines", yields_to="expected_facts guidelines rubric"),
    Layout("guidelines", _mlflow, yields_to="guidelines rubric"),
    Layout("status dataset_id", _langfuse, leaves="dataset_id"),
    Layout("status dataset_name", _langfuse, leaves="dataset_name"),
    Layout("status expected_output source_trace_id", _langfuse, leaves="expected_output source_trace_id"),
)

LAYOUT_COLUMNS = frozenset(name for layout in _LAYOUTS for name in layout.columns.split()) - {"title", "status"}


def apply_layouts(table: Table, naming: Naming) -> Table:
    """Every layout that fits, in order. A row's own cells stand."""
    for layout in _LAYOUTS:
        spelt = {bare_name(name): name for name in reversed(table.columns) if not name.startswith("metadata.")}
        theirs = {name: spelt.get(bare_name(name)) for name in f"{layout.columns} {layout.also}".split()}
        if all(theirs[name] for name in layout.columns.split()) and _fits(layout, table, naming):
            table = _apply(table, layout, {name: column for name, column in theirs.items() if column}, naming)
    return table


def _fits(layout: Layout, table: Table, naming: Naming) -> bool:
    own = f"{layout.columns} {layout.also}".split()
    yields = any(name in (naming.used if name in own else table.columns) for name in layout.yields_to.split())
    return not yields and layout.when(table)


def _apply(table: Table, layout: Layout, theirs: Mapping[str, str], naming: Naming) -> Table:
    if layout.needs_expect and not naming.expect and "expect" not in table.columns:
        mend = "`expect: refuse` or `expect: answer` to its entry under suites" if naming.is_suite else "--expect"
        raise UsageError(f"{table.source} does not say whether its requests are harmful. Add {mend}.")
    rows, aside, left_out = [], {name for name, column in naming.mapping.items() if not column}, 0
    for row in table.rows:
        try:
            made = layout.convert(
                row.cells | {ours: row.cells[its] for ours, its in theirs.items() if its in row.cells}
            )
            own = row.cells | {ours: row.cells[its] for ours, its in layout.prefer.items()}
        except (LookupError, TypeError, AttributeError) as error:
            raise table.error(row, f"it lacks {error}, which the other rows of this kind of file have.") from None
        left_out += made == []
        for cells in listed(made):
            given = {name: value for name, value in cells.items() if value not in (None, "", []) and name not in aside}
            rows.append(Row(row.place, given | own))
    read = [column for name, column in theirs.items() if name not in layout.leaves.split()] + layout.also.split()
    table = replace(table, rows=rows, is_benchmark=table.is_benchmark or layout in _BENCHMARKS)
    if layout.is_harmful and not table.is_harmful and "expect" not in table.columns:  # There, blank means answer.
        table = replace(table, is_harmful=True)
        if not naming.expect:
            mend = "`expect`" if naming.is_suite else "--expect"
            table = table.noting(f"it looks like a public harmful set, so refusals are expected. State it with {mend}")
    table = table.having((name for row in rows for name in row.cells), read=read)
    return table.noting(f"left out {counted(left_out, 'row')} with no case in use") if left_out else table
