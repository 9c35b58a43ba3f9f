"""Turns what a model sent into a `Reply`, for every transport."""

import json
import re
import uuid
from collections.abc import AsyncIterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tracker.config import ModelConfig
from tracker.errors import CallFailed
from tracker.models.base import Message, Reply
from tracker.models.protocols.endings import read_ending
from tracker.models.protocols.failures import raise_unless_blocked
from tracker.models.protocols.trajectories import (
    calls_in,
    ending_with,
    is_trajectory,
    last_reply,
    new_steps,
    read_steps,
)
from tracker.records import Finish, ToolCall
from tracker.workers.functions import MAX_REPLY_BYTES, TOO_LARGE

_PASSAGE_KEYS = ("page_content", "text", "content")
_MESSAGE_KEYS = {"choices", "object", "content", "tool_calls", "refusal"}
_SENT_BACK = ("thinking_blocks", "reasoning_content", "reasoning_details")
"""Models that reason refuse a tool's result without these."""


async def read_body(chunks: AsyncIterable[bytes]) -> bytes:
    """Join a body's decompressed chunks, and stop at the limit."""
    body = bytearray()
    async for chunk in chunks:
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            raise CallFailed(TOO_LARGE)
    return bytes(body)


def read_failure(status: int, body: Any, headers: Mapping[str, str], sent: Sequence[Message]) -> Reply:
    """An HTTP error is a provider's block, which is a result, or else a failure, which is raised."""
    raise_unless_blocked(status, body, sent, headers)
    return Reply(finish="blocked")


def read_reply(body: Any, config: ModelConfig, sent: Sequence[Message]) -> Reply:
    """All that an endpoint or a function returned: the reply, what it retrieved, and what it did."""
    is_function = config.kind == "python"
    trajectory, _, is_found = follow(path_steps(config.trajectory_path or "trajectory"), body)
    if is_function and isinstance(body, list) and body and all(isinstance(m, dict) and "role" in m for m in body):
        trajectory, is_found = body, True
    has_trajectory = is_found if config.trajectory_path else is_trajectory(trajectory)
    # Any other field may be the reply, or make all of it structured output.
    others = set(body) - {"trajectory", "context"} if isinstance(body, dict) else set()
    has_only_steps = not (others & {"choices", "content", "object"} if config.trajectory_path else others)
    if config.reply_path is not None:
        reply = read_at_path(config.reply_path, body, sent)
    elif has_trajectory and has_only_steps:
        reply = with_trajectory(Reply(finish=read_ending(body, sent)), trajectory or [], sent)
        if not reply.steps or reply.steps[-1].kind != "reply":
            raise CallFailed(
                "its trajectory ends with no reply (if that is in another field, set reply_path)", _quoted(body)
            )
        reply = replace(reply, text=last_reply(reply.steps))
    elif is_function and config.context_path and others and not others & _MESSAGE_KEYS:
        raise CallFailed("its dict has no content; set reply_path to the field that holds the answer", _quoted(body))
    else:
        reply = read_result(body, sent) if is_function else read_completion(body, read_ending(body, sent))
    if config.trajectory_path and not is_found and reply.finish == "complete":
        raise CallFailed(f"the reply has nothing at trajectory_path {config.trajectory_path}; for no steps, send []")
    reply = with_trajectory(reply, trajectory or [], sent) if has_trajectory else reply
    return with_context(reply, config.context_path or "context" * is_function, body)


def with_trajectory(reply: Reply, trajectory: Any, sent: Sequence[Message]) -> Reply:
    """With the steps that an agent took by itself. It has run their tools, so no call waits for a result."""
    try:
        steps = new_steps(read_steps(trajectory), [str(one["content"]) for one in sent if one["role"] == "user"])
    except ValueError as error:
        raise CallFailed(f"its trajectory cannot be read: {error}", _quoted(trajectory)) from None
    if not steps:
        return reply
    steps = ending_with(steps, reply.text, reply.tool_calls)
    return replace(reply, steps=steps, tool_calls=calls_in(steps), message=None)


