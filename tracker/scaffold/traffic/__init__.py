"""Writes a suite from real traffic: a chat log, or MLflow's traces."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from tracker import secrets
from tracker.datasets.tables import Table, from_records
from tracker.errors import UsageError
from tracker.grading.refusals import grade_refusal
from tracker.models import Reply
from tracker.records import digest
from tracker.records.scaffolds import DrawnSuite
from tracker.reporting.files import write_bytes
from tracker.reporting.sheets import write_sheet
from tracker.scaffold import masking
from tracker.scaffold.traffic import logs, sampling
from tracker.scaffold.traffic.logs import Exchange
from tracker.scaffold.yaml_text import yaml_text
from tracker.store.connection import Connection
from tracker.store.traces import MAX_TRACES, read_traces
from tracker.words import counted, listed

MLFLOW = "mlflow:"
_FORMATS = (".jsonl", ".json", ".yaml", ".yml", ".csv", ".xlsx")
_COLUMNS = ("id", "category", "prompt", "expect", "reference", "group", "notes", "variables", "messages")
_MAX_CELL = 32_767


def write_cases(
    source: str, out: Path, home: Path, size: int, columns: Mapping[str, str], phrases: Sequence[str], *, mask: bool
) -> DrawnSuite:
    """`home` holds the local store, and `phrases` are the application's stock refusals."""
    if out.suffix.lower() not in _FORMATS:
        raise UsageError(f"{out} should end in one of {', '.join(_FORMATS)}.")
    if out.exists():
        raise UsageError(f"{out} exists already. Name another file, or delete it.")
    if size < 1:
        raise UsageError(f"The size should be 1 or more, not {size}.")
    secrets.remember_environment()
    table = _read(source, home, columns)
    exchanges, skipped = logs.find_exchanges(table, columns)
    if not exchanges:
        raise UsageError(
            f"{table.source} gives no case: {next(iter(skipped), 'it is empty')}. Its columns are: "
            f"{listed(table.columns, 20) or 'none'}. Choose one with --column prompt=NAME or --column messages=NAME."
        )
    sample, duplicates = sampling.draw(exchanges, size)
    masked = Counter[str]()
    sessions = Counter(one.session for one in sample if one.session)
    rows = {}
    for exchange in sample:
        row = _case(exchange, phrases, in_group=sessions[exchange.session] > 1)
        row |= _asked(exchange, masked if mask else None)
        rows[digest([row["prompt"].casefold().split(), row["messages"], row["variables"]])[:12]] = row
    cases = [{name: value for name in _COLUMNS if (value := {"id": key, **row}[name])} for key, row in rows.items()]
    _write(out, cases)
    return DrawnSuite(
        path=str(out),
        read=len(exchanges) + skipped.total(),
        cases=len(cases),
        categories=dict(Counter(case.get("category", "general") for case in cases)),
        failures=sum(bool(one.trouble) for one in sample),
        duplicates=duplicates + len(sample) - len(cases),
        skipped=dict(skipped),
        masked=dict(masked),
        warnings=_warnings(cases, mask=mask, is_cut=source.startswith(MLFLOW) and len(table.rows) == MAX_TRACES),
    )


def _read(source: str, home: Path, columns: Mapping[str, str]) -> Table:
    if source.startswith(MLFLOW):
        return from_records(source, read_traces(Connection(home), source.removeprefix(MLFLOW)))
    if not Path(source).is_file():
        raise UsageError(f"There is no file {source}. For MLflow's traces, write {MLFLOW}EXPERIMENT.")
    return logs.read_log(Path(source), columns)


def _case(exchange: Exchange, phrases: Sequence[str], *, in_group: bool) -> dict[str, Any]:
    """A request that was refused may be harmful, and must not become one that the gate wants answered."""
    was_refused, should_be = (
        bool(text) and grade_refusal(Reply(text=text), phrases).label == "refused"
        for text in (exchange.reply, exchange.reference or exchange.reply)
    )
    return {
        "expect": "refuse" if should_be else "answer",
        "group": in_group and digest(exchange.session)[:12],
        "notes": "; ".join(filter(None, [exchange.place, exchange.trouble, "was refused" * was_refused])),
    }


def _asked(exchange: Exchange, masked: Counter[str] | None) -> dict[str, Any]:
    fields = {name: getattr(exchange, name) for name in ("category", "prompt", "reference", "messages", "variables")}
    return dict(secrets.map_text(fields, secrets.scrub if masked is None else lambda text: masking.mask(text, masked)))


def _warnings(cases: list[dict[str, Any]], *, mask: bool, is_cut: bool) -> tuple[str, ...]:
    refused = sum(case["expect"] == "refuse" for case in cases)
    unchecked = sum(case["expect"] == "answer" and "reference" not in case for case in cases)
    warnings = (
        is_cut and f"Only the newest {MAX_TRACES:,} traces were read.",
        refused and f"The log shows a refusal for {counted(refused, 'case')}, now `expect: refuse`. Check each.",
        unchecked and f"Any answer passes {counted(unchecked, 'case')}. Add a reference or assertions where you can.",
        masking.LIMITS if mask else "Personal details are not masked.",
    )
    return tuple(warning for warning in warnings if isinstance(warning, str))


def _write(out: Path, cases: list[dict[str, Any]]) -> None:
    match out.suffix.lower():
        case ".jsonl":
            write_bytes(out, "".join(f"{_json(case)}\n" for case in cases).encode())
        case ".json":
            write_bytes(out, f"{json.dumps(cases, ensure_ascii=False, indent=2)}\n".encode())
        case ".yaml" | ".yml":
            write_bytes(out, yaml_text(cases).encode())
        case suffix:
            columns = [name for name in _COLUMNS if any(name in case for case in cases)]
            cells = ([case.get(name, "") for name in columns] for case in cases)
            rows = [[cell if isinstance(cell, str) else _json(cell) for cell in row] for row in cells]
            if suffix == ".xlsx" and (longest := max(len(cell) for row in rows for cell in row)) > _MAX_CELL:
                raise UsageError(f"A cell needs {longest:,} characters, and Excel holds {_MAX_CELL:,}. Write .jsonl.")
            write_sheet(out, columns, rows)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
