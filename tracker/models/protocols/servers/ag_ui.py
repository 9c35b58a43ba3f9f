"""The Agent User Interaction Protocol: docs.ag-ui.com/concepts/events."""

import re
import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tracker.errors import CallFailed
from tracker.models.protocols.agents import AgentRun
from tracker.models.protocols.endings import read_provider_reason
from tracker.models.protocols.events import Body, broke_off
from tracker.models.protocols.langchain import this_turn
from tracker.models.protocols.servers.base import (
    Exchange,
    Request,
    Transcript,
    Turn,
    blocked,
    json_events,
    unknown_event,
)
from tracker.records import Finish, OpenAIMessage
from tracker.records.messages import Message, as_text, read_messages

_PASSED_OVER = re.compile(r"(REASONING|THINKING|STATE|ACTIVITY|STEP|SUBAGENT)_\w+|TOOL_CALL_END|RAW|CUSTOM")


def exchange(turn: Turn) -> Exchange:
    messages = [
        {"id": f"{turn.session.id}-{number}", "role": role, "content": text}
        for number, (role, text) in enumerate(turn.texts())
    ]
    body: dict[str, Any] = {"threadId": turn.session.id, "runId": str(uuid.uuid4()), "messages": messages}
    body |= {"state": {}, "tools": [], "context": [], "forwardedProps": {}} | turn.fields
    body["tools"] = [tool.get("function", tool) for tool in body["tools"]]
    yield Request(turn.url, body, {"Accept": "text/event-stream"})


def decode(body: Body, sent: Sequence[OpenAIMessage]) -> AgentRun:
    run, transcript = AgentRun(), Transcript()
    earlier: list[Message] = []
    not_the_reply: set[str] = set()
    unclosed: dict[str, str] = {}  # The text so far of each message that has begun and not ended.
    usages: list[dict[str, Any]] = []
    text_id, call_id, end = "", "", None  # A chunk may leave out the id of the one before it.
    for _, event, seconds in json_events(body):
        match kind := "RAW" if isinstance(event, str) else event.get("type", ""):
            case "TEXT_MESSAGE_START" | "TEXT_MESSAGE_CONTENT" | "TEXT_MESSAGE_CHUNK":
                text_id = event.get("messageId") or text_id
                if event.get("role") not in (None, "assistant") or event.get("subagentRunId"):
                    not_the_reply.add(text_id)
                if kind == "TEXT_MESSAGE_START" and text_id not in not_the_reply:
                    unclosed[text_id] = ""
                if event.get("delta") and text_id not in not_the_reply:
                    transcript.say(text_id, event["delta"])
                    run.note_text(seconds)
                    if text_id in unclosed:
                        unclosed[text_id] += event["delta"]
            case "TEXT_MESSAGE_END":
                unclosed.pop(event.get("messageId") or text_id, None)
            case "TOOL_CALL_START" | "TOOL_CALL_ARGS" | "TOOL_CALL_CHUNK":
                call_id = event.get("toolCallId") or call_id
                call = transcript.call(call_id, event.get("toolCallName"), is_new=kind == "TOOL_CALL_START")
                call.arguments.append(event.get("delta") or "")
                transcript.close_texts()
            case "TOOL_CALL_RESULT":
                transcript.call(event["toolCallId"]).result = as_text(event["content"])
            case "MESSAGES_SNAPSHOT":
                written = [one | {"content": ""} if one.get("id") in unclosed else one for one in event["messages"]]
                if snapshot := _read_snapshot(written, sent):
                    earlier = _replaced_by(snapshot, [*earlier, *transcript.messages()])
                    transcript = _with_waiting_calls(earlier)
                    for message_id, text in unclosed.items():
                        transcript.say(message_id, text)
            case "RUN_STARTED":
                end = None
            case "RUN_FINISHED":
                if any(unclosed.values()):
                    raise broke_off()
                run.finish, end = _ending(event, sent), event
                usage = event.get("usage") or []
                usages += usage if isinstance(usage, list) else [usage]
            case "RUN_ERROR":
                run.finish, end = blocked({"code": event.get("code"), "message": event.get("message")}, sent), event
                break
            case _ if not _PASSED_OVER.fullmatch(kind):
                raise unknown_event(event)
    if end is None:
        raise broke_off()
    run.messages = [*earlier, *transcript.messages()]
    if not any(message.text for message in run.messages):
        run.output = as_text(end.get("result")) or None
    for usage in usages:
        run.count(usage, usage.get("model"))
    return run


def _ending(event: dict[str, Any], sent: Sequence[OpenAIMessage]) -> Finish:
    """Some servers add the model's `finishReason`."""
    outcome = event.get("outcome") or "success"
    if (outcome.get("type") if isinstance(outcome, dict) else outcome) not in ("success", "interrupt"):
        raise CallFailed("the run did not succeed", as_text(outcome), transient=True)
    return read_provider_reason(event.get("finishReason"), sent)


def _read_snapshot(messages: list[Any], sent: Sequence[OpenAIMessage]) -> list[Message]:
    return read_messages(
        [
            {"content": ""} | one
            for one in this_turn(messages, sent)
            if one["role"] not in ("reasoning", "activity")
            and not (one.get("subagentRunId") and not one.get("toolCalls"))
        ]
    )


def _replaced_by(snapshot: list[Message], streamed: list[Message]) -> list[Message]:
    """A snapshot replaces the text so far. A call that it leaves out was still made."""
    known = {call.id for message in snapshot for call in message.calls}
    left_out = [one for one in streamed if any(call.id not in known for call in one.calls)]
    return [*(replace(one, parts=(*one.calls, *one.results)) for one in left_out), *snapshot]


def _with_waiting_calls(messages: list[Message]) -> Transcript:
    """Moves the calls that end the messages to a new transcript, where their results can still arrive."""
    transcript = Transcript()
    if messages[-1].calls and not messages[-1].results:
        last = messages.pop()
        transcript.say("", last.text)
        for call in last.calls:
            transcript.call(call.id, call.name).arguments = [call.arguments]
    return transcript
