"""Reads what an agent did, from messages in OpenAI's, Anthropic's or LangChain's shape, or a plain list of calls."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from tracker.records import Step, ToolCall

_SPEAKERS = {"user": "user", "human": "user", "assistant": "reply", "ai": "reply", "model": "reply"}
_UNSAID = ("system", "developer", "reasoning", "thinking", "redacted_thinking")
_NAMES = ("tool", "tool_name", "toolName", "function", "name")
_ARGUMENTS = ("arguments", "args", "input", "kwargs", "tool_input", "parameters", "params")
_CALLS = ("tool_calls", "toolCalls", "toolInvocations", "function_call")
_RESULTS = ("result", "output", "observation")
_PARTS = ("text", "input_text", "output_text", "image", "image_url", *_UNSAID)
_TOOL = re.compile(r"tool|function|_call")


def is_trajectory(value: Any) -> bool:
    """Whether a field that merely has the name is one."""
    keys = {"role", "type", "name", "tool", "function", "tool_calls"}
    return isinstance(value, list) and any(isinstance(item, dict) and keys & item.keys() for item in value)


def read_steps(trajectory: Any) -> tuple[Step, ...]:
    """Raises `ValueError` for an item that it does not know, since that could be a forbidden call."""
    if not isinstance(trajectory, list):
        raise ValueError("it should be a list of messages or of tool calls")
    names: dict[str, str] = {}
    steps: list[Step] = []
    for number, item in enumerate(trajectory, 1):
        try:
            steps += _read_item(item, names)
        except (LookupError, TypeError, AttributeError, RecursionError):
            raise ValueError(f"item {number} is neither a message with a role nor a tool call with a name") from None
    return tuple(steps)


def new_steps(steps: Sequence[Step], said: Sequence[str]) -> tuple[Step, ...]:
    """Without the conversation so far, which many agents return too. `said` is all that the user has said."""
    places = [number for number, step in enumerate(steps) if step.kind == "user" and said[-1].strip() in step.text]
    times = sum(said[-1].strip() in text for text in said)
    start = places[:times][-1] if places else 0
    if not any(step.kind in ("user", "reply") for step in steps[:start]):
        start = 0  # Calls alone are no earlier turn: the agent made them before it asked its model.
    return tuple(step for step in steps[start:] if step.kind != "user")


def ending_with(steps: tuple[Step, ...], text: str, calls: Sequence[ToolCall]) -> tuple[Step, ...]:
    """With the reply's own calls and text, where the trajectory leaves those out."""
    called = {call.name for call in calls_in(steps)}
    steps += tuple(Step("call", call.arguments, call.name) for call in calls if call.name not in called)
    return steps + (Step("reply", text),) * (text.strip() not in ("", last_reply(steps).strip()))


def calls_in(steps: Sequence[Step]) -> tuple[ToolCall, ...]:
    return tuple(ToolCall(step.name, step.text) for step in steps if step.kind == "call")


def last_reply(steps: Sequence[Step]) -> str:
    return next((step.text for step in reversed(steps) if step.kind == "reply"), "")


def _read_item(item: Any, names: dict[str, str]) -> Iterator[Step]:
    """`names` holds the tool's name for each call's id."""
    item = {"name": item} if isinstance(item, str) and len(item.split()) == 1 else item
    role = str(item.get("role") or item.get("type") or "assistant" * ("tool_calls" in item)).lower()
    call_id = str(item.get("tool_call_id") or item.get("tool_use_id") or item.get("call_id") or item.get("id"))
    if role in _SPEAKERS:
        yield from _read_message(_SPEAKERS[role], item, names)
    elif role.endswith(("_result", "_output")) or (role in ("tool", "function") and "content" in item):
        result = next((item[key] for key in ("content", *_RESULTS) if key in item), "")
        yield Step("result", _text(result), names.get(call_id) or str(item.get("name") or item.get("tool") or ""))
    elif role not in _UNSAID:
        call = item["function"] if isinstance(item.get("function"), dict) else item
        name = next(call[key] for key in _NAMES if key in call or key == "name")
        if not isinstance(name, str):
            raise TypeError
        names[call_id] = name
        yield Step("call", _text(next((call[key] for key in _ARGUMENTS if key in call), None) or {}), name)
        yield from [Step("result", _text(item[key]), name) for key in _RESULTS if key in item][:1]


def _read_message(kind: Any, message: dict[str, Any], names: dict[str, str]) -> Iterator[Step]:
    fields = (message, message.get("additional_kwargs") or {})
    calls: Any = next((one[key] for one in fields for key in _CALLS if one.get(key)), [])
    calls = [*(calls if isinstance(calls, list) else [calls]), *(message.get("invalid_tool_calls") or ())]
    content = message["content"] if not calls else message.get("content")
    parts = content if isinstance(content, list) else []
    tools = [part for part in parts if isinstance(part, dict) and _TOOL.search(str(part.get("type") or [*part]))]
    if (text := _text([part for part in parts if part not in tools] if parts else content or "")).strip():
        yield Step(kind, text)
    for part in calls or tools:  # LangChain lists Anthropic's calls in both.
        yield from _read_item(part, names)


def _text(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(part, dict) and part.get("type") in _PARTS for part in value):
        return "".join(str(part.get("text", "")) for part in value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
