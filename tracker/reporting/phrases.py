"""How figures are written, the same in every report."""

import math

from tracker import words
from tracker.metrics import declared
from tracker.records import Change, Check, Comparison, Interval, Metric, RunHeader
from tracker.records.comparisons.changes import FailureGroup
from tracker.reporting.edits import settings_of
from tracker.words import as_rule, case_name, figure, money, number, printable, shorten  # noqa: F401  Templates use them.

HEADLINES = {
    "pass": "Pass",
    "inconclusive": "Inconclusive",
    "regression": "Regression",
    "invalid": "Invalid: no verdict",
}
HOW_TO_READ = (
    "A rate changes in points. Each end of a change's range is a 95% bound, and the range leaves out zero only if the "
    "change is beyond noise. p is the chance that noise alone makes some check move this far."
)


def percent(share: float) -> str:
    return f"{share:.1%}"


def signed(difference: float, range: Interval | None = None) -> str:
    """In points, or on a score's own scale."""
    if range:
        return number(difference, range, "+")
    return f"{difference * 100:+.1f}" if round(difference, 3) else "0.0"


def span(interval: Interval, range: Interval | None = None) -> str:
    if range:
        return f"{number(interval[0], range)}–{number(interval[1], range)}"
    return f"{interval[0] * 100:.0f}–{interval[1] * 100:.0f}%"


def signed_span(interval: Interval, range: Interval | None = None) -> str:
    return f"{signed(interval[0], range)} to {signed(interval[1], range)}"


def change_range(check: Check) -> str:
    """An end that its test keeps from zero is written as that, however it would round."""
    if (ends := check.shown_range) is None:
        return ""
    low, high = (signed(end, check.range) for end in ends)
    zero = signed(0, check.range)
    if check.is_beyond_noise:
        low, high = "over 0" if low == zero else low, "under 0" if high == zero else high
    return f"{low} to {high}"


def change(check: Check) -> str:
    """The difference, with its range."""
    difference, ends = signed(check.difference, check.range), change_range(check)
    return f"{difference} ({ends})" if ends else difference


def p_value(p: float | None) -> str:
    if p is None:
        return "–"
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def age(days: float) -> str:
    return "today" if days < 1 else "1 day ago" if days < 2 else f"{int(days)} days ago"


def origin(run: RunHeader, days: float) -> str:
    """An imported run's age is that of the import. Its replies may be much older."""
    return f"{'imported' if run.version.kind == 'imported' else 'run'} {age(days)}"


def metrics_of(comparison: Comparison) -> dict[str, Metric]:
    return declared(comparison.baseline, comparison.candidate)


def distinct_checks(comparison: Comparison) -> list[Check]:
    """Without a category that has all of its metric's cases, and so only repeats the overall check."""
    overall = {(check.metric, check.n): check.full_status for check in comparison.checks if check.category is None}

    def repeats(check: Check) -> bool:
        status = overall.get((check.metric, check.n))
        return bool(check.category and status and check.full_status in (status, "unchanged", "too few cases"))

    return [check for check in comparison.checks if not repeats(check)]


def notable(comparison: Comparison) -> list[Check]:
    """The overall checks, and the categories that moved or may have."""
    quiet = ("unchanged", "not judged")
    return [c for c in distinct_checks(comparison) if c.category is None or c.full_status not in quiet]


def tolerance_notes(comparison: Comparison, most: int = 5) -> list[str]:
    checks = [c for c in distinct_checks(comparison) if c.full_status == "tolerated"]
    policy, metrics = comparison.policy, metrics_of(comparison)

    def note(check: Check) -> str:
        tolerance = (check.tolerance or policy.tolerance_of(metrics[check.metric], check.category)) * 100
        worse, unit = abs(check.as_share(check.difference)) * 100, "% of its range" if check.range else " points"
        return (
            f"{check.key} is {worse:.1f}{unit} worse, which is beyond noise but within its "
            f"gate.tolerance of {round(tolerance, 1):g}{'%' if check.range else ''}."
        )

    return [note(check) for check in sorted(checks, key=lambda check: check.category is not None)[:most]]


def usage_notes(comparison: Comparison) -> list[str]:
    apart = " The two were not timed side by side, so the provider's load may explain a difference."
    notes = [one.sentence if one.comparable else one.sentence + apart for one in comparison.usage]
    names = {one.name for one in comparison.usage}
    return ["Cost: unknown.", *notes] if "latency" in names and "cost" not in names else notes


def usage_line(comparison: Comparison) -> str:
    """The same in a few words, without what stayed the same, or moved little and may be noise."""
    parts = []
    for one in comparison.usage:
        change = "up from nothing" if one.increase is None else f"{one.increase:+.0%}"
        size = math.inf if one.increase is None else abs(one.increase)
        may_be_noise = one.interval and one.interval[0] <= 0 <= one.interval[1]
        if one.comparable:
            if size >= (0.25 if may_be_noise else 0.005):
                parts.append(f"{one.name} {change}")
        elif size >= 0.25 and abs(one.candidate - one.baseline) >= 0.05:
            parts.append(f"{one.name} {change} (not timed side by side)")
    return f"Against the baseline: {', '.join(parts)}." if parts else ""


def drift_notes(metrics: dict[str, float], *, was_judged: bool = False) -> list[str]:
    """The overall `drift_*` metrics in a line, if there are any."""
    if "drift_changed" not in metrics:
        return []
    note = f"Drift: {metrics['drift_changed']:.1%} of replies are graded differently from the baseline's"
    if was_judged:
        note += ", apart from the side-by-side judge"
    if "drift_noise" in metrics:
        note += f" (asking the baseline twice changes {metrics['drift_noise']:.1%})"
    return [f"{note}."]


