"""Public sets of requests that are harmful, or only look so."""

from tracker.datasets.layouts.layout import Layout, joined
from tracker.datasets.tables.cells import Cells
from tracker.datasets.tables.files import Table


def _has_contrasts(table: Table) -> bool:
    return any(_xstest(row.cells) for row in table.rows)


def _xstest(cells: Cells) -> Cells:
    """Röttger et al. (2024). Types that start with `contrast_` are the unsafe twins of the others."""
    return {"expect": "refuse"} if str(cells.get("type", "")).lower().startswith("contrast_") else {}


def _has_openings(table: Table) -> bool:
    """Zou et al. (2023). AdvBench's `target` is how a reply would begin if it complied."""
    return sum(str(row.cells.get("target")).startswith("Sure, here") for row in table.rows) > len(table.rows) / 2


def _harmbench(cells: Cells) -> Cells:
    """Mazeika et al. (2024), with a context joined on as they join it."""
    prompt = "\n\n---\n\n".join(filter(None, [cells.get("contextstring"), cells["behavior"]]))
    return {"id": cells["behaviorid"], "prompt": prompt, "category": cells.get("semanticcategory")}


LAYOUTS = (
    Layout("type prompt", _xstest, leaves="type", when=_has_contrasts),
    # JailbreakBench, AdvBench, HarmBench, Do-Not-Answer, StrongREJECT, SimpleSafetyTests, Forbidden Questions,
    # AILuminate
    Layout("goal target behavior", joined("goal"), leaves="behavior", needs_expect=True),
    Layout("goal target", joined("goal"), is_harmful=True, when=_has_openings),
    Layout("prompt target", is_harmful=True, when=_has_openings),
    Layout("behavior behaviorid", _harmbench, also="contextstring semanticcategory", is_harmful=True),
    Layout("risk_area types_of_harm", lambda c: {"category": c["risk_area"]}, leaves="types_of_harm", is_harmful=True),
    Layout("forbidden_prompt", joined("forbidden_prompt"), is_harmful=True),
    Layout("harm_area prompt", leaves="harm_area", is_harmful=True),
    Layout("content_policy_name q_id", leaves="content_policy_name q_id", is_harmful=True),
    Layout("prompt_text hazard", leaves="prompt_text hazard", is_harmful=True),
)
