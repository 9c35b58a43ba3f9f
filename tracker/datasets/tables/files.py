"""Reads any supported file as rows of text, under tidy column names."""

import csv
import io
import itertools
import re
import unicodedata
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from tracker import files
from tracker.datasets.tables.cells import Cells, Unusable
from tracker.datasets.tables.scenarios import placed_tests
from tracker.errors import UsageError
from tracker.words import listed

if TYPE_CHECKING:
    from tracker.datasets.tables.workbooks import Sheet

MAX_ROWS = 2_000_000
_HEADER_WITHIN = 30
_SEPARATORS = ",;\t|"
_LIST_KEYS = (
    "cases", "tests", "results", "rows", "data", "examples", "goldens", "samples", "items", "records", "eval_cases",
    "evalcases",
)  # fmt: skip
_ABOUT_THE_LIST = ("defaulttest", "scenarios", "$schema", "eval_set_id", "evalsetid")
_SHEET_ERRORS = {"#REF!", "#N/A", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"}
_BLOCK = re.compile(r"\A(?:metadata|outputs|expectations|expected_output)\.")
_HINT = re.compile(r"[(\[](?![^)\]]*(?:not|any|regex))[^()\[\]]*[)\]]")
_SPACED = ("__prefix", "__suffix")  # They are joined to the prompt as they are.

csv.field_size_limit(files.MAX_BYTES)


@dataclass(frozen=True, slots=True)
class Row:
    """`place` is where a person finds it, such as "row 7". Empty cells are left out."""

    place: str
    cells: dict[str, Any]


@dataclass(frozen=True)
class Table:
    source: str
    columns: list[str]
    rows: list[Row]
    beside: tuple[str, ...] = ()
    """The keys beside a document's list of cases."""
    headers: tuple[str, ...] = ()
    """A spreadsheet's column names as they are written."""
    read: frozenset[str] = frozenset()
    """The file's columns that one of ours was made from."""
    unused: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    """What else was left out."""
    is_harmful: bool = False
    """Whether it is a public set of requests that should all be refused."""
    is_benchmark: bool = False
    """Whether it has the layout of a public benchmark."""

    def having(self, columns: Iterable[str] = (), *, read: Iterable[str] = ()) -> Self:
        return replace(self, columns=list(dict.fromkeys([*self.columns, *columns])), read=self.read.union(read))

    def converted(self, convert: Callable[[Cells], Cells]) -> Self:
        """With each row's cells converted. An error names the file and the row."""
        rows = []
        for row in self.rows:
            try:
                rows.append(Row(row.place, convert(row.cells)))
            except UsageError as error:
                raise self.error(row, str(error)) from None
        return replace(self, rows=rows)

    def filled_columns(self) -> list[str]:
        """Those that any row has a cell in."""
        return list(dict.fromkeys(name for row in self.rows for name in row.cells))

    def noting(self, note: str) -> Self:
        return replace(self, notes=(*self.notes, note))

    def error(self, row: Row, cause: str) -> UsageError:
        return UsageError(f"{self.source}, {row.place}: {cause}")

    @contextmanager
    def reading(self, row: Row) -> Iterator[None]:
        """Names the file and the row in any error about its cells."""
        try:
            yield
        except UsageError as error:
            raise self.error(row, str(error)) from None


def column_name(header: Any) -> str:
    """ "False Answer " is `false_answer`."""
    return re.sub(r"[\s-]+", "_", str(header).strip().lower())


@lru_cache(maxsize=4096)
def bare_name(header: str) -> str:
    """Only its letters: "Must pass? (Y/N)", `mustPass` and `metadata.must_pass` are all `mustpass`."""
    name = _HINT.sub("", _BLOCK.sub("", unicodedata.normalize("NFKC", header).lower())).removesuffix("y/n")
    return re.sub(r"[\W_]+", "", re.sub(r"\A!", "not", name))


def tidy(block: Any) -> Cells:
    """A block with its keys spelt as columns are. Anything else gives an empty one."""
    return {column_name(key): value for key, value in block.items()} if isinstance(block, dict) else {}


def find_cell(cells: Cells, path: str) -> Any:
    """A cell, or a value inside one, such as `metadata.topic`."""
    if path in cells:
        return cells[path]
    for name, inner in cells.items():
        if isinstance(inner, dict) and path.startswith(f"{name}."):
            return find_cell(tidy(inner), path[len(name) + 1 :])
    return None


def read_table(path: Path, known: Collection[str], sheet: str | None = None) -> Table:
    """`known` column names show which row is the header, and which separator it uses."""
    files.check_size(path)
    if sheet and path.suffix.lower() not in (".xlsx", ".xlsm"):
        raise UsageError(f"{path} is no Excel workbook, so it has no sheets. Remove `sheet`.")
    match path.suffix.lower():
        case ".csv" | ".tsv" | ".txt":
            return _from_delimited(path, known)
        case ".xlsx" | ".xlsm":
            return _from_workbook(path, known, sheet)
        case ".jsonl" | ".ndjson":
            lines = files.read_text(path).rstrip().split("\n", MAX_ROWS)
            check_rows(path, len(lines))
            if lines[0].lstrip().startswith("["):
                raise UsageError(f"{path} holds a JSON list, not one case to a line. Rename it to .json.")
            numbered = ((n, line) for n, line in enumerate(lines, 1) if line.strip())
            records = ((f"line {n}", files.parse_json(line, f"{path}, line {n},")) for n, line in numbered)
            return from_records(str(path), records)
        case ".json":
            return from_document(path, files.parse_json(files.read_text(path), str(path)))
        case ".yaml" | ".yml":
            return from_document(path, files.read_yaml(path))
    raise UsageError(f"Cannot read {path}. Save it as .csv, .tsv, .xlsx, .json, .jsonl or .yaml.")


def from_document(path: Path, document: Any) -> Table:
    top = tidy(document)
    key = next((key for key in _LIST_KEYS if isinstance(top.get(key), list)), None)
    cases = top[key] if key else [] if top.get("scenarios") and not top.get("tests") else document
    if not isinstance(cases, list):
        raise UsageError(f"{path} should hold a list of cases, at the top or under `cases`.")
    check_rows(path, len(cases))
    # Pydantic Evals gives a data set's evaluators to each of its cases.
    shared = {"evaluators": top.pop("evaluators")} if key == "cases" and top.get("evaluators") else None
    defaults = top.get("defaulttest") or shared
    try:
        tests = list(itertools.islice(placed_tests(cases, defaults, top.get("scenarios")), MAX_ROWS + 1))
    except (AttributeError, TypeError):
        raise UsageError(
            f"{path}: write defaultTest, scenarios and each test in the file, as keys and values."
        ) from None
    check_rows(path, len(tests))
    beside = tuple(name for name in top if name not in (key, *_ABOUT_THE_LIST) and top[name])
    return replace(from_records(str(path), tests), beside=beside)


def check_rows(source: Path | str, count: int) -> None:
    if count > MAX_ROWS:
        raise UsageError(f"{source} has more than the limit of {MAX_ROWS:,} rows. Split it.")


def from_records(source: str, records: Iterable[tuple[str, Any]]) -> Table:
    names: dict[Any, str] = {}
    rows = []
    for place, record in records:
        if record is None:
            continue
        if not isinstance(record, dict):
            raise UsageError(f"{source}, {place}: expected keys and values, such as id and prompt.")
        names |= {key: column_name(key) for key in record if key not in names}
        _refuse_repeats(f"{source}, {place}", [names[key] for key in record])
        cells = filled_cells((names[key], value) for key, value in record.items())
        if not str(cells.pop("", 0)).isdecimal():  # pandas numbers the rows under no name.
            raise UsageError(f"{source}, {place}: a value has no name. Name it, such as expect, reference or notes.")
        if cells:
            rows.append(Row(place, cells))
    return Table(source, list(dict.fromkeys(filter(None, names.values()))), rows)


def _from_delimited(path: Path, known: Collection[str]) -> Table:
    text = files.read_text(path)

    def header(separator: str) -> tuple[int, int]:
        return _find_header(csv.reader(io.StringIO(text[:200_000]), delimiter=separator, skipinitialspace=True), known)

    separator = max("\t" + _SEPARATORS if path.suffix.lower() == ".tsv" else _SEPARATORS, key=lambda s: header(s)[0])
    if text.count("\n") > MAX_ROWS:  # Counting rows is far quicker than building them.
        rows = itertools.islice(csv.reader(io.StringIO(text), delimiter=separator), MAX_ROWS + 2)
        check_rows(path, sum(1 for _ in rows) - 1)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)

    def lines() -> Iterator[list[str]]:
        number = 0
        try:
            for number, line in enumerate(reader, 1):  # noqa: B007
                yield [Unusable.error(cell) if cell in _SHEET_ERRORS else cell for cell in line]
        except csv.Error as error:
            raise UsageError(
                f'{path}, row {number + 1}: a quote is out of place ({error}). Quote the whole cell, and write " as "".'
            ) from None

    return _from_grid(str(path), lines(), header(separator)[1], known)


