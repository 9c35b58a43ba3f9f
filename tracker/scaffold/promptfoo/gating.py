"""Makes scores and limits of the assertions that the tracker gates over a whole run."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from tracker.scaffold.promptfoo.assertions import Checks
from tracker.scaffold.promptfoo.notes import Notes

GROUNDED = "grounded"
"""The suite of the cases that are held to their context."""
_SCORES = {"similar": {"builtin": "similarity"}, "context-faithfulness": {"builtin": "faithfulness"}}
_INCREASES = {"cost": 0.2, "latency": 0.5}


def run_settings(tests: Sequence[Checks], repeats: int, notes: Notes) -> dict[str, Any]:
    """The `scores` and `gate` blocks. A limit is one that a run meets if all its tests meet their thresholds."""
    scores, limits, increases = {}, {}, {}
    for kind in (*_SCORES, *_INCREASES):
        if not (found := {test.place: test.thresholds[kind] for test in tests if kind in test.thresholds}):
            continue
        if kind in _SCORES:
            name = _SCORES[kind]["builtin"]
            scores[name] = _SCORES[kind] | ({"suites": [GROUNDED]} if name == "faithfulness" else {})
            limits[f"score.{name}"] = {"min": round(fmean(found.values()), 4)}
            now = f"the mean of score.{name} is gated, and has a limit"
        elif len(found) < len(tests):
            increases[kind] = _INCREASES[kind]
            now = f"gate.max_increase lets the mean {kind} of all cases rise by {increases[kind]:.0%}"
        elif kind == "cost":
            limits["cost"] = {"max": round(sum(found.values()) * repeats, 9)}
            now = "gate.limits bounds the run's whole cost, so raise it as you add cases"
        else:
            limits["latency_p95"] = {"max": max(found.values()) / 1000}
            now = "gate.limits bounds the run's 95th percentile"
        for place in found:
            notes.approximate(place, f"{kind} no longer fails a single test: {now}.")
    gate = {key: block for key, block in (("limits", limits), ("max_increase", increases)) if block}
    return {key: block for key, block in (("scores", scores), ("gate", gate)) if block}
