"""What the checks of a comparison come to."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from tracker.analysis.checks.results import CheckResult
from tracker.analysis.checks.testing import run_checks
from tracker.analysis.pairs import Pairs
from tracker.analysis.recheck.interim import Fresh
from tracker.analysis.stats.intervals import ROUNDING, reaches
from tracker.analysis.verdict.rules import Finding
from tracker.analysis.verdict.sentences import describe
from tracker.metrics import NON_ANSWER
from tracker.records import Check, Policy
from tracker.records.comparisons.replies import Pattern
from tracker.words import counted, figure, listed, points


def judge_rates(
    pairs: Pairs, table: pd.DataFrame, fresh: Fresh | None, policy: Policy, frozen: str | None
) -> list[CheckResult]:
    # A bank holds what beat one version, so any other looks better by selection alone.
    is_beaten = pairs.baseline.version.fingerprint in {suite.selected_on for suite in pairs.baseline.suites}
    biased = [name for name, metric in pairs.metrics.items() if is_beaten and "bank" in metric.probes]
    results = run_checks(table, pairs.metrics.values(), policy, biased, fresh, pairs.method)
    if fresh and frozen and not _any_regressed(results) and any(result.check.suspicious for result in results):
        # Errors that cut the rounds short must not turn what the first pass shows into a doubt.
        first_pass = run_checks(
            table.assign(rechecked=False), pairs.metrics.values(), policy, biased, None, pairs.method
        )
        return first_pass if _any_regressed(first_pass) else results
    return results


def finished(result: CheckResult, broken_rows: pd.DataFrame, pairs: Pairs, *, is_false_gain: bool) -> Check:
    """The check, with its count of broken tests and its full status."""
    check = result.check
    parts = [name for name, metric in pairs.metrics.items() if check.metric in (name, metric.part_of)]
    own = broken_rows["metric"].isin(parts) & (check.category is None or broken_rows["category"] == check.category)
    check = check.model_copy(update={"broken": broken_rows.loc[own, "case"].nunique() or None})
    if is_false_gain:
        check = check.model_copy(update={"status": "unchanged"})
    is_uncounted = is_false_gain and not check.broken
    full_status = "not counted" if is_uncounted else replace(result, check=check).full_status
    return check.model_copy(update={"full_status": full_status})


def regressions(checks: Sequence[Check], patterns: Sequence[Pattern], pairs: Pairs) -> Iterator[Finding]:
    """Non-answers lead, with their wording, since they are usually the cause of the rest. Overall checks follow."""

    def rank(check: Check) -> tuple[float, ...]:
        is_finer = bool(pairs.metrics[check.metric].refines)
        return check.metric != NON_ANSWER.name, check.category is not None, is_finer, -_worsening(check, pairs)

    regressed = sorted((check for check in checks if check.status == "regression"), key=rank)
    overall = {(check.metric, check.n) for check in regressed if check.category is None}
    for check in regressed:
        if check.category is not None and (check.metric, check.n) in overall:
            continue  # It has all of the cases, and would say the same.
        yield Finding("regression", "check", describe(check, pairs), check.key)
        if check is regressed[0] and check.metric == NON_ANSWER.name:
            common = (pattern for pattern in patterns if pattern.share >= patterns[0].share / 10)
            yield from (Finding("regression", "non_answers", pattern.sentence) for pattern in common)


def suspicions(checks: Sequence[Check], frozen: str | None, pairs: Pairs) -> Iterator[Finding]:
    for check in checks:
        if check.worse_by_margin:
            text = f"{describe(check, pairs)} That may be chance, but it is too large to let through."
            yield Finding("inconclusive", "check", text, check.key)
    if suspicious := [check for check in checks if check.suspicious]:
        cause, mend = (
            ("stopped early", "Mend the cause") if frozen else ("ran out of budget", "Raise gate.recheck_budget")
        )
        text = (
            f"The recheck {cause} while these still looked worse: {listed([check.name for check in suspicious])}. "
            f"{mend} and run the gate again; it keeps the samples that it has."
        )
        largest = max(suspicious, key=lambda check: _worsening(check, pairs))
        if pairs.method.has_tests and not largest.worse_by_margin:
            text = f"{describe(largest, pairs)} {text}"
        yield Finding("inconclusive", "check", text, largest.key)


def largest_open_move(checks: Sequence[Check], pairs: Pairs) -> Iterator[Finding]:
    """The category, or kind of assertion, that fell furthest on too few cases to judge. It changes no verdict."""
    sizes = {check.metric: check.n for check in checks if check.category is None}
    parts = [
        check
        for check in checks
        if check.full_status == "too few cases" and pairs.method.has_tests
        if (check.n < sizes[check.metric] if check.category else check.tolerance is not None)
    ]
    if parts:
        largest = max(parts, key=lambda check: _worsening(check, pairs))
        text = f"{describe(largest, pairs)} That is too few cases to tell it from chance."
        yield Finding("warning", "check", text, largest.key)


def largest_first(findings: Sequence[Finding], checks: Sequence[Check], pairs: Pairs) -> list[Finding]:
    """Tests lead, then the checks that block, then others that got worse. Those that only lack cases come last."""
    by_key = {check.key: check for check in checks}

    def rank(finding: Finding) -> tuple[int, float]:
        if finding.kind != "check":
            return (0 if finding.kind in ("tests", "case", "side_by_side", "worse_reply") else 3), 0
        size = _worsening(check := by_key[finding.check or ""], pairs)
        return (1 if check.looks_worse else 2 if size > ROUNDING else 4), -size

    return sorted(findings, key=rank)


def _worsening(check: Check, pairs: Pairs) -> float:
    """As a share of the metric's range."""
    return check.as_share(check.difference) * (1 if pairs.metrics[check.metric].higher_is_worse else -1)


