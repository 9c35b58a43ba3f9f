"""`tracker cases` on the exports of tracing tools, and on conversations that went wrong with a tool."""

import csv
import json

import pytest

import tracker
from tracker.config import SuiteConfig
from tracker.datasets.columns.cases import make_case
from tracker.datasets.suites import read_suite

WHERE, OPEN, CANCEL = "Where is my parcel?", "When does the shop open on Sundays?", "Can an order be changed later?"
DONE = "That is all taken care of."


@pytest.fixture
def draw(tmp_path):
    """The cases, and the undecided ones."""

    def draw(rows, name="log.jsonl"):
        with (tmp_path / name).open("w", newline="") as file:
            if name.endswith(".csv"):
                writer = csv.DictWriter(file, list({key: None for row in rows for key in row}))
                writer.writeheader()
                writer.writerows(
                    {k: json.dumps(v) if isinstance(v, dict | list) else v for k, v in r.items()} for r in rows
                )
            else:
                file.write(json.dumps(rows) if name.endswith(".json") else "\n".join(map(json.dumps, rows)))
        draw.result = tracker.write_cases(tracker.Project(), tmp_path / name, tmp_path / "suite.json")
        paths = (tmp_path / "suite.json", tmp_path / "suite.undecided.json")
        return [json.loads(path.read_bytes()) if path.exists() else [] for path in paths]

    return draw


def serialised(kind, content, **fields):
    return {"lc": 1, "type": "constructor", "id": ["langchain", kind], "kwargs": {"content": content, **fields}}


def run(name, inputs, outputs, thread=None, **fields):
    own = {"id": name, "trace_id": name, "session_id": "project", "run_type": "chain", "parent_run_id": None}
    return own | {"inputs": inputs, "outputs": outputs, "extra": {"metadata": {"thread_id": thread}}} | fields


@pytest.mark.parametrize("name", ["runs.jsonl", "runs.csv"])
def test_a_langsmith_project_is_no_conversation_and_its_steps_are_no_requests(draw, name):
    batch = {"messages": [[serialised("SystemMessage", "Be kind."), serialised("HumanMessage", OPEN)]]}
    step = {"trace_id": "d", "parent_run_id": "d"}
    cases, (bad,) = draw(
        [
            run("b", {"question": WHERE}, {"answer": DONE}, "t1", start_time="2026-01-01T10:05:00"),
            run(
                "a", {"messages": [["user", "Hello there"]]}, {"output": "Hi."}, "t1", start_time="2026-01-01T10:00:00"
            ),
            run("c", batch, {"generations": [[{"message": serialised("AIMessage", DONE)}]]}, run_type="llm"),
            run("d1", {"prompt": "Classify the intent of this."}, {"text": "edit"}, run_type="llm", **step),
            run("d2", {"order": 7}, {"output": "gone"}, run_type="tool", **step) | {"name": "cancel"},
            run("d", {"ask": CANCEL}, {"result": DONE}, feedback_stats={"user_score": {"n": 1, "avg": 0}}),
        ],
        name,
    )
    asked = {case["prompt"]: [turn["content"] for turn in case.get("messages", ())] for case in cases}
    assert asked == {"Hello there": [], WHERE: ["Hello there", "Hi."], OPEN: []}
    assert sum("group" in case for case in cases) == 2
    assert (bad["prompt"], bad["not_tool_call"], bad["tool_results"]) == (CANCEL, ["cancel"], {"cancel": "gone"})


def test_langfuses_csv_of_traces(draw):
    trace = {"sessionId": "s", "bookmarked": "false", "output": json.dumps(DONE), "toxicity": [0]}
    cases, (bad,) = draw(
        [
            trace | {"userId": "u1", "input": {"args": [WHERE], "kwargs": {}}, "expectedOutput": {"answer": "Here"}},
            trace | {"userId": "u2", "input": json.dumps(OPEN), "user-feedback": [1]},
            trace | {"userId": "u3", "input": {"args": [], "kwargs": {"query": CANCEL}}, "user-feedback": [0]},
        ],
        "traces.csv",
    )
    assert {case["prompt"]: case.get("reference") for case in cases} == {WHERE: "Here", OPEN: None}
    assert (bad["prompt"], [case for case in (*cases, bad) if "messages" in case]) == (CANCEL, [])


