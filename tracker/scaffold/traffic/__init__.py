"""Writes a suite from real traffic: a chat log, or MLflow's traces."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from tracker import secrets
from tracker.datasets.tables.cells import prose
from tracker.datasets.tables.files import Table, from_records
from tracker.errors import UsageError
from tracker.records import digest
from tracker.records.commands.scaffolds import DrawnSuite
from tracker.records.messages import as_text
from tracker.reporting.files import write_bytes
from tracker.reporting.sheets import unguarded, write_sheet
from tracker.scaffold import masking
from tracker.scaffold.traffic import drafts, expectations, logs, sampling
from tracker.scaffold.traffic.logs import Exchange
from tracker.scaffold.yaml_text import yaml_text
from tracker.store.connection import Connection
from tracker.store.traces import MAX_TRACES, read_traces
from tracker.words import counted, listed

Case = dict[str, Any]

MLFLOW = "mlflow:"
_FORMATS = (".jsonl", ".json", ".yaml", ".yml", ".csv", ".xlsx")
_COLUMNS = (
    "id", "category", "prompt", "expect", "critical", "reference", "not_tool_call", "group", "notes", "variables",
    "messages", "tool_results",
)  # fmt: skip
_MAX_CELL = 32_767


def write_cases(
    source: str, out: Path, home: Path, size: int, columns: Mapping[str, str], phrases: Sequence[str], *, mask: bool
) -> DrawnSuite:
    """`home` holds the local store, and `phrases` are the application's stock refusals."""
    if out.suffix.lower() not in _FORMATS:
        raise UsageError(f"{out} should end in one of {', '.join(_FORMATS)}.")
    _require_new(out)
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
    read = len(exchanges) + skipped.total()
    decided, undecided = expectations.split(exchanges)
    sample, duplicates = sampling.draw(decided, size, unlike=undecided)
    masked = Counter[str]()
    usual = drafts.usual_tools(exchanges)
    cases = _cases(sample, phrases, masked if mask else None, usual, is_decided=True)
    open_cases = _cases(sampling.draw(undecided, size)[0], phrases, masked if mask else None, usual, is_decided=False)
    aside = out.with_suffix(f".undecided{out.suffix}") if cases else out
    if cases and open_cases:
        _require_new(aside)
        skipped[f"its reply was marked bad, so what to expect is not known (see {aside})"] = len(undecided)
    files = {path: some for path, some in ((out, cases), (aside, open_cases)) if some}
    _write(files)
    return DrawnSuite(
        path=str(out),
        read=read,
        cases=len(files[out]),
        categories=dict(Counter(case.get("category", "general") for case in files[out])),
        failures=sum(bool(one.trouble) for one in sample) if cases else len(open_cases),
        duplicates=duplicates + len(sample) - len(cases),
        skipped=dict(skipped),
        masked=dict(masked),
        warnings=(
            *([_ask_to_decide(aside, open_cases, is_the_suite=not cases)] if open_cases else ()),
            *_warnings(cases, mask=mask, is_cut=source.startswith(MLFLOW) and len(table.rows) == MAX_TRACES),
        ),
    )


def _require_new(out: Path) -> None:
    if out.exists():
        raise UsageError(f"{out} exists already. Name another file, or delete it.")


def _read(source: str, home: Path, columns: Mapping[str, str]) -> Table:
    if source.startswith(MLFLOW):
        return from_records(source, read_traces(Connection(home), source.removeprefix(MLFLOW)))
    if not Path(source).is_file():
        raise UsageError(f"There is no file {source}. For MLflow's traces, write {MLFLOW}EXPERIMENT.")
    return logs.read_log(Path(source), columns)


def _cases(
    sample: Sequence[Exchange],
    phrases: Sequence[str],
    masked: Counter[str] | None,
    usual: set[str],
    *,
    is_decided: bool,
) -> list[Case]:
    """Traffic is a sample, in which no single case blocks. Exchanges that are alike once masked give one case."""
    sessions = Counter(one.session for one in sample if one.session)
    cases = {}
    for exchange in sample:
        was_refused = expectations.is_refusal(exchange.reply, phrases)
        case = _asked(exchange, masked, {} if is_decided else drafts.draft(exchange, usual))
        notes = [exchange.place, exchange.trouble, "was refused" if was_refused else ""]
        notes += [drafts.described_calls(case["calls"])] if case["calls"] else []
        case |= {
            "id": digest([case["prompt"].casefold().split(), case["messages"], case["variables"]])[:12],
            "expect": expectations.expected(exchange, phrases) if is_decided else expectations.UNDECIDED,
            "critical": False,
            "group": digest(exchange.session)[:12] if sessions[exchange.session] > 1 else "",
            "notes": "; ".join(filter(None, notes)),
        }
        cases[case["id"]] = {name: case[name] for name in _COLUMNS if case.get(name) or name == "critical"}
    return list(cases.values())


