"""Dify's chat, agent, chatflow and workflow apps: docs.dify.ai/en/api-reference/guides/streaming."""

import re
from collections.abc import Sequence
from typing import Any

from tracker.errors import CallFailed, UsageError
from tracker.models.protocols.agents import AgentRun
from tracker.models.protocols.endings import finish_of
from tracker.models.protocols.events import Body, broke_off, parse
from tracker.models.protocols.servers.base import (
    Exchange,
    Request,
    Transcript,
    Turn,
    blocked,
    json_events,
    unknown_event,
)
from tracker.models.protocols.wire import passages
from tracker.records import Finish, OpenAIMessage
from tracker.records.messages import as_text

_PASSED_OVER = re.compile(
    r"(tts|iteration|loop|parallel_branch|human_input)_\w+|node_(started|retry)|workflow_started|message_file|ping"
    r"|reasoning_chunk|text_chunk"
)


def exchange(turn: Turn) -> Exchange:
    if re.search(r"/workflows/|/completion-messages", turn.url) and "prompt" not in turn.placeholders:
        raise UsageError('This Dify app takes only inputs. Name one, as in request: {inputs: {query: "{{prompt}}"}}.')
    body = {"query": turn.prompt(), "inputs": {}, "response_mode": "streaming", "user": turn.session.id}
    yield Request(turn.url, body | turn.fields | dict(turn.session.issued))


def decode(body: Body, sent: Sequence[OpenAIMessage]) -> AgentRun:
    run, transcript = AgentRun(), Transcript()
    is_agent, has_ended, outputs = False, False, None
    generated: list[dict[str, Any]] = []  # The outputs of its LLM nodes.
    for name, event, seconds in json_events(body):
        if isinstance(event, str):
            continue
        if event.get("conversation_id"):
            run.issued["conversation_id"] = event["conversation_id"]
        kind, data = event.get("event", ""), event.get("data") or {}
        if name == "whole" and not kind:  # In blocking mode.
            kind = "message" if "answer" in event else "workflow_finished"
        match kind:
            case "message" | "agent_message":
                if kind == "message" and is_agent:  # An agent closes with its whole answer again.
                    transcript.withdraw_text()
                is_agent = kind == "agent_message"
                transcript.say("", event["answer"])
                if name != "whole":
                    run.note_text(seconds)
            case "message_replace" | "text_replace":  # Output moderation has flagged the text so far.
                run.output, run.finish = event.get("answer", data.get("text")), "blocked"
                transcript.withdraw_text()
            case "agent_thought":
                _add_thought(transcript, event)
            case "node_finished" | "agent_log":
                _add_node(transcript, data)
                if data.get("node_type") == "llm":
                    generated.append(data.get("outputs") or {})
            case "workflow_finished":
                if data["status"] not in ("succeeded", "partial-succeeded") and run.finish != "blocked":
                    run.finish = blocked({"status": data["status"], "message": data.get("error")}, sent)
                has_ended, outputs = True, data.get("outputs")
            case "workflow_paused":
                raise CallFailed("the workflow paused for a person's input")
            case "error":
                run.finish, has_ended = blocked(event, sent), True
                break
            case _ if kind != "message_end" and not _PASSED_OVER.fullmatch(kind):
                raise unknown_event(event)
        if kind == "message_end" or name == "whole":
            has_ended, metadata = True, event.get("metadata") or {}
            run.count(metadata.get("usage"))
            run.cost = _cost(metadata.get("usage") or {})
            if "retriever_resources" in metadata:
                run.context = passages(metadata["retriever_resources"])
    if not has_ended:
        raise broke_off()
    run.messages = transcript.messages()
    if outputs and run.output is None and not any(message.text for message in run.messages):
        run.output = as_text(next(iter(outputs.values())) if len(outputs) == 1 else outputs)
    if run.finish == "complete":
        run.finish = _ending(generated, run.reply().text)
    return run


def _ending(generated: Sequence[dict[str, Any]], reply: str) -> Finish:
    """A workflow succeeds though its model was stopped. That counts if the reply ends with what the model wrote."""
    for output in reversed(generated):
        text = as_text(output.get("text")).strip()
        if reply.strip().endswith(text) and (text or not reply):
            return finish_of(as_text(output.get("finish_reason"))) or "complete"
    return "complete"


def _add_thought(transcript: Transcript, event: dict[str, Any]) -> None:
    """A thought is sent again as it grows. Its tools are joined by semicolons, and name their inputs and results."""
    inputs, results = parse(event.get("tool_input") or "{}"), parse(event.get("observation") or "")
    for number, tool in enumerate(filter(None, (event.get("tool") or "").split(";"))):
        arguments, result = (one.get(tool, one) if isinstance(one, dict) else one for one in (inputs, results))
        known = len(transcript)
        transcript.add_whole_call(f"{event['id']}-{number}", tool, arguments, result)
        if len(transcript) > known:
            transcript.close_texts()


def _add_node(transcript: Transcript, data: dict[str, Any]) -> None:
    """A Tool node is a call under its title. An Agent node logs each of its own as `CALL name`."""
    if data.get("node_type") == "tool":
        transcript.add_whole_call(
            data["id"], data["title"], data.get("inputs"), data.get("error") or data.get("outputs")
        )
    elif (label := data.get("label") or "").startswith("CALL "):
        logged = data.get("data") or {}
        logged = logged["output"] if isinstance(logged.get("output"), dict) else logged
        arguments = logged.get("tool_call_input") or logged.get("tool_call_args")
        result = logged.get("tool_response", logged.get("output"))
        transcript.add_whole_call(data["id"], label.removeprefix("CALL "), arguments, result)


def _cost(usage: dict[str, Any]) -> float | None:
    """Dify gives zero for a model whose price it does not know."""
    price = float(usage.get("total_price") or 0)
    return price if price and usage.get("currency") == "USD" else None
