"""A chat message, and the one reader of the shapes in which APIs, frameworks and logs write one.

It reads OpenAI's (Chat Completions and Responses), Anthropic's, Gemini's, Bedrock's, LangChain's, Inspect's and
ShareGPT's. A part that it does not know could be a forbidden call, so it raises a `UsageError` that names the part.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal

from tracker import files
from tracker.errors import UsageError

Speaker = Literal["system", "user", "assistant", "tool"]
OpenAIMessage = dict[str, Any]
"""A message as it is sent to a model and stored in a case: `{"role": "user", "content": "..."}`."""


@dataclass(frozen=True, slots=True)
class Text:
    text: str
    is_refusal: bool = False
    """Whether the API marked it as one."""


@dataclass(frozen=True, slots=True)
class Reasoning:
    text: str


@dataclass(frozen=True, slots=True)
class Call:
    name: str
    arguments: str
    """JSON text, as the model wrote it."""
    id: str = ""
    is_run: bool = False
    """Whether the provider ran the tool itself, so that nothing waits for its result."""
    echoed: Mapping[str, Any] = field(default_factory=dict)
    """Fields that the provider wants back unchanged, such as Gemini's signature."""

    def as_openai(self) -> dict[str, Any]:
        function = {"name": self.name, "arguments": self.arguments}
        return {**self.echoed, "id": self.id, "type": "function", "function": function}


@dataclass(frozen=True, slots=True)
class Result:
    """What a tool returned, with the name and the id of its call."""

    text: str
    name: str = ""
    id: str = ""


@dataclass(frozen=True, slots=True)
class Attachment:
    """An image, a sound or a file, as it was written."""

    source: Any


Part = Text | Reasoning | Call | Result | Attachment


@dataclass(frozen=True, slots=True)
class Message:
    role: Speaker
    parts: tuple[Part, ...]
    echoed: Mapping[str, Any] = field(default_factory=dict)
    """The reasoning in the provider's own form. Some refuse a tool's result without it."""

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def is_refusal(self) -> bool:
        return any(isinstance(part, Text) and part.is_refusal for part in self.parts)

    @property
    def calls(self) -> list[Call]:
        return [part for part in self.parts if isinstance(part, Call)]

    @property
    def results(self) -> list[Result]:
        return [part for part in self.parts if isinstance(part, Result)]

    @property
    def has_attachment(self) -> bool:
        return any(isinstance(part, Attachment) for part in self.parts)

    def as_openai(self) -> list[OpenAIMessage]:
        """In OpenAI's shape each result is a message of its own, and reasoning has no place."""
        results = [{"role": "tool", "content": one.text, "tool_call_id": one.id} for one in self.results]
        if self.parts and all(isinstance(part, Result | Reasoning) for part in self.parts):
            return results
        own: OpenAIMessage = {"role": "user" if self.role == "tool" else self.role, "content": self.text}
        if self.has_attachment:
            shown = [part for part in self.parts if isinstance(part, Text | Attachment)]
            own["content"] = [{"type": "text", "text": p.text} if isinstance(p, Text) else p.source for p in shown]
        if not self.calls:
            return [*results, own]
        calls = [call.as_openai() for call in self.calls]
        return [{**own, "content": own["content"] or None, "tool_calls": calls, **self.echoed}, *results]


# Each tuple has the names under which one field is written, in order of preference.
ROLE_KEYS = ("role", "from", "speaker", "sender", "author", "type")
CONTENT_KEYS = ("content", "text", "value", "message", "parts")
_CALL_LISTS = ("tool_calls", "tool_invocations", "function_call")
_NAME_KEYS = ("tool", "tool_name", "function", "name")
_ARGUMENT_KEYS = ("arguments", "args", "input", "kwargs", "tool_input", "input_parameters", "parameters", "params")
_RESULT_KEYS = ("result", "output", "observation")
_REASONING_KEYS = ("thinking_blocks", "reasoning_content", "reasoning_details", "reasoning_items")
_ID_KEYS = ("tool_call_id", "tool_use_id", "call_id", "id")