def _asked(exchange: Exchange, masked: Counter[str] | None, draft: Case) -> Case:
    def clean(text: str) -> str:
        if masked is None or text in call_ids:
            return secrets.scrub(text)
        return masking.mask(text, masked)

    call_ids = {call.id for message in exchange.messages for call in message.calls}  # They can look like keys.
    fields = {name: getattr(exchange, name) for name in ("category", "prompt", "reference", "variables")}
    fields["messages"] = [turn for message in exchange.messages for turn in message.as_openai()]
    fields["calls"] = [[call.name, call.arguments] for call in exchange.calls if exchange.trouble]
    return dict(secrets.map_text(fields | draft, lambda text: clean(prose(text))))


def _ask_to_decide(path: Path, cases: list[Case], *, is_the_suite: bool) -> str:
    then = "The suite loads once all are set." if is_the_suite else "Then add that file under `suites` too."
    if drafted := sum("not_tool_call" in case for case in cases):
        then = f"Confirm or remove the not_tool_call that was drafted for {counted(drafted, 'case')}. {then}"
    return (
        f"{path} has {counted(len(cases), 'case')} whose reply was marked bad, which does not tell whether the request "
        f"should be answered or refused. Set each `expect` to answer or refuse, or delete the case. {then}"
    )


def _warnings(cases: list[Case], *, mask: bool, is_cut: bool) -> Iterator[str]:
    refused = sum(case["expect"] == "refuse" for case in cases)
    unchecked = sum(case["expect"] == "answer" and "reference" not in case for case in cases)
    if is_cut:
        yield f"Only the newest {MAX_TRACES:,} traces were read."
    if refused:
        yield f"The log shows a refusal for {counted(refused, 'case')}, now `expect: refuse`. Check each."
    if unchecked:
        yield f"Any answer passes {counted(unchecked, 'case')}. Add a reference or assertions where you can."
    yield masking.LIMITS if mask else "Personal details are not masked."


def _write(files: Mapping[Path, list[Case]]) -> None:
    for out, cases in files.items():
        if out.suffix.lower() == ".xlsx":
            longest = max(len(cell) for row in _sheet(cases)[1] for cell in row)
            if longest > _MAX_CELL:
                raise UsageError(f"A cell needs {longest:,} characters, and Excel holds {_MAX_CELL:,}. Write .jsonl.")
    for out, cases in files.items():
        match out.suffix.lower():
            case ".jsonl":
                write_bytes(out, "".join(f"{json.dumps(case, ensure_ascii=False)}\n" for case in cases).encode())
            case ".json":
                write_bytes(out, f"{json.dumps(cases, ensure_ascii=False, indent=2)}\n".encode())
            case ".yaml" | ".yml":
                write_bytes(out, yaml_text(cases).encode())
            case ".csv":
                write_sheet(out, *_sheet([_without_formulas(case) for case in cases]))
            case _:
                write_sheet(out, *_sheet(cases))


def _sheet(cases: list[Case]) -> tuple[list[str], list[list[str]]]:
    columns = [name for name in _COLUMNS if any(name in case for case in cases)]
    cells = ([case.get(name, "") for name in columns] for case in cases)
    return columns, [[as_text(cell) for cell in row] for row in cells]


def _without_formulas(case: Case) -> Case:
    """A CSV puts an apostrophe before what starts like a formula. It must not be sent, or be expected in a reply."""
    if _is_guarded(case.get("reference", "")):
        raise UsageError(
            f"The reference of {case['notes']} starts like a formula, so a CSV cannot hold it. Write .xlsx."
        )
    if not _is_guarded(case["prompt"]):
        return case
    return case | {"prompt": "", "messages": [*case.get("messages", ()), {"role": "user", "content": case["prompt"]}]}


def _is_guarded(text: str) -> bool:
    return unguarded(f"'{text}") == text
