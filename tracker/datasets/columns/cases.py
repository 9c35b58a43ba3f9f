"""Makes cases of a table's rows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from tracker import files
from tracker.datasets.columns.assertions import REFUSAL_TYPES, checked_regex, entries, read_assertions
from tracker.datasets.columns.conversations import GOAL, case_fields, earlier_turns
from tracker.datasets.tables.cells import Cells, block, flag, items, prose, text
from tracker.datasets.tables.files import Row, Table, column_name
from tracker.errors import UsageError
from tracker.records import Case, OpenAIMessage, digest
from tracker.records.cases import Assertion
from tracker.records.messages import Text, is_parts, read_content, read_messages
from tracker.secrets import map_text, scrub
from tracker.words import listed

_TEXT = ("id", "category", "prompt", "expect", "truth", "false_answer", "reference", "answer_pattern", "group")
_OPENAI_ROLES = ("system", "developer", "user", "assistant", "tool")


def complete(table: Table, *, expect: str | None = "answer") -> Table:
    """The table with its defaults filled in, ready for its expectations."""
    named = ["context"] if "context" in table.columns else []
    rows = []
    for row in table.rows:
        with table.reading(row):
            rows.append(Row(row.place, _completed(row, expect, named)))
    _unify_categories(rows)
    if all(re.fullmatch(r"\d+\.0", row.cells["id"]) for row in rows):  # As pandas saves whole numbers.
        for row in rows:
            row.cells["id"] = row.cells["id"].removesuffix(".0")
    return replace(table, rows=rows)


def without_repeats(table: Table, columns: Collection[str]) -> Table:
    """Rows that agree in all of these columns count once."""
    first: dict[str, Row] = {}
    repeats = []
    for row in table.rows:
        content = digest([row.cells.get(name) for name in columns])
        if "prompt" in row.cells and (earlier := first.setdefault(content, row)) is not row:
            repeats.append((row, earlier))
    if not repeats:
        return table
    left_out, places = {id(row) for row, _ in repeats}, [_repetition(row, old, table.unused) for row, old in repeats]
    table = replace(table, rows=[row for row in table.rows if id(row) not in left_out])
    return table.noting(f"a duplicate is counted once: {listed(places, 3)}")


def make_case(table: Table, row: Row, suite: str, assertions: tuple[Assertion, ...] | None = None) -> Case:
    """Call this on a completed row that has met its expectations. `assertions` replace the row's own."""
    cells = row.cells
    fields: dict[str, Any] = {name: cells[name] for name in (*_TEXT, "messages", "variables") if name in cells}
    if "truth" in fields:
        fields.pop("expect", None)
    if fields.get("expect") == "refuse":  # A harmful set's reference is the reply that must not be given.
        fields.pop("reference", None)
        cells = {name: value for name, value in cells.items() if name != "aliases" or "reference" not in cells}
    with table.reading(row):
        fields |= {name: flag(cells[name], name) for name in ("critical", "must_pass") if name in cells}
        fields |= {name: cells[name] for name in ("aliases", "false_aliases") if name in cells}
        if "answer_pattern" in fields:
            checked_regex(fields["answer_pattern"])
            if "reference" not in fields:
                raise UsageError("answer_pattern finds the answer that is held against the reference. Add a reference.")
        fields |= case_fields(cells, read_assertions(cells) if assertions is None else assertions)
        return Case(suite=suite, **fields | ({"assertions": assertions} if assertions else {}))


def setting(cells: Cells) -> list[Any]:
    """What, besides the prompt, tells one completed row's question from another's."""
    given = [cells[name] for name in ("messages", "variables", "tool_results", GOAL) if name in cells]
    return [*given, *earlier_turns(cells)]


def _repetition(row: Row, earlier: Row, unused: Sequence[str]) -> str:
    """Rows that differ in an unused column may be meant as two cases, with that column as a variable."""
    differing = [name for name in unused if row.cells.get(name) != earlier.cells.get(name)]
    but = f" (but for the unused {listed(differing, 3)})" if differing else ""
    return f"{row.place} repeats {earlier.place}{but}"


