"""Spreads the blocks in which LangSmith, Langfuse, MLflow and others nest a case into columns of their own."""

from dataclasses import replace
from functools import partial

from tracker.datasets.columns.names import REFERENCES, SYNONYMS, Naming
from tracker.datasets.tables.cells import Cells, literal
from tracker.datasets.tables.files import Row, Table, bare_name, column_name, filled_cells

_BLOCKS = {
    "inputs": "inputs", "input": "inputs", "request": "inputs", "outputs": "outputs", "expectations": "expectations",
    "expectedoutput": "expected_output", "metadata": "metadata", "additionalmetadata": "metadata",
}  # fmt: skip
_PROMPTS = ("prompt", "messages", *SYNONYMS["prompt"])
_REPLIES = ("response", "answer", "output", "content", "text", "result")
_EXPECTED = {*REFERENCES, *_REPLIES, "shouldrefuse", "expect", "contains", "notcontains", "rubric"}


def spread(table: Table, naming: Naming, *, has_prompt: bool) -> Table:
    """`{"outputs": {"answer": 4}}` gives the column `outputs.answer`."""
    table = table if has_prompt else _with_dots(table, naming)
    blocks = {c: _BLOCKS[bare_name(c)] for c in naming.free(table) if bare_name(c) in _BLOCKS and "." not in c}
    if "item" in naming.free(table):  # OpenAI's Evals API.
        blocks["item"] = ""
    if blocks:
        has_answers = any(bare_name(column) == "expectedoutput" for column in blocks)
        kept = [name for name in table.columns if name not in blocks]
        table = replace(table, columns=kept).converted(lambda cells: _spread(cells, blocks, has_answers))
        for column in (one for one in table.filled_columns() if blocks.get(one) == "expected_output"):
            table = table.converted(partial(_with_answer_in, column))
        table = table.having(table.filled_columns(), read={"expectations"}.intersection(blocks))
    return _with_inputs(table, naming)


def reply_among(columns: list[str]) -> str | None:
    """Which of `outputs` is the recorded reply."""
    outputs = [column for column in columns if column.startswith("outputs.")]
    return outputs[0] if len(outputs) == 1 else next((c for c in outputs if bare_name(c) in _REPLIES), None)


def _with_dots(table: Table, naming: Naming) -> Table:
    """LangSmith's CSV has `input_question` and `output_answer`."""
    names = {name: name.replace("_", "s.", 1) for name in naming.free(table) if name.startswith(("input_", "output_"))}
    if not any(name.startswith("input_") for name in names) or set(map(bare_name, table.columns)) & {*_PROMPTS}:
        return table
    table = table.converted(lambda cells: {names.get(name, name): value for name, value in cells.items()})
    return replace(table, columns=[names.get(name, name) for name in table.columns])


def _spread(cells: Cells, blocks: dict[str, str], has_answers: bool) -> Cells:
    spread = dict(cells)
    for column, prefix in blocks.items():
        if not isinstance(inner := literal(cells.get(column)), dict):
            continue
        names = set(map(bare_name, inner))
        if prefix == "expected_output" and (not names & _EXPECTED or "role" in names):
            continue  # It is the JSON that the reply should be, or the assistant's message.
        if column == "input" and isinstance(cells[column], str) and not (has_answers and names & {*_PROMPTS, "text"}):
            continue  # It is a prompt that is written in JSON.
        del spread[column]
        spread |= filled_cells((f"{prefix}.{column_name(key)}".removeprefix("."), inner[key]) for key in inner)
    return spread


def _with_answer_in(column: str, cells: Cells) -> Cells:
    """Where some rows give their answer as it is and others in a block, one column must hold them all."""
    inner = (name for name in cells if name.startswith("expected_output."))
    answer = next((name for name in inner if bare_name(name) in (*REFERENCES, *_REPLIES)), None)
    return {column if name == answer else name: value for name, value in cells.items()}


def _with_inputs(table: Table, naming: Naming) -> Table:
    """One of the inputs is the prompt, by its name or as the only one. The others are variables."""
    inputs = {name: name.removeprefix("inputs.") for name in table.columns if name.startswith("inputs.")}
    if not inputs:
        return table
    named = (column for name in _PROMPTS for column, key in inputs.items() if bare_name(key) == name)
    asked = naming.mapping.get("prompt") or next(named, next(iter(inputs)) if len(inputs) == 1 else "")
    rows = []
    for row in table.rows:
        variables = {key: row.cells[name] for name, key in inputs.items() if name != asked and name in row.cells}
        given: Cells = {"variables": variables} if variables else {}
        if asked in row.cells and asked in inputs:
            prompt = literal(row.cells[asked]) if inputs[asked] == "messages" else row.cells[asked]
            given |= {"prompt": prompt} | ({inputs[asked]: prompt} if inputs[asked] in naming.used else {})
        elif isinstance(plain := row.cells.get("input", row.cells.get("inputs")), str | list):
            given["prompt"] = plain
        rows.append(Row(row.place, given | row.cells))
    return replace(table, rows=rows).having(["prompt"] if asked else [], read=[*inputs, "input", "inputs"])
