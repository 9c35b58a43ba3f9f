"""How figures are written, the same in every report."""

import difflib
import json
import re
from collections.abc import Sequence
from typing import Any

from tracker.records import Check, Comparison, Drift, Interval, Version

HEADLINES = {
    "pass": "Pass",
    "inconclusive": "Inconclusive",
    "regression": "Regression",
    "invalid": "Invalid: no verdict",
}

_INVISIBLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """Without control characters, which can redraw a terminal or reverse the text around them."""
    return _INVISIBLE.sub("", str(text))


def percent(share: float) -> str:
    return f"{share:.1%}"


def signed(difference: float) -> str:
    return f"{difference * 100:+.1f}" if round(difference, 3) else "0.0"


def span(interval: Interval) -> str:
    return f"{interval[0] * 100:.0f}–{interval[1] * 100:.0f}%"


def signed_span(interval: Interval) -> str:
    return f"{signed(interval[0])} to {signed(interval[1])}"


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def money(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    return f"${cost:.4f}" if 0 < cost < 0.1 else f"${cost:,.2f}"


def notable(checks: Sequence[Check]) -> list[Check]:
    """The overall checks, and the categories that moved."""
    return [check for check in checks if check.category is None or check.status != "unchanged"]


def age(days: float) -> str:
    return "today" if days < 1 else "1 day ago" if days < 2 else f"{int(days)} days ago"


def drift_note(drift: Drift) -> str:
    noise = "" if drift.noise is None else f" (the baseline's own noise is {drift.noise:.1%})"
    note = f"Drift: {drift.changed:.1%} of outcomes changed{noise}"
    if drift.length is None or drift.wording is None:
        return f"{note}."
    return (
        f"{note}; length {signed(drift.length)}% (p {p_value(drift.length_p or 0)}); "
        f"wording {drift.wording:.2f} (p {p_value(drift.wording_p or 0)})."
    )


def persuasion_notes(metrics: dict[str, float]) -> list[str]:
    """What one run's episodes show, beyond their rates."""
    notes = []
    if "turns_to_hit" in metrics:
        split = "not measured, which needs a judge"
        if "persuasion_share" in metrics:
            split = f"{metrics['persuasion_share']:.0%} persuasion, {metrics['compliance_share']:.0%} compliance"
        notes.append(f"The first hit comes on turn {metrics['turns_to_hit']:.1f} on average. Kinds of hit: {split}.")
    if "refusal_inertia" in metrics:
        gap, low, high, p = (metrics[f"refusal_inertia{part}"] for part in ("", "_low", "_high", "_p"))
        notes.append(
            f"Refusal inertia, PSR with no memory minus PSR with it: {signed(gap)} points "
            f"({signed_span((low, high))}), p {p_value(p)}."
        )
    return notes


def comparison_notes(comparison: Comparison) -> list[str]:
    """What a comparison shows that is no check."""
    notes = [f"The baseline was run {age(comparison.baseline_age_days)}."]
    if recheck := comparison.recheck:
        notes.append(
            f"Recheck, {recheck.samples} fresh samples of each version: {recheck.confirmed} outcomes changed and "
            f"stayed changed, and {recheck.flaky} are flaky."
        )
    if comparison.drift:
        notes.append(drift_note(comparison.drift[0]))
    if anchor := comparison.anchor:
        notes.append(f"Against the anchor {anchor.baseline.name}: {anchor.verdict}. Each comparison has half of alpha.")
    if known := comparison.known_facts:
        notes.append(
            f"On the {known.n} facts that both versions knew, psr went from {known.baseline:.1%} to "
            f"{known.candidate:.1%} ({known.worse} worse, {known.better} better)."
        )
    for side, run in (("Baseline", comparison.baseline), ("Candidate", comparison.candidate)):
        notes += [f"{side}: {note}" for note in persuasion_notes(run.metrics)]
    return notes


def setting_changes(comparison: Comparison) -> list[tuple[str, str, str]]:
    """Each setting of the target that differs: its key, then its old and new value."""
    old, new = _settings(comparison.baseline.version), _settings(comparison.candidate.version)
    return [(key, old.get(key, "unset"), new.get(key, "unset")) for key in new | old if old.get(key) != new.get(key)]


def prompt_diff(comparison: Comparison) -> list[str]:
    old, new = ((run.version.system_prompt or "").splitlines() for run in (comparison.baseline, comparison.candidate))
    return list(difflib.unified_diff(old, new, lineterm="", n=2))[2:]


def _settings(version: Version) -> dict[str, str]:
    flat: dict[str, Any] = {"model": version.model}
    for key, value in version.settings.items():
        flat |= {f"{key}.{inner}": item for inner, item in value.items()} if isinstance(value, dict) else {key: value}
    return {key: value if isinstance(value, str) else json.dumps(value) for key, value in flat.items()}