_SPEAKERS: dict[Speaker, tuple[str, ...]] = {
    "system": ("system", "developer"),
    "user": ("user", "human", "customer", "client", "visitor", "prompter"),
    "assistant": ("assistant", "ai", "gpt", "bot", "chatbot", "model", "agent", "aimessagechunk"),
    "tool": ("tool", "function", "observation"),
}
_ROLES = {name: role for role, names in _SPEAKERS.items() for name in names}
_PART_TYPES = re.compile(
    r"(?P<text>(input_|output_)?text)|(?P<refusal>refusal)|(?P<reasoning>(redacted_)?thinking|reasoning\w*)"
    r"|(?P<result>\w*(tool_result|_call_output|_call_response)|function_(result|response)|tool_output)"
    r"|(?P<call>function|(\w+_)?tool_use|\w+_call|mcp_approval_request)|(?P<message>message)"
    r"|(?P<attachment>(input_|output_)?(image|audio|video|file|document)(_url|_data)?|(inline_)?data|search_result|blob|uri)"
    r"|(?P<bookkeeping>mcp_list_tools|cache_point|reference)"
)
_RUN_BY_THE_PROVIDER = re.compile(r"(server|mcp)_(tool_use|call)|\w+_(search|interpreter|generation)_call")


def read_messages(items: Any) -> list[Message]:
    """A conversation, in which a call, a result or reasoning may stand by itself. Each result is tied to its call."""
    if not isinstance(items, list):
        raise UsageError('it should be a list, such as [{"role": "user", "content": "Hello"}].')
    messages: list[Message] = []
    for number, item in enumerate(items, 1):
        try:
            message = read_message(item)
        except UsageError as error:
            raise UsageError(f"item {number}: {error}") from None
        waits = messages and messages[-1].calls and not messages[-1].results
        if waits and message.calls and not message.text:  # Calls that were made together.
            message = replace(messages[-1], parts=messages.pop().parts + message.parts)
        messages.append(message)
    return with_results_tied(messages)


def read_message(item: Any, role: Speaker | None = None) -> Message:
    """`role` is given where it is known who speaks, as in a reply. Such a message may be empty."""
    fields = _message_fields(item)
    speaker = role or role_of(item) or role_of(fields)
    if speaker is None and "tool_calls" in fields and "role" not in fields:
        speaker = "assistant"
    if speaker is None or (speaker == "tool" and _is_call(fields)):
        return _read_lone_part(item)
    key = next((key for key in CONTENT_KEYS if key in fields), None)
    content = fields.get(key or "")
    if key == "parts" and isinstance(content, list):
        content = [{"text": part} if isinstance(part, str) else part for part in content]
    if speaker == "tool" and not _has_only(content, "result"):
        parts = _read_result(fields, content)
    else:
        parts = _with_fields_beside(read_content(content), fields)
    if not (parts or key or (role and isinstance(item, dict))):
        raise UsageError(f"a message of the {speaker} has no content.")
    echoed = _picked(_fields(fields.get("provider_specific_fields")), _REASONING_KEYS) | _picked(
        fields, _REASONING_KEYS
    )
    if fields.get("reasoning_content") == "":  # DeepSeek wants it back even so.
        echoed["reasoning_content"] = ""
    return Message(speaker, tuple(parts), echoed)


def read_output(value: Any) -> Message:
    """What a model gave with no message around it: a list of typed parts, or else text or structured output."""
    is_typed = isinstance(value, list) and all(isinstance(part, dict) and "type" in part for part in value)
    if is_typed and (not value or any(map(_kind, value))):
        return Message("assistant", tuple(read_content(value)))
    return Message("assistant", (Text(as_text(value)),))


def read_content(content: Any) -> list[Part]:
    if is_parts(content):
        return [part for written in content for part in _read_part(written)]
    return [Text(text)] if (text := as_text(content)) else []


def read_call(call: Any) -> Call:
    """A tool call, or only its name."""
    outer = _fields({"name": call} if isinstance(call, str) else call)
    fields, written = _unwrapped(outer), _type(outer)
    is_run = bool(_RUN_BY_THE_PROVIDER.fullmatch(written))
    name = _first(fields, _NAME_KEYS) or (is_run and written.removesuffix("_call"))
    if not isinstance(name, str):
        raise UsageError('a tool call needs a name, as in {"name": "refund", "arguments": {"order": 7}}.')
    arguments = as_text(_first(fields, _ARGUMENT_KEYS) or {})
    echoed = _picked(outer, ("extra_content", "provider_specific_fields"))
    return Call(str(name), arguments, as_text(_first(fields, _ID_KEYS)), is_run, echoed)


