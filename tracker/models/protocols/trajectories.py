"""What an agent did, as steps: from its messages, or from a plain list of its calls."""

from collections.abc import Sequence
from typing import Any

from tracker.records import Step, ToolCall
from tracker.records.messages import Call, Message, Result, read_messages


def is_trajectory(value: Any) -> bool:
    """Whether a field that merely has the name is one."""
    keys = {"role", "type", "name", "tool", "function", "tool_calls"}
    return isinstance(value, list) and any(isinstance(item, dict) and keys & item.keys() for item in value)


def read_steps(trajectory: Any) -> tuple[Step, ...]:
    """Raises `UsageError` for what it cannot read."""
    return steps_of(read_messages(list(map(as_call, trajectory)) if isinstance(trajectory, list) else trajectory))


def as_call(step: Any) -> Any:
    """A call may be only its name, or an action with its observation, as LangChain's executors write it."""
    match step:
        case str() if len(step.split()) == 1:
            return {"name": step}
        case [dict() as action, observation] | {"action": dict() as action, "observation": observation}:
            return action | {"type": "tool_call", "observation": observation}
    return step


def steps_of(messages: Sequence[Message]) -> tuple[Step, ...]:
    steps = []
    for message in messages:
        if message.role != "system" and message.text.strip():
            steps.append(Step("user" if message.role == "user" else "reply", message.text))
        for part in message.parts:
            if isinstance(part, Call):
                steps.append(Step("call", part.arguments, part.name))
            elif isinstance(part, Result):
                steps.append(Step("result", part.text, part.name))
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
    return steps if text.strip() in ("", last_reply(steps).strip()) else (*steps, Step("reply", text))


def calls_in(steps: Sequence[Step]) -> tuple[ToolCall, ...]:
    return tuple(ToolCall(step.name, step.text) for step in steps if step.kind == "call")


def last_reply(steps: Sequence[Step]) -> str:
    return next((step.text for step in reversed(steps) if step.kind == "reply"), "")
