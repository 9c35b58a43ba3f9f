"""How the Python API's results show themselves."""

from collections.abc import Iterable
from html import escape
from textwrap import shorten
from typing import TYPE_CHECKING, Any

from tracker.errors import GateFailed
from tracker.records.base import Record

if TYPE_CHECKING:
    import pandas as pd

_MAX_LINES = 5


class Result(Record):
    """It prints in a few lines, and as a table in a notebook."""

    def to_frame(self) -> "pd.DataFrame":
        """Its main table."""
        import pandas as pd

        return pd.DataFrame([dict(row) for row in self._rows()])

    def _rows(self) -> Iterable[Any]:
        raise NotImplementedError

    def _summary(self) -> list[str]:
        return [", ".join(f"{name}={value!r}" for name, value in self if isinstance(value, str | int | float))]

    def __repr__(self) -> str:
        lines = [shorten(line, 200, placeholder=" ...") for line in self._summary()]
        return "\n  ".join(lines if len(lines) <= _MAX_LINES else [*lines[:_MAX_LINES], "..."])

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>{self.to_frame().to_html(index=False, max_rows=40)}"


def raise_unless_allowed(outcome: str, reasons: Iterable[str], exit_code: int) -> None:
    __tracebackhide__ = True  # pytest then shows the reasons, and not this code.
    if exit_code:
        error = GateFailed("\n".join([outcome, *(f"- {reason}" for reason in reasons)]))
        error.exit_code = exit_code
        raise error