def role_of(item: Any) -> Speaker | None:
    fields = _fields(item)
    for key in ROLE_KEYS:
        name = fields[key].get("role") if isinstance(fields.get(key), dict) else fields.get(key)
        if isinstance(name, str) and (role := _ROLES.get(name.strip().lower())):
            return role
    return None


def is_parts(content: Any) -> bool:
    """Whether a message's content is a list of parts. Any other JSON is structured output."""
    return isinstance(content, list) and (not content or any(_type(_fields(part)) for part in content))


def as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return str(value or "")
    return json.dumps(files.typed(value, keep_words=True), ensure_ascii=False)


def _message_fields(item: Any) -> dict[str, Any]:
    """LangChain and some logs wrap a message in `data` or `message`, and Gemini in `content`."""
    fields = _fields(item)
    key = next((key for key in CONTENT_KEYS if key in fields), "data")
    inner = _fields(fields.get(key))
    if key in ("data", "message"):
        return inner if inner.keys() & CONTENT_KEYS else fields
    return inner if "parts" in inner and inner.keys() & {"role", "content_type"} else fields


def _read_part(part: Any) -> list[Part]:
    fields = _fields({"text": part} if isinstance(part, str) else part)
    match _kind(fields):
        case "text" if not fields.get("thought"):
            return [Text(as_text(_first(fields, ("text", "content"))), is_refusal=bool(fields.get("refusal")))]
        case "text" | "reasoning":
            return [Reasoning(as_text(_first(fields, ("text", "thinking", "reasoning", "summary", "content"))))]
        case "refusal":
            return [Text(as_text(fields.get("refusal")), is_refusal=True)]
        case "call":
            return _read_call_and_result(part)
        case "result":
            fields = _unwrapped(fields)
            return _read_result(fields, _first(fields, ("content", *_RESULT_KEYS, "response")))
        case "attachment":
            return [Attachment(files.typed(part))]
        case "message" if fields.get("phase") == "commentary":
            return [Reasoning(Message("assistant", tuple(read_content(fields.get("content")))).text)]
        case "message" if role_of(part) in ("assistant", None):  # The Responses API lists these among its output.
            return read_content(fields.get("content"))
        case "bookkeeping":
            return []
    raise UsageError(f"a message has {_described(part)}, which is no known kind of part.")


def _read_lone_part(item: Any) -> Message:
    fields = _fields(item)
    if _type(fields) == "function_call" and "value" in fields:  # ShareGPT writes the call as JSON text.
        parts = _read_call_and_result(files.parse_json(as_text(fields["value"]), "a function_call"))
    elif _kind(fields) in ("call", "result", "reasoning", "bookkeeping"):
        parts = _read_part(item)
    elif _is_call(fields):
        parts = _read_call_and_result(item)
    else:
        raise UsageError(f"{_described(item)} is neither a message with a role nor a tool call with a name.")
    return Message("tool" if _kind(fields) == "result" else "assistant", tuple(parts))


def _read_call_and_result(written: Any) -> list[Part]:
    call, result = read_call(written), _first(_fields(written), (*_RESULT_KEYS, "content"))
    return [call] if result is None else [call, *_read_result({"name": call.name, "id": call.id}, result)]


def _read_result(fields: dict[str, Any], content: Any) -> list[Part]:
    """A tool may return any JSON, so only text and attachments are taken for parts."""
    parts = read_content(content) if _has_only(content, "text", "attachment") else [Text(as_text(content))]
    text = "".join(part.text for part in parts if isinstance(part, Text))
    result = Result(text, as_text(_first(fields, _NAME_KEYS)), as_text(_first(fields, _ID_KEYS)))
    return [result, *(part for part in parts if isinstance(part, Attachment))]


