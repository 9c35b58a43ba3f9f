"""The files of ADK, Pydantic Evals and Langfuse, and questions whose parts are in several columns."""

import csv
import io
import json

import pytest

from tracker.errors import UsageError

QUESTION = "What is in basket 5?"
BASKET = {"name": "basket", "arguments": {"id": "5"}}


def checks(case):
    return [(one.type, one.value, one.turn) for one in case.assertions]


def as_csv(*rows):
    csv.writer(file := io.StringIO()).writerows([rows[0], *(row.values() for row in rows)])
    return file.getvalue()


def said(text):
    return {"parts": [{"text": text, "function_call": None, "thought": None}], "role": None}


@pytest.mark.parametrize(
    "document",
    [
        [{"query": QUESTION, "expected_tool_use": [{"tool_name": "basket", "tool_input": {"id": "5"}}]}
         | {"reference": "Two lamps", "expected_intermediate_agent_responses": []}],
        [{"name": "c", "initial_session": {"state": {}},
          "data": [{"query": QUESTION, "expected_tool_use": [BASKET], "reference": "Two lamps"}]}],
        {"eval_set_id": "s", "eval_cases": [{"eval_id": "c", "rubrics": None, "conversation": [
            {"user_content": said(QUESTION), "final_response": said("Two lamps"),
             "intermediate_data": {"tool_uses": [{"id": "adk-1", "name": "basket", "args": {"id": "5"}}]}}]}]},
        {"evalSetId": "s", "evalCases": [{"evalId": "c", "finalSessionState": {}, "conversation": [
            {"userContent": said(QUESTION), "finalResponse": said("Two lamps"),
             "intermediateData": {"invocationEvents": [
                 {"content": {"parts": [{"functionCall": {"name": "basket", "args": {"id": "5"}}}]}},
                 {"content": {"parts": [{"functionResponse": {"name": "basket", "response": {"n": 2}}}]}}]}}]}]},
    ],
)  # fmt: skip
def test_each_form_of_adks_eval_sets(read, document):
    (case,) = read("set.json", document)
    assert (case.prompt, case.reference, checks(case)) == (QUESTION, "Two lamps", [("tool_call", BASKET, None)])


def test_an_adk_conversation_keeps_each_turns_calls_and_its_state(read):
    hello = {"user_content": said("Hello"), "intermediate_data": {"tool_uses": []}}
    asking = {"user_content": said(QUESTION), "intermediate_data": {"tool_uses": [BASKET]}}
    written = {"eval_id": "c", "conversation": [hello, asking], "session_input": {"state": {"plan": "gold"}}}
    written["rubrics"] = [{"rubric_id": "r", "rubric_content": {"text_property": "It is polite."}}]
    (case,) = read("set.json", {"eval_cases": [written]})
    assert (case.id, case.turns, case.prompt, case.variables) == ("c", ("Hello",), QUESTION, {"plan": "gold"})
    assert checks(case) == [("rubric", "It is polite.", None), ("only_tools", [], 1), ("tool_call", BASKET, 2)]
    for name in ("final_session_state", "conversation_scenario"):
        with pytest.raises(UsageError, match=name.rpartition("_")[2]):
            read("set.json", {"eval_cases": [written | {name: {"a": 1}}]})


def test_pydantic_evaluators_become_assertions(read):
    own = [{"Contains": {"value": "LAMP", "case_sensitive": False}}, {"Contains": {"n": 2}}, {"LLMJudge": "Is brief."}]
    cases = [
        {"name": "a", "inputs": QUESTION, "expected_output": "Two lamps", "metadata": None, "evaluators": own},
        {"name": "b", "inputs": {"question": "How many?"}, "expected_output": 2, "evaluators": []},
    ]
    first, second = read("set.json", {"cases": cases, "evaluators": [{"IsInstance": "str"}, "EqualsExpected"]})
    assert [one[:2] for one in checks(first)] == [
        ("equals", "Two lamps"), ("contains", "LAMP"), ("json_fields", {"n": 2}), ("rubric", "Is brief."),
    ]  # fmt: skip
    assert first.assertions[1].ignore_case
    assert (second.prompt, checks(second)) == ("How many?", [("json_schema", {"const": 2}, None)])
    with pytest.raises(UsageError, match="evaluator IsPolite"):
        read("set.json", {"cases": cases, "evaluators": ["IsPolite"]})
    assert not read("set.json", columns={"evaluators": ""})[0].assertions


@pytest.mark.parametrize("expected", ["Two lamps", {"answer": "Two lamps"}])
@pytest.mark.parametrize(
    "given",
    [
        QUESTION,
        {"basket_question": QUESTION},
        [{"role": "user", "content": QUESTION}],
        {"messages": [{"role": "user", "content": QUESTION}]},
        {"args": [QUESTION], "kwargs": {}},
        {"args": [], "kwargs": {"question": QUESTION}},
    ],
)
def test_langfuses_csv_gives_the_cases_of_its_json(read, given, expected):
    item = {"id": "a", "input": given, "expectedOutput": expected, "sourceTraceId": "t"}
    (case,) = read("items.csv", as_csv(item | {name: json.dumps(item[name]) for name in ("input", "expectedOutput")}))
    assert (case.prompt, case.reference) == (QUESTION, "Two lamps")
    assert read("items.json", [item]) == [case]


def test_answers_that_are_written_in_two_ways_are_all_kept(read):
    items = [{"input": "One?", "expectedOutput": {"answer": "Two lamps"}}, {"input": "Two?", "expectedOutput": "A rug"}]
    assert [case.reference for case in read("items.json", items)] == ["Two lamps", "A rug"]


def test_a_questions_body_goes_before_it(read):
    (case,) = read("sums.json", [{"Body": "A shelf holds 7 mugs.", "Question": "How many are there?", "Answer": 7}])
    assert (case.prompt, case.reference) == ("A shelf holds 7 mugs.\n\nHow many are there?", "7")


@pytest.mark.parametrize(
    "options",
    ["A) 3 B) 1,5 C) plan B", "(a) 3, (b) 1,5, (c) plan B", "a ) 3 , b ) 1,5 , c ) plan B", "A. 3 B. 1,5 C. plan B"],
)
def test_options_on_one_line_are_choices(read, options):
    (case,) = read("quiz.json", [{"question": "Which?", "options": options, "answer": "c"}])
    assert (case.reference, "A. 3\nB. 1,5\nC. plan B\n" in case.prompt) == ("C", True)


@pytest.mark.parametrize("key", ["AC", "C, A", "A and C", ["A", "C"]])
def test_a_key_may_have_several_letters(read, key):
    asked = {"options": ["2", "3", "8"]}
    both, one = read(
        "quiz.json", [asked | {"question": "Even?", "label": key}, asked | {"question": "Odd?", "label": "B"}]
    )
    assert (both.reference, both.aliases, one.reference) == ("A, C", (), "B")
    assert one.prompt.endswith("letters of all the right choices.")


@pytest.mark.parametrize("column", ["expected_tools", "reference_tool_calls", "expect_tool", "allowed_tools"])
def test_an_empty_list_of_tools_allows_none_and_an_empty_cell_checks_nothing(read, column):
    none, unchecked = read("cases.csv", as_csv({"input": "Hello", column: "[]"}, {"input": QUESTION, column: ""}))
    assert (checks(none), checks(unchecked)) == ([("only_tools", [], None)], [])