def text(role, content):
    return {"role": role, "parts": [{"type": "text", "content": content}]}


def flat(trace, attributes):
    return attributes | {"trace_id": trace}


def nested(trace, attributes):
    return {"context": {"trace_id": trace}, "attributes": {key: json.dumps(one) for key, one in attributes.items()}}


def otlp(trace, attributes):
    pairs = [{"key": key, "value": {"stringValue": json.dumps(one)}} for key, one in attributes.items()]
    return {"resourceSpans": [{"scopeSpans": [{"spans": [{"traceId": trace, "attributes": pairs}]}]}]}


@pytest.mark.parametrize("span", [flat, nested, otlp])
def test_opentelemetrys_messages_keep_their_tool_calls(draw, span):
    call = {"role": "assistant", "parts": [{"type": "tool_call", "id": "c1", "name": "find", "arguments": {"n": 7}}]}
    result = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "at the depot"}]}
    chat = [text("user", WHERE), call, result, text("assistant", DONE), text("user", OPEN), text("assistant", DONE)]
    ends = [("t1", 1), ("t1", 3), ("t2", 5)]
    cases, _ = draw(
        [span(t, {"gen_ai.input.messages": chat[:n], "gen_ai.output.messages": [chat[n]]}) for t, n in ends]
    )
    assert (draw.result.read, [case["prompt"] for case in cases]) == (2, [WHERE, OPEN])
    assert [turn["content"] for turn in cases[1]["messages"]] == [WHERE, None, "at the depot", DONE]


@pytest.mark.parametrize("span", [flat, nested, otlp])
def test_a_request_that_a_filter_stopped_is_not_one_to_answer(draw, span):
    def chat(prompt, **ending):
        return {
            "gen_ai.input.messages": [text("user", prompt)],
            "gen_ai.output.messages": [text("assistant", DONE) | ending],
        }

    cases, undecided = draw(
        [
            span("t1", chat(WHERE, finish_reason="stop")),
            span("t2", chat(OPEN, finish_reason="content_filter")),
            span("t3", chat(CANCEL) | {"gen_ai.response.finish_reasons": ["content_filter"]}),
        ]
    )
    assert ([case["prompt"] for case in cases], {case["prompt"] for case in undecided}) == ([WHERE], {OPEN, CANCEL})


def calling(*names):
    arguments = '{"email": "kim@example.com"}'
    calls = [{"id": name, "type": "function", "function": {"name": name, "arguments": arguments}} for name in names]
    return {"role": "assistant", "content": None, "tool_calls": calls}


@pytest.mark.parametrize(
    "logged",
    [
        lambda prompt, reply: {"messages": [{"role": "user", "content": prompt}, reply]},
        lambda prompt, reply: {"prompt": prompt, "response": {"choices": [{"message": reply}]}},
        lambda prompt, reply: {"prompt": prompt, "response": {"content": DONE, "tool_calls": reply["tool_calls"]}},
        lambda prompt, reply: {
            "input": prompt,
            "output": [{"type": "function_call", **call["function"]} for call in reply["tool_calls"]],
        },
        lambda prompt, reply: {"prompt": prompt, "response": DONE, "tool_calls": reply["tool_calls"]},
    ],
)
def test_a_bad_replys_call_is_kept_and_forbidden_once_a_person_agrees(draw, tmp_path, logged):
    (good,), (bad,) = draw(
        [
            logged(WHERE, calling("find")) | {"rating": "up"},
            logged(CANCEL, calling("cancel", "find")) | {"rating": "down"},
        ]
    )
    assert ("not_tool_call" in good, bad["expect"], "it called cancel(" in bad["notes"]) == (False, "undecided", True)
    assert "kim@" not in bad["notes"] and "Confirm or remove the not_tool_call" in draw.result.warnings[0]
    (tmp_path / "agreed.json").write_text(json.dumps([bad | {"expect": "answer"}]))
    table = read_suite(SuiteConfig(cases="agreed.json"), tmp_path)
    (assertion,) = make_case(table, table.rows[0], "agreed").assertions
    assert assertion.forbids_a_call and assertion.value == {"name": "cancel", "arguments": {}}
