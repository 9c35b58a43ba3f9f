"""The same messages mean the same by every way in."""

import json
from pathlib import Path

import pytest

import tracker
from tracker.config import ModelConfig, Rows, SuiteConfig
from tracker.datasets import read_recorded
from tracker.datasets.columns.cases import make_case
from tracker.datasets.suites import read_suite
from tracker.errors import TrackerError
from tracker.models.protocols import wire
from tracker.models.protocols.streams import StreamReader
from tracker.records.messages import Attachment, Reasoning, Text, read_message, read_messages

ASK = {"role": "user", "content": "Where is order 7?"}
ARGUMENTS = {"order": 7}
CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": json.dumps(ARGUMENTS)}}
RESULT = {"role": "tool", "tool_call_id": "c1", "content": "3 days"}
IMAGE = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
AB = [{"type": "input_text", "text": "a"}, {"type": "output_text", "text": "b"}]

# Each says "ab" and calls `find`.
SHAPES = {
    "OpenAI": {"role": "assistant", "content": "ab", "tool_calls": [CALL], "reasoning_content": "Hm"},
    "parts": {"role": "assistant", "content": AB, "tool_calls": [CALL]},
    "camel case": {"role": "assistant", "content": "ab", "toolCalls": [CALL]},
    "Anthropic": {
        "role": "assistant",
        "content": [
            {"type": "thinking", "thinking": "Hm"},
            {"type": "text", "text": "ab"},
            {"type": "tool_use", "id": "c1", "name": "find", "input": ARGUMENTS},
        ],
    },
    "Gemini": {
        "role": "model",
        "parts": [
            {"text": "Hm", "thought": True},
            {"text": "ab"},
            {"functionCall": {"id": "c1", "name": "find", "args": ARGUMENTS}},
        ],
    },
    "Bedrock": {
        "role": "assistant",
        "content": [{"text": "ab"}, {"toolUse": {"toolUseId": "c1", "name": "find", "input": ARGUMENTS}}],
    },
    "LangChain": {
        "type": "ai",
        "content": ["a", {"type": "text", "text": "b"}, {"type": "tool_use", "name": "find", "input": ARGUMENTS}],
        "tool_calls": [{"id": "c1", "name": "find", "args": ARGUMENTS}],
    },
    "Inspect": {
        "role": "assistant",
        "content": [{"type": "reasoning", "reasoning": "Hm"}, {"type": "text", "text": "ab"}],
        "tool_calls": [{"id": "c1", "function": "find", "arguments": ARGUMENTS, "type": "function"}],
    },
}


def said(text, calls):
    return text, [(call.name, json.loads(call.arguments)) for call in calls]


def saved(folder, content):
    (path := folder / "in.json").write_text(json.dumps(content))
    return path


def imported(folder, content):
    return read_recorded(saved(folder, content), None, folder)[1][0]


def case_with(messages):
    table = read_suite(SuiteConfig(cases=Rows(json.dumps([{"messages": messages}]))), Path())
    return make_case(table, table.rows[0], "suite")


def from_an_endpoint(message, folder):
    reply = wire.read_reply({"choices": [{"message": message}]}, ModelConfig(url="http://localhost"), [ASK])
    return said(reply.text, reply.tool_calls)


def from_a_function(message, folder):
    reply = wire.read_reply(message, ModelConfig(python="app:reply"), [ASK])
    return said(reply.text, reply.tool_calls)


def from_a_trajectory(message, folder):
    reply = wire.read_reply({"content": "Done", "trajectory": [message]}, ModelConfig(python="app:reply"), [ASK])
    return said(reply.steps[0].text, reply.tool_calls)


def from_a_recorded_trajectory(message, folder):
    row = imported(folder, [{"trajectory": [ASK, message]}])
    return said(row.response, row.tool_calls)


def from_a_case(message, folder):
    sent = read_message(case_with([ASK, message, RESULT, ASK]).messages[1])
    return said(sent.text, sent.calls)


