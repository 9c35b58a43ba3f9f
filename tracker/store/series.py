"""The monitor's series. Each pass's run keeps a copy as it then stood, so nothing stored is ever rewritten."""

import json

from tracker.errors import StoreError
from tracker.records import digest
from tracker.records.monitoring import SERIES_FORMAT, Series
from tracker.store.runs import Runs

_KIND = "monitor"
_KEY = digest("series")


def load_series(runs: Runs) -> Series | None:
    """The copy of the newest run that has one."""
    if (document := runs.attachment(_KIND, _KEY)) is None:
        return None
    try:
        if (found := json.loads(document)["format"]) > SERIES_FORMAT:
            raise StoreError(f"The monitor's series has format {found}. Upgrade llm-regression-tracker to read it.")
        return Series.model_validate_json(document)
    except (ValueError, LookupError, TypeError):
        raise StoreError("The monitor's series is damaged. Start a new one with `tracker monitor --reset`.") from None


def save_series(runs: Runs, series: Series) -> None:
    runs.attach(series.passes[-1].run_id, _KIND, _KEY, series.model_dump_json())
