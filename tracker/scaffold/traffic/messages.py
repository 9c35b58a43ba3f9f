"""Brings the chat messages of the usual APIs and frameworks to OpenAI's shape."""

from typing import Any

from tracker import files
from tracker.datasets.tables.cells import prose
from tracker.datasets.tables.files import column_name
from tracker.errors import UsageError

Message = dict[str, Any]

ROLE_KEYS = ("role", "from", "speaker", "sender", "author", "type")
CONTENT_KEYS = ("content", "text", "value", "message", "parts")
ATTACHMENT = "\ufffc"
"""Stands for an image, a sound or a file. It is Unicode's object replacement character."""

_ROLES = {
    **dict.fromkeys(("user", "human", "customer", "client", "visitor", "prompter"), "user"),
    **dict.fromkeys(("assistant", "ai", "gpt", "bot", "chatbot", "model", "agent"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "observation", "function_call", "function_call_output", "reasoning"), "tool"),
}
_NO_ATTACHMENT = ("tool_use", "tool_result", "thinking", "redacted_thinking", "functioncall", "functionresponse")


def role_of(turn: Any) -> str | None:
    names = (tidy(turn).get(key) for key in ROLE_KEYS)
    names = (name.get("role") if isinstance(name, dict) else name for name in names)
    return next(filter(None, (_ROLES.get(column_name(name)) for name in names if name)), None)


def read_messages(turns: list[Any]) -> list[Message]:
    """Without system messages, which belong to the version. Tool calls stay only in OpenAI's shape, with results."""
    results = {cells.get("tool_call_id") for cells in map(tidy, turns)} - {None}
    messages, called = [], set()
    for turn in turns:
        if (role := role_of(turn)) is None:
            raise UsageError("a message has no known role, such as user or assistant")
        cells = tidy(turn)
        cells = tidy(cells.get("data")) or cells  # As LangChain saves a message.
        message: Message = {"role": role, "content": text_of(next((cells[k] for k in CONTENT_KEYS if k in cells), ""))}
        if calls := [call for call in map(tidy, cells.get("tool_calls") or ()) if _is_answered(call, results)]:
            message |= {"content": message["content"] or None, "tool_calls": files.typed(calls)}
            called |= {call["id"] for call in calls}
        if role == "tool":
            if cells.get("tool_call_id") in called:
                messages.append(message | {"tool_call_id": str(cells["tool_call_id"])})
        elif role != "system" and (calls or message["content"]):
            messages.append(message)
    return messages


def text_of(content: Any) -> str:
    """Text, or a list of parts."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(text_of, content)))
    if not isinstance(content, dict):
        return prose(content).strip()
    if content.get("type") in _NO_ATTACHMENT or tidy(content).keys() & _NO_ATTACHMENT:
        return ""
    return text_of(next((content[key] for key in (*CONTENT_KEYS, "refusal") if key in content), ATTACHMENT))


def tidy(block: Any) -> dict[str, Any]:
    """A block under tidy names. Anything else gives an empty one."""
    return {column_name(key): value for key, value in block.items()} if isinstance(block, dict) else {}


def _is_answered(call: dict[str, Any], results: set[Any]) -> bool:
    return "function" in call and call.get("id") in results
