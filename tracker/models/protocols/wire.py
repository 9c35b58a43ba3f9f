"""Turns what a model sent into a `Reply`, for every transport."""

import re
from collections.abc import AsyncIterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from secrets import token_hex
from typing import Any

from tracker.config import ModelConfig
from tracker.errors import CallFailed, UsageError
from tracker.models.base import Reply
from tracker.models.protocols import langchain, own_shapes
from tracker.models.protocols.agents import AgentRun, read_described_run
from tracker.models.protocols.endings import read_ending
from tracker.models.protocols.failures import quoted, raise_unless_blocked, reading
from tracker.models.protocols.sessions import issued_in
from tracker.models.protocols.trajectories import (
    calls_in,
    ending_with,
    is_trajectory,
    last_reply,
    new_steps,
    read_steps,
)
from tracker.models.protocols.usage import tokens_of
from tracker.records import Finish, OpenAIMessage, ToolCall
from tracker.records.messages import (
    Message,
    Part,
    Reasoning,
    Text,
    as_text,
    is_parts,
    read_content,
    read_message,
    read_output,
    role_of,
)
from tracker.workers.frameworks import AGENT_RUN, TOOLS_RUN
from tracker.workers.functions import MAX_REPLY_BYTES, TOO_LARGE

NO_LAST_WORD = "its messages end with no reply (if that is in another field, set reply_path)"
_USE_WHOLE_STATE = "Return the result of graph.invoke, or set reply_path to the answer and trajectory_path to them"
_PASSAGE_KEYS = ("page_content", "text", "content")
_MESSAGE_KEYS = {"choices", "object", "content", "tool_calls", "refusal"}


async def read_body(chunks: AsyncIterable[bytes]) -> bytes:
    """Join a body's decompressed chunks, and stop at the limit."""
    body = bytearray()
    async for chunk in chunks:
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            raise CallFailed(TOO_LARGE)
    return bytes(body)


def read_failure(status: int, body: Any, headers: Mapping[str, str], sent: Sequence[OpenAIMessage]) -> Reply:
    """An HTTP error is a provider's block, which is a result, or else a failure, which is raised."""
    raise_unless_blocked(status, body, sent, headers)
    return Reply(finish="blocked")


def read_reply(body: Any, config: ModelConfig, sent: Sequence[OpenAIMessage]) -> Reply:
    """All that an endpoint or a function returned: the reply, what it retrieved, and what it did."""
    is_function = config.kind == "python"
    if is_function and isinstance(body, dict) and AGENT_RUN in body:
        return agent_reply(read_described_run(body[AGENT_RUN], sent), body[AGENT_RUN].get("output"), config)
    tools_run = body.pop(TOOLS_RUN, []) if is_function and isinstance(body, dict) else []
    if is_function and not _has_own_shape(body, config) and (run := langchain.read_result(body, sent)):
        if config.reply_path is None and not langchain.has_ended(run):
            raise CallFailed(NO_LAST_WORD, quoted(body))
        run.messages[:0] = langchain.calls_left_out(run, tools_run)
        if langchain.is_state(body) and not any(message.calls for message in run.messages):
            _raise_for_call_in_state(body, config)
        return agent_reply(run, body, config)
    if is_function and config.reply_path is None and (field := langchain.answer_field(body, sent)):
        config = config.model_copy(update={"reply_path": field})
    trajectory, _, is_found = follow(path_steps(config.trajectory_path or "trajectory"), body)
    if is_function and isinstance(body, list) and body and all(isinstance(m, dict) and "role" in m for m in body):
        trajectory, is_found = body, True
    if config.trajectory_path and trajectory and own_shapes.is_one_call(trajectory):
        trajectory = [trajectory]
    has_trajectory = is_found if config.trajectory_path else is_trajectory(trajectory)
    # Any other field may be the reply, or make all of it structured output.
    others = set(body) - {"trajectory", "context"} if isinstance(body, dict) else set()
    has_only_steps = not (others & {"choices", "content", "object"} if config.trajectory_path else others)
    if config.reply_path is not None:
        reply = read_at_path(config.reply_path, body, sent)
        reply = replace(reply, issued=issued_in(follow(path_steps(config.reply_path), body)[1]) or None)
    elif has_trajectory and has_only_steps:
        reply = with_trajectory(Reply(finish=read_ending(body, sent)), trajectory or [], sent)
        if not reply.steps or reply.steps[-1].kind != "reply":
            raise CallFailed(
                "its trajectory ends with no reply (if that is in another field, set reply_path)", quoted(body)
            )
        reply = replace(reply, text=last_reply(reply.steps))
    elif is_function and config.context_path and others and not others & _MESSAGE_KEYS:
        raise CallFailed("its dict has no content; set reply_path to the field that holds the answer", quoted(body))
    elif is_function and not others & _MESSAGE_KEYS and not has_trajectory and langchain.holds_a_message(body):
        raise own_shapes.cannot_read("LangChain's messages outside a state's `messages`", "", _USE_WHOLE_STATE)
    else:
        reply = read_result(body, sent) if is_function else read_completion(body, read_ending(body, sent))
    if config.trajectory_path and not is_found and reply.finish == "complete":
        raise CallFailed(f"the reply has nothing at trajectory_path {config.trajectory_path}; for no steps, send []")
    reply = with_trajectory(reply, trajectory or [], sent) if has_trajectory else reply
    if not (has_trajectory or reply.tool_calls) and reply.finish == "complete":
        _raise_for_unread_call(body, config)
    if isinstance(body, dict) and [] in (trajectory, body.get("tool_calls")):
        reply = replace(reply, lists_calls=True)
    if config.context_path or is_function:
        context, _, has_context = follow(path_steps(config.context_path or "context"), body)
        if has_context:  # An empty list or a null says that nothing was retrieved.
            return replace(reply, context=passages(context))
    return reply


