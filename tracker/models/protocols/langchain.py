"""What LangChain and LangGraph return: a graph's state, messages, or an executor's result."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tracker.models.protocols.agents import AgentRun
from tracker.models.protocols.endings import read_ending
from tracker.models.protocols.failures import reading
from tracker.records import OpenAIMessage
from tracker.records.messages import Call, Message, Result, as_text, read_call, read_messages, role_of

_STRUCTURED_RESULT = "Returning structured response"
"""How LangChain answers the call by which a model gives its structured output."""


def read_result(value: Any, sent: Sequence[OpenAIMessage]) -> AgentRun | None:
    """None for what is none of LangChain's results."""
    if _is_own_message(value):
        return replace(read_state({"messages": [value]}, sent), is_only_the_answer=True)
    if isinstance(value, list) and any(map(_is_own_message, value)):
        return read_state({"messages": value}, sent)
    if not isinstance(value, dict):
        return None
    if "parsed" in value and _is_own_message(value.get("raw")):  # with_structured_output(include_raw=True)
        run = replace(read_state({"messages": [value["raw"]]}, sent), is_only_the_answer=True)
        return run if value["parsed"] is None else replace(run, messages=[], output=as_text(value["parsed"]))
    if "output" in value and isinstance(value.get("intermediate_steps"), list):
        return _read_executor(value)
    return read_state(value, sent) if is_state(value) else None


def is_state(value: dict[str, Any]) -> bool:
    messages = value.get("messages")
    return isinstance(messages, list) and any(role_of(one) and "content" in one for one in messages)


def read_state(state: dict[str, Any], sent: Sequence[OpenAIMessage], inner: Sequence[Any] = ()) -> AgentRun:
    """`inner` are this turn's messages that the state does not hold, such as a subgraph's."""
    with reading("its messages", state):
        written = [*inner, *this_turn([_as_dict(one) for one in state.get("messages") or ()], sent)]
        run = AgentRun(read_messages(written))
    answers = [one for one in written if role_of(one) == "assistant"]
    for one in answers:
        about = one.get("response_metadata") or {}
        if about or one.get("usage_metadata"):  # A message with neither was written by the graph's own code.
            run.count(one.get("usage_metadata"), about.get("model_name") or about.get("model"))
    if answers:
        run.finish = read_ending(answers[-1].get("response_metadata"), sent)
    if (structured := state.get("structured_response")) is not None:
        run.output, run.messages = as_text(structured), _without_output_call(run.messages)
    elif pauses := state.get("__interrupt__"):
        question = pauses[0].get("value") if isinstance(pauses[0], dict) else None
        if not (run.messages and run.messages[-1].calls):
            run.output = as_text(question) or None
    return run


def this_turn(messages: list[Any], sent: Sequence[OpenAIMessage]) -> list[Any]:
    """Those after the prompt. A graph may have reworded it, and may add user messages of its own."""
    said = [as_text(one["content"]).strip() for one in sent if one["role"] == "user"]
    users = {n: as_text(one.get("content")).strip() for n, one in enumerate(messages) if role_of(one) == "user"}
    places = [n for n, text in users.items() if text == said[-1]] or list(users)[: len(said)]
    return messages[places[-1] + 1 :] if places else messages


def has_ended(run: AgentRun) -> bool:
    """Whether the agent has had the last word, with a reply or a call."""
    is_last = bool(run.messages) and run.messages[-1].role == "assistant"
    return is_last or run.output is not None or run.finish != "complete"


def _read_executor(result: dict[str, Any]) -> AgentRun:
    run = AgentRun(output=as_text(result["output"]))
    with reading("its intermediate_steps", result):
        for step in result["intermediate_steps"]:
            action, observation = step if isinstance(step, list) and len(step) == 2 else (step, None)
            call = read_call(action)
            run.add(call, Result(as_text(observation), call.name, call.id))
    return run


def _without_output_call(messages: list[Message]) -> list[Message]:
    ids = {one.id for message in messages for one in message.results if one.text.startswith(_STRUCTURED_RESULT)}
    return [
        replace(message, parts=tuple(p for p in message.parts if not (isinstance(p, Call | Result) and p.id in ids)))
        for message in messages
    ]


def _is_own_message(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() >= {"type", "content", "response_metadata"}


def _as_dict(message: Any) -> Any:
    """A state with no reducer keeps a message as it was given, perhaps as a pair of role and text, or as the text."""
    if isinstance(message, list) and len(message) == 2:
        return {"role": message[0], "content": message[1]}
    return {"role": "user", "content": message} if isinstance(message, str) else message
