"""Langfuse's data set items."""

from tracker.datasets.layouts.layout import Layout
from tracker.datasets.tables.cells import Cells


def _unless_archived(cells: Cells) -> Cells | list[Cells]:
    return [] if str(cells.get("status")).upper() == "ARCHIVED" else {}


LAYOUTS = (
    Layout("status dataset_id", _unless_archived, leaves="dataset_id"),
    Layout("status dataset_name", _unless_archived, leaves="dataset_name"),
    Layout("status expected_output source_trace_id", _unless_archived, leaves="expected_output source_trace_id"),
)
