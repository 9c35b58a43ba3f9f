"""Agent2Agent over JSON-RPC, in its versions 1.0 and 0.3: a2a-protocol.org/latest/specification."""

import json
import uuid
from collections.abc import Sequence
from typing import Any

from tracker.errors import CallFailed
from tracker.models.protocols import own_shapes
from tracker.models.protocols.agents import AgentRun
from tracker.models.protocols.events import Body, broke_off, parse
from tracker.models.protocols.servers.base import Exchange, Request, Turn, blocked, json_events, unknown_event
from tracker.models.protocols.wire import follow
from tracker.records import OpenAIMessage
from tracker.records.messages import Call, Message, Result, as_text

_OTHER_VERSION = (-32600, -32601, -32009)
"""The errors for an invalid request, an unknown method and an unsupported version."""
_WRAPPERS = ("task", "message", "statusUpdate", "artifactUpdate")


def exchange(turn: Turn) -> Exchange:
    text, ids = turn.prompt(), {"messageId": str(uuid.uuid4()), **turn.session.issued}
    if "/" not in turn.fields.get("method", ""):
        message = ids | {"role": "ROLE_USER", "parts": [{"text": text}]}
        response = yield Request(turn.url, _call("SendMessage", {"message": message}, turn), {"A2A-Version": "1.0"})
        answer = parse(response.body.content.decode(errors="replace"))
        if follow(["error", "code"], answer)[0] not in _OTHER_VERSION:
            return
    message = ids | {"kind": "message", "role": "user", "parts": [{"kind": "text", "text": text}]}
    yield Request(turn.url, _call("message/send", {"message": message, "configuration": {"blocking": True}}, turn))


def _call(method: str, params: dict[str, Any], turn: Turn) -> dict[str, Any]:
    call = {"jsonrpc": "2.0", "id": 1, "method": method} | turn.fields
    return call | {"params": params | turn.fields.get("params", {})}


def decode(body: Body, sent: Sequence[OpenAIMessage]) -> AgentRun:
    run, state, task_id = AgentRun(), "", None
    messages: dict[object, list[Any]] = {}
    artifacts: dict[object, list[Any]] = {}
    last_word: list[Any] = []
    for name, event, seconds in json_events(body):
        if isinstance(event, str):
            continue
        if event.get("error"):
            return AgentRun(finish=blocked(event["error"], sent))
        result = event.get("result", event)
        result = next((result[key] for key in _WRAPPERS if key in result), result)
        if not result.keys() & {"parts", "status", "artifact"}:
            raise unknown_event(event)
        if result.get("contextId"):
            run.issued["contextId"] = result["contextId"]
        for message in result.get("history") or ():
            if _word(message["role"]) == "user":  # What came before it is of an earlier turn.
                messages.clear()
            else:
                messages[message.get("messageId") or len(messages)] = message["parts"]
        for artifact in result.get("artifacts") or filter(None, [result.get("artifact")]):
            key = artifact.get("artifactId") or (0 if "artifact" in result else len(artifacts))
            before = artifacts.get(key, [])
            # Text is replaced unless it is appended. A call that was made stays.
            if not result.get("append"):
                before = [part for part in before if _tool_part(part) and part not in artifact["parts"]]
            artifacts[key] = before + artifact["parts"]
            if name != "whole":
                run.note_text(seconds)
        if "parts" in result or "status" in result:
            message = result if "parts" in result else result["status"].get("message")
            state = _word(result["status"]["state"]) if "status" in result else state or "completed"
            task_id = result.get("taskId") or result.get("id")
            last_word = message["parts"] if message and _word(message.get("role", "agent")) == "agent" else []
            if last_word:
                messages[message.get("messageId") or len(messages)] = last_word
    parts = [part for some in (*messages.values(), *artifacts.values()) for part in some]
    run.messages = [Message("assistant", (part,)) for part in map(_tool_part, parts) if part]
    made, said = "\n\n".join(filter(None, map(_text, artifacts.values()))), _text(last_word)
    run.output = made or said
    _raise_for_unread_call(parts, run.output)
    match state:
        case "input-required":
            run.output = said or made
            run.issued |= {"taskId": task_id} if task_id else {}
        case "rejected":
            run.output, run.finish = said, "refusal"
        case "failed":
            run.finish = blocked({"status": "failed", "message": said}, sent)
        case "canceled" | "auth-required":
            raise CallFailed(f"the task ended as {state}", said)
        case _ if state != "completed":
            raise broke_off() if body.is_stream else CallFailed(f"it answered while the task was still {state}")
    return run


def _raise_for_unread_call(parts: Sequence[dict[str, Any]], reply: str) -> None:
    """Data that is the reply itself is structured output."""
    for data in (part["data"] for part in parts if "data" in part and not _tool_part(part)):
        if own_shapes.holds_a_call(data) and _json_text(data) != reply:
            raise CallFailed(f"a tool call in a data part cannot be read. {own_shapes.USE_PYTHON}", as_text(data))


def _word(name: str) -> str:
    """Version 1.0 writes `input-required` as `TASK_STATE_INPUT_REQUIRED`."""
    return name.removeprefix("TASK_STATE_").removeprefix("ROLE_").lower().replace("_", "-")


def _tool_part(part: dict[str, Any]) -> Call | Result | None:
    """The protocol has no tool calls. ADK, and servers that follow it, send them as data."""
    data = part.get("data")
    if not isinstance(data, dict) or not isinstance(data.get("name"), str):
        return None
    if "response" in data:
        return Result(_json_text(data["response"]), data["name"], as_text(data.get("id")))
    if data.keys() & {"args", "arguments"} or "function_call" in (part.get("metadata") or {}).values():
        return Call(data["name"], _json_text(data.get("args") or data.get("arguments") or {}), as_text(data.get("id")))
    return None


def _text(parts: Sequence[dict[str, Any]]) -> str:
    """The text of the parts, or else their data."""
    shown = [part for part in parts if not (_tool_part(part) or _is_thought(part))]
    text = "".join(part.get("text", "") for part in shown)
    return text or "\n".join(_json_text(part["data"]) for part in shown if "data" in part)


def _is_thought(part: dict[str, Any]) -> bool:
    return any(key.endswith("thought") and value for key, value in (part.get("metadata") or {}).items())


def _json_text(value: Any) -> str:
    """Protocol Buffers write the number 7 as 7.0."""
    return as_text(json.loads(json.dumps(value), parse_float=lambda n: int(n[:-2]) if n.endswith(".0") else float(n)))
