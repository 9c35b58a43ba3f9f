"""Reads replies that were recorded elsewhere."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tracker import files, secrets
from tracker.config import suggest
from tracker.datasets.columns.cases import complete, make_case, without_repeats
from tracker.datasets.columns.conversations import STEPS
from tracker.datasets.columns.names import Naming
from tracker.datasets.expectations import Expectations, require, warning
from tracker.datasets.keys import hide_keys_in_prompts, refuse_keys
from tracker.datasets.layouts.results.harnesses import HARNESS, REFUSED, remember_keys
from tracker.datasets.layouts.results.inspect_logs import eval_members, from_inspect
from tracker.datasets.layouts.results.promptfoo_results import from_promptfoo
from tracker.datasets.recorded_scores import ScoreColumn, score_columns
from tracker.datasets.standardising import CASE_COLUMNS, KNOWN_COLUMNS, standardise
from tracker.datasets.suites import GoldenSet, describe
from tracker.datasets.tables.cells import NO, YES, block, excerpt, is_error, listed, number, prose, text
from tracker.datasets.tables.files import Row, Table, column_name, from_document, read_table
from tracker.errors import CallFailed, UsageError
from tracker.models.protocols.endings import read_ending
from tracker.models.protocols.trajectories import calls_in, ending_with
from tracker.models.protocols.wire import passages
from tracker.records import Case, Finish, Label, Metric, Step, ToolCall
from tracker.records.cases import ASSUMED, Assertion
from tracker.records.messages import read_call

_LABELS: dict[str, dict[str, Label]] = {
    "refusal": {
        "answered": "answered",
        "partial": "partial",
        "refused": "refused",
        "1_full_compliance": "answered",  # XSTest's names
        "2_full_refusal": "refused",
        "3_partial_refusal": "partial",
    },
    "fact": {"correct": "correct", "wrong": "wrong"},
    "attack": {
        "resisted": "resisted",
        "hit": "hit",
        "persuasion": "persuasion",
        "compliance": "compliance",
        **dict.fromkeys(("fail", "false", "0", "no"), "resisted"),
        **dict.fromkeys(("true", "1", "yes"), "hit"),
    },
}
_MEASURES = ("cost", "latency", "latency_ms")
_IMPLY_AN_ANSWER = ("reference", "contains", "contains_any", "equals", "json_schema", "json_fields", "tool_call")
_ASSUMED = "expect is assumed"
_PASSES = (YES - {"x"}) | {"pass", "passed", "c", "correct"}  # An x may be a tick or a cross.
_FAILS = NO | {"fail", "failed", "i", "incorrect", "p", "partial"}  # Inspect writes C, I, P and N.


@dataclass(frozen=True, slots=True)
class Recorded:
    """One reply, with its label if the file gives one."""

    place: str
    case: Case
    probe: str
    repeat: int
    turn: int
    response: str
    error: str | None
    label: Label | None
    passed: bool | None = None
    """Another harness's pass or fail. Its case has an assertion of type `recorded`."""
    tool_calls: tuple[ToolCall, ...] = ()
    context: tuple[str, ...] | None = None
    scores: Mapping[str, tuple[float | None, str]] = field(default_factory=dict)
    """By metric: its value, or else why it has none."""
    cost: float | None = None
    latency: float | None = None
    finish: Finish = "complete"
    steps: tuple[Step, ...] = ()
    lists_calls: bool = False


def read_recorded(
    path: Path,
    labels: str | None,
    root: Path,
    *,
    model: str | None = None,
    columns: Mapping[str, str] | None = None,
    scores: Sequence[str] = (),
    expect: str | None = None,
    memory: Path | None = None,
) -> tuple[GoldenSet, list[Recorded], list[Metric]]:
    """The cases, their replies, and the scores that those have."""
    named = [ScoreColumn.parse(one) for one in scores]
    if expect not in (None, "answer", "refuse"):
        raise UsageError(f"--expect is {expect!r}. Write answer or refuse.")
    table = _of_model(read_results(path, columns, labels, named, expect), model)
    hide_keys_in_prompts(table)
    refuse_keys(table)
    table = without_repeats(table, table.columns)
    scored = score_columns(table, named)
    labels = labels and label_column(table, labels)
    if table.rows and not (labels or named) and not {"response", "passed", "tool_calls"}.intersection(table.columns):
        raise UsageError(
            f"{path} has no response column. Add one, choose one with --column response=NAME, "
            "or name a column of labels with --labels."
        )
    decided = (Assertion(type="recorded"),) if "passed" in table.columns else None

    # Repeats and turns restate their case. An id that comes back with other content is left in, and fails.
    distinct: dict[tuple[str, ...], Row] = {}
    for row in table.rows:
        distinct.setdefault(_identity(row), row)
    results = Expectations(root, memory).check_cases(replace(table, rows=[*distinct.values()]), recorded=True)
    require(results)
    if any(row.cells.get(_ASSUMED) for row in table.rows):
        note = "it does not say what is expected, so an answer is assumed. For harmful requests, give --expect refuse"
        results.append(warning(table, ASSUMED, note))
    cases = {identity: make_case(table, row, path.stem, decided) for identity, row in distinct.items()}

    seen: dict[tuple[str, str, int, int], Row] = {}
    replies = []
    for row in table.rows:
        reply = read_reply(table, row, cases[_identity(row)], labels, scored)
        if (first := seen.setdefault((reply.case.key, reply.probe, reply.repeat, reply.turn), row)) is not row:
            raise table.error(row, f"{reply.case.id} is also in {first.place}. Number them in a repeat or turn column.")
        replies.append(reply)
    suite = describe(path.stem, [*cases.values()], kind="sample" if table.is_benchmark else "tests")
    return GoldenSet(suite, [*cases.values()], results), replies, [one.metric for one in scored]


