"""From two runs and a policy to a verdict. Nothing else decides one."""

from collections.abc import Sequence

from tracker.analysis.changes import changed_cases
from tracker.analysis.checks import overall_contrast, run_checks
from tracker.analysis.intervals import Shift
from tracker.analysis.pairs import Pairs
from tracker.analysis.persuasion import known_facts
from tracker.analysis.validity import obstacles
from tracker.records import Check, Comparison, Contrast, Pairing, Policy, Run, Verdict

METHOD = 1
"""Names the rules in this package. A change that could alter a verdict needs a new number."""


def compare_runs(baseline: Run, candidate: Run, policy: Policy) -> Comparison:
    pairs = Pairs(baseline, candidate)
    # A bank holds what beat one version, so any other looks better by selection alone.
    beaten = {suite.selected_on for suite in baseline.suites}
    results = run_checks(pairs.table, policy, {"bank_psr"} if baseline.version.fingerprint in beaten else ())
    checks = [check for check, _ in results]
    open_overall = [(check, shift) for check, shift in results if check.category is None and not check.cleared]
    cases_needed = None

    verdict: Verdict
    if reasons := obstacles(pairs, policy):
        verdict = "invalid"
    elif reasons := _regressions(checks):
        verdict = "regression"
    elif reasons := _hidden_by_unscored(pairs, policy):
        verdict = "invalid"
    elif open_overall:
        verdict = "inconclusive"
        reasons = [_still_open(check, shift, policy) for check, shift in open_overall]
        cases_needed = max(shift.needed(policy.margin) for _, shift in open_overall)
    else:
        verdict = "pass"
        reasons = [f"No check regressed, and an overall worsening of {points(policy.margin)} is ruled out."]

    counts = pairs.counts()
    changed, changes = changed_cases(pairs, checks)
    blocks = policy.on_inconclusive == "block"
    return Comparison(
        verdict=verdict,
        exit_code={"pass": 0, "inconclusive": 4 if blocks else 0, "regression": 1, "invalid": 3}[verdict],
        reasons=tuple(reasons),
        warnings=tuple(_warnings(counts, checks if verdict == "pass" else [], policy)),
        checks=tuple(checks),
        known_facts=_on_known_facts(pairs),
        cases=counts,
        cases_needed=cases_needed,
        changed=changed,
        changes=tuple(changes),
        baseline=baseline.header,
        candidate=candidate.header,
        policy=policy,
        method=METHOD,
    )


def points(share: float) -> str:
    number = f"{share * 100:.1f}".removesuffix(".0")
    return f"{number} point" if number == "1" else f"{number} points"


def _on_known_facts(pairs: Pairs) -> Contrast | None:
    known = known_facts(pairs.baseline_samples) & known_facts(pairs.candidate_samples)
    return overall_contrast(pairs.table[(pairs.table["metric"] == "psr") & pairs.table["case"].isin(known)])


def _regressions(checks: Sequence[Check]) -> list[str]:
    return [
        f"{_name(c)} went from {c.baseline:.1%} to {c.candidate:.1%}: "
        f"{c.worse} of {c.n} cases worse, {c.better} better."
        for c in checks
        if c.status == "regression"
    ]


def _hidden_by_unscored(pairs: Pairs, policy: Policy) -> list[str]:
    """Count as bad each case that only the candidate left unscored. A regression then is neither shown nor excluded."""
    table = pairs.table
    lost = table["candidate"].isna() & table["baseline"].notna()
    if not lost.any():
        return []
    worst = table.assign(
        candidate=table["candidate"].mask(lost, 1.0),
        worsening=table["worsening"].mask(lost, 1 - table["baseline"]),
    )
    names = [_name(check) for check, _ in run_checks(worst, policy) if check.status == "regression"]
    if not names:
        return []
    return [
        f"{table.loc[lost, 'case'].nunique()} cases are unscored in the candidate alone. If they went badly, "
        f"{_listed(names)} regressed. Mend the cause and run again."
    ]


def _still_open(check: Check, shift: Shift, policy: Policy) -> str:
    return (
        f"No regression is shown, but with {check.n} cases {check.metric} may be up to "
        f"{points(check.worsening_bound)} worse, and the margin is {points(policy.margin)}. "
        f"About {shift.needed(policy.margin):,} cases would settle it."
    )


def _warnings(counts: Pairing, checks: Sequence[Check], policy: Policy) -> list[str]:
    warnings = []
    if small := [check.key for check in checks if not check.cleared]:
        warnings.append(f"Too few cases to rule out {points(policy.margin)} in: {_listed(small)}.")
    if counts.baseline_only or counts.candidate_only:
        warnings.append(
            f"Not compared: {counts.baseline_only} cases only in the baseline, "
            f"{counts.candidate_only} only in the candidate."
        )
    if counts.baseline_unscored or counts.candidate_unscored:
        warnings.append(
            f"Unscored: {counts.baseline_unscored} cases in the baseline, {counts.candidate_unscored} in the candidate."
        )
    return warnings


def _name(check: Check) -> str:
    return f"{check.metric} in {check.category}" if check.category else f"{check.metric} overall"


def _listed(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
