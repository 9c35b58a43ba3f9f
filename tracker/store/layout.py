"""A run and a recheck as files. These are the record: MLflow's parameters and metrics are an index to them."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import astuple, fields
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tracker.errors import StoreError
from tracker.records import Case, Hidden, Observation, Recheck, Run, Step, ToolCall
from tracker.records.evidence import SIDES
from tracker.records.runs import RUN_FORMAT

_BATCH = 10_000
_TUPLES = ("patterns", "scores", "notes", "sources", "context", "earlier")
_TYPES = {
    **dict.fromkeys(("repeat", "round", "turn", "turns", "tokens_in", "tokens_out"), pa.int64()),
    **dict.fromkeys(("cost", "latency", "first_token"), pa.float64()),
    **dict.fromkeys(("passed", "cached", "lists_calls"), pa.bool_()),
    "scores": pa.map_(pa.string(), pa.float64()),
    **dict.fromkeys(("notes", "sources"), pa.map_(pa.string(), pa.string())),
    **dict.fromkeys(("patterns", "context", "earlier"), pa.list_(pa.string())),
    "tool_calls": pa.list_(pa.struct({"name": pa.string(), "arguments": pa.string()})),
    "steps": pa.list_(pa.struct(dict.fromkeys(("kind", "text", "name"), pa.string()))),
    "hidden": pa.list_(pa.struct(dict.fromkeys(("part", "start", "length"), pa.int64()))),
}
_SCHEMA = pa.schema(
    {field.name: _TYPES.get(field.name, pa.string()) for field in fields(Observation)}, {"format": str(RUN_FORMAT)}
)


def write_run(run: Run, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "run.json").write_text(run.model_dump_json(indent=2), encoding="utf-8")
    with (folder / "cases.jsonl").open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(case.model_dump_json(exclude_defaults=True) + "\n" for case in run.cases)
    write_observations(run.observations, folder / "observations.parquet")


def parse_record(content: str | bytes, newest_format: int, kind: str) -> Any:
    if (document := json.loads(content))["format"] > newest_format:
        name = f"{kind} {document.get('name', '')}".strip()
        raise StoreError(f"The {name} was stored by a newer tracker. Upgrade to read it.")
    return document


def read_header(path: Path) -> Run:
    """The run without its rows."""
    return Run(**parse_record(path.read_bytes(), RUN_FORMAT, "run"))


def read_run(folder: Path) -> Run:
    run = read_header(folder / "run.json")
    with (folder / "cases.jsonl").open("rb") as file:
        cases = [Case.model_validate_json(line) for line in file]
    observations = list(read_observations(folder / "observations.parquet"))
    if not {observation.case for observation in observations} <= {case.key for case in cases}:
        raise ValueError("cases.jsonl lacks a case that was answered")
    return run.model_copy(update={"cases": cases, "observations": observations})


def write_recheck(recheck: Recheck, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for side in SIDES:
        write_observations(recheck.rows(side), folder / f"{side}.parquet")


def read_recheck(folder: Path) -> Recheck:
    return Recheck.of_rows(*(read_observations(folder / f"{side}.parquet") for side in SIDES))


def write_observations(observations: Sequence[Observation], path: Path) -> None:
    with pq.ParquetWriter(path, _SCHEMA, compression="zstd", write_page_checksum=True) as writer:
        for start in range(0, len(observations), _BATCH):
            batch = observations[start : start + _BATCH]
            columns: dict[str, Any] = {name: [getattr(row, name) for row in batch] for name in _SCHEMA.names}
            columns["tool_calls"] = [[(call.name, call.arguments) for call in row.tool_calls] for row in batch]
            columns["steps"] = [[(step.kind, step.text, step.name) for step in row.steps] for row in batch]
            columns["hidden"] = [row.hidden and [astuple(one) for one in row.hidden] for row in batch]
            writer.write_table(pa.table(columns, schema=_SCHEMA))


def read_observations(path: Path) -> Iterator[Observation]:
    with pq.ParquetFile(path, page_checksum_verification=True) as file:
        if int((file.schema_arrow.metadata or {}).get(b"format", 1)) > RUN_FORMAT:
            raise StoreError("These replies were stored by a newer tracker. Upgrade to read them.")
        for batch in file.iter_batches(_BATCH):
            shared: dict[str, str] = {}  # Most text repeats from row to row; hold one copy.
            for row in batch.to_pylist():
                row = {name: shared.setdefault(v, v) if type(v) is str else v for name, v in row.items()}
                row |= {name: tuple(row[name]) for name in _TUPLES if row.get(name) is not None}
                row["tool_calls"] = tuple(ToolCall(**call) for call in row["tool_calls"])
                row["steps"] = tuple(Step(**step) for step in row.get("steps", ()))
                if row.get("hidden") is not None:
                    row["hidden"] = tuple(Hidden(**place) for place in row["hidden"])
                yield Observation(**row)