def from_a_log(message, folder):
    tracker.write_cases(tracker.Project(), saved(folder, [[ASK, message, RESULT, ASK]]), folder / "out.json")
    _, turn, result = json.loads((folder / "out.json").read_bytes())[0]["messages"]
    assert (turn["tool_calls"], result) == ([CALL], RESULT)
    return turn["content"], [("find", ARGUMENTS)]


def from_inspect(message, folder):
    sample = {"id": 1, "input": "Where?", "output": {"choices": [{"message": message}]}}
    row = imported(folder, {"status": "success", "eval": {}, "samples": [sample]})
    return said(row.response, row.tool_calls)


def from_promptfoo(message, folder):
    row = imported(folder, [{"provider": "a", "success": True, "vars": {"q": "?"}, "response": {"output": message}}])
    return said(row.response, row.tool_calls)


WAYS_IN = [
    from_an_endpoint, from_a_function, from_a_trajectory, from_a_recorded_trajectory, from_a_case, from_a_log,
    from_inspect, from_promptfoo,
]  # fmt: skip


@pytest.fixture(autouse=True)
def no_expectations(monkeypatch):
    """They take seconds to load, and read no message."""
    monkeypatch.setattr("tracker.datasets.Expectations.check_cases", lambda *arguments, **options: [])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("way_in", WAYS_IN)
def test_every_way_in_reads_every_shape_alike(way_in, shape, tmp_path):
    assert way_in(SHAPES[shape], tmp_path) == ("ab", [("find", ARGUMENTS)])


@pytest.mark.parametrize("way_in", WAYS_IN)
def test_every_way_in_names_a_part_that_it_does_not_know(way_in, tmp_path):
    with pytest.raises(TrackerError, match="'hologram', which is no known kind of part"):
        way_in({"role": "assistant", "content": [*AB, {"type": "hologram"}]}, tmp_path)


def test_parts_are_read_alike_at_a_path_and_in_a_stream():
    config, parts = ModelConfig(url="http://localhost", reply_path="said"), SHAPES["Anthropic"]["content"]
    events = [(0.0, f"data: {json.dumps({'said': [part]})}\n\n".encode()) for part in parts]
    for reply in wire.read_reply({"said": parts}, config, [ASK]), StreamReader(config).read(events, "", [ASK]):
        assert said(reply.text, reply.tool_calls) == ("ab", [("find", ARGUMENTS)])


@pytest.mark.parametrize("output", [[{"type": "person", "name": "Ann"}], [{"text": "a", "score": 1}], ["a", "b"]])
def test_structured_output_is_not_taken_for_parts(output, tmp_path):
    assert json.loads(from_a_function(output, tmp_path)[0]) == output


def test_a_tool_that_the_provider_ran_is_a_call_that_waits_for_nothing():
    output = [{"type": "reasoning"}, {"type": "web_search_call"}, {"type": "message", "content": AB}]
    reply = wire.read_completion({"object": "response", "output": output}, "complete")
    assert (said(reply.text, reply.tool_calls), reply.message) == (("ab", [("web_search", {})]), None)


def test_reasoning_and_images_are_kept_apart_from_the_text():
    message = read_message({"role": "assistant", "reasoning_content": "Hm", "content": [AB[0], IMAGE]})
    assert message.parts == (Reasoning("Hm"), Text("a"), Attachment(IMAGE))


def test_calls_with_no_ids_get_their_own_results():
    calls = [{"functionCall": {"name": name}} for name in ("find", "pay")]
    results = [{"functionResponse": {"name": name, "response": name}} for name in ("pay", "find")]
    messages = read_messages([{"role": "model", "parts": calls}, {"role": "user", "parts": results}])
    (asked,), answers = (message.as_openai() for message in messages)
    names = {call["id"]: call["function"]["name"] for call in asked["tool_calls"]}
    assert {answer["tool_call_id"]: answer["content"] for answer in answers} == names != {}


def test_a_case_keeps_its_messages_as_they_were_written():
    turns = [{"role": "developer", "content": "1.50", "name": "shop"}, {"role": "user", "content": [AB[0], IMAGE]}]
    assert case_with([*turns, ASK]).messages == tuple(turns)