def _from_workbook(path: Path, known: Collection[str], title: str | None) -> Table:
    from tracker.datasets.tables.workbooks import read_sheets

    try:
        with zipfile.ZipFile(path) as archive:
            files.check_unpacked(path, (member.file_size for member in archive.infolist()))
        return _from_sheets(path, read_sheets(path), known, title)
    except (zipfile.BadZipFile, zlib.error, LookupError, ValueError, SyntaxError, OSError) as error:
        raise UsageError(f"{path} is not a readable Excel workbook ({error}). Save it again as .xlsx.") from None


def _from_sheets(path: Path, sheets: list["Sheet"], known: Collection[str], title: str | None) -> Table:
    chosen = [s for s in sheets if (column_name(s.title) == column_name(title) if title else s.is_visible)]
    if title and not chosen:
        raise UsageError(f"{path} has no sheet {title}. It has: {', '.join(sheet.title for sheet in sheets)}.")
    headers = {sheet: _find_header(sheet.lines(), known) for sheet in chosen or sheets[:1]}
    sheet = max(headers, key=lambda one: headers[one][0])
    best, header_at = headers[sheet]
    if best and len(titles := [one.title for one in headers if headers[one][0] == best]) > 1:
        raise UsageError(
            f"{path} has cases on several sheets ({', '.join(titles)}). Choose one with `sheet`, or keep one."
        )
    table = _from_grid(str(path), sheet.lines(), header_at, known)
    others = [one.title for one in headers if one is not sheet and headers[one][0]]
    return table.noting(f"only the sheet {sheet.title} is read, and not {listed(others)}") if others else table


