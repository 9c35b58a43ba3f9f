"""LangGraph's server: docs.langchain.com/langsmith/streaming."""

from collections.abc import Sequence
from typing import Any

from tracker.models.protocols import langchain
from tracker.models.protocols.agents import AgentRun
from tracker.models.protocols.deltas import Deltas
from tracker.models.protocols.endings import has_reason
from tracker.models.protocols.events import Body, broke_off
from tracker.models.protocols.langchain import message_key
from tracker.models.protocols.servers.base import Exchange, Request, Turn, blocked, json_events, unknown_event
from tracker.records import OpenAIMessage
from tracker.records.messages import role_of

_PASSED_OVER = ("metadata", "messages/metadata", "custom", "debug", "events", "tasks", "checkpoints", "feedback", "end")


def exchange(turn: Turn) -> Exchange:
    """A thread remembers the earlier turns. A run with no thread is sent them all."""
    has_thread = "/threads/" in turn.url
    new = turn.messages[turn.session.seen :] if has_thread else turn.messages
    body: dict[str, Any] = {"assistant_id": turn.model or "agent", "if_not_exists": "create"}
    if turn.url.partition("?")[0].endswith("/stream"):
        body |= {"stream_mode": ["values"], "stream_subgraphs": True}
    given = turn.fields.get("input", {})
    sends_the_case = turn.placeholders & {"prompt", "messages"}
    yield Request(
        turn.url, body | turn.fields | {"input": given if sends_the_case and given else {"messages": new} | given}
    )


def decode(body: Body, sent: Sequence[OpenAIMessage]) -> AgentRun:
    """Each `values` event has the whole state, so only the last counts. The others show calls that it has lost."""
    state: dict[str, Any] | None = None
    seen: dict[object, dict[str, Any]] = {}
    given: set[object] = set()
    pauses = None
    beside: list[dict[str, Any]] = []  # Subgraphs' messages in other fields than `messages`.
    for name, data, _ in json_events(body):
        mode, _, subgraph = name.partition("|")
        if mode == "error" or (isinstance(data, dict) and "__error__" in data):
            return AgentRun(finish=blocked(data, sent))
        if mode in _PASSED_OVER:
            continue
        if isinstance(data, dict) and "__interrupt__" in data:
            pauses = data.pop("__interrupt__")
        if mode in ("values", "whole"):
            messages = _messages_in(data)
            if state is None and not subgraph:
                given = {message_key(one) for one in messages} - {
                    message_key(one) for one in langchain.this_turn(messages, sent)
                }
            if subgraph:
                beside += langchain.messages_beside(data, sent)
            elif data:
                state = data
        elif mode == "updates":
            messages = [one for update in data.values() for one in _messages_in(update)]
        elif mode == "messages":
            messages = [_with_chunk(seen.get(message_key(data[0])), data[0])]
        elif mode in ("messages/partial", "messages/complete"):
            messages = [one | {"is_whole": mode == "messages/complete"} for one in data]
        else:
            raise unknown_event({name: data})
        seen |= {message_key(one): one for one in messages if message_key(one) not in given}
    if state is None:
        state = {"messages": [one for one in seen.values() if role_of(one) != "user"]}
        _raise_if_unfinished(state["messages"])
    kept = {message_key(one) for one in _messages_in(state)}
    lost = [one for key, one in seen.items() if key not in kept and role_of(one) in ("assistant", "tool")]
    run = langchain.read_state(state | {"__interrupt__": pauses}, sent, [*lost, *beside])
    run.state = state
    if pauses is not None and run.output is None and not langchain.has_ended(run):
        run.output = ""
    # The stream marks no end, so only the state shows that the graph stopped early.
    waits = run.messages and run.messages[-1].calls and not run.output
    if body.is_stream and pauses is None and run.finish == "complete" and waits:
        raise broke_off()
    return run


def _messages_in(state: Any) -> list[dict[str, Any]]:
    messages = state.get("messages") or [] if isinstance(state, dict) else []
    return [one for one in (messages if isinstance(messages, list) else [messages]) if role_of(one)]


def _with_chunk(so_far: dict[str, Any] | None, chunk: dict[str, Any]) -> dict[str, Any]:
    """A message of the mode `messages-tuple`, which comes in pieces."""
    if chunk["type"] != "AIMessageChunk":
        return chunk
    so_far = so_far or {"content": [], "pieces": [], "response_metadata": {}}
    content = chunk["content"] if isinstance(chunk["content"], list) else [{"type": "text", "text": chunk["content"]}]
    pieces = [*so_far["pieces"], *(chunk.get("tool_call_chunks") or ())]
    deltas = Deltas()
    for piece in pieces:
        deltas.add_call(piece)
    return {
        "type": "AIMessageChunk",
        "id": chunk["id"],
        "content": [*so_far["content"], *(part for part in content if part.get("type") == "text")],
        "pieces": pieces,
        "tool_calls": [call.as_openai() for call in deltas.calls()],
        "response_metadata": so_far["response_metadata"] | (chunk.get("response_metadata") or {}),
        "usage_metadata": chunk.get("usage_metadata") or so_far.get("usage_metadata"),
        "is_whole": so_far.get("is_whole") or chunk.get("chunk_position") == "last",
    }


def _raise_if_unfinished(messages: Sequence[dict[str, Any]]) -> None:
    if not messages:
        raise broke_off()
    last = messages[-1]
    if not (last.get("is_whole", True) or has_reason(last.get("response_metadata") or {}, ())):
        raise broke_off()
