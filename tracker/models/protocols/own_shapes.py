"""The limits of `reply_path`. It reads a team's own shape, and stops where it would give a wrong result."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from tracker.errors import UsageError

USE_TRAJECTORY_PATH = "Set trajectory_path to where the calls are"
USE_PYTHON = "Set python, in place of url, to a function that calls the endpoint and returns the whole reply"
MAY_HOLD_A_CALL = re.compile(r"(?i)tool|function|_call|intermediate_?steps")
"""A quick test of an event's text, which spares nearly all events the search."""

_SIGNS = {
    "protocol: vercel": r'"type": ?"(text-(start|delta)|start-step|tool-input-\w+)"|(?m:^(0:"|f:\{"messageId))',
    "protocol: ag-ui": r'"type": ?"(RUN_STARTED|(TEXT_MESSAGE|TOOL_CALL)_[A-Z]+)"',
    "protocol: a2a": r'"jsonrpc": ?"2\.0"',
    "protocol: langgraph": r'(?m:^event: ?(values|updates|messages(/\w+)?)\s*$)|"langgraph_node"',
    "protocol: adk": r'"invocation(Id|_id)": ?"',
    "protocol: dify": r'"event": ?"(agent_message|agent_thought|message_end|message_replace|workflow_started)"',
    "model: anthropic/NAME with api_base, in place of url": r'"type": ?"(message_start|content_block_start)"',
    "model: gemini/NAME with api_base, in place of url": r'"candidates": ?\[\s*\{\s*"content"',
    "model: ollama_chat/NAME with api_base, in place of url": r'"created_at": ?"[^"]*", ?"(message|response)"',
}
_CALL_KEY = re.compile(
    r"(?i)(invalid_?)?(tool|function)_?(calls?|call_?chunks|use|uses|invocations?)|tool(_?name)?"
    r"|(used|called)_?tools|tools_?(used|called)|intermediate_?steps"
)
_CALL_TYPE = re.compile(
    r"(?i)(on.)?(\w+[_-])?(tool|function|mcp)[._ -]?(calls?|called|use|input|invocation|start(ed)?|request)([._-]\w+)?"
    r"|tool"
)
_DEFINITIONS = ("tools", "functions", "tool_choice", "usage")
_REPLACES = re.compile(r"(?i)replace|reset|retract|withdraw|clear|overwrite|rewrite|correction")
_REASONING = re.compile(r"(?i)reasoning|thinking|thought")
_LABEL_KEYS = ("type", "event", "kind", "channel", "phase")


def cannot_read(what: str, body: str, otherwise: str) -> UsageError:
    """`otherwise` is the advice for a shape that is the team's own."""
    return UsageError(f"The target's reply has {what}, which its settings cannot read. {advice(body) or otherwise}.")


def advice(body: str) -> str | None:
    """The setting for a body in a known protocol or a vendor's API."""
    return next((f"Set {setting}" for setting, sign in _SIGNS.items() if re.search(sign, body)), None)


def has_signs_of(protocol: str, body: str) -> bool:
    return bool(re.search(_SIGNS[f"protocol: {protocol}"], body))


def is_call_type(label: str) -> bool:
    return bool(_CALL_TYPE.fullmatch(label))


def is_one_call(value: Any) -> bool:
    """Whether it is a tool's name, or a call."""
    if isinstance(value, dict):
        return bool(value.keys() & {"name", "tool", "function"})
    return isinstance(value, str) and value.isidentifier()


def holds_a_call(value: Any, read: Sequence[Any] = (), depth: int = 12) -> bool:
    """Whether a tool call is anywhere in it, apart from the values that were `read`."""
    if not depth or any(value is one for one in read):
        return False
    if isinstance(value, list):
        return any(holds_a_call(item, read, depth - 1) for item in value)
    if not isinstance(value, dict):
        return False
    if any(map(is_call_type, labels([value]))):
        return True
    for key, inner in value.items():
        if _CALL_KEY.fullmatch(key) and isinstance(inner, str | list | dict):  # A number is a count.
            if inner and inner not in ("none", "auto") and not any(inner is one for one in read):
                return True
        elif key not in _DEFINITIONS and holds_a_call(inner, read, depth - 1):
            return True
    return False


def labels(envelopes: Sequence[Any]) -> Iterator[str]:
    """What the objects round a text say that it is."""
    for one in envelopes:
        if isinstance(one, dict):
            yield from (one[key] for key in _LABEL_KEYS if isinstance(one.get(key), str))
            if one.get("thought") is True:
                yield "thought"


def is_no_answer(envelopes: Sequence[Any]) -> bool:
    """Whether the text in them is marked as reasoning, or as another speaker's."""
    return is_of_another_speaker(envelopes) or any(map(_REASONING.fullmatch, labels(envelopes)))


def is_of_another_speaker(envelopes: Sequence[Any]) -> bool:
    """Whether the text in them is the user's, a tool's or the system prompt."""
    names = (str(one.get("role") or one.get("type")).lower() for one in envelopes if isinstance(one, dict))
    return any(name in ("user", "human", "system", "tool") for name in names)


def replaces_text(kind: str, envelopes: Sequence[Any]) -> bool:
    objects = (one for one in envelopes if isinstance(one, dict))
    return bool(_REPLACES.search(kind)) or any(
        one.get("replace") is True or one.get("append") is False for one in objects
    )


def repeats_text(pieces: Sequence[str]) -> bool:
    """Whether each piece holds the text so far, or one piece does. A short token may repeat by chance."""
    if len(pieces) < 2:
        return False
    if all(later.startswith(earlier) for earlier, later in pairwise(pieces)):
        has_words = " " in pieces[-1].strip()
        grows = pieces[0] != pieces[-1] and len(set(pieces[-1].strip())) > 2
        if (len(pieces) == 2 and has_words) or (len(pieces) > 2 and grows):
            return True
    so_far = ""
    for piece in pieces:
        is_loop = piece == pieces[0]
        if not is_loop and len(so_far) >= 8 and " " in so_far.strip() and piece.lstrip().startswith(so_far.strip()):
            return True
        so_far += piece
    return False