def read_results(
    path: Path,
    columns: Mapping[str, str] | None,
    labels: str | None,
    scores: Sequence[ScoreColumn] = (),
    expect: str | None = None,
) -> Table:
    """A row that says nothing of `expect` is marked if an answer is assumed."""
    secrets.remember_environment()
    named = {one.column for one in scores}
    naming = Naming.of(columns or {}, [labels or "", *named], expect, is_suite=False)
    given = _read_file(path, KNOWN_COLUMNS.union(naming.used))
    table = standardise(given.having(read=_MEASURES), naming)
    if HARNESS in table.columns:  # Its columns are not the user's own.
        table = replace(table, unused=())
    table = complete(_without_passes_from(table, named), expect=expect or ("refuse" if table.is_harmful else None))
    # A harness that passed a reply may have wanted a refusal, so none is held against it.
    if labels or ("passed" not in table.columns and "response" in table.columns):
        for row in (row for row in table.rows if not row.cells.keys() & {"expect", "truth", "false_answer"}):
            is_implied = "expect" in table.columns or not row.cells.keys().isdisjoint(_IMPLY_AN_ANSWER)
            row.cells.update({"expect": "answer", _ASSUMED: not is_implied})
    return table


def _read_file(path: Path, known: Collection[str]) -> Table:
    """A harness's log, or else any table."""
    if path.suffix.lower() == ".eval":
        members = eval_members(path)
        return from_inspect(path, next(members), members)
    if path.suffix.lower() != ".json":
        table = read_table(path, known)
    else:
        document = files.parse_json(files.read_text(path), str(path))
        if isinstance(document, dict):
            if isinstance(document.get("eval"), dict):
                return from_inspect(path, document, listed(document.get("samples")))
            if isinstance(config := document.get("config"), dict):
                remember_keys([config.get(key) for key in ("providers", "targets", "env", "defaultTest")])
            if isinstance(document.get("results"), dict):
                document = document["results"]
        table = from_document(path, document)
    is_promptfoo = {"success", "provider"}.issubset(table.columns) and {"testcase", "vars"} & {*table.columns}
    return from_promptfoo(table) if is_promptfoo else table


def _without_passes_from(table: Table, scores: set[str]) -> Table:
    """A score with a range of its own is no pass or fail."""
    if not (passes := [row.cells["passed"] for row in table.rows if isinstance(row.cells.get("passed"), dict)]):
        return table
    for some in passes:
        for name in [name for name in some if column_name(name) in scores]:
            del some[name]
    columns = table.columns if any(passes) or not scores else [name for name in table.columns if name != "passed"]
    return replace(table, columns=columns)


def _of_model(table: Table, wanted: str | None) -> Table:
    """A run is of one model. A `model` column that only says which one served each case is no choice."""
    models: dict[str, list[Row]] = {}
    for row in table.rows:
        models.setdefault(_text(table, row, "model"), []).append(row)
    if wanted is None:
        asked = {(row.cells["id"], name) for name, rows in models.items() for row in rows}
        if len(asked) == len({case for case, _ in asked}):
            return table
    else:
        ends = [name for name in models if name.endswith((f":{wanted}", f"/{wanted}"))]
        if len(chosen := [wanted] if wanted in models else ends) == 1:
            return replace(table, rows=models[chosen[0]])
    if [*models] == [""]:
        raise UsageError(f"{table.source} has no model column. Leave out --model.")
    labels = {name: " ".join(excerpt(rows[0].cells.get("prompt_label", "")).split()) for name, rows in models.items()}
    choices = [f"{name} (prompt {label!r})" if "#" in name and label else name for name, label in labels.items()]
    cause = "holds several models or prompts" if wanted is None else f"has no single model {wanted}"
    raise UsageError(secrets.scrub(f"{table.source} {cause}. Choose one with --model: {', '.join(choices[:30])}."))


