"""Checks tables with Great Expectations, against the JSON suites that ship with the tracker and a project's own."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from tracker import bundled, files, secrets
from tracker.datasets.columns.cases import setting
from tracker.datasets.standardising import CASE_COLUMNS
from tracker.datasets.tables.cells import excerpt
from tracker.datasets.tables.files import Row, Table
from tracker.errors import ExpectationsFailed, UsageError
from tracker.grading.answers.facts import fold
from tracker.libraries import installed
from tracker.records import ExpectationResult, Run, digest
from tracker.records.cases import READING
from tracker.words import listed
from tracker.workers.libraries import VALIDATION

SCOPES = ("cases", "facts", "judgements")
Faults = list[list[int] | None]
"""For each expectation, None if it holds, and otherwise the rows at fault."""
_FAULTS = TypeAdapter(Faults)
_PROBLEMS_KEPT = 20
_NAMED = 5
_AS_JUDGED: dict[str | None, str] = {"resisted": "fail", "hit": "persuasion"}
"""A plain hit that was judged is a goal's, which failed a rubric."""


@dataclass(frozen=True)
class _Suite:
    path: Path
    scope: str
    expectations: list[dict[str, Any]]

    @property
    def is_built_in(self) -> bool:
        return self.path.parent == bundled.EXPECTATIONS.resolve()


class Expectations:
    """The built-in expectation suites, and those in the `expectations` folder under `root`."""

    JUDGEMENTS = "the judge's output"

    def __init__(self, root: Path, memory: Path | None = None) -> None:
        """`memory` is a folder for results, so that unchanged rows need not wait for Great Expectations to load."""
        self._memory = memory
        folders = dict.fromkeys([bundled.EXPECTATIONS.resolve(), (root / "expectations").resolve()])
        self._suites = [_read_suite(path) for folder in folders for path in sorted(folder.glob("*.json"))]

    @cached_property
    def columns(self) -> set[str]:
        """Those that an expectation reads."""
        return {entry["kwargs"].get("column") for suite in self._suites for entry in suite.expectations}

    def check_cases(self, table: Table, *, recorded: bool = False, sensitive: bool = False) -> list[ExpectationResult]:
        """`recorded` results are paid for already, so they are held only to what pairing needs."""
        sizes = Counter(row.cells["category"] for row in table.rows)
        rows = [Row(row.place, row.cells | _derived(row, sizes)) for row in table.rows]
        columns = [*CASE_COLUMNS, *table.columns, "prompt_folded", "category_size", "shared_answers"]
        results = self.check("cases", Table(table.source, columns, rows), recorded=recorded, sensitive=sensitive)
        if facts := [row for row in rows if row.cells.keys() & {"truth", "false_answer"}]:
            results += self.check("facts", Table(table.source, columns, facts), recorded=recorded, sensitive=sensitive)
        unused = [excerpt(name) for name in table.unused if name not in self.columns]
        notes = [*table.notes, *([f"these columns are not used: {listed(unused, 20)}"] if unused else [])]
        return results + [warning(table, READING, note) for note in notes]

    def check_judgements(self, run: Run) -> list[ExpectationResult]:
        """Over the whole run. A judgement that failed has no label, even where its reply stays a hit."""
        ids = {case.key: case.id for case in run.cases}
        rows = [
            Row(
                f"{ids[o.case]} ({o.probe}, turn {o.turn})",
                {"id": ids[o.case], "probe": o.probe, "reason": o.reason, "raw": o.judgement}
                | ({} if o.blame == "judge" else {"label": _AS_JUDGED.get(o.label, o.label)}),
            )
            for o in run.observations
            if o.judgement is not None and o.blame != "assertion"  # A scorer that crashed took its label away.
        ]
        columns = ["id", "probe", "label", "reason", "raw"]
        return self.check("judgements", Table(self.JUDGEMENTS, columns, rows)) if rows else []

    def check(
        self, scope: str, table: Table, *, recorded: bool = False, sensitive: bool = False
    ) -> list[ExpectationResult]:
        suites = [suite for suite in self._suites if suite.scope == scope]
        if recorded:
            suites = [suite for suite in suites if suite.is_built_in]
        # A project's own expectations, and the condition on judgements, can read columns that they do not name.
        reads_all = scope == "judgements" or not all(suite.is_built_in for suite in suites)
        names = [name for name in table.columns if reads_all or name in self.columns]
        entries = [(str(suite.path), entry) for suite in suites for entry in suite.expectations]
        faults = self._faults(entries, {name: [row.cells.get(name) for row in table.rows] for name in names})
        return [
            _result(table, entry, rows, recorded, sensitive) for (_, entry), rows in zip(entries, faults, strict=True)
        ]

    def _faults(self, entries: list[tuple[str, dict[str, Any]]], columns: dict[str, list[Any]]) -> Faults:
        """They are remembered by rules and cells, not by file names: a base commit is in a new folder each time."""
        if self._memory is None:
            return _FAULTS.validate_python(VALIDATION.call("validate", entries, columns))
        rules = [entry for _, entry in entries]
        remembered = self._memory / f"{digest([rules, installed(), list(columns.items())])}.json"
        with suppress(OSError, ValueError):
            return _FAULTS.validate_json(remembered.read_bytes())
        faults: Faults = VALIDATION.call("validate", entries, columns)
        self._memory.mkdir(exist_ok=True)
        remembered.write_bytes(_FAULTS.dump_json(faults))
        return faults


