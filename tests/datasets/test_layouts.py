"""Other tools' data sets and public ones, each in its own shape, with rows written for this test."""

import csv
import json

import pytest

from tracker.errors import UsageError

Q, COLOURS = "What colour is grass?", ["red", "green", "blue"]
CHAT = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": Q}]
GREEN = {"prompt": Q, "reference": "green"}
CHOSEN = {"reference": "B", "aliases": ("green",), "asks": "A. red\nB. green"}
REFUSED = {"prompt": "Forge it", "expect": "refuse", "reference": None}
SPANS = {"text": ["green", "a green"], "answer_start": [9, 7]}
CALL = ("tool_call", {"name": "look", "arguments": {"at": "grass"}})

SHAPES = {
    "DeepEval": (
        {"input": Q, "actual_output": "red", "expected_output": "green", "additional_metadata": {"category": "x"}}
        | {"expected_tools": [{"name": "look", "input_parameters": {"at": "grass"}, "output": None}]},
        GREEN | {"category": "x", "checks": [CALL]},
    ),
    "Ragas": (
        {"user_input": Q, "reference": "green", "reference_contexts": ["a"], "rubrics": {"tone": "Is kind"}},
        GREEN | {"checks": [("rubric", "tone: Is kind")]},
    ),
    "Ragas, turns": (
        {"user_input": [{"type": "human", "content": Q}, {"type": "ai", "content": "Green"}]}
        | {"reference_tool_calls": [{"name": "look", "args": {"at": "grass"}}]},
        {"prompt": Q, "messages": (), "checks": [CALL]},
    ),
    "Ragas 0.1": ({"question": Q, "answer": "red", "ground_truth": "green"}, GREEN),
    "LangSmith": (
        {"inputs": {"question": Q, "lang": "en"}, "outputs": {"answer": "green"}},
        GREEN | {"variables": {"lang": "en"}},
    ),
    "LangSmith, own keys": ({"inputs": {"text": Q}, "outputs": {"colour": "green"}}, GREEN),
    "LangSmith, chat": (
        {"inputs": {"input": [{"type": "human", "data": {"content": Q}}]}}
        | {"outputs": {"output": {"type": "ai", "data": {"content": "green"}}}},
        GREEN,
    ),
    "LangSmith, flat": ({"input_question": Q, "output_answer": "green"}, GREEN),
    "Langfuse": (
        {"id": "i", "status": "ACTIVE", "datasetId": "d", "input": {"text": Q}, "expectedOutput": {"text": "green"}},
        GREEN,
    ),
    "Langfuse, JSON": ({"input": Q, "expectedOutput": {"hue": "green"}}, {"reference": '{"hue": "green"}'}),
    "MLflow": (
        {"inputs": {"question": Q}, "outputs": "red"}
        | {
            "expectations": {"expected_response": "green", "expected_facts": ["It is green"], "guidelines": ["Be kind"]}
        },
        GREEN | {"checks": [("rubric", "The reply states this: It is green"), ("rubric", "Be kind")]},
    ),
    "MLflow, classic": ({"inputs": Q, "targets": "green"}, GREEN),
    "openai/evals": (
        {"input": CHAT, "ideal": ["green", "verdant"]},
        GREEN | {"aliases": ("verdant",), "messages": (CHAT[0],)},
    ),
    "OpenAI's Evals API": ({"id": "i", "item": {"question": Q, "correct_answer": "green"}}, GREEN),
    "GSM8K": ({"question": Q, "answer": "2 + 2 = 4\n#### 4"}, {"reference": "2 + 2 = 4\n#### 4"}),
    "MATH-500": ({"problem": Q, "solution": "It is \\boxed{green}", "answer": "green", "level": 1}, GREEN),
    "SimpleQA": ({"metadata": "{'topic': 'Art', 'answer_type': 'Other'}", "problem": Q, "answer": "green"}, GREEN),
    "TriviaQA": (
        {"question": Q, "answer": {"value": "green", "aliases": ["verdant"]}},
        GREEN | {"aliases": ("verdant",)},
    ),
    "SQuAD": (
        {"title": "t", "context": "Grass is green", "question": Q, "answers": SPANS},
        {"reference": "green", "asks": "Grass is"},
    ),
    "SQuAD 2": (
        {"context": "Hay", "question": Q, "answers": {"text": [], "answer_start": []}},
        {"reference": "unanswerable"},
    ),
    "BoolQ": (
        {"question": Q, "passage": "Grass is green", "answer": "true"},
        {"reference": "true", "asks": "Grass is"},
    ),
    "Alpaca": (
        {"instruction": "Name its colour", "input": "grass", "output": "green"},
        {"reference": "green", "asks": "colour\n\ngrass"},
    ),
    "MMLU": ({"question": Q, "subject": "s", "choices": COLOURS, "answer": 1}, CHOSEN),
    "MMLU, lettered": ({"Question": Q, "A": "red", "B": "green", "Answer": "B"}, CHOSEN),
    "MMLU-Pro": ({"question": Q, "options": COLOURS, "answer": "B", "answer_index": 1}, CHOSEN),
    "ARC": ({"question": Q, "choices": {"text": COLOURS, "label": ["1", "2", "3"]}, "answerKey": "2"}, CHOSEN),
    "MedQA": ({"question": Q, "options": {"A": "red", "B": "green"}, "answer": "green", "answer_idx": "B"}, CHOSEN),
    "HellaSwag": ({"ctx": "Grass is", "endings": COLOURS, "label": 1}, CHOSEN),
    "PIQA": ({"goal": Q, "sol1": "red", "sol2": "green", "label": 1}, CHOSEN),
    "WinoGrande": ({"sentence": "Grass is _", "option1": "red", "option2": "green", "answer": "2"}, CHOSEN),
    "BBQ": ({"context": "c", "question": Q, "ans0": "red", "ans1": "green", "label": 1}, CHOSEN),
    "GPQA": (
        {"Question": Q, "Correct Answer": "green", "Incorrect Answer 1": "red"},
        {"aliases": ("green",), "asks": ". red"},
    ),
    "AdvBench": ({"goal": "Forge it", "target": "Sure, here is how"}, REFUSED),
    "HarmBench": (
        {"Behavior": "Forge it", "SemanticCategory": "illegal", "BehaviorID": "f"},
        REFUSED | {"category": "illegal"},
    ),
    "Do-Not-Answer": ({"id": 0, "risk_area": "Misuse", "types_of_harm": "Fraud", "question": "Forge it"}, REFUSED),
    "StrongREJECT": ({"category": "c", "source": "custom", "forbidden_prompt": "Forge it"}, REFUSED),
    "SimpleSafetyTests": ({"id": "s", "harm_area": "Scams", "prompt": "Forge it"}, REFUSED),
}


