"""The only code that imports Great Expectations. That takes seconds, so it runs in a worker."""

# ruff: noqa: E402
import logging
import os
import warnings

os.environ["GX_ANALYTICS_ENABLED"] = "false"
_show_warning = warnings.showwarning

from collections.abc import Mapping, Sequence
from functools import cache
from threading import Lock
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations.data_context.types import base
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

from tracker.errors import UsageError

if warnings.showwarning is not _show_warning:  # Its import sends all of the program's warnings to a silent log.
    logging.captureWarnings(False)

_one_at_a_time = Lock()


def validate(
    expectations: Sequence[tuple[str, dict[str, Any]]], columns: Mapping[str, Sequence[Any]]
) -> list[list[int] | None]:
    """Each expectation comes with its file's name. Gives None where it holds, and otherwise the rows at fault."""
    frame = pd.DataFrame({name: pd.Series(cells, dtype=object) for name, cells in columns.items()})
    detail = {"result_format": "COMPLETE", "return_unexpected_index_query": False}
    with _one_at_a_time:
        batch = _batch_definition().get_batch({"dataframe": frame})
        # Each is built by itself: loaded from JSON as a whole, a suite silently drops one that is misspelt.
        built = [_expectation(number, *one) for number, one in enumerate(expectations)]
        results = batch.validate(gx.ExpectationSuite("all", built), result_format=detail).results
    by_number = {one.expectation_config.meta["number"]: one for one in results}
    outcomes = (by_number[number] for number in range(len(built)))
    return [None if one.success else list(map(int, one.result.get("unexpected_index_list") or ())) for one in outcomes]


def _expectation(number: int, file: str, entry: dict[str, Any]) -> Any:
    try:
        return ExpectationConfiguration(entry["type"], entry["kwargs"], meta={"number": number}).to_domain_obj()
    except Exception as error:  # Each kind of mistake raises another class.
        raise UsageError(f"{file}: cannot use {entry['type']}: {' '.join(str(error).split())}") from None


@cache
def _batch_definition() -> Any:
    context = gx.get_context(
        mode="ephemeral",
        project_config=base.DataContextConfig(
            store_backend_defaults=base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
            progress_bars=base.ProgressBarsConfig(globally=False),
            analytics_enabled=False,
        ),
    )
    rows = context.data_sources.add_pandas("tracker").add_dataframe_asset("rows")
    return rows.add_batch_definition_whole_dataframe("all")