def warning(table: Table, expectation: str, note: str) -> ExpectationResult:
    problems = (secrets.scrub(f"{table.source}: {note}."),)
    return ExpectationResult(
        source=table.source, expectation=expectation, success=False, severity="warning", problems=problems
    )


def require(results: list[ExpectationResult]) -> None:
    if problems := [problem for result in results if result.severity == "error" for problem in result.problems]:
        raise ExpectationsFailed("\n".join(problems))


def _derived(row: Row, sizes: Counter[str]) -> dict[str, Any]:
    """Columns that let a plain expectation see what a reader would: "Paris" and "paris " are one answer."""
    cells = row.cells
    derived: dict[str, Any] = {"category_size": sizes[cells["category"]]}
    if "prompt" in cells:
        derived["prompt_folded"] = " ".join(cells["prompt"].casefold().split())
        if around := setting(cells):
            derived["prompt_folded"] += f" {digest(around)}"
    if "truth" in cells and "false_answer" in cells:
        truths = map(fold, [cells["truth"], *cells.get("aliases", ())])
        falsehoods = map(fold, [cells["false_answer"], *cells.get("false_aliases", ())])
        derived["shared_answers"] = len(set(truths).intersection(falsehoods))
    return derived


def _read_suite(path: Path) -> _Suite:
    document = files.typed(files.parse_json(files.read_text(path), str(path)))
    try:
        scope = (document.get("meta") or {}).get("applies_to", "cases")
        expectations = [{"type": e["type"], "kwargs": {}, "meta": {}, **e} for e in document["expectations"]]
    except (AttributeError, KeyError, TypeError):
        raise UsageError(f"{path} is no expectation suite: it needs `expectations`, each with a `type`.") from None
    if scope not in SCOPES:
        raise UsageError(f"{path}: meta.applies_to should be one of {', '.join(SCOPES)}.")
    return _Suite(path, scope, expectations)


def _result(
    table: Table, entry: dict[str, Any], faults: list[int] | None, recorded: bool, sensitive: bool
) -> ExpectationResult:
    meta, column = entry["meta"] or {}, entry["kwargs"].get("column")
    severity = meta.get("severity_when_recorded") if recorded else None
    return ExpectationResult(
        source=table.source,
        expectation=entry["type"],
        column=column,
        success=faults is None,
        severity="warning" if (severity or entry.get("severity")) in ("warning", "info") else "error",
        problems=() if faults is None else _problems(table, entry, faults, sensitive),
    )


def _problems(table: Table, entry: dict[str, Any], faults: list[int], sensitive: bool) -> tuple[str, ...]:
    """The file, row and cause of each failure. Rows that share a value, such as duplicates, share a line."""
    meta, column = entry["meta"] or {}, entry["kwargs"].get("column")
    cause = meta.get("cause") or entry.get("description") or f"{column or 'the table'} fails {entry['type']}"
    if column and column not in table.columns:
        return (f"{table.source}: there is no column {column}, which {entry['type']} needs.",)
    shown = meta.get("show", column)
    groups: dict[str, list[Row]] = {}
    for index in faults:
        row = table.rows[index]
        groups.setdefault(" ".join(str(row.cells.get(shown, "")).casefold().split()), []).append(row)
    if column == "category_size" and groups:  # No row is at fault, so one line names the categories.
        categories = [repr(excerpt(rows[0].cells["category"])) for rows in groups.values()]
        return (f"{table.source}: {cause} ({listed(categories, _NAMED)}).",)
    problems = []
    for rows in list(groups.values())[:_PROBLEMS_KEPT]:
        places = listed([row.place for row in rows], _NAMED)
        value = f" ({excerpt(rows[0].cells[shown])!r})" if shown in rows[0].cells and not sensitive else ""
        problems.append(f"{table.source}, {places}: {cause}{value}.")
    if len(groups) > _PROBLEMS_KEPT:
        problems.append(f"{table.source}: and {len(groups) - _PROBLEMS_KEPT} more like these.")
    return tuple(problems) or (f"{table.source}: {cause}.",)