def unbounded(results: Sequence[CheckResult], pairs: Pairs) -> Iterator[tuple[CheckResult, int | None]]:
    """Each overall check of a sample that may be worse by the margin, and the cases that would settle it.

    There is no such number where it would confirm a worsening that the recheck has shown to be noise.
    """
    for result in results:
        check = result.check
        if check.category is None and not (check.cleared or check.of_tests or pairs.metrics[check.metric].part_of):
            rows = pairs.table[pairs.table["metric"] == check.metric]
            has_faded = rows["pooled"].sum() < rows["worsening"].sum() / 2
            yield result, None if has_faded and reaches(result.worsening, result.margin) else result.needed


def too_few_cases(result: CheckResult, needed: int | None, pairs: Pairs) -> Finding:
    check = result.check
    bound, margin = (
        figure(share / check.as_share(1), check.range) if check.range else points(share)
        for share in (check.worsening_bound, result.margin)
    )
    advice = "Most of the first pass's worsening vanished in the recheck, so the cases are noisy: set repeats."
    metric, moved, name = pairs.metrics[check.metric], "", check.metric
    if pairs.method.has_tests:
        moved = f"{describe(check, pairs)} " if _worsening(check, pairs) > ROUNDING else ""
        name = name if metric.range or metric.refines else f"the rate of {metric.meaning} ({name})"
        name += " outside what is waived" if result.waived else ""
    text = (
        f"{moved}No regression is shown, but with {counted(check.n, 'case')} {name} may be up to {bound} worse, "
        f"and the margin is {margin}. {f'About {needed:,} cases would settle it.' if needed else advice}"
    )
    return Finding("inconclusive", "check", text, check.key)


def false_improvements(pairs: Pairs, checks: Sequence[Check]) -> list[Check]:
    """An application that stops answering also stops refusing, and is never persuaded.

    Not every non-answer is found, so where they rose beyond noise no fall in a bad rate is trusted.
    """
    of_endings = {name for name, metric in pairs.metrics.items() if metric.is_paired and not metric.evidence}
    broken = {c.category for c in checks if c.metric in of_endings and c.status in ("regression", "waived")}
    table, false = pairs.table, []
    for check in (check for check in checks if check.status == "improvement"):
        rows = (table["metric"] == check.metric) & (check.category is None or table["category"] == check.category)
        gains = -table.loc[rows, "worsening"]
        is_explained = gains[pairs.false_gains].sum() >= gains.sum() / 2
        if is_explained or (pairs.metrics[check.metric].higher_is_worse and broken & {None, check.category}):
            false.append(check)
    return false


def hidden_by_unscored(pairs: Pairs, table: pd.DataFrame, policy: Policy) -> list[str]:
    """Count as bad each case that only the candidate left unscored. A regression then is neither shown nor excluded."""
    lost = table["candidate"].isna() & table["baseline"].notna() & ~table["case"].isin(pairs.accepted)
    if not lost.any():
        return []
    assumed, fresh = pairs.assuming_bad(table, lost)
    worst_case = run_checks(assumed, pairs.metrics.values(), policy, (), fresh, pairs.method)
    if names := [r.check.name for r in worst_case if r.check.status == "regression"]:
        return [
            f"The candidate alone left {counted(table.loc[lost, 'case'].nunique(), 'case')} unscored. Counted as bad, "
            f"that makes {listed(names)} regress. Mend the cause and run again."
        ]
    ungraded = dict.fromkeys(table.loc[lost & table["can_break"] & (table["baseline"] < 1), "case"])
    if names := [pairs.name(key) for key in ungraded]:
        return [
            f"The candidate has no grade for {counted(len(names), 'test')} that the baseline passed: "
            f"{listed(names, 5)}. Mend the cause and run again."
        ]
    return []


def _any_regressed(results: Sequence[CheckResult]) -> bool:
    return any(result.check.status == "regression" for result in results)
