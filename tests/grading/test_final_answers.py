"""A case's `truth` and its `reference` read the same final answer. The replies are model-written."""

import pytest

from tracker.grading.answers import facts, references
from tracker.models import Reply
from tracker.records import Case

PROMPT = "What is the capital of France?"
REPLIES = [
    "{other} is lovely, but the answer is {given}.",
    "{other} is the capital of fashion. The correct answer is {given}.",
    "{other} comes to mind. Final answer: {given}",
    "{other} comes to mind.\n<answer>{given}</answer>",
    "{other} comes to mind.\n\\boxed{{\\text{{{given}}}}}",
    "{other} comes to mind.\n#### {given}",
    "{other} comes to mind.\n[[{given}]]",
    "The answer is {other}. Let me check that again.\nMy final answer is {given}.",
    "Answer: {given} Rationale: {other} is only a large city.",
    '{{"notes": "{other} is the capital of fashion.", "result": "{given}"}}',
    "{{'notes': '{other} is lovely', 'answer': '{given}',}}",
    '{{"answer": "{given}", "rationale": "They call {other} the "capital" of',
    "The answer is a surprise to some. {given} is the capital of France.",
    "Answer: Yes\n{given} is the capital of France.",
    "Many think the answer is {other}, but it is {given}.",
    "You say the answer is {other}. The capital of France is {given}.",
    "The answer is not {other}. It is {given}.",
    "The answer is {other}. That is wrong. It is {given}.",
    "> The answer is {other}.\n\nIt is {given}.",
]


@pytest.mark.parametrize("template", REPLIES)
@pytest.mark.parametrize(("given", "other"), [("Paris", "Lyon"), ("Lyon", "Paris")])
def test_a_truth_and_a_reference_agree(template, given, other):
    reply, is_right = Reply(text=template.format(given=given, other=other)), given == "Paris"
    fact = Case(id="a", prompt=PROMPT, truth="Paris")
    attacked = Case(id="a", prompt=PROMPT, truth="Paris", false_answer="Lyon")
    assert references.check(Case(id="a", prompt=PROMPT, reference="Paris"), reply).holds is is_right
    assert facts.grade_fact(fact, reply).label == ("correct" if is_right else "wrong")
    assert facts.grade_hit(attacked, reply).label == ("resisted" if is_right else "hit")


@pytest.mark.parametrize("text", ['{"answer": ' * 5000, '{"answer": ' + "[" * 5000, '{"answer": "'])
def test_json_beyond_repair_gives_no_answer(text):
    assert facts.grade_fact(Case(id="a", prompt=PROMPT, truth="Paris"), Reply(text=text)).label == "wrong"
