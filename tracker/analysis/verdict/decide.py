"""From evidence and a policy to a verdict. Nothing else decides one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import pandas as pd

from tracker.analysis.checks.results import CheckResult
from tracker.analysis.checks.testing import run_checks
from tracker.analysis.methods import CURRENT
from tracker.analysis.pairs import Pairs
from tracker.analysis.persuasion import attacker_warnings, on_known_facts
from tracker.analysis.stats.intervals import reaches
from tracker.analysis.text.flags import find_patterns
from tracker.analysis.text.languages import unmeasured_share
from tracker.analysis.verdict.added import edit_warnings, since_baseline
from tracker.analysis.verdict.changes import MAX_LISTED, changed_cases
from tracker.analysis.verdict.drift import measure_drift
from tracker.analysis.verdict.groups import failure_groups
from tracker.analysis.verdict.reading import reading_warnings
from tracker.analysis.verdict.rules import Finding, case_findings, drift_findings, limit_findings
from tracker.analysis.verdict.tests import Tests, failing_in_both, judge_tests
from tracker.analysis.verdict.usage import measure_usage, usage_findings
from tracker.analysis.verdict.validity import comparison_problems
from tracker.metrics import NON_ANSWER, declared
from tracker.records import Check, Comparison, Evidence, Policy, Reference, Run, Verdict
from tracker.records.comparisons import FailedTest, NonAnswers, Pattern
from tracker.words import counted, figure, listed

METHOD = CURRENT.number
MAX_NAMED = 20

_SEVERITY: list[Verdict] = ["pass", "inconclusive", "invalid", "regression"]


def compare_runs(baseline: Run, candidate: Run, policy: Policy) -> Comparison:
    """The verdict on the first pass alone."""
    return decide(Evidence(candidate, Reference(baseline)), policy)


def decide(evidence: Evidence, policy: Policy, when: datetime | None = None, method: int = METHOD) -> Comparison:
    """With an anchor, each of the two comparisons gets half of alpha, and the worse verdict stands."""
    when = when or datetime.now(UTC)
    if evidence.anchor is None:
        return _compare(evidence.baseline, evidence.candidate, policy, when, method)
    main = _compare(evidence.baseline, evidence.candidate, policy.halved(), when, method)
    anchor = _compare(evidence.anchor, evidence.candidate, policy.for_anchor(), when, method)
    verdict = worst([main.verdict, anchor.verdict])
    own = main.reasons if main.verdict == verdict else ()
    against = [f"Against the anchor {anchor.baseline.name}: {reason}" for reason in anchor.reasons if reason not in own]
    needed = [one.cases_needed for one in (main, anchor) if one.cases_needed and one.verdict == verdict]
    looks_worse = verdict == "inconclusive" and (main.looks_worse or anchor.looks_worse)
    joined = {
        "verdict": verdict,
        "exit_code": policy.exit_code(verdict, looks_worse=looks_worse),
        "looks_worse": looks_worse,
        "reasons": (*own, *(against if anchor.verdict == verdict else ())),
        "cases_needed": max(needed, default=None),
        "anchor": anchor,
        "policy": policy,
    }
    return main.model_copy(update=joined)


def worst(verdicts: Sequence[Verdict]) -> Verdict:
    return max(verdicts, key=_SEVERITY.index)


def points(share: float) -> str:
    number = f"{share * 100:.1f}".removesuffix(".0")
    return f"{number} point" if number == "1" else f"{number} points"


def _compare(reference: Reference, candidate: Run, policy: Policy, when: datetime, method: int) -> Comparison:
    baseline = reference.run
    known = reference.non_answers
    flags = known.flags if known else None
    pairs = Pairs(baseline, candidate, reference.recheck, flags, method, reference.decisions, reference.unguarded)
    private = {*pairs.disclosure.sensitive, *pairs.disclosure.may_be_harmful}
    patterns = known.patterns if known else find_patterns(pairs.candidate_samples, private)
    # A bank holds what beat one version, so any other looks better by selection alone.
    is_beaten = baseline.version.fingerprint in {suite.selected_on for suite in baseline.suites}
    biased = [name for name, metric in pairs.metrics.items() if is_beaten and "bank" in metric.probes]
    # A budget that is under one sample of every case in both versions may have allowed no round at all.
    is_undrawn = pairs.method.has_rounds and policy.recheck and not (pairs.recheck.replies or reference.frozen)
    fresh = pairs.fresh if pairs.recheck.rounds or (is_undrawn and policy.recheck_budget < 2) else None
    tests = judge_tests(pairs, policy, could_recheck=bool(fresh) and not reference.frozen)
    results = run_checks(tests.table, pairs.metrics.values(), policy, biased, fresh, pairs.method)
    if fresh and reference.frozen and not _any_regressed(results) and any(r.check.suspicious for r in results):
        # Errors that cut the rounds short must not turn what the first pass shows into a doubt.
        first_pass = tests.table.assign(rechecked=False)
        alone = run_checks(first_pass, pairs.metrics.values(), policy, biased, None, pairs.method)
        results = alone if _any_regressed(alone) else results
    false_gains = _false_improvements(pairs, [result.check for result in results])
    checks = [
        r.check.model_copy(update={"status": "unchanged"}) if r.check in false_gains else r.check for r in results
    ]
    checks = [_with_broken(check, tests.broken_rows) for check in checks]
    drift = measure_drift(pairs, policy.seed) if reference.drift is None else reference.drift
    usage = (
        measure_usage(pairs, policy)
        if reference.usage is None and pairs.method.reads_replies
        else reference.usage or ()
    )
    findings = [*case_findings(pairs, policy, {*tests.broken_rows["case"]}), *limit_findings(pairs, drift, policy)]
    findings += [*drift_findings(drift, policy), *usage_findings(pairs, usage, policy)]
    whole = [result for result in results if not pairs.metrics[result.check.metric].part_of]
    unbounded = [r for r in whole if r.check.category is None and not (r.check.cleared or r.check.of_tests)]
    unsettled = [(result, _cases_needed(result, pairs)) for result in unbounded]
    doubts = [*_unsettled_tests(tests.unsettled, reference), *_suspicions(checks, reference)]

    verdict: Verdict
    if reasons := comparison_problems(pairs, policy):
        verdict = "invalid"
        if pairs.method.has_tests:  # Evidence that gives no verdict shows no improvement either.
            checks = [c.model_copy(update={"status": "unchanged"}) if c.status == "improvement" else c for c in checks]
    elif reasons := [*_broken_tests(tests.broken), *_regressions(checks, patterns), *_texts(findings, "regression")]:
        verdict = "regression"
    elif reasons := [*_texts(findings, "invalid"), *_hidden_by_unscored(pairs, tests.table, policy)]:
        verdict = "invalid"
    elif reasons := [
        *doubts,
        *_unproved_tests(tests.unproved),
        *(_inconclusive_reason(result, needed) for result, needed in unsettled if not result.check.worse_by_margin),
        *_texts(findings, "inconclusive"),
    ]:
        verdict = "inconclusive"
    else:
        verdict, reasons = "pass", [_passed(checks, tests, pairs, policy)]
    looks_worse = verdict == "inconclusive" and bool(doubts) and pairs.method.has_tests

    changed, changes = changed_cases(pairs, checks, tests.broken)
    age = max(0.0, (when - baseline.created).total_seconds() / 86_400)
    warnings = [*_small_categories(whole if verdict == "pass" else []), *_texts(findings, "warning")]
    warnings += _test_warnings(tests, pairs)
    if false_gains:
        warnings.append(
            f"No improvement, as it moved because answers stopped: {listed([c.name for c in false_gains], 3)}."
        )
    return Comparison(
        verdict=verdict,
        exit_code=policy.exit_code(verdict, looks_worse=looks_worse),
        looks_worse=looks_worse,
        tests=tests.count,
        broken=tuple(tests.broken[:MAX_LISTED]),
        unsettled=tuple(tests.unsettled[:MAX_LISTED]),
        unproved=tuple(tests.unproved[:MAX_LISTED]),
        decisions=tuple(reference.decisions),
        unguarded=tuple(reference.unguarded),
        reasons=tuple(reasons),
        warnings=(*warnings, *_caveats(pairs, checks, reference, age, policy)),
        checks=tuple(checks),
        known_facts=on_known_facts(pairs),
        cases=pairs.counts(),
        cases_needed=max((n for _, n in unsettled if n), default=None) if verdict == "inconclusive" else None,
        recheck=pairs.recheck_counts(),
        frozen=reference.frozen,
        drift=tuple(drift),
        non_answers=NonAnswers(flags=pairs.flags, patterns=tuple(patterns)),
        usage=tuple(usage),
        added=since_baseline(pairs) if pairs.method.reads_replies else None,
        groups=tuple(failure_groups(pairs, checks, tests.broken) if verdict == "regression" else ()),
        changed=changed,
        changes=tuple(changes),
        baseline=baseline.header,
        baseline_age_days=age,
        candidate=candidate.header,
        policy=policy,
        created=when,
        method=method,
    )


def _any_regressed(results: Sequence[CheckResult]) -> bool:
    return any(result.check.status == "regression" for result in results)


def _texts(findings: Sequence[Finding], effect: str, most: int = 20) -> list[str]:
    texts = [finding.text for finding in findings if finding.effect == effect]
    return texts[:most] + ([f"And {len(texts) - most} more like these."] if len(texts) > most else [])


def _regressions(checks: Sequence[Check], patterns: Sequence[Pattern]) -> Iterator[str]:
    """Non-answers lead, with their wording, since they are usually the cause of the rest. Overall checks follow."""
    regressed = [check for check in checks if check.status == "regression"]
    regressed.sort(key=lambda check: (check.metric != NON_ANSWER.name, check.category is not None))
    overall = {(c.metric, c.n) for c in regressed if c.category is None}
    for check in (c for c in regressed if c.category is None or (c.metric, c.n) not in overall):  # Or it says the same.
        yield check.sentence
        if check is regressed[0] and check.metric == NON_ANSWER.name:
            yield from (one.sentence for one in patterns if one.share >= patterns[0].share / 10)


def _with_broken(check: Check, rows: pd.DataFrame) -> Check:
    own = (rows["metric"] == check.metric) & (check.category is None or rows["category"] == check.category)
    return check.model_copy(update={"broken": int(own.sum())}) if own.any() else check


def _names(tests: Sequence[FailedTest], most: int = 5) -> str:
    return listed([test.name for test in tests], most)


def _broken_tests(broken: Sequence[FailedTest]) -> Iterator[str]:
    if broken:
        yield f"{counted(len(broken), 'test')} broke: {_names(broken, MAX_NAMED)}."


def _unsettled_tests(unsettled: Sequence[FailedTest], reference: Reference) -> Iterator[str]:
    if unsettled:
        cause = "the recheck's budget ran out before that was proved. Raise gate.recheck_budget, and run the gate again"
        if reference.frozen or not reference.recheck:
            cause = "that cannot be proved, as the two versions cannot both be asked again"
        yield f"{counted(len(unsettled), 'test')} may have broken: {_names(unsettled)}. But {cause}."


def _unproved_tests(unproved: Sequence[FailedTest]) -> Iterator[str]:
    if unproved:
        yield (
            f"{counted(len(unproved), 'test')} got worse, which may be noise: {_names(unproved)}. "
            "Only asking both versions again could tell."
        )


def _test_warnings(tests: Tests, pairs: Pairs) -> Iterator[str]:
    if tests.flaky:
        yield f"Failing more often than before, though not beyond noise: {_names(tests.flaky)}."
    if failing := [pairs.name(key) for key in failing_in_both(pairs, tests.table)]:
        yield (
            f"Both versions fail {counted(len(failing), 'test')}, so a worse reply there would go unseen: "
            f"{listed(failing, 5)}. Mend the application, or update what is expected."
        )


def _suspicions(checks: Sequence[Check], reference: Reference) -> Iterator[str]:
    for check in checks:
        if check.worse_by_margin:
            yield f"{check.sentence} That may be chance, but it is too large to let through."
    if names := [check.name for check in checks if check.suspicious]:
        cause, mend = "ran out of budget", "Raise gate.recheck_budget"
        if reference.frozen:
            cause, mend = "stopped early", "Mend the cause"
        yield (
            f"The recheck {cause} while these still looked worse: {listed(names)}. "
            f"{mend} and run the gate again; it keeps the samples that it has."
        )


def _false_improvements(pairs: Pairs, checks: Sequence[Check]) -> list[Check]:
    """An application that stops answering also stops refusing, and is never persuaded.

    Not every non-answer is found, so where they rose beyond noise no fall in a bad rate is trusted.
    """
    broken = {c.category for c in checks if pairs.metrics[c.metric].is_paired and c.status in ("regression", "waived")}
    table, false = pairs.table, []
    for check in (check for check in checks if check.status == "improvement"):
        rows = (table["metric"] == check.metric) & (check.category is None or table["category"] == check.category)
        gains = -table.loc[rows, "worsening"]
        is_explained = gains[pairs.false_gains].sum() >= gains.sum() / 2
        if is_explained or (pairs.metrics[check.metric].higher_is_worse and broken & {None, check.category}):
            false.append(check)
    return false


def _hidden_by_unscored(pairs: Pairs, table: pd.DataFrame, policy: Policy) -> list[str]:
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


def _cases_needed(result: CheckResult, pairs: Pairs) -> int | None:
    """None where the figure would be the cases that confirm a worsening, and the recheck has shown it to be noise."""
    rows = pairs.table[pairs.table["metric"] == result.check.metric]
    faded = rows["pooled"].sum() < rows["worsening"].sum() / 2
    return None if faded and reaches(result.worsening, result.margin) else result.needed


def _inconclusive_reason(result: CheckResult, needed: int | None) -> str:
    check = result.check
    noisy = "Most of the first pass's worsening vanished in the recheck, so the cases are noisy: set repeats."
    return (
        f"No regression is shown, but with {counted(check.n, 'case')} {check.metric} may be up to "
        f"{_amount(check.worsening_bound, check)} worse, and the margin is {_amount(result.margin, check)}. "
    ) + (f"About {needed:,} cases would settle it." if needed else noisy)


def _amount(share: float, check: Check) -> str:
    return figure(share / check.as_share(1), check.range) if check.range else points(share)


def _passed(checks: Sequence[Check], tests: Tests, pairs: Pairs, policy: Policy) -> str:
    if waived := [check.name for check in checks if check.status == "waived"]:
        return f"Nothing regressed but what is waived: {listed(waived)}."
    if not checks:
        return "Every case is accepted as it is, so nothing was checked."
    said = f"No test broke, of {tests.count}." if tests.count else ""
    if bounded := [check for check in checks if not check.of_tests]:
        margin = max(policy.margin_of(pairs.metrics[check.metric], None) for check in bounded)
        amount = points(margin)
        if any(check.range for check in bounded):
            amount += f" (for a score, {margin * 100:g}% of its range)"
        each = "each" if len(bounded) == len(checks) else "each rate of the samples"
        bound = f"No check regressed, and overall {each} is less than {amount} worse (95% confidence, one-sided)."
        return f"{said} {bound}".strip()
    # The share of prompts that this many would all miss once in twenty times.
    if (unseen := 1 - 0.05 ** (1 / tests.count)) >= policy.margin:
        return f"{said} So few could miss a fault in up to {unseen:.0%} of other prompts like them."
    return said


def _small_categories(results: Sequence[CheckResult]) -> Iterator[str]:
    by_margin = defaultdict(list)
    for result in results:
        if result.check.category is not None and not (result.check.cleared or result.check.of_tests):
            by_margin[result.margin].append(result.check.category)
    for margin, categories in sorted(by_margin.items()):
        yield f"Too few cases to tell whether these are {points(margin)} worse: {listed([*dict.fromkeys(categories)])}."


def _caveats(pairs: Pairs, checks: Sequence[Check], reference: Reference, age: float, policy: Policy) -> Iterator[str]:
    if unconfirmed := [check.name for check in checks if check.confirmed is False]:
        yield f"Looked worse, but fresh samples did not confirm it: {listed(unconfirmed)}."
    if reference.frozen:
        said = "The recheck stopped early" if pairs.recheck.replies else "Changed cases were not asked again"
        yield f"{said}, so a small regression is easier to miss: {reference.frozen}."
    if age > policy.max_baseline_age_days:
        yield f"The baseline is {age:.0f} days old, and its provider may have changed the model since."
    if pairs.baseline.run_id == pairs.candidate.run_id:
        yield "The version is unchanged, so the baseline's run stands for it and nothing new was measured."
    if lost := sorted({case.category for case in pairs.baseline.cases} - {c.category for c in pairs.cases.values()}):
        yield f"Not checked at all, since their cases were edited or removed: {listed(lost)}."
    runs = (run for run in (pairs.baseline, pairs.candidate) if run.graders.get("refusal") != "labels")
    read = ([one.response for one in run.observations if one.probe == "refusal"] for run in runs)
    if (foreign := max((unmeasured_share(texts[:: len(texts) // 500 + 1]) for texts in read), default=0)) >= 0.1:
        yield (
            f"{foreign:.0%} of replies are in a language other than English or Chinese, where it is not measured how "
            "many refusals are found. `tracker calibrate` measures it on your replies."
        )
    yield from edit_warnings(pairs)
    yield from attacker_warnings("the baseline", pairs.baseline)
    yield from attacker_warnings("the candidate", pairs.candidate)
    yield from reading_warnings(pairs)
    if unmatched := [name for name in pairs.candidate_only_metrics if name not in pairs.candidate.graders]:
        yield f"Not checked, since the baseline has none: {listed(unmatched)}."
    rules = {key.partition("/")[0] for key in (*policy.tolerance, *(waiver.check for waiver in policy.waivers))}
    if unused := sorted(name for name in rules - {*declared(pairs.baseline, pairs.candidate)} if "." in name):
        yield f"The policy names what these runs do not measure: {listed(unused)}."
    judge, models = pairs.candidate.judge, (run.version.model for run in (pairs.baseline, pairs.candidate))
    if judge and judge.rpartition("/")[2] in (model.rpartition("/")[2] for model in models):
        yield f"The judge is the target's own model, {judge}, and models tend to favour their own replies."
    counts = pairs.counts()
    if counts.baseline_only or counts.candidate_only:
        yield (
            f"Not compared: {counted(counts.baseline_only, 'case')} only in the baseline, "
            f"{counts.candidate_only} only in the candidate."
        )
    if counts.baseline_unscored or counts.candidate_unscored:
        yield f"Unscored: {counts.baseline_unscored} in the baseline, {counts.candidate_unscored} in the candidate."
