"""MLflow's evaluation data sets."""

from tracker.datasets.layouts.layout import Layout
from tracker.datasets.tables.cells import Cells, listed, literal, prose


def _rubrics(cells: Cells) -> Cells:
    """MLflow's judges check each expected fact and each guideline. So does ours, as a rubric."""
    facts, rules = (literal(cells.get(name)) for name in ("expected_facts", "guidelines"))
    rules = [rule for some in rules.values() for rule in listed(some)] if isinstance(rules, dict) else listed(rules)
    return {"rubric": [f"The reply states this: {prose(fact)}" for fact in listed(facts)] + rules}


LAYOUTS = (
    Layout("expected_facts", _rubrics, also="guidelines", yields_to="expected_facts guidelines rubric"),
    Layout("guidelines", _rubrics, yields_to="guidelines rubric"),
)
