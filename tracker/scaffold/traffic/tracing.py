"""Makes the rows of a chat log of what LangSmith, Langfuse and OpenTelemetry export.

They export a row for each step of a request. A user's request is a whole trace, so each trace becomes one row.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from tracker.datasets.layouts import langfuse
from tracker.datasets.tables.cells import Cells, listed, literal
from tracker.datasets.tables.files import Row, Table, bare_name, filled_cells, find_cell, tidy
from tracker.models.protocols.endings import finish_of

_INPUT, _OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"
_THREADS = ("thread_id", "session_id", "conversation_id")
_PRAISING = re.compile(r"feedback|thumbs?(?!_?down)\b|thumbs_up|rating|helpful|correct|accura|quality|user_?score|csat")
_AGAINST = re.compile(r"(?:\b|_)(?:un|in|not_|negative)")
"""A score counts as feedback if its name says that more is better."""


def spans_in(document: Any) -> list[Any]:
    """Those of an export in OpenTelemetry's own protocol, OTLP."""
    resources = listed(_get(document, "resource_spans"))
    scopes = [scope for resource in resources for scope in listed(_get(resource, "scope_spans"))]
    return [span for scope in scopes for span in listed(_get(scope, "spans"))]


def as_requests(table: Table) -> Table:
    """A table of any other kind is returned as it is."""
    names = set(map(bare_name, table.columns))
    has_attributes = any(name.startswith(("attributes", "gen_ai")) for name in table.columns)
    if "resourcespans" in names:
        rows = [Row(f"{r.place}, span {n}", tidy(s)) for r in table.rows for n, s in enumerate(spans_in(r.cells), 1)]
    elif has_attributes and any(_attributes(row.cells)[_INPUT] for row in table.rows):
        rows = table.rows
    elif "inputs" in names and names & {"runtype", "dottedorder"}:
        return _with_rows(table, (_from_langsmith(trace) for trace in _traces(table.rows)))
    elif "input" in names:
        return _from_langfuse(langfuse.with_json_opened(table), has_steps="parentobservationid" in names)
    else:
        return table
    requests = list(filter(None, map(_from_opentelemetry, _traces(rows))))
    return _with_rows(table, requests) if requests else table


def _from_langsmith(trace: list[Row]) -> Row:
    """A run's own `session_id` is its project, which all users share."""
    root = next((row for row in trace if not _get(row.cells, "parent_run_id")), trace[0])
    cells = root.cells | {name: _plain(literal(root.cells.get(name))) for name in ("inputs", "outputs")}
    metadata = tidy(_get(_get(cells, "extra"), "metadata")) | tidy(_get(cells, "metadata"))
    scores = {name: _get(stats, "avg") for name, stats in tidy(_get(cells, "feedback_stats")).items()}
    tools = [row.cells for row in trace if _get(row.cells, "run_type") == "tool"]
    return Row(
        root.place,
        {name: value for name, value in cells.items() if bare_name(name) not in ("sessionid", "session", "type")}
        | {
            "session": next(filter(None, map(metadata.get, _THREADS)), cells.get("thread_id")),
            "metadata": metadata,
            "time": _get(cells, "start_time"),
            "assessments": _feedback(scores),
            "tool_calls": [_call(one, "inputs", "outputs") for one in tools],
        },
    )


def _from_langfuse(table: Table, *, has_steps: bool) -> Table:
    """Each score is a column of lists. An export of observations has a row for each step."""
    rows = []
    for trace in _traces(table.rows) if has_steps else ([row] for row in table.rows):
        root = next((row for row in trace if not _get(row.cells, "parent_observation_id")), trace[0])
        cells = root.cells | {name: _plain(root.cells[name]) for name in ("input", "output") if name in root.cells}
        scores = {name: literal(cell) for name, cell in cells.items() if _is_praising(name)}
        if scores := {name: values for name, values in scores.items() if isinstance(values, list)}:
            cells = {name: cells[name] for name in cells if name not in scores} | {"assessments": _feedback(scores)}
        if has_steps:
            tools = [row.cells for row in trace if row.cells.get("type") == "TOOL"]
            cells |= {"type": None, "time": _get(cells, "start_time")}
            cells["tool_calls"] = [_call(one, "input", "output") for one in tools]
        rows.append(Row(root.place, cells))
    return _with_rows(table, rows)