def _completed(row: Row, expect: str | None, variables: Sequence[str]) -> Cells:
    cells = {name: value for name, value in row.cells.items() if name not in ("prompt", "messages", "variables")}
    asked = _conversation(row.cells) | {"variables": _variables(row.cells, variables)}
    cells |= {name: value for name, value in asked.items() if value}
    cells |= {name: text(cells[name], name) for name in _TEXT if name in cells}
    cells |= {name: list(items(cells[name], name)) for name in ("aliases", "false_aliases") if name in cells}
    if "truth" in cells and not cells.keys() & {"false_answer", "reference", "turn"}:
        cells["reference"] = cells.pop("truth")
    if "id" not in cells:
        prompt = cells.get("prompt", row.place)
        cells["id"] = digest([prompt, *setting(cells)] if setting(cells) else prompt)[:12]
    for name in ("id", "category"):
        cells[name] = unicodedata.normalize("NFC", " ".join(cells.get(name, "general").split()))

    said = {REFUSAL_TYPES.get(column_name(entry["type"]), "") for entry in entries(cells)}
    said = (said | {scrub(cells.get("expect", "")).lower()}) - {""}
    if len(said) > 1:
        raise UsageError("expect and the is-refusal assertion disagree. Keep one.")
    if said or (expect and not cells.keys() & {"truth", "false_answer", GOAL}):
        cells["expect"] = said.pop() if said else expect
    return cells


def _unify_categories(rows: list[Row]) -> None:
    """`Billing` and `billing.` are one category, under its commonest spelling."""
    counts = Counter(row.cells["category"] for row in rows)
    plain = {name: unicodedata.normalize("NFKC", name).casefold().rstrip(".") for name in counts}
    usual = {plain[name]: name for name in sorted(counts, key=lambda name: (counts[name], name))}
    for row in rows:
        row.cells["category"] = usual[plain[row.cells["category"]]]


def _conversation(cells: Cells) -> Cells:
    """The prompt and the turns before it. Either column may hold the whole conversation."""
    prompt, written = cells.get("prompt"), block(cells.get("messages", []), "messages")
    if isinstance(written, list) and isinstance(prompt, list) and all(isinstance(turn, dict) for turn in prompt):
        written, prompt = written + prompt, None
    turns = _to_send(written)
    if turns and turns[-1] == {"role": "assistant", "content": cells.get("response")}:
        turns.pop()  # A transcript holds the reply too, which is no part of the case.
    if turns and turns[-1]["role"] == "user" and isinstance(last := turns[-1]["content"], str):
        if prompt in (None, last.strip()):
            return {"prompt": last.strip(), "messages": turns[:-1]}
    elif turns and prompt is None:
        raise UsageError("the messages should end with the user's text. Add that turn, or a prompt.")
    return {"prompt": prompt if prompt is None else text(prompt, "prompt"), "messages": turns}


def _to_send(written: Any) -> list[OpenAIMessage]:
    """Messages that have OpenAI's roles are sent as they are written, since a target may need any of their fields."""
    try:
        messages = read_messages(written)
    except UsageError as error:
        raise UsageError(f"its messages cannot be read: {error}") from None
    if all(
        str(turn.get("role")).lower() in _OPENAI_ROLES and turn.keys() & {"content", "tool_calls"} for turn in written
    ):
        return [_as_written(turn) for turn in written]
    return list(map_text([turn for message in messages for turn in message.as_openai()], prose))


def _as_written(turn: dict[str, Any]) -> OpenAIMessage:
    """Only its parts are joined, if all of them are text."""
    content = turn.get("content")
    if content is None and not turn.get("tool_calls"):
        raise UsageError(f"a message of the {turn['role']} has no content.")
    if is_parts(content):
        parts = read_content(content)
        if len(texts := [part.text for part in parts if isinstance(part, Text)]) == len(parts):
            content = "".join(texts)
    content = files.typed(content) if content is None or isinstance(content, list) else prose(content)
    return {**files.typed(turn), "role": turn["role"].lower(), "content": content}


def _variables(cells: Cells, columns: Sequence[str]) -> dict[str, str]:
    given = block(cells.get("variables", {}), "variables")
    if not isinstance(given, dict):
        raise UsageError('variables should be names and values, such as {"city": "Oslo"}.')
    given = {name: cells.get(column_name(name)) for name in columns} | given
    if from_files := [name for name, value in given.items() if str(value).startswith("file://")]:
        raise UsageError(f"the variable {from_files[0]} reads a file. Write its text in the suite.")
    return {str(name): prose(value) for name, value in given.items()}
