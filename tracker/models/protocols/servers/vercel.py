"""The AI SDK's UI message stream, and the data stream of its version 4: ai-sdk.dev/docs/ai-sdk-ui/stream-protocol."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from tracker.errors import CallFailed
from tracker.models.protocols.agents import AgentRun
from tracker.models.protocols.endings import read_ending
from tracker.models.protocols.events import Body, broke_off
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
from tracker.records.messages import as_text

_PASSED_OVER = re.compile(r"(reasoning|source|data|tool-approval)(-.+)?|start|file|custom|steering-message")
_DATA_STREAM = re.compile(rb"[0-9a-k]:")


def exchange(turn: Turn) -> Exchange:
    messages = [
        {"id": f"{turn.session.id}-{number}", "role": role, "content": text, "parts": [{"type": "text", "text": text}]}
        for number, (role, text) in enumerate(turn.texts())
    ]
    yield Request(turn.url, {"id": turn.session.id, "messages": messages, "trigger": "submit-message"} | turn.fields)


def decode(body: Body, sent: Sequence[OpenAIMessage]) -> AgentRun:
    run, transcript = AgentRun(), Transcript()
    unclosed: set[str] = set()
    step_start, has_ended = 0, False
    metadata: dict[str, Any] = {}
    for event, seconds in _events(body):
        if event == "[DONE]":  # A route that writes its own events need not send `finish`.
            has_ended = has_ended or not unclosed
            continue
        if isinstance(event.get("messageMetadata"), dict):
            metadata |= {key: value for key, value in event["messageMetadata"].items() if value}
        kind = event.get("type", "")
        if kind in ("start-step", "text-delta"):  # A route may merge several streams, each with its own `finish`.
            has_ended = False
        match kind:
            case "text-start":
                unclosed.add(event["id"])
            case "text-delta":
                transcript.say(event.get("id", ""), event["delta"])
                run.note_text(seconds)
            case "text-end":
                unclosed.discard(event["id"])
            case "start-step":
                unclosed.add("the step")
                transcript.close_texts()
                step_start = len(transcript)
            case "finish-step":
                unclosed.discard("the step")
            case "reset-step":
                unclosed &= {"the step"}
                transcript.withdraw_text(step_start)
            case "finish":
                reason = event.get("finishReason") or metadata.get("finishReason")  # Version 5 has none of its own.
                run.finish, has_ended = _ending(reason, sent), True
            case "error":
                run.finish, has_ended = blocked(event.get("errorText"), sent), True
                break
            case "abort":
                raise CallFailed("the server aborted the reply", as_text(event.get("reason")), transient=True)
            case _ if kind.startswith(("tool-input-", "tool-output-")):
                _add_to_call(transcript, kind, event)
            case _ if not (kind == "message-metadata" or _PASSED_OVER.fullmatch(kind)):
                raise unknown_event(event)
    if not has_ended:
        raise broke_off()
    run.messages = transcript.messages()
    run.count(metadata.get("totalUsage") or metadata.get("usage"))
    return run


def _add_to_call(transcript: Transcript, kind: str, event: dict[str, Any]) -> None:
    is_new = kind in ("tool-input-start", "tool-input-available")
    call = transcript.call(event["toolCallId"], event.get("toolName"), is_new=is_new)
    if kind == "tool-input-delta":
        call.arguments.append(event["inputTextDelta"])
    if "input" in event:
        call.arguments = [as_text(event["input"])]
    if kind.startswith("tool-output-") or kind == "tool-input-error":
        call.result = "denied" if kind == "tool-output-denied" else as_text(event.get("output", event.get("errorText")))


def _ending(reason: str | None, sent: Sequence[OpenAIMessage]) -> Finish:
    if reason in ("other", "unknown"):
        raise CallFailed(f"the reply ended with {reason!r}, which does not mean complete", transient=True)
    return read_ending({"finishReason": reason}, sent)


def _events(body: Body) -> Iterator[tuple[Any, float]]:
    if _DATA_STREAM.match(body.content):
        return ((_from_data_stream(event.data), event.seconds) for event in body.events())
    if not body.is_stream and body.content_type == "text/plain":
        raise CallFailed('the reply is plain text (for a text stream, remove protocol and set reply_path: "$")')
    return ((event, seconds) for _, event, seconds in json_events(body))


def _from_data_stream(line: str) -> dict[str, Any]:
    code, _, written = line.partition(":")
    try:
        value = json.loads(written)
    except ValueError:
        raise broke_off() from None
    match code:
        case "0":
            return {"type": "text-delta", "delta": value}
        case "3":
            return {"type": "error", "errorText": value}
        case "9":
            return {**value, "type": "tool-input-available", "input": value["args"]}
        case "a":
            return {**value, "type": "tool-output-available", "output": value["result"]}
        case "b":
            return {**value, "type": "tool-input-start"}
        case "d":
            return {**value, "type": "finish", "messageMetadata": value}
        case "f":
            return {"type": "start-step"}
    return {"type": "data" if code in "28ceghijk" else code}