def _from_opentelemetry(trace: list[Row]) -> Row | None:
    """The span with the most messages is the model's last call, which repeats the calls before it."""
    spans = [(row, _attributes(row.cells)) for row in trace]
    chats = [(row, listed(literal(one.get(_INPUT))), listed(literal(one.get(_OUTPUT)))) for row, one in spans]
    row, asked, said = max(reversed(chats), key=lambda chat: len(chat[1]) + len(chat[2]))
    if not asked:
        return None
    shared = {name: value for _, one in spans for name, value in one.items()} | _attributes(row.cells)
    return Row(
        row.place,
        row.cells
        | {
            "messages": [*asked, *said],
            "session": shared.get("gen_ai.conversation.id") or shared.get("session.id"),
            "time": _started(row),
            "error": _attributes(row.cells).get("error.type") or row.cells.get("error") or _bad_ending(said, row.cells),
        },
    )


def _bad_ending(said: list[Any], span: Cells) -> str | None:
    """A reply that a filter stopped is no sign that its request should be answered."""
    of_span = listed(literal(_attributes(span).get("gen_ai.response.finish_reasons")))
    reasons = map(str, [*(_get(message, "finish_reason") for message in said), *of_span])
    return "stopped by a content filter" if "blocked" in map(finish_of, reasons) else None


def _attributes(span: Cells) -> Cells:
    """They are a block, OTLP's list of keys and values, or columns of their own."""
    given = _get(span, "attributes")
    if isinstance(given, list):
        given = _otlp_value({"kvlistValue": {"values": given}})
    found = {name.removeprefix("attributes."): value for name, value in span.items()} | tidy(given)
    return found | {name: find_cell(found, name) for name in (_INPUT, _OUTPUT)}


def _otlp_value(typed: Any) -> Any:
    """OTLP wraps each value in a block that names its type."""
    if (pairs := _get(typed, "kvlist_value")) is not None:
        return {_get(pair, "key"): _otlp_value(_get(pair, "value")) for pair in listed(_get(pairs, "values"))}
    if (items := _get(typed, "array_value")) is not None:
        return [_otlp_value(item) for item in listed(_get(items, "values"))]
    return next(iter(typed.values()), None) if isinstance(typed, dict) else typed


def _traces(rows: list[Row]) -> Iterator[list[Row]]:
    """The rows of each, in the order of their times."""
    traces = defaultdict(list)
    for row in rows:
        named = _get(row.cells, "trace_id") or _get(_get(row.cells, "context"), "trace_id")
        traces[str(named or row.place)].append(row)
    return (sorted(trace, key=_started) for trace in traces.values())


def _started(row: Row) -> str:
    return str(_get(row.cells, "start_time") or _get(row.cells, "start_time_unix_nano") or "")


def _plain(value: Any) -> Any:
    """With LangChain's serialised objects, batches of one chat and pairs of role and text as plain messages."""
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "lc" in value and isinstance(value.get("kwargs"), dict):
        kind = re.sub(r"Message(Chunk)?$", "", str(listed(value.get("id") or "")[-1])).lower()
        return _plain(value["kwargs"]) | {"type": kind}
    value = {key: _plain(item) for key, item in value.items()}
    for key in value.keys() & {"messages", "generations"}:
        items = listed(value[key])
        items = items[0] if len(items) == 1 and isinstance(items[0], list) and not _is_pair(items[0]) else items
        value[key] = [{"role": one[0], "content": one[1]} if _is_pair(one) else one for one in items]
    if generations := value.get("generations"):
        return _get(generations[0], "message") or _get(generations[0], "text")
    return value


def _is_pair(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and isinstance(value[0], str)


def _call(step: Cells, given: str, returned: str) -> Cells:
    arguments, result = literal(step.get(given)), _plain(literal(step.get(returned)))
    result = _get(result, "output") or result
    return {"name": step.get("name"), "arguments": arguments, "result": _get(result, "content") or result}


def _is_praising(name: str) -> bool:
    return bool(_PRAISING.search(name)) and not _AGAINST.search(name)


def _feedback(scores: Cells) -> list[Cells]:
    return [
        {"name": name, "value": value} for name, value in scores.items() if _is_praising(name) and value is not None
    ]


def _with_rows(table: Table, rows: Iterable[Row]) -> Table:
    table = replace(table, rows=[Row(row.place, filled_cells(row.cells.items())) for row in rows])
    return table.having(table.filled_columns())


def _get(block: Any, name: str) -> Any:
    """A field in snake case or camel case. In a CSV, a block is JSON text."""
    if not isinstance(block := literal(block), dict):
        return None
    return literal(next((value for key, value in block.items() if bare_name(key) == bare_name(name)), None))
