"""Replies that arrive as server-sent events or JSON Lines."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from streaming import Stream, delta, sse

from tracker.config import ModelConfig, ModelSpec
from tracker.errors import CallFailed
from tracker.models import open_model
from tracker.models.protocols.streams import StreamReader
from tracker.records import ToolCall
from tracker.runner.schedule import run_sync

SENT = [{"role": "user", "content": "Hi"}]
OPENAI = [delta("", role="assistant"), delta("Good "), delta("day"), delta(finish="stop")]
TOKENS = [{"token": "Good "}, {"token": "day"}]
ANTHROPIC = [
    ("message_start", {"type": "message_start", "message": {"model": "m", "usage": {"input_tokens": 7}}}),
    ("ping", {"type": "ping"}),
    ("content_block_delta", {"type": "content_block_delta", "delta": {"thinking": "Hmm"}}),
    ("content_block_delta", {"type": "content_block_delta", "delta": {"text": "Good day"}}),
    ("content_block_stop", {"type": "content_block_stop"}),
    ("message_delta", {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 2}}),
    ("message_stop", {"type": "message_stop"}),
]
OUTPUT = [{"type": "message", "content": [{"type": "output_text", "text": "Good day"}]}]
RESPONSES = [
    {"type": "response.created", "response": {"object": "response", "status": "in_progress"}},
    {"type": "response.output_text.delta", "delta": "Good day"},
    {"type": "response.completed", "response": {"object": "response", "status": "completed", "output": OUTPUT}},
]
OLLAMA = [{"model": "m", "created_at": "now", "response": text, "done": not text} for text in ("Good ", "day", "")]
GEMINI = [
    {"candidates": [{"content": {"parts": [{"text": "Good "}]}}], "usageMetadata": {"promptTokenCount": 7}},
    {"candidates": [{"content": {"parts": [{"text": "day"}]}, "finishReason": "STOP"}]},
]


def lines(events):
    return [json.dumps(event) + "\n" for event in events]


def reader(path=None, **block):
    return StreamReader(ModelConfig(url="http://127.0.0.1", reply_path=path, **block))


def read(pieces, path=None, content_type="", using=None, **block):
    chunks = [(float(n), piece.encode() if isinstance(piece, str) else piece) for n, piece in enumerate(pieces)]
    return (using or reader(path, **block)).read(chunks, content_type, SENT)


@pytest.mark.parametrize(
    ("pieces", "path", "first"),
    [
        (sse(*OPENAI, "[DONE]"), None, 1),
        (sse(*OPENAI), None, 1),
        (sse(*OPENAI[:-1], "[DONE]"), None, 1),
        (sse(*OPENAI), "choices.0.delta.content", 1),
        (lines(OPENAI), None, 1),
        ([": hello\r\n\r\n", *(piece.replace("\n", "\r\n") for piece in sse(*TOKENS))], "token", 1),
        (sse(("ping", "1"), *TOKENS, ("done", "")), "token", 1),
        (sse({"status": "searching"}, *TOKENS, {"type": "final", "token": "Good day"}), "token", 1),
        (lines([*TOKENS, {"done": True}]), "token", 0),
        (sse("Good", " day", "[DONE]"), "$", 0),
        (sse(("sources", "A"), ("status", "Looking"), ("token", "Good day")), "$", 2),
        (sse({"type": "sources", "token": ["A"]}, ("thinking", {"token": "Hmm"}), *TOKENS), "token", 2),
        (sse({"type": "reasoning-delta", "d": "Hmm"}, {"type": "text-delta", "d": "Good day"}, "[DONE]"), "d", 1),
        (["retry: 5\nid: 1\nx-trace: 7\n", *sse(TOKENS[0]), 'data:{"token": "day"}'], "token", 1),
        (sse(TOKENS[0], TOKENS[1] | {"done": True}), "token", 0),
        (sse(*ANTHROPIC), "delta.text", 3),
        (sse(*RESPONSES), None, 1),
        (lines(OLLAMA), "response", 0),
        (sse(*GEMINI), "candidates.0.content.parts.0.text", 0),
    ],
)
def test_each_shape_gives_its_text_and_when_that_began(pieces, path, first):
    reply = read(pieces, path)
    assert (reply.text, reply.finish, reply.first_token) == ("Good day", "complete", first)


@pytest.mark.parametrize(
    ("pieces", "path", "cause"),
    [
        (sse(*OPENAI[:-1]), None, "broke off"),
        (sse(*OPENAI[:-1]), "choices.0.delta.content", "broke off"),
        (sse(*ANTHROPIC[:5]), "delta.text", "broke off"),
        (sse(*RESPONSES[:2]), None, "broke off"),
        (lines(OLLAMA[:2]), "response", "broke off"),
        (sse(GEMINI[0]), "candidates.0.content.parts.0.text", "broke off"),
        ([*sse(*TOKENS), 'data: {"tok'], "token", "no JSON"),
        ([*sse(*TOKENS), 'event: token\ndata: {"tok'], "token", "no JSON"),
        ([*lines(TOKENS), '{"tok'], "token", "no JSON"),
        (sse(*TOKENS, "[ERROR] upstream failed"), "token", "no JSON"),
        (sse(*OPENAI[:2], {"error": {"message": "overloaded"}}, "[DONE]"), None, "holds an error"),
        (sse(*OPENAI, "[DONE]", {"error": "late"}), None, "holds an error"),
        (sse(*OPENAI[:2], delta(finish="error"), "[DONE]"), None, "'error'"),
        (sse(*TOKENS, ("error", "it broke"), "[DONE]"), "token", "holds an error"),
        ([*sse(*TOKENS), "event: error\n\n"], "token", "holds an error"),
        (sse(*TOKENS, ("error", {"token": "it broke"})), "token", "holds an error"),
        (sse(*TOKENS, {"type": "error", "message": "it broke"}), "token", "holds an error"),
        (sse(*TOKENS, {"event": "error"}), "token", "holds an error"),
        (lines([*TOKENS, {"status": "failed", "done": True}]), "token", "holds an error"),
        ([*sse(*OPENAI[:2]), 'error: {"code": 500}\n\n', *sse("[DONE]")], None, "holds an error"),
        ([*sse(*TOKENS), "event: error\r\n\r\n", *sse("[DONE]")], "token", "holds an error"),
        ([*sse(*TOKENS), '{"error": "it broke"}'], "token", "no event"),
        ([*sse(*TOKENS), "Internal Server Error\n"], "token", "no event"),
        (sse("Good\nday"), "$", "no event"),
        ([*sse("Good"), "data: da"], "$", "broke off"),
        ([*sse(*TOKENS), "event: tok"], "token", "broke off"),
        (sse(*OPENAI[:2], {"status": "error"}, "[DONE]"), None, "holds an error"),
        (sse(*TOKENS, {"status": "timeout"}, "[DONE]"), "token", "holds an error"),
        *(
            (sse(*TOKENS, {"type": kind}, "[DONE]"), "token", "holds an error")
            for kind in ("abort", "RunError", "error_message", "run.cancelled", "timeout")
        ),
        (sse({"type": "RUN_STARTED"}, *TOKENS), "token", "broke off"),
        (sse(delta(finish="tool_calls"), *OPENAI[:2]), None, "broke off"),
        (sse(*TOKENS), None, "set reply_path"),
        (sse(*TOKENS), "text", "reply_path text"),
    ],
)
def test_a_stream_that_breaks_off_or_fails_is_no_short_answer(pieces, path, cause):
    with pytest.raises(CallFailed, match=cause):
        read(pieces, path)


def test_an_end_is_required_once_it_has_been_seen_or_stated():
    learning = reader("token")
    assert read(sse(*TOKENS, {"done": True}), using=learning).text == "Good day"
    stated = reader("token", stream_end="that-is-all")
    for one in (learning, stated):
        with pytest.raises(CallFailed, match="broke off"):
            read(sse(*TOKENS), using=one)
    with pytest.raises(CallFailed, match="broke off"):
        read(sse({"step": "search", "status": "done"}, *TOKENS), using=learning)
    assert read(sse(*TOKENS, ("that-is-all", {})), using=stated).text == "Good day"


def test_endings_usage_and_tool_calls_are_put_together():
    assert read(sse(delta("Go"), delta(finish="length"))).finish == "cut_off"
    assert read(sse(delta("Go"), delta(finish="content_filter"))).finish == "blocked"
    assert read(sse(delta("Go"), {"error": {"code": "content_filter"}})).finish == "blocked"
    assert read(sse(delta(refusal="No"), delta(finish="stop"))).finish == "refusal"
    reply = read(sse(*OPENAI, {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 2}}))
    assert (reply.tokens_in, reply.tokens_out, reply.served_model) == (7, 2, "served-1")
    reply = read(sse(*ANTHROPIC), "delta.text")
    assert (reply.tokens_in, reply.tokens_out) == (7, 2)
    pieces = [
        {"index": 0, "id": "a", "function": {"name": "find", "arguments": '{"n"'}},
        {"index": 1, "id": "b", "function": {"name": "pay", "arguments": "{}"}},
        {"index": 0, "function": {"arguments": ": 1}"}},
        {"index": 0, "id": "c", "function": {"name": "log", "arguments": "{}"}},
    ]
    reply = read(sse(*(delta(tool_calls=[piece]) for piece in pieces), delta(finish="tool_calls")))
    assert reply.tool_calls == (ToolCall("find", '{"n": 1}'), ToolCall("pay", "{}"), ToolCall("log", "{}"))
    assert [call["id"] for call in reply.message["tool_calls"]] == ["a", "b", "c"]


def test_context_and_steps_are_gathered_from_any_event():
    events = [{"sources": ["A"]}, {"tool": {"name": "find"}}, *TOKENS, {"sources": [{"text": "B"}, "A"]}]
    reply = read(sse(*events), "token", context_path="sources", trajectory_path="tool")
    assert (reply.text, reply.context, reply.tool_calls) == ("Good day", ("A", "B"), (ToolCall("find", "{}"),))
    assert read(sse(*TOKENS), "token", context_path="sources").context is None
    events = [{"type": "sources", "token": ["A"]}, *TOKENS, {"trajectory": [{"name": "refund"}]}]
    reply = read(sse(*events), "token", context_path="token")
    assert (reply.text, reply.context, reply.tool_calls) == ("Good day", ("A",), (ToolCall("refund", "{}"),))


def test_an_emoji_may_be_split_between_events():
    assert read(sse({"token": "\ud83d"}, {"token": "\ude00"}), "token").text == "😀"


def test_whole_json_is_no_stream():
    assert read([json.dumps({"a": [{"b": 1}, {"b": 2}]}, indent=1)], "a", "application/json") is None
    assert read(lines(TOKENS[:1]), "token", "application/x-ndjson").text == "Good "


@given(st.lists(st.text(), min_size=2, max_size=5), st.integers(1, 9), st.sampled_from(["data: {}\r\n\r\n", "{}\n"]))
def test_how_the_bytes_are_split_does_not_matter(tokens, size, frame):
    tokens = [f"{number}{token}" for number, token in enumerate(tokens)]  # So that none repeats the text so far.
    body = "".join(frame.format(json.dumps({"token": token}, ensure_ascii=False)) for token in tokens).encode()
    assert read([body[n : n + size] for n in range(0, len(body), size)], "token").text == "".join(tokens)


def test_over_the_wire(server):
    async def ask():
        async with open_model("target", ModelSpec.resolve(ModelConfig(url=server.url, retries=0), Path())) as target:
            return await target.ask(SENT)

    start, rest = sse(*OPENAI[:2]), sse(*OPENAI[2:], "[DONE]")
    server.behave = lambda call: Stream([0.05, *start, 0.05, *rest, 60.0])  # It never closes the stream.
    reply = run_sync(ask())
    assert reply.text == "Good day"
    assert 0.05 <= reply.first_token <= reply.latency - 0.05
    server.behave = lambda call: Stream([*start, None])
    assert run_sync(ask()).finish == "error"


@pytest.mark.parametrize(
    ("after", "end"),
    [(["[DONE]"], "marker"), ([{"type": "bye"}], "event"), ([{"token": ".", "last": True}], "event"), ([], "nothing"),
     ([("ping", "1")], "nothing")],
)  # fmt: skip
def test_a_reply_says_what_came_after_its_text(after, end):
    assert read(sse(*TOKENS, *after), "token").stream_end == end
