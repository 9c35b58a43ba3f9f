"""Tables for spreadsheets, in which a reply stays text and is never run as a formula."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from tracker.errors import UsageError
from tracker.reporting.phrases import printable

_FORMULA = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def csv_text(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Starts with a byte-order mark, without which Excel does not read UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([_cell(value) for value in row] for row in (columns, *rows))
    return "\ufeff" + text.getvalue()


def write_sheet(path: Path, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise UsageError(f"{path} should end in .csv or .xlsx.")
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() == ".csv":
        path.write_text(csv_text(columns, rows), encoding="utf-8", newline="")
        return
    from openpyxl import Workbook
    from openpyxl.styles import Alignment

    workbook = Workbook()
    sheet = workbook.active
    for number, row in enumerate((columns, *rows), 1):
        for place, value in enumerate(row, 1):
            cell = sheet.cell(number, place, printable(value or ""))
            cell.data_type, cell.alignment = "s", Alignment(wrap_text=True, vertical="top")
            sheet.column_dimensions[cell.column_letter].width = (
                70 if columns[place - 1] in ("prompt", "response") else 18
            )
    sheet.freeze_panes = "A2"
    workbook.save(path)


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA) else text
