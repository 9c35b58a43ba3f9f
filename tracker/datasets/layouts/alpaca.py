"""Alpaca's instructions, whose layout teams use for their own cases too."""

from tracker.datasets.layouts.layout import Layout, joined
from tracker.datasets.tables.cells import Cells


def _example(cells: Cells) -> Cells:
    return joined("instruction", "input")(cells) | {"reference": cells.get("output")}


LAYOUTS = (Layout("instruction input output", _example, yields_to="instruction output response"),)
