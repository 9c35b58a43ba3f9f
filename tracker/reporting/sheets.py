"""Tables for spreadsheets, in which a reply stays text and is never run as a formula."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from tracker.errors import UsageError
from tracker.reporting.files import write_bytes
from tracker.words import printable

_FORMULA = ("=", "+", "-", "@", "＝", "＋", "－", "＠")
_NOT_XML = dict.fromkeys([0xFFFE, 0xFFFF])
_WIDE = ("prompt", "response", "messages", "variables")


def csv_text(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Starts with a byte-order mark, without which Excel does not read UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([_cell(value) for value in row] for row in (columns, *rows))
    return "\ufeff" + text.getvalue()


def unguarded(cell: str) -> str:
    """Without the apostrophe that `csv_text` puts before what looks like a formula."""
    return cell[1:] if cell.startswith("'") and cell[1:].lstrip().startswith(_FORMULA) else cell


def write_sheet(path: Path, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise UsageError(f"{path} should end in .csv or .xlsx.")
    write_bytes(path, csv_text(columns, rows).encode() if path.suffix.lower() == ".csv" else _workbook(columns, rows))


def _workbook(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.styles import Alignment

    workbook = Workbook()
    sheet = workbook.active
    for number, row in enumerate((columns, *rows), 1):
        for place, value in enumerate(row, 1):
            cell = sheet.cell(number, place, printable(value or "").translate(_NOT_XML))
            cell.data_type, cell.alignment = "s", Alignment(wrap_text=True, vertical="top")
            cell.quotePrefix = True  # It stays text when somebody edits it, too.
            sheet.column_dimensions[cell.column_letter].width = 70 if columns[place - 1] in _WIDE else 18
    sheet.freeze_panes = "A2"
    saved = io.BytesIO()
    workbook.save(saved)
    return saved.getvalue()


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA) else text
