"""Turns what a team's function returned into JSON, including the results of agent frameworks.

Like the server, it runs under the team's own interpreter. It knows each framework by its module's name, and imports
none that the team's code has not.
"""

from __future__ import annotations

import dataclasses
import datetime
import decimal
import enum
import json
import pathlib
import sys
import uuid
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache
from importlib import import_module
from typing import Any

AGENT_RUN = "tracker_agent_run"
"""The only key of a result that describes a run: its `messages`, `output`, `usage`, `total` and `ending`."""
TOOLS_RUN = "tracker_tools_run"
"""The key that is added to a graph's state for the tools that ran, each with its `name`, `args` and `result`."""

_ENDING_OF_ERROR = {
    ("langgraph", "GraphRecursionError"): "too_many_steps",
    ("pydantic_ai", "UsageLimitExceeded"): "too_many_steps",
    ("pydantic_ai", "ContentFilterError"): "blocked",
    ("agents", "MaxTurnsExceeded"): "too_many_steps",
    ("agents", "ModelRefusalError"): "refusal",
    ("agents", "InputGuardrailTripwireTriggered"): "blocked",
    ("agents", "OutputGuardrailTripwireTriggered"): "blocked",
    ("agents", "ToolInputGuardrailTripwireTriggered"): "blocked",
    ("agents", "ToolOutputGuardrailTripwireTriggered"): "blocked",
}
_ENDING_OF_REASON = {
    "reason='content_filter'": "blocked",
    "reason='max_output_tokens'": "cut_off",
    "reason='length'": "cut_off",
}
"""The Agents SDK gives the reason for an incomplete response only in its error's message."""
_OUTPUT_TOOL = "final_result"
"""How pydantic-ai's names for its output tools begin. One that the team named may act, and so counts as a call."""


def plain(value: Any) -> Any:
    """For `json.dumps`: Pydantic's objects, NumPy's, dataclasses, and the values that these usually hold."""
    if hasattr(value, "model_dump"):
        with suppress(Exception):  # A field may hold an object that has no JSON.
            return value.model_dump(mode="json")
        return value.model_dump()
    if hasattr(value, "tolist"):
        return value.tolist()
    if dataclasses.is_dataclass(value) and _package(value) not in ("agents", "pydantic_ai"):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, (decimal.Decimal, uuid.UUID, pathlib.PurePath)):
        return str(value)
    if isinstance(value, (set, frozenset)):
        return sorted(value, key=str)
    raise TypeError(f"it returned a {type(value).__name__}, which is neither text, JSON nor an agent's whole result")


def watch_tools() -> dict[Any, dict[str, Any]]:
    """Gathers the tools that LangGraph runs in this context. A state need not keep the messages of an inner agent."""
    tools: dict[Any, dict[str, Any]] = {}
    if "langgraph" in sys.modules:
        with suppress(ImportError, AttributeError):  # It is too old to have the hook.
            _callback_hook().set(_tool_callback(tools))
    return tools


@lru_cache(maxsize=1)
def _callback_hook() -> ContextVar[Any]:
    """LangChain adds the callback in this variable to every run."""
    hook: ContextVar[Any] = ContextVar("tracker_tool_callback", default=None)
    import_module("langchain_core.tracers.context").register_configure_hook(hook, inheritable=True)
    return hook


def _tool_callback(tools: dict[Any, dict[str, Any]]) -> Any:
    base: Any = import_module("langchain_core.callbacks").BaseCallbackHandler

    class ToolCallback(base):  # type: ignore[misc]
        run_inline = ignore_llm = ignore_chat_model = ignore_chain = True

        def on_tool_start(self, tool: Any, text: str, *, run_id: Any, inputs: Any = None, **_: Any) -> None:
            tools[run_id] = {"name": tool["name"], "args": text if inputs is None else inputs, "result": ""}

        def on_tool_end(self, output: Any, *, run_id: Any, **_: Any) -> None:
            tools[run_id]["result"] = getattr(output, "content", output)

    return ToolCallback()


