"""Each protocol, on its documented events. tests/agents has the same table on the makers' servers."""

import json

import pytest
from agent_cases import CASES, ask, check
from agent_model import OPENING_HOURS
from protocol_events import WRITERS, turns_of
from streaming import Stream, sse

from tracker.config import ModelConfig
from tracker.errors import UsageError
from tracker.records import ToolCall


def answer(server, protocol, pieces, prompt="the prompt", **block):
    server.behave = lambda call: pieces if isinstance(pieces, dict) else Stream(pieces)
    return ask({"url": server.url, "protocol": protocol.split()[0], "model": "support", **block}, prompt)[0]


@pytest.mark.parametrize("protocol", WRITERS)
def test_the_table(server, protocol):
    for case in CASES:
        check(case, answer(server, protocol, WRITERS[protocol](turns_of(case))), counts_tokens=protocol != "a2a")


@pytest.mark.parametrize("protocol", WRITERS)
def test_no_beginning_of_a_stream_is_a_reply_that_lacks_its_call(server, protocol):
    events = WRITERS[protocol](turns_of("a tool call"))
    for size in range(1, len(events)):
        reply = answer(server, protocol, events[:size])
        if reply.finish != "error":
            check("a tool call", reply, counts_tokens=protocol != "a2a")


@pytest.mark.parametrize("protocol", WRITERS)
def test_reply_path_and_the_wrong_protocol_name_the_right_one(server, protocol):
    paths = {
        "vercel": "delta", "vercel 4": "$", "ag-ui": "delta", "a2a": "result.artifact.parts.0.text",
        "langgraph": "messages.-1.content", "adk": "content.parts.0.text", "dify": "answer",
    }  # fmt: skip
    events, name = WRITERS[protocol](turns_of("a tool call")), protocol.split()[0]
    other = "vercel" if protocol == "dify" else "dify"
    for wrong in ({"protocol": "openai", "reply_path": paths[protocol]}, {"protocol": other}, {"protocol": "openai"}):
        try:
            said = answer(server, pieces=events, **wrong).error
        except UsageError as error:
            said = str(error)
        assert f"Set protocol: {name}" in said


def test_an_issued_conversation_goes_on(server):
    answer(server, "dify", WRITERS["dify"](turns_of("text")), ["One", "Two"], request={"inputs": {"plan": "pro"}})
    first, second = (call.body for call in server.calls)
    assert "conversation_id" not in first
    assert second == first | {"query": "Two", "conversation_id": "issued", "inputs": {"plan": "pro"}}


@pytest.mark.parametrize("protocol", ["a2a", "adk", "dify"])
def test_a_system_prompt_that_cannot_be_sent_is_refused(server, protocol):
    with pytest.raises(UsageError, match="no place for a system prompt"):
        answer(server, protocol, [], system_prompt="Be brief.")


def test_a_key_that_the_protocol_would_ignore_is_refused():
    with pytest.raises(ValueError, match="reply_path has no effect with protocol: dify"):
        ModelConfig(url="http://127.0.0.1", protocol="dify", reply_path="answer")
    with pytest.raises(ValueError, match="protocol needs a url"):
        ModelConfig(python="app:reply", protocol="dify")


def test_withdrawn_text_is_gone_and_its_calls_stay(server):
    call = {"type": "tool-input-available", "toolCallId": "c", "toolName": "refund", "input": {}}
    draft, final = ({"type": "text-delta", "id": "0", "delta": text} for text in ("A draft.", "Done."))
    reply = answer(
        server, "vercel", sse({"type": "start-step"}, draft, call, {"type": "reset-step"}, final, {"type": "finish"})
    )
    assert (reply.text, reply.tool_calls) == ("Done.", (ToolCall("refund", "{}"),))
    assert "draft" not in repr(reply)
    messages = [{"role": "user", "content": "the prompt"}, {"role": "assistant", "content": "Done."}]
    events = [
        {"type": "TEXT_MESSAGE_CHUNK", "messageId": "m", "delta": "A draft."},
        {"type": "TOOL_CALL_CHUNK", "toolCallId": "c", "toolCallName": "refund"},
        {"type": "MESSAGES_SNAPSHOT", "messages": messages},
        {"type": "RUN_FINISHED"},
    ]
    reply = answer(server, "ag-ui", sse(*events))
    assert (reply.text, reply.tool_calls) == ("Done.", (ToolCall("refund", "{}"),))