def _raise_for_unread_call(body: Any, config: ModelConfig) -> None:
    """A call that was left out would pass `not_tool_call`. What is in the answer itself is structured output."""
    if not isinstance(body, dict | list) or (config.reply_path is None and "content" not in body):
        return
    paths = (config.reply_path or "content", config.context_path or "context")
    if own_shapes.holds_a_call(body, [follow(path_steps(path), body)[0] for path in paths]):
        raise own_shapes.cannot_read("a tool call", quoted(body), own_shapes.USE_TRAJECTORY_PATH)


def _raise_for_call_in_state(state: dict[str, Any], config: ModelConfig) -> None:
    """A graph that runs its tools itself may list the calls in a field of its own."""
    read = {"messages", "structured_response", "__interrupt__", "context", *path_steps(config.reply_path or "")[:1]}
    rest = {name: value for name, value in state.items() if name not in read and not langchain.holds_a_message(value)}
    if own_shapes.holds_a_call(rest):
        raise own_shapes.cannot_read("a tool call", "", f"{own_shapes.USE_TRAJECTORY_PATH}, and reply_path")


def agent_reply(run: AgentRun, result: Any, config: ModelConfig) -> Reply:
    """`result` is a graph's state or an agent's output, in which `reply_path` and `context_path` are followed."""
    if config.reply_path is not None and run.finish == "complete":
        answer, _, is_found = follow(path_steps(config.reply_path), result)
        if is_found:
            run.output = as_text(answer) if isinstance(answer, bool) else read_result(answer, []).text
        elif not run.reply().message:  # An agent that waits for approval has no answer yet.
            raise CallFailed(f"the reply has nothing at reply_path {config.reply_path}", quoted(result))
    context, _, has_context = follow(path_steps(config.context_path or "context"), result)
    if has_context:
        run.context = passages(context)
    return run.reply()


def _has_own_shape(body: Any, config: ModelConfig) -> bool:
    """Whether a function says itself where its steps or its text are."""
    if config.trajectory_path not in (None, "messages"):
        return True
    return isinstance(body, dict) and ("trajectory" in body or ("content" in body and "messages" in body))


def with_trajectory(reply: Reply, trajectory: Any, sent: Sequence[OpenAIMessage]) -> Reply:
    """With the steps that an agent took by itself. It has run their tools, so no call waits for a result."""
    with reading("its trajectory", trajectory):
        steps = new_steps(read_steps(trajectory), [str(one["content"]) for one in sent if one["role"] == "user"])
    if not steps:
        return reply
    steps = ending_with(steps, reply.text, reply.tool_calls)
    return replace(reply, steps=steps, tool_calls=calls_in(steps), message=None)


def read_completion(body: Any, finish: Finish) -> Reply:
    """A reply of OpenAI's Chat Completions or Responses API, given how it ended."""
    try:
        written = {"content": body["output"]} if body.get("object") == "response" else body["choices"][0].get("message")
    except (LookupError, TypeError, AttributeError):
        if finish == "complete":
            mend = own_shapes.advice(quoted(body)) or "for another shape, set reply_path"
            raise CallFailed(f"the reply has no choices[0].message ({mend})", quoted(body), transient=True) from None
        written = {}
    return reply_of(_read_message(written or {}), body, finish)