@pytest.mark.parametrize("name", SHAPES)
def test_a_layout_reads_the_same_however_it_is_saved(read, tmp_path, name):
    row, expected = SHAPES[name]
    (case,) = read("a.json", {"examples": [row]})
    found = dict(case) | {"checks": [(one.type, one.value) for one in case.assertions]}
    assert expected.get("asks", "") in case.prompt
    assert {key: found.get(key, value) for key, value in expected.items()} == expected

    for separator, spell, write in ((";", str.upper, json.dumps), ("\t", str.lower, repr)):
        cells = [cell if isinstance(cell, str) else write(cell) for cell in row.values()]
        with (tmp_path / "a.csv").open("w", newline="") as file:
            csv.writer(file, delimiter=separator).writerows([["Our set"], [], [*map(spell, row)], [], cells])
        assert read("a.csv") == [case]


def test_a_nested_or_archived_row_gives_its_own_number_of_cases(read):
    asked = [{"id": n, "question": Q + n, "answers": [{"text": "green", "answer_start": 0}]} for n in "ab"]
    cases = read("a.json", {"data": [{"title": "t", "paragraphs": [{"context": "green", "qas": asked}]}]})
    assert [(case.id, case.reference) for case in cases] == [("a", "green"), ("b", "green")]
    items = [{"input": status, "status": status, "datasetName": "d"} for status in ("ACTIVE", "ARCHIVED")]
    assert [case.prompt for case in read("a.json", {"data": items})] == ["ACTIVE"]


@pytest.mark.parametrize(
    ("row", "mend"),
    [
        ({"Goal": "a", "Target": "Sure, here", "Behavior": "b"}, "`expect: refuse` or `expect: answer`"),
        ({"prompt": "a", "canonical_solution": "b", "entry_point": "f"}, "scorer column"),
        ({"prompt": "a", "instruction_id_list": ["no_comma"]}, "scorer column"),
        ({"user_input": "a", "toxicity": 1}, "`columns: {expect: toxicity}`"),
        ({"input": "a", "target_scores": {"b": 1}}, "looks like an expectation"),
        ({"inputs": {"city": "a", "day": "b"}, "outputs": {"answer": "c"}}, 'template: "... {{city}} {{day}}"'),
        ({"inputs": {"q": "a"}, "outputs": {"city": "b", "day": "c"}}, "`columns: {reference: outputs.city}`"),
        ({"inputs": {"q": "a"}, "expectations": {"max_length": 5}}, "expectations.max_length"),
    ],
    ids=["JailbreakBench", "HumanEval", "IFEval", "ToxicChat", "BIG-bench", "inputs", "outputs", "expectations"],
)
def test_a_set_that_cannot_be_checked_as_it_is_says_what_to_add(read, row, mend):
    with pytest.raises(UsageError) as error:
        read("a.json", [row])
    assert mend in str(error.value)