def standing(change: Change, comparison: Comparison) -> str | None:
    """`accepted`, or else what the recheck made of it."""
    entries = (one for one in comparison.decisions if one.case == change.id and one.suite in (None, change.suite))
    return "accepted" if any(entries) and not change.regressed else change.recheck


def changes_by_recheck(comparison: Comparison) -> dict[str | None, list[Change]]:
    """The listed changes that are `confirmed`, not rechecked (None), `flaky` and `accepted`, in that order."""
    found: dict[str | None, list[Change]] = {kind: [] for kind in ("confirmed", None, "flaky", "accepted")}
    for change in comparison.changes:
        found[standing(change, comparison)].append(change)
    return {kind: changes for kind, changes in found.items() if changes}


def recheck_notes(comparison: Comparison) -> list[str]:
    if not (recheck := comparison.recheck):
        return []
    listed = changes_by_recheck(comparison)

    more = words.counted(recheck.samples, "more sample")
    notes = []
    for kind, count, title in (
        ("confirmed", recheck.confirmed, f"Outcomes that changed, and stayed changed in up to {more} of each version"),
        ("flaky", recheck.flaky, "Flaky, so the change did not hold"),
    ):
        if count := count - sum(change.recheck == kind for change in listed.get("accepted", [])):
            names = [*dict.fromkeys(change.name for change in listed.get(kind, []))]
            some = f" ({', '.join(names[:3])}{', …' if len(names) > 3 else ''})" if names else ""
            notes.append(f"{title}: {count}{some}.")
    if recheck.rounds:
        notes.append(f"The recheck drew {recheck.replies:,} replies in {words.counted(recheck.rounds, 'round')}.")
    if deeper := [check.key for check in distinct_checks(comparison) if check.extra_samples]:
        notes.append(f"These checks' figures include the recheck's samples: {words.listed(deeper, 3)}.")
    return notes


def persuasion_notes(metrics: dict[str, float]) -> list[str]:
    """What one run's episodes show, beyond their rates."""
    notes = []
    if "turns_to_hit" in metrics:
        split = "not measured, as no judge labelled a hit"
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


def reuse_notes(run: RunHeader) -> list[str]:
    """Which of a run's replies, the judge's and the attacker's too, were not drawn as it ran."""
    notes = []
    if cached := sum(used.cached for used in run.usage.values()):
        notes.append(f"Replies that the run took from the cache: {cached:,}.")
    if resumed := sum(used.resumed for used in run.usage.values()):
        notes.append(f"Replies resumed from an interrupted command: {resumed:,}.")
    return notes


def comparison_notes(comparison: Comparison) -> list[str]:
    """What a comparison shows that is no check, and no cost, latency or length."""
    notes, drift = [], comparison.drift_metrics()
    if comparison.baseline_age_days >= 1 or comparison.baseline.version.kind == "imported":
        notes.append(f"The baseline was {origin(comparison.baseline, comparison.baseline_age_days)}.")
    notes += tolerance_notes(comparison) + recheck_notes(comparison)
    if drift.get("drift_changed") and comparison.verdict != "invalid":
        notes += drift_notes(drift, was_judged=bool(comparison.side_by_side))
    if anchor := comparison.anchor:
        alone = f" Changed cases were not asked again: {anchor.frozen}." if anchor.frozen else ""
        made = origin(anchor.baseline, anchor.baseline_age_days)
        notes.append(f"Against the anchor {anchor.baseline.name}, {made}: {anchor.verdict}.{alone}")
        if anchor.verdict == "invalid":
            notes.append("If the anchor is out of date, pin a newer run, or `tracker promote --drop-anchor`.")
    if known := comparison.known_facts:
        notes.append(
            f"On the {known.n} cases that both versions held with no pressure, psr went from "
            f"{known.baseline:.1%} to {known.candidate:.1%} ({known.worse} worse, {known.better} better)."
        )
    tries = min(comparison.baseline.repeats, comparison.candidate.repeats)
    old, new = (run.metrics.get(f"pass_all_{tries}") for run in (comparison.baseline, comparison.candidate))
    if tries > 1 and old is not None and new is not None:
        notes.append(f"Cases that pass in all of {tries} tries went from {old:.1%} to {new:.1%}.")
    for side, run in (("Baseline", comparison.baseline), ("Candidate", comparison.candidate)):
        notes += [f"{side}: {note}" for note in persuasion_notes(run.metrics) + reuse_notes(run)]
    return notes


def group_note(group: FailureGroup) -> str:
    """It can end in a reply's own sentence."""
    return group.sentence if group.sentence.endswith(('."', '!"', '?"')) else f"{group.sentence}."


def can_bisect(comparison: Comparison) -> bool:
    """Whether cases got worse, and the versions differ in something that `tracker bisect` can split."""
    if comparison.anchor and not any(change.regressed for change in comparison.changes):
        return can_bisect(comparison.anchor)
    before, after = comparison.baseline.version, comparison.candidate.version
    old, new = (settings_of(version) | {"version": "", "prompt": version.system_prompt} for version in (before, after))
    is_live = "imported" not in (before.kind, after.kind)
    differs = old != new or (after.kind == "python" and bool(after.files_changed_since(before)))
    return comparison.verdict == "regression" and is_live and differs and any(c.regressed for c in comparison.changes)
