"""Finds what users asked in a chat log, whose rows are conversations, calls or single messages."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tracker import files, secrets
from tracker.config import suggest
from tracker.datasets.tables.cells import Cells, literal, prose
from tracker.datasets.tables.files import Row, Table, column_name, find_cell, from_document, read_table, tidy
from tracker.errors import UsageError
from tracker.records.messages import (
    CONTENT_KEYS,
    ROLE_KEYS,
    Attachment,
    Call,
    Message,
    Part,
    Result,
    Speaker,
    Text,
    read_message,
    read_messages,
    read_output,
    role_of,
)
from tracker.scaffold.traffic import feedback, tracing

_NAMES = {
    "messages": (
        "messages", "conversation", "conversations", "trajectory", "traj", "transcript", "chat", "dialog", "dialogue",
        "turns", "history", "chat_history", "contents",
    ),
    "prompt": (
        "prompt", "question", "query", "user_message", "user_input", "user_query", "user_question", "input",
        "inputs", "request", "body", "message", "text", "user",
    ),
    "response": (
        "response", "reply", "answer", "completion", "output", "outputs", "assistant", "assistant_message",
        "bot_response", "bot_reply", "bot_answer", "bot",
    ),
    "category": ("category", "topic", "intent"),
    "session": ("conversation_id", "session_id", "thread_id", "chat_id", "session", "conversation"),
    "time": ("timestamp", "created_at", "time"),
    "reference": ("reference", "expected_response", "expected_output", "expected_answer", "ground_truth"),
    "tool_calls": ("tool_calls", "tools_called"),
    "feedback": feedback.NAMES,
    "error": feedback.ERRORS,
}  # fmt: skip
_KNOWN = {*ROLE_KEYS, *CONTENT_KEYS, *feedback.COMPLAINTS}.union(*_NAMES.values())
_BY_LETTERS = {name.replace("_", ""): name for name in _KNOWN}
"""So that `conversationId` is `conversation_id`."""
_BLOCKS = ("", "metadata.", "tags.", "expectations.")
_MAX_EARLIER = 40
_CLOSING = re.compile(r"\b(thanks?|thx|(good)?bye|that(['’]s| is| will be) all)\b", re.IGNORECASE)
_ASKS_MORE = re.compile(r"[?？]|\b(please|also|but|instead|need|want|like to)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Exchange:
    """A user's message, with what came before and after it."""

    place: str
    prompt: str
    messages: list[Message]
    reply: str
    variables: dict[str, str]
    category: str
    session: str
    reference: str
    trouble: str
    """Such as "bad feedback". Empty if nothing went wrong."""
    error: str = ""
    """What the log says of an error."""
    calls: tuple[Call, ...] = ()
    results: tuple[Result, ...] = ()
    """Of the tools that were called between the prompt and the reply."""


def read_log(path: Path, columns: Mapping[str, str]) -> Table:
    if path.suffix.lower() != ".json":
        return tracing.as_requests(read_table(path, _KNOWN | set(map(column_name, columns.values()))))
    log = files.parse_json(files.read_text(path), str(path))
    if tracing.spans_in(log):
        log = [log]
    if isinstance(log, dict):
        log = max((value for value in log.values() if isinstance(value, list)), key=len, default=[log])
    if isinstance(log, list):
        log = [{"messages": item} if isinstance(item, list) else item for item in log]
    return tracing.as_requests(from_document(path, log))


def find_exchanges(table: Table, columns: Mapping[str, str]) -> tuple[list[Exchange], Counter[str]]:
    """One for each conversation or call, and how many gave none for each reason."""
    rows = _mapped(table, columns)
    are_messages = sum(role_of(row.cells) is not None for row in rows) > len(rows) / 2
    troubles = dict(zip((row.place for row in rows), feedback.troubles(map(_signals, rows)), strict=True))
    exchanges, skipped = [], Counter[str]()
    for session in _sessions(rows, as_one=are_messages):
        earlier: list[Message] = []
        for part in _conversations(session) if are_messages else ([row] for row in session):
            try:
                exchange = (
                    _from_messages(part, troubles) if are_messages else _from_row(part[0], troubles[part[0].place])
                )
            except UsageError as error:
                skipped[str(error)] += 1
                continue
            exchanges.append(exchange := replace(exchange, messages=exchange.messages or earlier))
            if exchange.reply and not are_messages:  # A log of single calls gives each the calls before it.
                turns = [_said("user", exchange.prompt), _said("assistant", exchange.reply)]
                earlier = [*exchange.messages, *turns][-_MAX_EARLIER:]
    return exchanges, skipped