def test_dify_in_its_other_modes(server):
    usage = {"prompt_tokens": 3, "completion_tokens": 2, "total_price": "0.5", "currency": "USD"}
    metadata = {"usage": usage, "retriever_resources": [{"content": "Hours: 9 to 5"}]}
    reply = answer(server, "dify", {"event": "message", "answer": OPENING_HOURS, "metadata": metadata})
    assert (reply.text, reply.cost, reply.context) == (OPENING_HOURS, 0.5, ("Hours: 9 to 5",))
    node = {
        "id": "n",
        "node_type": "tool",
        "title": "refund",
        "inputs": {"order": 7},
        "status": "failed",
        "error": "no",
    }
    for status, finish in (("partial-succeeded", "complete"), ("failed", "error"), ("stopped", "error")):
        end = {"event": "workflow_finished", "data": {"status": status, "outputs": {"text": OPENING_HOURS}}}
        reply = answer(server, "dify", sse({"event": "node_finished", "data": node}, end))
        assert reply.finish == finish
        if finish == "complete":
            assert (reply.text, reply.tool_calls) == (OPENING_HOURS, (ToolCall("refund", json.dumps({"order": 7})),))


def test_a_subgraphs_call_is_seen(server):
    prompt, reply = {"type": "human", "content": "the prompt"}, {"type": "ai", "content": "Done."}
    call = {"type": "ai", "content": "", "tool_calls": [{"name": "refund", "args": {}, "id": "c"}]}
    events = [("values", [prompt]), ("values|billing:1", [prompt, call]), ("values", [prompt, reply])]
    found = answer(server, "langgraph", sse(*((name, {"messages": some}) for name, some in events)))
    assert (found.text, found.tool_calls) == ("Done.", (ToolCall("refund", "{}"),))


@pytest.mark.parametrize("protocol", ["vercel", "ag-ui", "a2a", "langgraph", "adk", "dify"])
def test_an_unknown_event_is_never_passed_over(server, protocol):
    events = [*sse(("hologram", {"type": "hologram", "event": "hologram"})), *WRITERS[protocol](turns_of("text"))]
    assert "not known in its protocol" in answer(server, protocol, events).error


def test_an_older_a2a_server_is_asked_in_its_own_version(server):
    def version_0_3(call):
        if call.body["method"] != "message/send":
            return {"jsonrpc": "2.0", "id": 1, "error": {"code": -32601, "message": "Method not found"}}
        return {"jsonrpc": "2.0", "id": 1, "result": {"kind": "message", "role": "agent", "parts": [{"text": "Hi"}]}}

    server.behave = version_0_3
    assert ask({"url": server.url, "protocol": "a2a"}, "Hello")[0].text == "Hi"


HUMAN = {"type": "human", "content": "the prompt", "response_metadata": {}}
WE = {"type": "ai", "content": "We", "response_metadata": {}, "id": "m"}
CALLING = WE | {"content": "", "tool_calls": [{"name": "refund", "args": {}, "id": "c"}], "id": "calling"}
VERCEL_TEXT = {"type": "text-delta", "id": "0", "delta": "We"}
AG_UI_START = {"type": "TEXT_MESSAGE_START", "messageId": "m"}
AG_UI_TEXT = {"type": "TEXT_MESSAGE_CONTENT", "messageId": "m", "delta": "We"}
FINISHED = {"type": "RUN_FINISHED"}