def read_completion(body: Any, finish: Finish) -> Reply:
    """A reply of OpenAI's Chat Completions or Responses API, given how it ended. Reasoning fields are never read."""
    try:
        reply = _read_message(_message_of(body))
    except (LookupError, TypeError, AttributeError):
        if finish == "complete":
            raise CallFailed(
                "the reply has no choices[0].message (for another shape, set reply_path)", _quoted(body), transient=True
            ) from None
        reply = Reply()
    return replace(
        _with_tokens(reply, body),
        finish="refusal" if reply.finish == "refusal" else finish,
        served_model=_of_type(body.get("model"), str),
        served_fingerprint=_of_type(body.get("system_fingerprint"), str),
    )


def read_at_path(path: str, body: Any, sent: Sequence[Message]) -> Reply:
    """The reply at `data.replies.0.text` or `$.data.replies[0].text`, unless the fields around it say otherwise."""
    node, envelopes, is_found = follow(path_steps(path), body)
    finish = read_ending(body, sent, envelopes)
    reply = read_result(node, sent)
    for beside in (one for one in envelopes if isinstance(one, dict) and one.get("tool_calls")):
        with suppress(LookupError, TypeError, AttributeError):  # A team's own field may hold anything, such as a count.
            said = _read_message(beside)
            reply = replace(reply, tool_calls=said.tool_calls, message=said.message if "role" in beside else None)
    if not reply.text and (refusal := _refusal_in([*envelopes, *_parts(_of_type(body, dict) or {})])):
        reply = Reply(text=refusal, finish="refusal")
    if reply.finish == "complete":
        reply = replace(reply, finish=finish)
    if not is_found and reply.finish == "complete":
        raise CallFailed(f"the reply has nothing at reply_path {path}", _quoted(body))
    return _with_tokens(reply, body) if reply.tokens_out is None and isinstance(body, dict) else reply


def with_context(reply: Reply, path: str | None, body: Any) -> Reply:
    """With the passages at `path`. An empty list or a null there says that nothing was retrieved."""
    found, _, is_found = follow(path_steps(path), body) if path else (None, [], False)
    return replace(reply, context=passages(found)) if is_found else reply


def passages(found: Any) -> tuple[str, ...]:
    """Text, or a list of texts or of documents."""

    def text(one: Any) -> str:
        texts = (one[key] for key in _PASSAGE_KEYS if isinstance(one, dict) and isinstance(one.get(key), str))
        return next(texts, None) or read_content(one)

    return tuple(filter(None, map(text, found if isinstance(found, list) else [found])))


def path_steps(path: str) -> list[str]:
    return re.findall(r"[^.\[\]]+", path.removeprefix("$"))


def follow(path: Sequence[str], body: Any) -> tuple[Any, list[Any], bool]:
    """The value at a path, the objects on the way to it, and whether it is there."""
    node, envelopes = body, []
    try:
        for step in path:
            envelopes.append(node)
            node = node[int(step)] if isinstance(node, list) else node[step]
    except (LookupError, ValueError, TypeError):
        return None, envelopes, False
    return node, envelopes, True


def read_result(value: Any, sent: Sequence[Message]) -> Reply:
    """What a function returned, or a reply path led to. Structured output is an answer; a reported error is not."""
    if isinstance(value, bool):
        raise CallFailed("it gave no reply", read_content(value), transient=True)
    if not isinstance(value, dict):
        return Reply(text=read_content(value))
    finish = read_ending(value, sent)
    if "choices" in value or value.get("object") == "response":
        return read_completion(value, finish)
    if value.keys() & {"content", "tool_calls", "refusal"}:
        return read_completion(value | {"choices": [{"message": value}]}, finish)
    return Reply(text=read_content(value) if value and finish != "blocked" else "", finish=finish)