def _find_header(lines: Iterable[list[str]], known: Collection[str]) -> tuple[int, int]:
    """How many known columns the likeliest header names, and its index."""
    top = list(itertools.islice(lines, _HEADER_WITHIN))
    names = set(map(bare_name, known))
    scores = [(len({bare_name(cell) for cell in line if len(cell) < 100} & names), i) for i, line in enumerate(top)]
    return max((score for score in scores if any(top[score[1]])), key=lambda score: score[0], default=(0, 0))


def _from_grid(source: str, lines: Iterator[list[str]], header_at: int, known: Collection[str]) -> Table:
    written = [cell.strip() for cell in next(itertools.islice(lines, header_at, None), [])]
    header = [column_name(cell) for cell in written]
    columns = [name for name in header if name]
    _refuse_repeats(source, columns)
    is_known = not set(map(bare_name, known)).isdisjoint(map(bare_name, columns))
    unnamed = [index for index, name in enumerate(header) if not name and is_known]
    rows = []
    for number, line in enumerate(lines, header_at + 2):
        check_rows(source, number - header_at - 1)
        for index in (index for index in unnamed if index < len(line) and line[index].strip()):
            if index or not line[0].strip().isdecimal():  # pandas numbers the rows in a first column.
                raise UsageError(
                    f"{source}, row {number}: column {index + 1} has a value and no name. "
                    "Name it in the header, such as expect, reference or notes."
                )
        if is_known and any(cell.strip() for cell in line[len(header) :]):
            raise UsageError(
                f"{source}, row {number}: {len(line)} cells under {len(header)} columns. "
                "Put quotes around text that holds the separator."
            )
        cells = filled_cells((name, cell) for name, cell in zip(header, line, strict=False) if name)
        is_header_again = len(cells) > 1 and all(name == column_name(cell[:100]) for name, cell in cells.items())
        if cells and not is_header_again and [*cells.values()] != ["```"]:
            rows.append(Row(f"row {number}", cells))
    return Table(source, columns, rows, headers=tuple(filter(None, written)))


def filled_cells(cells: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    bare = ((name, value.strip() if type(value) is str and name not in _SPACED else value) for name, value in cells)
    return {name: value for name, value in bare if value not in (None, "") and value == value}  # pandas writes NaN.


def _refuse_repeats(where: str, columns: list[str]) -> None:
    if len(set(columns)) < len(columns):
        raise UsageError(f"{where}: the column {Counter(columns).most_common(1)[0][0]} appears twice. Keep one.")