def reply_of(message: Message, about: dict[str, Any], finish: Finish) -> Reply:
    """`about` holds the model and its usage. Reasoning and attachments are not graded, and so are not kept."""
    tokens_in, tokens_out = tokens_of(about)
    waiting = [replace(call, id=call.id or f"call_{token_hex(12)}") for call in message.calls if not call.is_run]
    if finish == "complete" and message.calls and not (waiting or message.text):
        finish = "empty"
    return Reply(
        text=message.text,
        finish="refusal" if message.is_refusal else finish,
        tool_calls=tuple(ToolCall(call.name, call.arguments) for call in message.calls),
        message=replace(message, parts=(Text(message.text), *waiting)).as_openai()[0] if waiting else None,
        reasoning=message.echoed or None,
        served_model=_of_type(about.get("model"), str),
        served_fingerprint=_of_type(about.get("system_fingerprint"), str),
        tokens_in=tokens_in,
        tokens_out=tokens_out,
    )


def read_at_path(path: str, body: Any, sent: Sequence[OpenAIMessage]) -> Reply:
    """The reply at `data.replies.0.text` or `$.data.replies[0].text`, unless the fields around it say otherwise."""
    node, envelopes, is_found = follow_to_parts(path_steps(path), body)
    finish, reply = read_ending(body, sent, envelopes), read_result(node, sent)
    if reply.text and finish == "complete" and own_shapes.is_no_answer(envelopes):
        raise own_shapes.cannot_read("other text than the answer at its path", quoted(body), "Mend reply_path")
    around = {key: value for one in envelopes if isinstance(one, dict) for key, value in one.items() if value}
    if isinstance(around.get("tool_calls"), list):  # A team's own field of that name may hold a count.
        beside = reply_of(_read_message(around | {"content": reply.text, "refusal": None}), {}, "complete")
        reply = replace(reply, tool_calls=beside.tool_calls, message=beside.message if "role" in around else None)
    if not reply.text:
        output = around.get("output") if around.get("object") == "response" else None
        if (said := _read_message({"content": output, "refusal": around.get("refusal")})).is_refusal:
            reply = Reply(text=said.text, finish="refusal")
    if reply.finish == "complete":
        reply = replace(reply, finish=finish)
    if not is_found and reply.finish == "complete":
        raise CallFailed(f"the reply has nothing at reply_path {path}", quoted(body))
    if reply.tokens_out is None and isinstance(body, dict):
        tokens_in, tokens_out = tokens_of(body)
        return replace(reply, tokens_in=tokens_in, tokens_out=tokens_out)
    return reply


def passages(found: Any) -> tuple[str, ...]:
    """Text, or a list of texts or of documents."""

    def text(one: Any) -> str:
        texts = (one[key] for key in _PASSAGE_KEYS if isinstance(one, dict) and isinstance(one.get(key), str))
        return next(texts, None) or as_text(one)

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


def follow_to_parts(path: Sequence[str], body: Any) -> tuple[Any, list[Any], bool]:
    """As `follow`, but a path into a message's parts gives them all: one may be reasoning, and another a call."""
    node, envelopes, is_found = follow(path, body)
    for depth, parts in enumerate(envelopes[1:], 1):
        if path[depth - 1] in ("content", "parts", "output") and parts and is_parts(parts):
            with suppress(UsageError):  # It is a list of the team's own.
                texts = _texts_in(read_content(parts))
                if not is_found or as_text(node) in "".join(texts):
                    return {"content": parts}, envelopes[:depth], True
    return node, envelopes, is_found


def _texts_in(parts: Sequence[Part]) -> list[str]:
    return [part.text for part in parts if isinstance(part, Text | Reasoning)]


def read_result(value: Any, sent: Sequence[OpenAIMessage]) -> Reply:
    """What a function returned, or a reply path led to. Structured output is an answer; a reported error is not."""
    if isinstance(value, bool):
        raise CallFailed("it gave no reply", as_text(value), transient=True)
    if isinstance(value, list):
        with reading("the reply", value):
            return replace(reply_of(read_output(value), {}, "complete"), message=None)
    if not isinstance(value, dict):
        return Reply(text=as_text(value))
    finish = read_ending(value, sent)
    if "choices" in value or value.get("object") == "response":
        return read_completion(value, finish)
    if value.keys() & {"content", "tool_calls", "refusal"} or ("parts" in value and role_of(value) == "assistant"):
        return reply_of(_read_message(value), value, finish)
    return Reply(text=quoted(value) if value and finish != "blocked" else "", finish=finish)


def _read_message(written: Any) -> Message:
    with reading("the reply", written):
        return read_message(written, "assistant")


def _of_type(value: Any, kind: type) -> Any:
    return value if isinstance(value, kind) else None