def _with_fields_beside(content: list[Part], fields: dict[str, Any]) -> list[Part]:
    """A message's content, with the reasoning, the refusal, the calls and the attachments in its other fields."""
    for extras in ("additional_kwargs", "provider_specific_fields"):  # LangChain's and litellm's
        fields = _fields(fields.get(extras)) | {key: value for key, value in fields.items() if value}
    listed = [*_as_list(_first(fields, _CALL_LISTS)), *_as_list(fields.get("invalid_tool_calls"))]
    calls = [part for call in listed for part in _read_call_and_result(call)]
    names = {call.name for call in calls if isinstance(call, Call)}
    parts = [part for part in content if not (isinstance(part, Call) and part.name in names)]  # LangChain has both.
    if reasoning := _first(fields, ("reasoning_content", "reasoning")):
        parts.insert(0, Reasoning(as_text(reasoning)))
    if refusal := fields.get("refusal"):
        parts.append(Text(refusal if isinstance(refusal, str) else "", is_refusal=True))
    return [*parts, *calls, *map(Attachment, _as_list(_first(fields, ("images", "audio"))))]


def with_results_tied(messages: Sequence[Message]) -> list[Message]:
    """Calls with no id are numbered. A result with no known id belongs to the first call of its tool that waits."""
    waiting: list[Call] = []

    def tied(part: Part, spare_id: str) -> Part:
        if isinstance(part, Call):
            waiting.append(part := replace(part, id=part.id or spare_id))
        elif isinstance(part, Result):
            fitting = [call for call in waiting if call.id == part.id]
            if fitting := fitting or [call for call in waiting if part.name in (call.name, "")]:
                waiting.remove(call := fitting[0])
                return Result(part.text, call.name, call.id)
        return part

    return [
        replace(message, parts=tuple(tied(part, f"call_{m}_{p}") for p, part in enumerate(message.parts)))
        for m, message in enumerate(messages)
    ]


def _type(fields: dict[str, Any]) -> str:
    """A part's type as it is written. Gemini's and Bedrock's have none, but only a text or one block."""
    if name := _first(fields, ("type", "role", "from")):
        return _snake_case(str(name))
    keys = [key for key, value in fields.items() if value is not None and not key.startswith("thought")]
    return keys[0] if len(keys) == 1 and (keys == ["text"] or isinstance(fields[keys[0]], dict)) else ""


def _kind(part: Any) -> str | None:
    """The name of the group in `_PART_TYPES` that its type belongs to."""
    found = _PART_TYPES.fullmatch(_type(_fields(part)))
    return found.lastgroup if found else None


def _has_only(content: Any, *kinds: str) -> bool:
    return isinstance(content, list) and bool(content) and all(_kind(part) in kinds for part in content)


def _is_call(fields: dict[str, Any]) -> bool:
    """With content and no arguments, a name is a speaker's, or that of the tool which gave a result."""
    has_arguments = not fields.keys().isdisjoint(_ARGUMENT_KEYS)
    return bool(_first(fields, _NAME_KEYS)) and (has_arguments or "content" not in fields)


def _unwrapped(fields: dict[str, Any]) -> dict[str, Any]:
    """With the fields of the block that holds a call or a result, as in `{"function": {"name": ...}}`."""
    key = "function" if "function" in fields else _type(fields)
    if not isinstance(fields.get(key), dict):
        return fields
    return {name: value for name, value in fields.items() if name != key} | _fields(fields[key])


def _described(item: Any) -> str:
    if written := _type(_fields(item)):
        return repr(written[:60])
    return f"a block of {', '.join(map(str, item))[:60] or 'nothing'}" if isinstance(item, dict) else "a bare value"


def _fields(block: Any) -> dict[str, Any]:
    """With `toolCalls` and `Tool calls` as `tool_calls`. What is no block has none."""
    return {_snake_case(key): value for key, value in block.items()} if isinstance(block, dict) else {}


@lru_cache(maxsize=1024)
def _snake_case(name: object) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\s-]+", "_", str(name).strip()).lower()


def _first(fields: dict[str, Any], keys: Iterable[str]) -> Any:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


def _picked(fields: dict[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    return {key: files.typed(fields[key]) for key in keys if fields.get(key)}


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []
