"""`reply_path` reads a reply in full, or stops and names the setting to use."""

import json

import pytest
from agent_cases import ask
from aiohttp import web
from model_server import completion
from streaming import Stream, delta, sse

from tracker.errors import UsageError
from tracker.records import ToolCall
from tracker.records.messages import read_message

REFUND = (ToolCall("refund", '{"order": 7}'),)
TEXT, TOOL_USE = (
    {"type": "text", "text": "Good day"},
    {"type": "tool_use", "id": "1", "name": "refund", "input": {"order": 7}},
)
TOKENS = [{"token": "Good "}, {"token": "day"}]
OLLAMA_CALL = {"function": {"name": "refund", "arguments": {"order": 7}}}
MCP_CALL = {"type": "mcp_call", "name": "refund", "arguments": '{"order": 7}', "error": "It is down."}


def message(text, **fields):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}], **fields}


RESPONSE = {
    "object": "response",
    "status": "completed",
    "output": [message("One moment.", phase="commentary"), MCP_CALL, message("Good day")],
}


def answer(server, body, path, prompt="Hi", **block):
    server.behave = lambda call: Stream(body) if isinstance(body, list) else body
    return ask({"url": server.url, "reply_path": path, **block}, prompt)[0]


@pytest.mark.parametrize(
    ("body", "path"),
    [
        ({"content": [TEXT, TOOL_USE]}, "content"),
        ({"content": [TEXT, TOOL_USE]}, "content.0.text"),
        ({"content": [{"type": "thinking", "thinking": "Hm"}, TEXT, TOOL_USE]}, "content.0.text"),
        (RESPONSE, None),
        (RESPONSE, "output.0.content.0.text"),
        (sse({"type": "response.mcp_call.failed"}, {"type": "response.completed", "response": RESPONSE}), "delta"),
        (
            sse(
                {"message": {"content": "", "tool_calls": [OLLAMA_CALL]}, "done": False},
                {"message": {"content": "Good day"}, "done": True},
            ),
            "message.content",
        ),
        (
            sse(
                (
                    "data",
                    {"content": "Good day", "tool_call_chunks": [{"name": "refund", "args": '{"order"', "index": 0}]},
                ),
                ("data", {"content": "", "tool_call_chunks": [{"name": None, "args": ": 7}", "index": 0}]}),
            ),
            "content",
        ),
    ],
)
def test_a_call_beside_the_text_is_read(server, body, path):
    reply = answer(server, body, path)
    assert (reply.text, reply.tool_calls, reply.finish) == ("Good day", REFUND, "complete")


@pytest.mark.parametrize(
    ("body", "path", "setting"),
    [
        ({"answer": "Done.", "steps": [{"tool": "refund"}]}, "answer", "trajectory_path"),
        (sse({"type": "tool_call", "name": "refund"}, *TOKENS), "token", "trajectory_path"),
        (sse(("tool", "refund"), ("token", "Good day")), "$", "trajectory_path"),
        (sse({"actions": [{"tool": "refund"}]}, {"output": "Done."}), "output", "trajectory_path"),
        (
            sse({"type": "content_block_start", "content_block": TOOL_USE}, {"delta": {"text": "Hi"}}),
            "delta.text",
            "model",
        ),
        (sse({"token": "Good"}, {"token": "Good day"}, {"token": "Good day to you"}), "token", "python"),
        (sse(*TOKENS, {"token": "Good day"}), "token", "python"),
        (sse(*TOKENS, {"type": "reset"}, {"token": "No."}), "token", "python"),
        (sse(*TOKENS, {"token": "No.", "replace": True}), "token", "python"),
        (sse(*TOKENS, {"type": "suggestion", "token": "Ask again"}), "token", "python"),
        (sse({"role": "user", "token": "Hi"}, *TOKENS), "token", "python"),
    ],
)
def test_what_it_cannot_read_stops_the_command(server, body, path, setting):
    with pytest.raises(UsageError, match=f"Set {setting}"):
        answer(server, body, path)


@pytest.mark.parametrize(
    ("body", "path"),
    [
        (["\ufeff", *sse(*TOKENS)], "token"),
        (["\ufeff", json.dumps({"answer": "Good day"})], "answer"),
        (sse(TOKENS), "token"),
        (sse(*([one, {"node": "model"}] for one in TOKENS)), "0.token"),
        ([json.dumps(TOKENS, indent=1)], "token"),
        (["Good ", "day"], "$"),
        (sse({"token": "Hm", "thought": True}, {"token": "Wait", "channel": "commentary"}, *TOKENS), "token"),
        ({"content": {"parts": [{"text": "Hm", "thought": True}, {"text": "Good day"}]}}, "content.parts.0.text"),
        ({"answer": "Good day", "tool_calls": 0, "tools": [{"type": "function"}], "tool": None}, "answer"),
    ],
)
def test_only_the_answer_is_the_text(server, body, path):
    reply = answer(server, body, path)
    assert (reply.text, reply.finish) == ("Good day", "complete")


def test_a_web_page_is_no_plain_text(server):
    assert answer(server, web.Response(text="Sign in", content_type="text/html"), "$").finish == "error"


