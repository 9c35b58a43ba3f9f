"""The API server of Google's Agent Development Kit: google.github.io/adk-docs/runtime/api-server."""

from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote, urljoin

from pydantic.alias_generators import to_camel

from tracker.errors import CallFailed, UsageError
from tracker.models.protocols.agents import AgentRun
from tracker.models.protocols.endings import finish_of, read_provider_reason
from tracker.models.protocols.events import Body, broke_off
from tracker.models.protocols.servers.base import Exchange, Request, Turn, blocked, json_events, unknown_event
from tracker.records import Finish, OpenAIMessage
from tracker.records.messages import Call, Part, Result, as_text, read_content


def exchange(turn: Turn) -> Exchange:
    message = {"role": "user", "parts": [{"text": turn.prompt()}]}
    body = {
        "appName": turn.model,
        "userId": turn.session.id,
        "sessionId": turn.session.id,
        "newMessage": message,
        "streaming": True,
        **{to_camel(key): value for key, value in turn.fields.items()},
    }
    if not body["appName"]:
        raise UsageError("protocol: adk needs the name of the agent's folder, as in model: support_agent.")
    response = yield Request(turn.url, body)
    # Unless it was started with --auto_create_session, the server wants the session made first.
    if response.status == 404 and not turn.session.seen:
        app, user, session = (quote(str(body[key]), safe="") for key in ("appName", "userId", "sessionId"))
        yield Request(urljoin(turn.url, f"apps/{app}/users/{user}/sessions/{session}"), {})
        yield Request(turn.url, body)


def decode(body: Body, sent: Sequence[OpenAIMessage]) -> AgentRun:
    """Partial events are repeated in a whole one, which alone counts."""
    run, has_ended = AgentRun(), False
    last_event: dict[str, Any] | None = None
    for event, seconds in _events(body):
        if event.get("error"):
            return AgentRun(run.messages, finish=blocked(event, sent))
        if not event.keys() & {"author", "invocationId", "content", "errorCode"}:
            raise unknown_event(event)
        parts = [part for written in (event.get("content") or {}).get("parts") or () for part in _read_part(written)]
        if event.get("partial"):
            has_ended = has_ended and not parts
            run.note_text(seconds)
            continue
        if event.get("usageMetadata"):
            run.count(event["usageMetadata"], event.get("modelVersion"))
        if parts or any(map(event.get, ("errorCode", "errorMessage", "finishReason"))):
            run.add(*parts)
            last_event = event
            message, actions = run.messages[-1], event.get("actions") or {}
            # As in ADK's `is_final_response`: the stream itself marks no end.
            is_final = event.get("longRunningToolIds") or actions.get("skipSummarization") or actions.get("escalate")
            has_ended = bool(is_final) or not (message.calls or message.results)
    run.finish = _ending(last_event or {}, sent)
    if not has_ended and run.finish == "complete":
        raise broke_off()
    return run


def _ending(event: dict[str, Any], sent: Sequence[OpenAIMessage]) -> Finish:
    """An earlier event's error is one that the agent recovered from."""
    code, message = event.get("errorCode"), event.get("errorMessage")
    if code or message:
        return finish_of(code or "") or blocked({"code": code, "message": message}, sent)
    if event.get("interrupted"):
        raise CallFailed("the reply was interrupted", transient=True)
    return read_provider_reason(event.get("finishReason"), sent)


def _read_part(part: dict[str, Any]) -> list[Part]:
    if code := part.get("executableCode"):
        return [Call("code_execution", as_text(code), is_run=True)]
    if result := part.get("codeExecutionResult"):
        return [Result(as_text(result), "code_execution")]
    known = {key: value for key, value in part.items() if key not in ("thoughtSignature", "partMetadata")}
    return read_content([known]) if known.keys() - {"thought"} else []


def _events(body: Body) -> Iterator[tuple[dict[str, Any], float]]:
    """`/run` gives them as one list. Early versions wrote their fields in snake case."""
    for _, value, seconds in json_events(body):
        for event in value if isinstance(value, list) else [value]:
            if not isinstance(event, str):
                yield {to_camel(key): field for key, field in event.items()}, seconds
