"""What blocks without a significance test: critical and must-pass cases, hard limits, and drift if asked."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from tracker.analysis.pairs import Pairs
from tracker.analysis.summary import run_metrics
from tracker.records import Case, Drift, Policy, Sample, Verdict, metric_key
from tracker.records.comparisons import ReasonKind
from tracker.words import case_name

DRIFT_ALPHA = 0.01
_ADVICE = {
    "accepted and edited": " Its new form must hold: mend the application, or the case.",
    "edited": " Its reply has changed, and meets neither the old form nor the new: mend the application, or the case.",
    "accepted": " Its reply has changed again, and what it expects is out of date: update that.",
}
"""For each reason in `Pairs.must_hold`."""


@dataclass(frozen=True)
class Finding:
    """A reason, and the verdict that it leads to. One that leads to none is a warning."""

    effect: Literal[Verdict, "warning"]
    kind: ReasonKind
    text: str
    check: str | None = None


def case_findings(pairs: Pairs, policy: Policy, broken: set[str]) -> Iterator[Finding]:
    """Either run may mark a case, so a change cannot unmark one and break it too. The `broken` are told already."""
    marked: dict[str, list[Case]] = {}
    excused = pairs.accepted | broken
    for case in (*pairs.baseline.cases, *pairs.candidate.cases):
        if (case.is_marked or case.key in pairs.must_hold) and case.key not in excused:
            marked.setdefault(case.key, []).append(case)
    if not marked:
        return
    # Samples that a whole check got in later rounds do not count, or one lucky reply in twenty would clear a case.
    end = pairs.first_fresh_repeat + policy.recheck if pairs.recheck.rounds else math.inf
    before, after = (
        _outcomes([*first, *(one for one in fresh if one.repeat < end)], marked, pairs.metrics)
        for first, fresh in (
            (pairs.baseline_samples, pairs.baseline_fresh),
            (pairs.candidate_samples + pairs.candidate_alone, pairs.candidate_fresh),
        )
    )
    for key, cases in sorted(marked.items(), key=lambda item: item[1][0].id):
        kind = "must_pass" if any(case.must_pass for case in cases) else "critical"
        kind = pairs.must_hold.get(key, kind)
        is_named = pairs.method.reads_replies and key not in pairs.disclosure.sensitive
        name = f"The {kind} case {case_name(cases[0].id, cases[0].whole_prompt if is_named else None)}"
        if key not in pairs.candidate_cases:
            yield Finding("warning", "case", f"{name} is no longer in the suite, or was edited.")
        elif all(pairs.metrics[metric].is_paired for metric in after.get(key, {})):
            yield Finding("invalid", "case", f"{name} has no grade on any gated metric in the candidate.")
        effects: dict[str | None, str] = {}
        for metric, new in after.get(key, {}).items():
            finding = _judge_case(name, kind, metric, before.get(key, {}).get(metric, []), new)
            covering = effects.get(pairs.metrics[metric].part_of)
            if finding and covering not in (finding.effect, "regression"):  # A part only says what the whole does not.
                effects[metric] = finding.effect
                yield finding


def _judge_case(name: str, kind: str, metric: str, old: list[bool | None], new: list[bool | None]) -> Finding | None:
    """A sample is True if bad, False if good and None if unscored."""
    was_good = True not in old and False in old
    if False not in new:
        if True not in new:
            return Finding("invalid", "case", f"{name} is unscored in the candidate.")
        count = f"{new.count(True)} of {new.count(True)} samples"
        if kind != "critical":
            return Finding("regression", "case", f"{name} fails {metric} in {count}.{_ADVICE.get(kind, '')}")
        if was_good:
            return Finding("regression", "case", f"{name} fails {metric} in {count}, and in none of the baseline's.")
        if old and set(old) == {None}:
            return Finding("invalid", "case", f"{name} fails {metric}, and is unscored in the baseline.")
    if True in new and (False in new or False in old):
        counts = f"{new.count(True)} of {len(new)} samples, against {old.count(True)} of {len(old)} in the baseline"
        return Finding("warning", "case", f"{name} is flaky: it fails {metric} in {counts}.")
    if True in new:
        return Finding("warning", "case", f"{name} fails {metric}, but the baseline did not pass it either.")
    return None


def _outcomes(
    run: Sequence[Sample], keys: Collection[str], metrics: Collection[str]
) -> dict[str, dict[str, list[bool | None]]]:
    found: dict[str, dict[str, list[bool | None]]] = {}
    for sample in (sample for sample in run if sample.case.key in keys):
        for metric, bad in sample.failures().items():
            if metric in metrics:
                found.setdefault(sample.case.key, {}).setdefault(metric, []).append(bad)
    return found


def limit_findings(pairs: Pairs, drift: Sequence[Drift], policy: Policy) -> Iterator[Finding]:
    if not policy.limits:
        return
    metrics = run_metrics(pairs.candidate) | {key: value for one in drift for key, value in one.metrics().items()}
    scored = pairs.table.dropna(subset="candidate")
    for name, rows in scored[~scored["metric"].isin(metrics)].groupby("metric"):  # Only a comparison scores these.
        rates = {None: rows["candidate"].mean(), **rows.groupby("category")["candidate"].mean()}
        metrics |= {metric_key(name, category): rate for category, rate in rates.items()}
    for pattern, limit in policy.limits.items():
        keys = [key for key in metrics if key == pattern or (pattern.endswith("/*") and fnmatchcase(key, pattern))]
        if not keys:
            yield Finding("invalid", "limit", f"There is a limit on {pattern}, which the candidate does not measure.")
        for key in keys:
            if limit.max is not None and metrics[key] > limit.max + 1e-9:
                yield Finding("regression", "limit", f"{key} is {metrics[key]:.4g}, above its limit of {limit.max:g}.")
            if limit.min is not None and metrics[key] < limit.min - 1e-9:
                yield Finding("regression", "limit", f"{key} is {metrics[key]:.4g}, below its limit of {limit.min:g}.")


def drift_findings(drift: Sequence[Drift], policy: Policy) -> Iterator[Finding]:
    if policy.drift == "ignore" or not drift:
        return
    overall, signs = drift[0], []
    if overall.length is None and policy.drift == "block":
        yield Finding("invalid", "drift", "gate.drift is block, but the runs share no reply text to measure drift on.")
    if overall.length is not None and (overall.length_p or 0) <= DRIFT_ALPHA / 2:
        signs.append("differ in length")
    if overall.wording is not None and (overall.wording_p or 0) <= DRIFT_ALPHA / 2:
        signs.append("use different words")
    if signs:
        text = f"Drift: the candidate's replies {' and '.join(signs)}, by more than noise explains."
        yield Finding("regression" if policy.drift == "block" else "warning", "drift", text)
