"""The only code that imports Great Expectations. That takes seconds, so it may run in a sidecar."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import Any
from unittest.mock import patch

import pandas as pd

from tracker.errors import UsageError


@contextmanager
def _put_off(*names: str) -> Iterator[None]:
    """What is imported under these names meanwhile is a stand-in, which loads the module when it is first used."""

    def load(name: str, attribute: str) -> Any:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        withdraw(name)
        return getattr(import_module(name), attribute)

    def withdraw(name: str) -> None:
        if sys.modules.get(name) is stand_ins[name]:
            del sys.modules[name]

    stand_ins = {name: ModuleType(name) for name in names}
    for name, stand_in in stand_ins.items():
        vars(stand_in)["__getattr__"] = partial(load, name)
        sys.modules.setdefault(name, stand_in)
    try:
        yield
    finally:
        for name in names:
            withdraw(name)


os.environ["GX_ANALYTICS_ENABLED"] = "false"
with _put_off("scipy.stats", "altair"):  # They are a third of the import, and few expectations use them.
    import great_expectations as gx
    from great_expectations.data_context.types import base
    from great_expectations.execution_engine import pandas_execution_engine
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration


# Or it would fingerprint the whole table for each expectation, which takes longer than the checks.
@patch.object(pandas_execution_engine, "HASH_THRESHOLD", 0, create=True)
def validate(
    expectations: Sequence[tuple[str, dict[str, Any]]], columns: Mapping[str, Sequence[Any]]
) -> list[list[int] | None]:
    """Each expectation comes with its file's name. Gives None where it holds, and otherwise the rows at fault."""
    frame = pd.DataFrame({name: pd.Series(cells, dtype=object) for name, cells in columns.items()})
    batch = _batch_definition().get_batch({"dataframe": frame})
    detail = {"result_format": "COMPLETE", "return_unexpected_index_query": False}
    # One at a time: loaded as a whole, a suite silently drops an expectation that is misspelt.
    outcomes = (batch.validate(_expectation(*one), result_format=detail) for one in expectations)
    return [None if one.success else list(map(int, one.result.get("unexpected_index_list") or ())) for one in outcomes]


def _expectation(file: str, entry: dict[str, Any]) -> Any:
    try:
        return ExpectationConfiguration(type=entry["type"], kwargs=entry["kwargs"]).to_domain_obj()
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
    return (
        context.data_sources.add_pandas("tracker")
        .add_dataframe_asset("rows")
        .add_batch_definition_whole_dataframe("all")
    )
