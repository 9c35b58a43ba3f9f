"""Reads the sheets of an Excel workbook as their author saw them.

`#REF!` and a formula with no saved value are errors. A date whose look depends on the computer is written as
`2026-03-01`, with a warning.
"""

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, time
from functools import cached_property
from pathlib import Path
from typing import Any

from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.cell import range_boundaries

from tracker.datasets.tables.cells import LocalDate, Unusable
from tracker.datasets.tables.excel_formats import shown

# openpyxl's streaming reader, which keeps memory low, reports neither of these.
_MERGED = re.compile(rb"""mergeCell ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
_UNCALCULATED = re.compile(
    rb'<c r="([A-Z]+\d+)"(?![^<>]*t="str")[^<>]*><f\b[^<>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)
_ESCAPE = re.compile(r"_x(00[01][0-9A-Fa-f])_")


class Sheet:
    def __init__(self, reader: Any, title: str, member: str) -> None:
        self.title, self._sheet, self._archive, self._member = title, reader.wb[title], reader.archive, member
        self.is_visible = self._sheet.sheet_state == "visible"

    def lines(self) -> Iterator[list[str]]:
        """A cell that is merged over several rows is in each of them."""
        self._sheet.reset_dimensions()  # Some programs record the wrong size, which would drop rows.
        merged, uncalculated = self._marks
        carried: dict[int, tuple[int, str]] = {}
        for number, row in enumerate(self._sheet.iter_rows(), 1):
            cells = dict(enumerate(map(_shown, row)))
            for column in uncalculated.get(number, ()):
                cells[column] = Unusable.of("=", "is a formula with no saved value. Open the workbook and save it")
            carried = {column: span for column, span in carried.items() if span[0] >= number}
            if any(cells.values()):
                cells |= {column: value for column, (_, value) in carried.items()}
            carried |= {column: (last, cells.get(column, "")) for column, last in merged.get(number, ())}
            yield [cells.get(column, "") for column in range(max(cells, default=-1) + 1)]

    @cached_property
    def _marks(self) -> tuple[dict[int, list[tuple[int, int]]], dict[int, list[int]]]:
        """By row: the column and last row of each merge that starts there, and the formulas that have no value."""
        content, merged, uncalculated = self._archive.read(self._member), defaultdict(list), defaultdict(list)
        for cells in _MERGED.findall(content):
            column, first, _, last = range_boundaries(cells.decode())
            merged[first].append((column - 1, last))
        for cell in _UNCALCULATED.findall(content):
            column, row, _, _ = range_boundaries(cell.decode())
            uncalculated[row].append(column - 1)
        return merged, uncalculated


def read_sheets(path: Path) -> list[Sheet]:
    """They are parsed only as they are read."""
    reader = ExcelReader(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    reader.read()
    titles = [sheet.title for sheet in reader.wb.worksheets]
    return [Sheet(reader, one.name, part.target) for one, part in reader.parser.find_sheets() if one.name in titles]


def _shown(cell: Any) -> str:
    if cell.value is None:
        return ""
    if cell.data_type == "e":
        return Unusable.error(cell.value)
    if isinstance(cell.value, str):
        return _ESCAPE.sub(lambda code: chr(int(code[1], 16)), cell.value).replace("\r\n", "\n").replace("\r", "\n")
    if (text := shown(cell.value, cell.number_format or "General")) is None:
        if isinstance(cell.value, date | time):
            return LocalDate(str(cell.value).removesuffix(" 00:00:00"))
        cause = f"has the format {cell.number_format[:30]!r}, so what it shows is not known. Type it as text"
        return Unusable.of(str(cell.value), cause)
    return text