def _mapped(table: Table, columns: Mapping[str, str]) -> list[Row]:
    """Blocks that were saved as text are opened, and `columns` are copied under our names."""
    spelt = {name: _BY_LETTERS.get(name, name) for name in table.columns}
    spelt |= {name: name for name in map(column_name, columns.values())}
    rows = [Row(row.place, {spelt[name]: _opened(value) for name, value in row.cells.items()}) for row in table.rows]
    for ours, theirs in ((column_name(ours), column_name(theirs)) for ours, theirs in columns.items()):
        if ours not in (names := [*_NAMES, "role", "content"]):
            raise UsageError(f"Cannot map {ours}: the tracker's column goes first. {suggest(ours, names)}")
        values = [find_cell(row.cells, theirs) for row in rows]
        if all(value is None for value in values):
            raise UsageError(f"{table.source} has no column {theirs} for {ours}. {suggest(theirs, table.columns)}")
        for row, value in zip(rows, values, strict=True):
            for name in _NAMES.get(ours, (ours,)):
                row.cells.pop(name, None)
            row.cells.update({} if value is None else {_NAMES.get(ours, (ours,))[0]: value})
    return rows


def _opened(value: Any) -> Any:
    return literal(value) if isinstance(value, str) and re.match(r"""[\[\s]*\{\s*["']""", value) else value


def _values(cells: Cells, name: str) -> Iterator[Any]:
    blocks = [block for block in _BLOCKS if not block or block[:-1] in cells]
    found = (find_cell(cells, block + key) if block else cells.get(key) for block in blocks for key in _NAMES[name])
    return (value for value in found if value not in (None, ""))


def _text(cells: Cells, name: str) -> str:
    return next((prose(value) for value in _values(cells, name) if isinstance(value, str | int)), "")


def _signals(row: Row) -> Cells:
    """With the feedback that a conversation's messages carry themselves."""
    cells = tidy(row.cells.get("metadata")) | row.cells
    turns = (tidy(turn) for turns in _values(row.cells, "messages") if isinstance(turns, list) for turn in turns)
    for turn in (tidy(turn.get("metadata")) | turn for turn in turns):
        rated = turn.keys() & {*feedback.NAMES, *feedback.COMPLAINTS}
        cells |= {name: [cells.get(name, []), turn[name]] for name in rated}
    return cells


def _sessions(rows: list[Row], *, as_one: bool) -> Iterable[list[Row]]:
    """Each in the order of its times, if those are numbers or ISO dates. `as_one` joins the rows that name none."""
    sessions: dict[object, list[Row]] = defaultdict(list)
    for row in rows:
        name = _text(row.cells, "session") or ("" if as_one else (row.place,))
        # One person's calls are never another's history, whatever session they share.
        sessions[name, "" if as_one else str(row.cells.get("user_id", row.cells.get("userid")))].append(row)
    for session in sessions.values():
        times = [_text(row.cells, "time") for row in session]
        if all(re.fullmatch(r"\d+(\.\d+)?", time) for time in times):
            session.sort(key=lambda row: float(_text(row.cells, "time")))
        elif all(re.match(r"\d{4}-\d\d-\d\d", time) for time in times):
            session.sort(key=lambda row: _text(row.cells, "time"))
    return sessions.values()


def _conversations(session: list[Row]) -> list[list[Row]]:
    """Messages that name no conversation may be of many people, so each user's message then starts its own."""
    conversations: list[list[Row]] = []
    for row in session:
        if not conversations or (role_of(row.cells) == "user" and not _text(row.cells, "session")):
            conversations.append([])
        conversations[-1].append(row)
    return conversations


def _from_messages(rows: list[Row], troubles: Mapping[str, str]) -> Exchange:
    end = next((n for n, row in enumerate(rows) if troubles[row.place] and role_of(row.cells) != "user"), None)
    rows = rows if end is None else rows[: end + 1]
    trouble = next((troubles[row.place] for row in rows if troubles[row.place]), "")
    cells = {name: value for row in reversed(rows) for name, value in row.cells.items()}
    turns = [row.cells if row.cells.keys() & {*CONTENT_KEYS, "data"} else row.cells | {"content": ""} for row in rows]
    return _exchange(Row(rows[0].place, cells), _spoken(read_messages(turns)), {}, trouble)


def _from_row(row: Row, trouble: str) -> Exchange:
    messages, variables = _asked(row.cells)
    if messages and messages[-1].role != "assistant":
        response = next(_values(row.cells, "response"), "")
        messages += _tool_use(row.cells, response)
        if reply := _reply(response):
            messages.append(_said("assistant", reply))
    return _exchange(row, messages, variables, trouble)


def _asked(cells: Cells) -> tuple[list[Message], dict[str, str]]:
    """The conversation in a row or a request, and the other arguments of a function that was given a question."""
    values = [_opened(value) for name in ("messages", "prompt") for value in _values(cells, name)]
    turns = next((one for one in values if isinstance(one, list) and any(map(role_of, one))), [])
    messages = _spoken(read_messages(turns))
    is_history = not messages or any(cells.get(name) is turns for name in ("history", "chat_history"))
    if is_history or (messages[-1].role == "assistant" and _text(cells, "response") not in ("", messages[-1].text)):
        for request in (tidy(value) for value in values if isinstance(value, dict)):
            if (inner := _asked(request))[0]:
                return inner[0], inner[1] or _arguments(request)
            if len(request) == 1 and isinstance(only := next(iter(request.values())), str) and not messages:
                return [_said("user", only.strip())], {}  # Whatever the application calls it.
        if (prompt := _text(cells, "prompt").strip()) and not (messages and messages[-1].text == prompt):
            messages.append(_said("user", prompt))
    return messages, {}