def describe_result(result: Any, tools: dict[Any, dict[str, Any]]) -> Any:
    """A framework's result in the form that the tracker reads. Anything else stays as it is."""
    package = _package(result)
    if package == "pydantic_ai" and hasattr(result, "new_messages") and hasattr(result, "output"):
        return {AGENT_RUN: _leniently(_pydantic_ai_run(result))}
    if package == "agents" and hasattr(result, "final_output"):
        if not getattr(result, "is_complete", True):
            raise TypeError("it returned a stream that has not ended; return the result of Runner.run")
        return {AGENT_RUN: _leniently({**_agents_sdk_run(result), "output": result.final_output})}
    if package == "langgraph" and hasattr(result, "interrupts") and hasattr(result, "value"):
        state = result.value if isinstance(result.value, dict) else vars(result.value)
        result = _leniently({**state, "__interrupt__": result.interrupts} if result.interrupts else state)
    messages = result.get("messages") if isinstance(result, dict) else None
    if isinstance(messages, list) and tools:
        return _leniently({**result, TOOLS_RUN: list(tools.values())})
    if isinstance(messages, list) and any(_package(one) == "langchain_core" for one in messages):
        return _leniently(result)
    return result


def describe_ending(error: BaseException) -> Any:
    """The run, if the error is a framework's way to say that it was filtered or went on too long. Otherwise None."""
    kind = (_package(error), type(error).__name__)
    ending = _ENDING_OF_ERROR.get(kind)
    if kind == ("agents", "ModelBehaviorError"):
        ending = next((ending for reason, ending in _ENDING_OF_REASON.items() if reason in str(error)), None)
    if ending is None:
        return None
    so_far = getattr(error, "run_data", None)
    messages = _agents_sdk_run(so_far)["messages"] if so_far else []
    return {AGENT_RUN: _leniently({"messages": messages, "ending": ending, "output": getattr(error, "refusal", "")})}


def chunk_text(chunk: Any) -> str:
    """A piece that a generator gave. A framework's event is no text, and may hold a call."""
    if isinstance(chunk, (dict, list, tuple)) or hasattr(chunk, "model_dump") or dataclasses.is_dataclass(chunk):
        raise TypeError(f"it yielded a {type(chunk).__name__}; yield text, or return the agent's whole result")
    return str(chunk)


def _pydantic_ai_run(result: Any) -> dict[str, Any]:
    history = result.new_messages()
    messages = []
    for message in history:
        parts = [part for part in message.parts if not str(getattr(part, "tool_name", "")).startswith(_OUTPUT_TOOL)]
        if message.kind == "request":  # Its other parts are the prompts.
            parts = [part for part in parts if getattr(part, "tool_name", None)]
        messages.append({"role": "assistant", "content": [_pydantic_ai_part(part) for part in parts]})
    responses = [message for message in history if message.kind == "response"]
    is_paused = type(result.output).__name__ == "DeferredToolRequests"
    return {
        "messages": messages,
        "output": None if is_paused else result.output,
        "finish_reason": getattr(responses[-1], "finish_reason", None) if responses else None,
        "usage": [_usage(one.usage, one.model_name) for one in responses],
        "total": _usage(result.usage if hasattr(result.usage, "input_tokens") else result.usage(), None),
    }


def _pydantic_ai_part(part: Any) -> dict[str, Any]:
    kind = part.part_kind
    if kind.endswith("tool-call"):
        return {"type": "tool_use", "name": part.tool_name, "input": part.args, "id": part.tool_call_id}
    if getattr(part, "tool_name", None):
        return {"type": "tool_result", "name": part.tool_name, "content": part.content, "id": part.tool_call_id}
    if kind in ("text", "thinking", "compaction"):
        return {"type": "text" if kind == "text" else "thinking", "text": part.content}
    return {"type": kind}


def _agents_sdk_run(result: Any) -> dict[str, Any]:
    # An item that waits for approval repeats its call.
    items = [item for item in result.new_items if item.type != "tool_approval_item"]
    usage, agent = [], result.last_agent
    for response in result.raw_responses:
        agent = next((item.agent for item in items if item.raw_item in response.output), agent)
        usage.append(_usage(response.usage, _model_name(agent)))
    return {
        "messages": [item.to_input_item() for item in items],
        "usage": usage,
        "total": _usage(result.context_wrapper.usage, None),
    }


def _model_name(agent: Any) -> str | None:
    if agent.model is None:
        return str(sys.modules["agents.models"].get_default_model())
    name = getattr(agent.model, "model", agent.model)
    return name if isinstance(name, str) else None


def _usage(usage: Any, model: str | None) -> dict[str, Any]:
    return {"model": model, "input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}


def _leniently(value: Any) -> Any:
    """A graph's state or a tool's result may hold any object, such as a connection."""

    def plain_or_name(inner: Any) -> Any:
        try:
            return plain(inner)
        except TypeError:
            return f"<{type(inner).__name__}>"

    return json.loads(json.dumps(value, default=plain_or_name, skipkeys=True))


def _package(value: Any) -> str:
    return type(value).__module__.partition(".")[0]