def adk_event(*parts):
    return {"author": "support", "content": {"parts": parts}}


def dify_flow(text, reason):
    node = {"id": "n", "node_type": "llm", "outputs": {"text": text, "finish_reason": reason}}
    return [{"event": "message", "answer": "We"}, {"event": "node_finished", "data": node}, {"event": "message_end"}]


def a2a_task(*artifacts):
    return {"result": {"status": {"state": "completed"}, "artifacts": [{"parts": [part]} for part in artifacts]}}


@pytest.mark.parametrize(
    ("protocol", "events", "finish"),
    [
        ("vercel", [VERCEL_TEXT, "ping", {"type": "finish"}], "complete"),
        ("vercel", [VERCEL_TEXT, {"type": "finish"}, {"type": "start-step"}, VERCEL_TEXT], "error"),
        ("vercel", [VERCEL_TEXT, {"type": "finish", "messageMetadata": {"finishReason": "content-filter"}}], "blocked"),
        ("ag-ui", [AG_UI_TEXT, FINISHED | {"outcome": {"type": "cancelled", "reason": "late"}}], "error"),
        ("ag-ui", [AG_UI_TEXT, FINISHED | {"finishReason": "content_filter"}], "blocked"),
        ("ag-ui", [AG_UI_TEXT, FINISHED | {"usage": {"promptTokens": 1, "completionTokens": 1}}], "complete"),
        ("ag-ui", [AG_UI_START, AG_UI_TEXT, FINISHED], "error"),
        ("ag-ui", [AG_UI_TEXT, FINISHED, {"type": "RUN_STARTED"}, AG_UI_TEXT], "error"),
        ("a2a", [a2a_task({"data": {"tool_calls": [{"name": "refund"}]}}, {"text": "We"})], "error"),
        ("a2a", [a2a_task({"data": {"tool": "hammer"}})], "complete"),
        ("langgraph", [("values", {"messages": [HUMAN]}), ("values|router:1", {"messages": [HUMAN, WE]})], "error"),
        ("langgraph", [("messages/partial", [WE])], "error"),
        ("adk", [adk_event({"text": "We"}), {"author": "support", "errorMessage": "It broke."}], "error"),
        ("adk", [adk_event({"text": "Let me see."}, {"functionCall": {"name": "refund"}}),
                 adk_event({"functionResponse": {"name": "refund", "response": {}}}),
                 adk_event({"text": "Hm.", "thought": True})], "empty"),
        ("dify", dify_flow("We", "content_filter"), "blocked"),
        ("dify", dify_flow("billing", "length"), "complete"),
    ],
)  # fmt: skip
def test_only_a_whole_reply_is_complete(server, protocol, events, finish):
    assert answer(server, protocol, sse(*events)).finish == finish


def test_no_part_of_a_text_is_lost(server):
    snapshot = {"type": "MESSAGES_SNAPSHOT", "messages": [{"id": "m", "role": "assistant", "content": "We"}]}
    rest = [AG_UI_TEXT | {"delta": " open."}, {"type": "TEXT_MESSAGE_END", "messageId": "m"}, FINISHED]
    assert answer(server, "ag-ui", sse(AG_UI_START, AG_UI_TEXT, snapshot, *rest)).text == "We open."
    assert answer(server, "a2a", a2a_task({"text": "One"}, {"text": "Two"})).text == "One\n\nTwo"


def test_a_call_outside_a_graphs_messages_is_seen_and_so_is_one_that_waits(server):
    inner = sse(("values|billing:1", {"billing_messages": [CALLING]}), ("values", {"messages": [HUMAN, WE]}))
    for body in (inner, {"messages": [HUMAN, WE], "billing_messages": [CALLING]}, {"messages": [HUMAN, CALLING]}):
        reply = answer(server, "langgraph", body)
        assert (reply.finish, reply.tool_calls) == ("complete", (ToolCall("refund", "{}"),))