def _spoken(messages: list[Message]) -> list[Message]:
    """Without reasoning, empty messages and the system's, which belong to the version."""
    kept = []
    for message in messages:
        parts: list[Part] = [part for part in message.parts if isinstance(part, Attachment | Call | Result)]
        if text := message.text.strip():
            parts.insert(0, Text(text))
        if parts and message.role != "system":
            kept.append(Message(message.role, tuple(parts)))
    return kept


def _sendable(messages: list[Message]) -> list[Message]:
    """An API refuses a call with no result, and a result with no call."""
    called = {call.id for message in messages for call in message.calls}
    answered = called.intersection(result.id for message in messages for result in message.results)
    kept = []
    for message in messages:
        if parts := [part for part in message.parts if not isinstance(part, Call | Result) or part.id in answered]:
            kept.append(Message(message.role, tuple(parts)))
    return kept


def _tool_use(cells: Cells, response: Any) -> list[Message]:
    """The calls and results that a response holds after the user's last message, or else those listed beside it."""
    messages = _spoken(read_messages(_messages_in(response)))
    start = max((n + 1 for n, one in enumerate(messages) if one.role == "user" and not one.results), default=0)
    if not any(one.calls for one in messages[start:]):
        listed = literal(next(_values(cells, "tool_calls"), None))
        calls = listed if isinstance(listed, list) else []  # A column of that name may hold a count.
        messages, start = read_messages([{"role": "assistant", "content": "", "tool_calls": calls}]), 0
    parts = tuple(part for one in messages[start:] for part in one.parts if isinstance(part, Call | Result))
    return [Message("assistant", parts)] if parts else []


def _messages_in(response: Any) -> list[Any]:
    fields = tidy(response)
    is_tool_use = fields.get("type") in ("function_call", "function_call_output", "tool_use")
    if role_of(response) or is_tool_use or isinstance(fields.get("tool_calls"), list):
        return [response]
    if isinstance(response, dict):
        keys = ("choices", "candidates", "messages", "message", "body", "content", "output")
        return _messages_in(next((response[key] for key in keys if response.get(key)), None))
    return [message for item in response for message in _messages_in(item)] if isinstance(response, list) else []


def _said(role: Speaker, text: str) -> Message:
    return Message(role, (Text(text),))


def _arguments(request: Cells) -> dict[str, str]:
    if "model" in request or not _text(request, "prompt"):
        return {}
    names = (name for name in request if name not in _KNOWN and not secrets.is_credential(name))
    return {name: prose(request[name]) for name in names if isinstance(request[name], str | int | float)}


def _reply(response: Any) -> str:
    """Text, its parts, a message, the last of several, or the body that an API returned."""
    if role_of(response):
        return read_message(response).text.strip()
    if isinstance(response, dict):
        keys = ("choices", "candidates", "messages", "body", *CONTENT_KEYS, "refusal", *_NAMES["response"], "result")
        return _reply(next((response[key] for key in keys if response.get(key)), ""))
    if isinstance(response, list) and response and (role_of(response[-1]) or "type" not in tidy(response[-1])):
        return _reply(response[-1])
    return read_output(response).text.strip()


def _exchange(row: Row, messages: list[Message], variables: dict[str, str], trouble: str) -> Exchange:
    """The prompt is the user's last message that does more than say goodbye."""
    asking = [
        n for n, message in enumerate(messages) if message.role == "user" and (message.text or not message.results)
    ]
    if not asking:
        raise UsageError("no message of a user was found")
    at = next((n for n in reversed(asking) if not _is_closing(messages[n].text)), asking[0])
    if any(message.has_attachment for message in messages[: at + 1]):
        raise UsageError("it has an image, a sound or a file")
    replies = messages[at + 1 : next((n for n in asking if n > at), None)]
    reply = next((one.text for one in reversed(replies) if one.role == "assistant" and one.text), "")
    category, session = _text(row.cells, "category"), _text(row.cells, "session")
    reference = _reference(next(_values(row.cells, "reference"), ""))
    prompt, earlier = messages[at].text, messages[:at]
    if results := messages[at].results:  # Anthropic sends them in the user's next message.
        earlier.append(Message("tool", tuple(results)))
    error = " ".join(map(prose, _values(row.cells, "error"))) if trouble else ""
    exchange = Exchange(
        row.place, prompt, _sendable(earlier), reply, variables, category, session, reference, trouble, error
    )
    calls, results = [c for one in replies for c in one.calls], [r for one in replies for r in one.results]
    return replace(exchange, calls=tuple(calls), results=tuple(results))


def _reference(expected: Any) -> str:
    """Text, a message, a block that holds the answer, or else the JSON that the reply should be."""
    return prose(expected) if isinstance(expected, str | int) else _reply(expected) or prose(expected or "")


def _is_closing(text: str) -> bool:
    """A simulated user ends with a mark such as ###STOP###."""
    return bool(re.search(r"###\w+###", text) or (_CLOSING.search(text) and not _ASKS_MORE.search(text)))