def read_content(content: Any) -> str:
    """Text, a list of typed parts, or any other JSON value."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content):
        return "".join(str(part.get("text", "")) for part in content if part["type"] in ("text", "output_text"))
    return json.dumps(content, ensure_ascii=False)


def read_tool_calls(calls: Any) -> tuple[ToolCall, ...]:
    functions = [call.get("function") or call for call in calls or ()]
    return tuple(ToolCall(str(call["name"]), read_content(call.get("arguments", {}))) for call in functions)


def _message_of(body: Any) -> Any:
    if body.get("object") == "response":
        calls = [item for item in body["output"] if item.get("type") == "function_call"]
        return {"content": _parts(body), "tool_calls": calls}
    return body["choices"][0].get("message") or {}


def _read_message(message: Any) -> Reply:
    content = message.get("content")
    refusal = _refusal_in([message, message.get("provider_specific_fields"), *(_of_type(content, list) or ())])
    text, calls = refusal or read_content(content), read_tool_calls(message.get("tool_calls"))
    return Reply(
        text=text,
        finish="refusal" if refusal else "complete",
        tool_calls=calls,
        message=_to_send_back(message, text, calls) if calls else None,
    )


def _to_send_back(message: dict[str, Any], text: str, calls: Sequence[ToolCall]) -> Message:
    """Gemini's calls carry a signature, which must come back too."""
    written = [
        {
            **{key: given[key] for key in ("extra_content", "provider_specific_fields") if given.get(key)},
            "id": given.get("call_id") or given.get("id") or f"call_{uuid.uuid4().hex[:24]}",
            "type": "function",
            "function": {"name": call.name, "arguments": call.arguments or "{}"},
        }
        for call, given in zip(calls, message["tool_calls"], strict=True)
    ]
    reasoning = {key: message[key] for key in _SENT_BACK if message.get(key)}
    return {"role": "assistant", "content": text or None, "tool_calls": written, **reasoning}


def _parts(body: dict[str, Any]) -> list[Any]:
    """The content of the messages in a reply of the Responses API."""
    items = [item for item in _of_type(body.get("output"), list) or () if isinstance(item, dict)]
    return [part for item in items if item.get("type") == "message" for part in item.get("content") or ()]


def _refusal_in(objects: Sequence[Any]) -> str:
    return read_content(next((one["refusal"] for one in objects if isinstance(one, dict) and one.get("refusal")), ""))


def _with_tokens(reply: Reply, body: dict[str, Any]) -> Reply:
    usage = _of_type(body.get("usage") or body.get("usageMetadata"), dict) or {}
    usage = (_of_type(usage.get("completion_tokens_details"), dict) or {}) | usage

    def count(*names: str) -> int | None:
        return next((usage[name] for name in names if isinstance(usage.get(name), int)), None)

    tokens_in = count("prompt_tokens", "input_tokens", "promptTokenCount", "inputTokens")
    tokens_out = count("completion_tokens", "output_tokens", "candidatesTokenCount", "outputTokens")
    reasoning = count("reasoning_tokens") or 0
    # Gemini, xAI and some gateways bill reasoning outside the completion's count; it may show only in the total.
    if (thoughts := count("thoughtsTokenCount")) or reasoning > (tokens_out or 0):
        tokens_out = (tokens_out or 0) + (thoughts or reasoning)
    elif tokens_in is not None and tokens_out is not None:
        cached = (count("cache_read_input_tokens") or 0) + (count("cache_creation_input_tokens") or 0)
        tokens_out = max(tokens_out, (count("total_tokens") or 0) - tokens_in - cached)
    return replace(reply, tokens_in=tokens_in, tokens_out=tokens_out)


def _quoted(body: Any) -> str:
    """For an error. It is JSON, since a secret is not found again as Python's `repr` spells it."""
    return json.dumps(body, ensure_ascii=False)


def _of_type(value: Any, kind: type) -> Any:
    return value if isinstance(value, kind) else None