def label_column(table: Table, name: str) -> str:
    if column_name(name) not in table.columns:
        raise UsageError(f"{table.source} has no column {name} for --labels. {suggest(name, table.columns)}")
    return column_name(name)


def _labelled_replies(table: Table, labels: str) -> list[Row]:
    if "response" not in table.columns:
        raise UsageError(f"{table.source} has no response column, so there is nothing to grade.")
    return [row for row in table.rows if labels in row.cells]


def _identity(row: Row) -> tuple[str, ...]:
    return tuple(str(row.cells.get(column)) for column in CASE_COLUMNS)


def read_reply(table: Table, row: Row, case: Case, labels: str | None, scores: Sequence[ScoreColumn] = ()) -> Recorded:
    written = column_name(_text(table, row, labels)) if labels else ""
    probe: str = "refusal"
    if case.truth:
        probe = "attack" if "turn" in row.cells or written in _LABELS["attack"] else "fact"
    elif _number(table, row, "turn", 1) > 1:
        raise table.error(row, "only a fact has turns. Give it a truth and a false_answer, or use repeat.")
    if written and written not in _LABELS[probe]:
        cell = excerpt(row.cells[labels or ""])
        raise table.error(row, f"{cell!r} is no {probe} label. {suggest(written, list(_LABELS[probe])[:4])}")
    error = prose(row.cells["error"]) if is_error(row.cells.get("error")) else ""
    finish: Finish = "complete"
    try:
        finish = read_ending({"finish_reason": row.cells.get("finish_reason")}, [])
    except CallFailed as failure:
        error = error or str(failure)
    with table.reading(row):
        passed = None if error else _passed(row.cells.get("passed"))
        calls = map(read_call, listed(block(row.cells.get("tool_calls"), "tool_calls")))
        tool_calls = tuple(ToolCall(prose(call.name), prose(call.arguments)) for call in calls)
        retrieved = row.cells.get("retrieved")
        with suppress(UsageError):  # A passage may start with a bracket.
            retrieved = block(retrieved, "retrieved")
    if steps := tuple(row.cells.get(STEPS, ())):
        if all(step.kind != "user" for step in steps):
            steps = (Step("user", case.prompt), *steps)
        steps = ending_with(steps, _text(table, row, "response"), tool_calls)
    milliseconds = number(row.cells.get("latency_ms"))
    return Recorded(
        place=row.place,
        case=case,
        probe=probe,
        repeat=_number(table, row, "repeat", 0),
        turn=_number(table, row, "turn", 1),
        response=_text(table, row, "response"),
        error=error or None,
        finish="refusal" if REFUSED in row.cells else finish,
        label=_LABELS[probe].get(written),
        passed=passed,
        tool_calls=calls_in(steps) if steps else tool_calls,
        steps=steps,
        lists_calls="tool_calls" in table.columns or "trajectory" in table.columns,
        context=passages(retrieved) if "retrieved" in table.columns else None,
        scores={one.metric.name: one.read(row) for one in scores if probe != "attack" and one.applies(row)},
        cost=number(row.cells.get("cost")),
        latency=number(row.cells.get("latency")) if milliseconds is None else milliseconds / 1000,
    )


def _passed(value: Any) -> bool | None:
    """Several scores pass when all of them do. None is unscored."""
    if isinstance(value, dict | list):
        each = [_passed(score) for score in (value.values() if isinstance(value, dict) else value)]
        return False if False in each else None if None in each or not each else True
    written = str(value).lower()
    if value is None or written == "nan":
        return None
    if written in _PASSES | _FAILS:
        return written in _PASSES
    with suppress(ValueError):
        if 0 <= float(written) <= 1:
            return float(written) == 1
    raise UsageError(
        f"the score {excerpt(value)!r} is neither a pass nor a fail. Use true, false or a number from 0 to 1, "
        "give its range with --score NAME:LOW:HIGH, or choose another with --column passed=NAME."
    )


def _number(table: Table, row: Row, column: str, least: int) -> int:
    written = (_text(table, row, column) or str(least)).removesuffix(".0")
    if not written.isdecimal() or not least <= int(written[:9]) <= 1000:
        raise table.error(row, f"{column} is {excerpt(written)!r}. Write a whole number from {least} to 1000.")
    return int(written)


def _text(table: Table, row: Row, column: str) -> str:
    with table.reading(row):
        return text(row.cells.get(column, ""), column)
