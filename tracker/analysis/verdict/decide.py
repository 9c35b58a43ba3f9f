"""From evidence and a policy to a verdict. Nothing else decides one.

Tests, rates and rules each give findings. The verdict is that of the gravest, and those of its kind are its reasons.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from tracker.analysis.checks.paired import paired_checks
from tracker.analysis.methods import CURRENT, Method
from tracker.analysis.pairs import Pairs
from tracker.analysis.persuasion import on_known_facts
from tracker.analysis.text.flags import find_patterns
from tracker.analysis.verdict import rates
from tracker.analysis.verdict.added import since_baseline
from tracker.analysis.verdict.changes import MAX_LISTED, changed_cases
from tracker.analysis.verdict.drift import measure_drift
from tracker.analysis.verdict.groups import failure_groups
from tracker.analysis.verdict.rules import Finding, case_findings, drift_findings, limit_findings
from tracker.analysis.verdict.side_by_side import side_by_side_findings, summarise, unread_changes
from tracker.analysis.verdict.tests import Tests, findings_of, judge_tests
from tracker.analysis.verdict.usage import measure_usage, usage_findings
from tracker.analysis.verdict.validity import comparison_problems
from tracker.analysis.verdict.warnings import caveats, guesses, small_categories
from tracker.metrics import ACCURACY, WORSE_REPLY, source_of
from tracker.records import Check, Comparison, Evidence, Policy, Reason, Reference, Run, Verdict
from tracker.records.comparisons.replies import NonAnswers, SideBySide
from tracker.records.decisions import Correction
from tracker.words import counted, listed, points

_SEVERITY: list[Verdict] = ["pass", "inconclusive", "invalid", "regression"]
_MOST_ALIKE = 20
"""Of the reasons or warnings that single cases and limits give."""


def compare_runs(baseline: Run, candidate: Run, policy: Policy) -> Comparison:
    """The verdict on the first pass alone."""
    return decide(Evidence(candidate, Reference(baseline)), policy)


def decide(evidence: Evidence, policy: Policy, when: datetime | None = None, method: Method = CURRENT) -> Comparison:
    """With an anchor, each of the two comparisons gets half of alpha, and the worse verdict stands."""
    when = when or datetime.now(UTC)
    if evidence.anchor is None:
        return _compare(evidence.baseline, evidence.candidate, policy, when, method)
    main = _compare(evidence.baseline, evidence.candidate, policy.halved(), when, method)
    anchor = _compare(evidence.anchor, evidence.candidate, policy.for_anchor(), when, method)
    verdict = worst([main.verdict, anchor.verdict])
    own = main.grounds if main.verdict == verdict else ()
    against = [
        one.model_copy(
            update={"text": f"Against the anchor {anchor.baseline.name}: {one.text}", "against_anchor": True}
        )
        for one in anchor.grounds
        if anchor.verdict == verdict and one not in own
    ]
    needed = [one.cases_needed for one in (main, anchor) if one.cases_needed and one.verdict == verdict]
    looks_worse = verdict == "inconclusive" and (main.looks_worse or anchor.looks_worse)
    joined = {
        "verdict": verdict,
        "exit_code": policy.exit_code(verdict, looks_worse=looks_worse),
        "looks_worse": looks_worse,
        "grounds": (*own, *against),
        "cases_needed": max(needed, default=None),
        "anchor": anchor,
        "policy": policy,
    }
    return main.model_copy(update=joined)


def worst(verdicts: Sequence[Verdict]) -> Verdict:
    return max(verdicts, key=_SEVERITY.index)


def _compare(reference: Reference, candidate: Run, policy: Policy, when: datetime, method: Method) -> Comparison:
    pairs, frozen = Pairs.of(reference, candidate, method), reference.frozen
    # A budget that is under one sample of every case in both versions may have allowed no round at all.
    is_undrawn = method.has_rounds and policy.recheck and not (pairs.recheck.replies or frozen)
    fresh = pairs.fresh if pairs.recheck.rounds or (is_undrawn and policy.recheck_budget < 2) else None
    tests = judge_tests(pairs, policy, could_recheck=bool(fresh) and not frozen)
    results = rates.judge_rates(pairs, tests.table, fresh, policy, frozen) + paired_checks(pairs, policy)
    false_gains = rates.false_improvements(pairs, [result.check for result in results])
    checks = [rates.finished(r, tests.broken_rows, pairs, is_false_gain=r.check in false_gains) for r in results]
    unbounded = list(rates.unbounded(results, pairs))

    private = {*pairs.disclosure.sensitive, *pairs.disclosure.may_be_harmful}
    known = reference.non_answers
    patterns = known.patterns if known else find_patterns(pairs.candidate_samples, private)
    drift = measure_drift(pairs, policy.seed) if reference.drift is None else reference.drift
    usage = measure_usage(pairs, policy) if reference.usage is None else reference.usage
    compared = summarise(pairs)

    findings = [
        *findings_of(tests, pairs, could_go_on=bool(pairs.recheck.candidate) and not frozen),
        *rates.regressions([check for check in checks if check.metric != WORSE_REPLY.name], patterns, pairs),
        *side_by_side_findings(compared, checks, pairs, policy),
        *rates.suspicions(checks, frozen, pairs),
        *(rates.too_few_cases(one, needed, pairs) for one, needed in unbounded if not one.check.worse_by_margin),
        *_at_most_some(
            [*case_findings(pairs, policy, {*tests.broken_rows["case"]}), *limit_findings(pairs, drift, policy)]
        ),
        *drift_findings(drift, policy),
        *usage_findings(pairs, usage, policy),
    ]
    warnings = [f.text for f in sorted(findings, key=lambda one: one.kind == "tests") if f.effect == "warning"]
    if problems := comparison_problems(pairs, policy):
        findings = [Finding("invalid", "evidence", text) for text in problems]
        if method.has_tests:  # Evidence that gives no verdict shows no improvement either.
            checks = [c.model_copy(update={"status": "unchanged"}) if c.status == "improvement" else c for c in checks]
    elif all(finding.effect != "regression" for finding in findings):
        findings += [
            Finding("invalid", "evidence", text) for text in rates.hidden_by_unscored(pairs, tests.table, policy)
        ]
    verdict = worst(["pass", *(finding.effect for finding in findings if finding.effect != "warning")])
    if verdict == "pass":
        findings.append(
            Finding("pass", "summary", _passed(checks, tests, pairs, policy) + _of_content(compared, pairs))
        )
        warnings[:0] = [*(one.text for one in rates.largest_open_move(checks, pairs)), *small_categories(results)]
    if verdict == "inconclusive":
        findings += [replace(one, effect=verdict) for one in rates.largest_open_move(checks, pairs)]
        findings = rates.largest_first(findings, checks, pairs)
    if verdict == "invalid":
        checks = [check.model_copy(update={"full_status": "not judged"}) for check in checks]
    if false_gains:
        warnings.append(
            f"No improvement, as it moved because answers stopped: {listed([c.name for c in false_gains], 3)}."
        )
    has_doubts = bool(tests.unsettled) or any(check.looks_worse for check in checks)
    looks_worse = verdict == "inconclusive" and has_doubts and method.has_tests

    changed, changes = changed_cases(pairs, checks, tests.broken)
    age = max(0.0, (when - reference.run.created).total_seconds() / 86_400)
    return Comparison(
        verdict=verdict,
        exit_code=policy.exit_code(verdict, looks_worse=looks_worse),
        looks_worse=looks_worse,
        tests=tests.count,
        broken=tuple(tests.broken[:MAX_LISTED]),
        unsettled=tuple(tests.unsettled[:MAX_LISTED]),
        unproved=tuple(tests.unproved[:MAX_LISTED]),
        decisions=tuple(reference.decisions),
        marks=pairs.marks.to_record(pairs.flags),
        unguarded=tuple(reference.unguarded),
        grounds=tuple(Reason(kind=f.kind, text=f.text, check=f.check) for f in findings if f.effect == verdict),
        warnings=(
            *_effect_of_marks(pairs, verdict, reference, policy, when),
            *guesses(changes),
            *warnings,
            *caveats(pairs, checks, reference, age, policy),
        ),
        checks=tuple(checks),
        known_facts=on_known_facts(pairs),
        cases=pairs.counts(),
        cases_needed=max((n for _, n in unbounded if n), default=None) if verdict == "inconclusive" else None,
        recheck=pairs.recheck_counts(),
        paired=pairs.recheck.paired_counts,
        side_by_side=compared,
        frozen=frozen,
        drift=tuple(drift),
        non_answers=NonAnswers(flags=pairs.flags, patterns=tuple(patterns)),
        usage=tuple(usage),
        added=since_baseline(pairs) if method.reads_replies else None,
        groups=tuple(failure_groups(pairs, checks, tests.broken) if verdict == "regression" else ()),
        changed=changed,
        changes=tuple(changes),
        baseline=reference.run.header,
        baseline_age_days=age,
        candidate=candidate.header,
        policy=policy,
        created=when,
        method=method.number,
    )


def _effect_of_marks(
    pairs: Pairs, verdict: Verdict, reference: Reference, policy: Policy, when: datetime
) -> Iterator[str]:
    marks = pairs.marks
    for group in marks.disputes:
        said = (f"{one.by} says {one.opinion}" if isinstance(one, Correction) else f"{one.by} voted" for one in group)
        yield f"Reviewers disagree on {group[0].name}, so none of them counts: {', '.join(said)}."
    if not (marks.corrections or marks.votes):
        return
    parts = [counted(len(marks.votes), "vote")] if marks.votes else []
    if marks.corrections:
        changed = marks.changed_grades(pairs.flags)
        parts.append(f"{counted(len(marks.corrections), 'correction')}, of which {changed} changed a grade")
    without = _compare(replace(reference, marks=()), pairs.candidate, policy, when, pairs.method).verdict
    effect = (
        "The verdict is the same without them." if without == verdict else f"Without them the verdict is {without}."
    )
    yield f"People's decisions were used: {', and '.join(parts)}. {effect}"


def _at_most_some(findings: Sequence[Finding]) -> list[Finding]:
    kept = []
    for effect in dict.fromkeys(finding.effect for finding in findings):
        alike = [finding for finding in findings if finding.effect == effect]
        kept += alike[:_MOST_ALIKE]
        if len(alike) > _MOST_ALIKE:
            kept.append(Finding(effect, "other", f"And {len(alike) - _MOST_ALIKE} more like these."))
    return kept


def _of_content(compared: SideBySide | None, pairs: Pairs) -> str:
    """Ends a pass's first line: what read the replies that changed."""
    if compared and compared.judged and not compared.worse:
        return f" The judge found none of {compared.judged:,} changed replies worse." if compared.judged > 1 else ""
    changed, said = unread_changes(pairs) if pairs.method.has_tests else [], []
    if count := sum(not (one.case.assertions or one.case.truth or one.last.scores) for one in changed):
        replies, their = ("1 reply", "its") if count == 1 else (f"{count:,} replies", "their")
        said.append(f"{replies} changed with nothing to check {their} content")
    if count := sum(one.is_right and source_of(one, pairs.metrics[ACCURACY]) == "guess" for one in changed):
        replies = "1 changed reply is" if count == 1 else f"{count:,} changed replies are"
        said.append(f"{replies} right only by the rules' guess")
    return f" {', and '.join(said)}: add a `judge`." if said else ""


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
