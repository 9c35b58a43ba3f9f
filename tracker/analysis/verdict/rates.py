"""What the checks of a comparison come to."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from tracker.analysis.checks.results import CheckResult
from tracker.analysis.checks.testing import run_checks
from tracker.analysis.pairs import Pairs
from tracker.analysis.recheck.interim import Fresh
from tracker.analysis.stats.intervals import reaches
from tracker.analysis.verdict.rules import Finding
from tracker.metrics import NON_ANSWER
from tracker.records import Check, Policy
from tracker.records.comparisons import Pattern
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


def finished(result: CheckResult, broken_rows: pd.DataFrame, *, is_false_gain: bool) -> Check:
    """The check, with its count of broken tests and its full status."""
    check = result.check
    own = (broken_rows["metric"] == check.metric) & (
        check.category is None or broken_rows["category"] == check.category
    )
    status = "unchanged" if is_false_gain else check.status
    check = check.model_copy(update={"status": status, "broken": int(own.sum()) or None})
    return check.model_copy(update={"full_status": replace(result, check=check).full_status})


def regressions(checks: Sequence[Check], patterns: Sequence[Pattern]) -> Iterator[Finding]:
    """Non-answers lead, with their wording, since they are usually the cause of the rest. Overall checks follow."""
    regressed = [check for check in checks if check.status == "regression"]
    regressed.sort(key=lambda check: (check.metric != NON_ANSWER.name, check.category is not None))
    overall = {(check.metric, check.n) for check in regressed if check.category is None}
    for check in regressed:
        if check.category is not None and (check.metric, check.n) in overall:
            continue  # It has all of the cases, and would say the same.
        yield Finding("regression", "check", check.sentence, check.key)
        if check is regressed[0] and check.metric == NON_ANSWER.name:
            common = (pattern for pattern in patterns if pattern.share >= patterns[0].share / 10)
            yield from (Finding("regression", "non_answers", pattern.sentence) for pattern in common)


def suspicions(checks: Sequence[Check], frozen: str | None) -> Iterator[Finding]:
    for check in checks:
        if check.worse_by_margin:
            text = f"{check.sentence} That may be chance, but it is too large to let through."
            yield Finding("inconclusive", "check", text, check.key)
    if names := [check.name for check in checks if check.suspicious]:
        cause, mend = (
            ("stopped early", "Mend the cause") if frozen else ("ran out of budget", "Raise gate.recheck_budget")
        )
        text = (
            f"The recheck {cause} while these still looked worse: {listed(names)}. "
            f"{mend} and run the gate again; it keeps the samples that it has."
        )
        yield Finding("inconclusive", "check", text)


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


def too_few_cases(result: CheckResult, needed: int | None) -> Finding:
    check = result.check
    bound, margin = (
        figure(share / check.as_share(1), check.range) if check.range else points(share)
        for share in (check.worsening_bound, result.margin)
    )
    advice = "Most of the first pass's worsening vanished in the recheck, so the cases are noisy: set repeats."
    text = (
        f"No regression is shown, but with {counted(check.n, 'case')} {check.metric} may be up to {bound} worse, "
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
