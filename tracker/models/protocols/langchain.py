"""What LangChain and LangGraph return: a graph's state, messages, or an executor's result."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tracker.models.protocols.agents import AgentRun
from tracker.models.protocols.endings import finish_of, read_ending, read_provider_reason
from tracker.models.protocols.failures import reading
from tracker.models.protocols.trajectories import as_call
from tracker.records import Finish, OpenAIMessage
from tracker.records.messages import Call, Message, Result, as_text, read_message, read_messages, role_of

_STRUCTURED_RESULT = "Returning structured response"
"""How LangChain answers the call by which a model gives its structured output."""
_QUESTION_KEYS = {"input", "query", "question"}
_ANSWER_KEYS = {"output", "result", "answer", "generation"}
_OTHER_CHAIN_KEYS = {"chat_history", "history", "context", "documents", "source_documents"}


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


def answer_field(value: Any, sent: Sequence[OpenAIMessage]) -> str | None:
    """Where the answer is, if this is a chain's result, which repeats its input. Other JSON is structured output."""
    if not isinstance(value, dict) or value.keys() == {"question", "answer"}:
        return None
    rest = value.keys() - _OTHER_CHAIN_KEYS - {key for key in _QUESTION_KEYS if value.get(key) == sent[-1]["content"]}
    repeats_input = bool(_QUESTION_KEYS & (value.keys() - rest))
    return rest.pop() if repeats_input and len(rest) == 1 and rest <= _ANSWER_KEYS else None


def holds_a_message(value: Any, depth: int = 6) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return _is_own_message(value) or (depth > 0 and any(holds_a_message(one, depth - 1) for one in inner))


def is_state(value: Any) -> bool:
    messages = value.get("messages") if isinstance(value, dict) else None
    return isinstance(messages, list) and any(role_of(one) and "content" in one for one in messages)


def read_state(state: dict[str, Any], sent: Sequence[OpenAIMessage], inner: Sequence[Any] = ()) -> AgentRun:
    """`inner` are this turn's messages that the state does not hold, such as a subgraph's.

    Of those, and of the messages in the state's other fields, the calls and tokens count. Their text is no reply.
    """
    with reading("its messages", state):
        every = [_as_dict(one) for one in state.get("messages") or ()]
        known = {message_key(one) for one in every if isinstance(one, dict)}
        beside = {message_key(one): one for one in (*inner, *messages_beside(state, sent))}
        unseen, own = [one for key, one in beside.items() if key not in known], this_turn(every, sent)
        steps = [replace(one, parts=(*one.calls, *one.results)) for one in read_messages(unseen)]
        run = AgentRun([*(one for one in steps if one.parts), *read_messages(own)])
    answers = [one for one in (*unseen, *own) if role_of(one) == "assistant"]
    for one in answers:
        about = one.get("response_metadata") or {}
        if about or one.get("usage_metadata"):  # A message with neither was written by the graph's own code.
            run.count(one.get("usage_metadata"), about.get("model_name") or about.get("model"))
    if answers:
        run.finish = _ending(answers[-1].get("response_metadata") or {}, sent)
    if (structured := state.get("structured_response")) is not None:
        run.output, run.messages = as_text(structured), _without_output_call(run.messages)
    elif pauses := state.get("__interrupt__"):
        question = pauses[0].get("value") if isinstance(pauses[0], dict) else None
        if not (run.messages and run.messages[-1].calls):
            run.output = as_text(question) or None
    return run


def messages_beside(state: Any, sent: Sequence[OpenAIMessage]) -> list[dict[str, Any]]:
    """Those of models and tools in fields other than `messages`, where a graph of several agents keeps each one's."""
    found = []
    for name, value in state.items() if isinstance(state, dict) else ():
        if name != "messages" and isinstance(value, list):
            some = [one for one in value if _is_own_message(one)]
            found += some[max(_places_of_prompt(some, sent), default=0) :]
    return [one for one in found if role_of(one) in ("assistant", "tool")]


def calls_left_out(run: AgentRun, tools_run: list[Any]) -> list[Message]:
    """Those of the tools that ran which its messages do not show. A node may have changed a call's arguments."""
    with reading("the tools that it ran", tools_run):
        left_out = [read_message(one | {"type": "tool_call"}) for one in tools_run]
    for shown in (call for message in run.messages for call in message.calls):
        alike = [one for one in left_out if one.calls[0].name == shown.name]
        if alike:
            left_out.remove(next((one for one in alike if one.calls[0].arguments == shown.arguments), alike[0]))
    return left_out


def message_key(message: dict[str, Any]) -> object:
    return message.get("id") or repr(message)


def this_turn(messages: list[Any], sent: Sequence[OpenAIMessage]) -> list[Any]:
    """Those after the prompt. A graph may have reworded it, and may add user messages of its own."""
    users = [number for number, one in enumerate(messages) if role_of(one) == "user"]
    places = _places_of_prompt(messages, sent) or users[: sum(one["role"] == "user" for one in sent)]
    return messages[places[-1] + 1 :] if places else messages


def has_ended(run: AgentRun) -> bool:
    """Whether the agent has had the last word, with a reply or a call."""
    is_last = bool(run.messages) and run.messages[-1].role == "assistant"
    return is_last or run.output is not None or run.finish != "complete"


def _places_of_prompt(messages: list[Any], sent: Sequence[OpenAIMessage]) -> list[int]:
    prompt = [as_text(one["content"]).strip() for one in sent if one["role"] == "user"][-1]
    users = ((number, one) for number, one in enumerate(messages) if role_of(one) == "user")
    return [number for number, one in users if as_text(one.get("content")).strip() == prompt]


def _ending(about: dict[str, Any], sent: Sequence[OpenAIMessage]) -> Finish:
    """LangChain joins the reasons of a stream's chunks, as in `stopstop`. Its own word stands for an unknown one."""
    reason = re.sub(r"^(.{3,40}?)\1+$", r"\1", as_text(about.get("finish_reason")))
    if not finish_of(reason) and finish_of(its_own := as_text(about.get("normalized_finish_reason"))):
        reason = its_own
    finish = read_ending(about | {"finish_reason": reason} if reason else about, sent)
    return read_provider_reason(reason, sent) if finish == "complete" else finish


def _read_executor(result: dict[str, Any]) -> AgentRun:
    with reading("its intermediate_steps", result):
        return AgentRun(read_messages(list(map(as_call, result["intermediate_steps"]))), as_text(result["output"]))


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