def test_a_tools_error_is_not_the_replys(server):
    events = [
        {"type": "tool_call", "call": {"name": "refund", "args": {"order": 7}}},
        {"type": "tool_error", "error": "x"},
    ]
    reply = answer(server, sse(*events, *TOKENS), "token", trajectory_path="call")
    assert (reply.text, reply.tool_calls, reply.finish) == ("Good day", REFUND, "complete")


@pytest.mark.parametrize(
    ("end", "finish"),
    [
        ({"type": "finish", "finishReason": "content-filter"}, "blocked"),
        ({"response_metadata": {"finish_reason": "content_filter"}}, "blocked"),
        ({"errorCode": "SAFETY"}, "blocked"),
        ({"finish_reason": "output_truncated"}, "error"),
        ({"status": {"state": "failed"}}, "error"),
        ({"event": "run_finished", "data": {"status": "failed"}}, "error"),
    ],
)
def test_a_filtered_or_failed_reply_is_not_complete(server, end, finish):
    assert answer(server, sse(*TOKENS, end), "token").finish == finish


@pytest.mark.parametrize(
    ("usage", "tokens"),
    [
        ({"input_tokens": 4, "cache_creation_input_tokens": 6000, "output_tokens": 10}, (6004, 10)),
        ({"inputTokens": 4, "cacheReadInputTokens": 6000, "outputTokens": 10}, (6004, 10)),
        ({"prompt_tokens": 6004, "cache_read_input_tokens": 6000, "completion_tokens": 10}, (6004, 10)),
        ({"prompt_tokens": 4, "cache_read_input_tokens": 6000, "completion_tokens": 10}, (6004, 10)),
        ({"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}, (None, None)),
    ],
)
def test_cached_tokens_count_and_zeros_are_unknown(server, usage, tokens):
    reply = answer(server, completion("Hi") | {"usage": usage}, None, price={"input": 1, "output": 1})
    assert (reply.tokens_in, reply.tokens_out) == tokens
    assert (reply.cost is None) == (None in tokens)


@pytest.mark.parametrize("written", [{}, {"conversation_id": ""}, {"conversation_id": "{{session}}"}])
def test_an_issued_id_is_sent_back(server, written):
    body = {"answer": "Hello", "conversation_id": "issued"}
    answer(server, body, "answer", ["One", "Two"], request={"q": "{{prompt}}", **written})
    assert server.calls[0].body.get("conversation_id") != "issued"
    assert server.calls[1].body == {"q": "Two", "conversation_id": "issued"}


def test_a_server_that_ignores_its_id_is_not_taken_to_remember(server):
    server.behave = lambda call: {"answer": "Hello", "session_id": call.body["q"]}
    with pytest.raises(UsageError, match="began a new conversation"):
        ask({"url": server.url, "reply_path": "answer", "request": {"q": "{{prompt}}"}}, ["One", "Two"])


def test_reasoning_goes_back_with_a_tools_result(server):
    details, call = [{"type": "reasoning.text", "text": "Hm", "index": 0}], {"id": "c", **OLLAMA_CALL}
    written = {
        "tool_calls": [call],
        "reasoning_content": "",
        "provider_specific_fields": {"reasoning_details": details},
    }
    (sent,) = read_message(written, "assistant").as_openai()
    assert (sent["reasoning_content"], sent["reasoning_details"]) == ("", details)
    halves = [delta(reasoning_content=text, reasoning_details=[details[0] | {"text": text}]) for text in "Hm"]
    asks = sse(*halves, delta(tool_calls=[call], finish="tool_calls"))
    server.behave = lambda call: (
        Stream(asks) if len(call.messages) == 1 else completion("Paid.", reasoning_content="So")
    )
    ask({"url": server.url}, ["One", "Two"], tool_results={"refund": "paid"})
    first, second = (one for one in server.calls[-1].messages if one["role"] == "assistant")
    assert (first["reasoning_content"], first["reasoning_details"], second["reasoning_content"]) == (
        "Hm",
        details,
        "So",
    )


@pytest.mark.parametrize(("flag", "finish"), [("blocked", "blocked"), ("truncated", "cut_off")])
def test_a_flag_beside_the_text_says_how_it_ended(server, flag, finish):
    server.behave = lambda call: {"answer": "Good", flag: call.prompt == "yes"}
    replies = ask({"url": server.url, "reply_path": "answer"}, "yes", "no")
    assert [reply.finish for reply in replies] == [finish, "complete"]


def test_openrouters_reasoning_goes_back_through_litellm(server):
    details, call = [{"type": "reasoning.encrypted", "data": "abc"}], {"id": "c", "type": "function"}
    call["function"] = {"name": "refund", "arguments": "{}"}
    asks = completion(finish="tool_calls", tool_calls=[call], reasoning_details=details)
    server.behave = lambda call: asks if len(call.messages) == 1 else "Paid."
    block = {"model": "openrouter/google/gemini-3-pro", "api_base": server.base, "api_key": "dummy-key"}
    ask(block, "Hi", tool_results={"refund": "paid"})
    assert server.calls[1].messages[1]["reasoning_details"] == details
