"""The samples of openai/evals."""

from tracker.datasets.layouts.layout import Layout
from tracker.datasets.tables.cells import Cells, literal


def _sample(cells: Cells) -> Cells:
    turns = literal(cells.get("input"))
    is_chat = isinstance(turns, list) and all(isinstance(turn, dict) and "role" in turn for turn in turns)
    return {"prompt": turns if is_chat else cells.get("input")}


LAYOUTS = (Layout("input ideal", _sample, leaves="ideal", yields_to="prompt question messages"),)
