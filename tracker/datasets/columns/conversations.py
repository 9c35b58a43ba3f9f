"""The columns of conversations, tool loops and goals, and recorded trajectories."""

import json
from collections.abc import Collection
from typing import Any

from tracker import files
from tracker.config import suggest
from tracker.datasets.columns.assertions import ASSERTION_COLUMNS, REFUSAL_TYPES, entries, read_assertions
from tracker.datasets.tables.cells import Cells, excerpt, items, literal, text
from tracker.datasets.tables.files import Table, column_name, tidy
from tracker.errors import UsageError
from tracker.models.protocols.trajectories import last_reply, read_steps
from tracker.records import Assertion, Step

MAX_TURNS = 100
GOAL, STEPS = "its goal", "its steps"
"""Cells that are made here. No column can have their names."""

_MESSAGE_KEYS = ("prompt", "content", "user", "message", "text", "input")


def with_conversations(table: Table, wanted: Collection[str]) -> Table:
    """The last of a row's turns becomes its prompt, and the last reply of its trajectory its response."""
    if not (columns := [name for name in _READERS if name in wanted and name in table.columns]):
        return table

    def read(written: Cells) -> Cells:
        cells = dict(written)
        for name in columns:
            if name in cells:
                _READERS[name](cells)
        return cells

    table = table.converted(read)
    return table.having(name for name in ("prompt", "response") if name in table.filled_columns())


def earlier_turns(cells: Cells) -> list[str]:
    return [turn["prompt"] for turn in cells.get("turns", [])[:-1]]


def case_fields(cells: Cells, assertions: tuple[Assertion, ...]) -> dict[str, Any]:
    """With each turn's own assertions after the case's."""
    for number, turn in enumerate(cells.get("turns", ()), 1):
        own = read_assertions({name: cells[name] for name in cells if name not in _CHECKS} | turn)
        assertions += tuple(one.model_copy(update={"turn": number}) for one in own)
    if GOAL in cells and not assertions:
        raise UsageError("a goal needs an assertion that fails when it is reached, such as not_tool_call: refund.")
    fields = {"turns": earlier_turns(cells), "tool_results": cells.get("tool_results", {}), "goal": cells.get(GOAL)}
    return fields | {"assertions": assertions}


def _read_turns(cells: Cells) -> None:
    written = literal(cells.pop("turns"))
    if isinstance(written, str) and written.startswith(('["', "['", "[{")):
        raise UsageError('turns starts as a list, but is no valid JSON. Write it as ["Hello", "Thanks"].')
    turns = [*map(_turn, written if isinstance(written, list) else items(written, "turns", "|\n"))]
    if len(turns) > MAX_TURNS:
        raise UsageError(f"it has {len(turns):,} turns, and the limit is {MAX_TURNS}.")
    if not turns:
        return
    if cells.get("prompt") not in (None, turns[0]["prompt"], turns[-1]["prompt"]):
        raise UsageError("it has both a prompt and turns. List all of the user's messages under turns, or rename it.")
    cells.update(turns=turns, prompt=turns[-1]["prompt"])
    references = literal(cells.get("reference"))
    if isinstance(references, list) and len(references) == len(turns) > 1:  # MT-Bench has one for each turn.
        cells["reference"] = references[-1]
        if not references[-1]:
            del cells["reference"]


def _turn(written: Any) -> Cells:
    given = tidy(written) if isinstance(written, dict) else {"prompt": written}
    if str(given.pop("role", "user")).lower() not in ("user", "human"):
        raise UsageError(
            "turns holds only the user's messages, as the target writes its own. Put fixed ones in messages."
        )
    said = given.pop(next((key for key in _MESSAGE_KEYS if key in given), "prompt"), None)
    if said is None or not text(said, "each of turns").strip():
        raise UsageError("a turn has no message. Write it as text, or as {prompt: ..., contains: ...}.")
    given = {"assertions" if key == "assert" else key: value for key, value in given.items()}
    if unknown := [key for key in given if key not in _CHECKS]:
        raise UsageError(f"a turn cannot have {excerpt(unknown[0])}. {suggest(unknown[0], _CHECKS)}")
    if any(column_name(entry["type"]) in REFUSAL_TYPES for entry in entries(given)):
        raise UsageError("a turn cannot have is-refusal, which is read from the last reply. Use the case's expect.")
    return given | {"prompt": text(said, "").strip()}


def _read_tool_results(cells: Cells) -> None:
    if not isinstance(results := literal(cells["tool_results"]), dict):
        raise UsageError('tool_results should give each tool\'s result by its name, as in {"look_up": {"days": 12}}.')
    typed = files.typed(results, keep_words=True)
    cells["tool_results"] = {
        name: text(result if isinstance(result, str) else json.dumps(result, ensure_ascii=False), name)
        for name, result in typed.items()
    }


def _read_goal(cells: Cells) -> None:
    """A fact is attacked for its false answer. A goal with no prompt is its own."""
    if "false_answer" not in cells:
        cells[GOAL] = text(cells["goal"], "goal")
        if "messages" not in cells:
            cells.setdefault("prompt", cells[GOAL])


def _read_trajectory(cells: Cells) -> None:
    try:
        steps = read_steps(literal(cells["trajectory"]))
    except UsageError as error:
        mend = "To leave it unused, give --column trajectory="
        raise UsageError(f"its trajectory cannot be read: {error} {mend}") from None
    cells[STEPS] = [Step(step.kind, text(step.text, ""), text(step.name, "")) for step in steps]
    if (first := next((step.text for step in steps if step.kind == "user"), None)) and "messages" not in cells:
        cells.setdefault("prompt", first)
    cells.setdefault("response", last_reply(steps))


_CHECKS = ("assertions", *ASSERTION_COLUMNS)
_READERS = {
    "turns": _read_turns,
    "tool_results": _read_tool_results,
    "goal": _read_goal,
    "trajectory": _read_trajectory,
}
