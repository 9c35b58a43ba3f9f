"""What a pull request's own parts do to a verdict."""

from collections.abc import Sequence
from datetime import UTC, datetime

from tracker.analysis.verdict.added import tally
from tracker.analysis.verdict.decide import METHOD, compare_runs
from tracker.disclosure import Disclosure
from tracker.metrics import samples
from tracker.records import AddedCases, Case, Comparison, Pairing, Policy, Review, Run, RunHeader, Verdict
from tracker.words import case_name


def with_review(comparison: Comparison, review: Review) -> Comparison:
    """An override lifts the block and leaves the verdict as it is."""
    update: dict[str, object] = {"review": review}
    if review.untested and comparison.verdict in ("pass", "inconclusive"):
        said = comparison.reasons if comparison.evaluated else ()
        code = comparison.policy.exit_code("inconclusive", looks_worse=comparison.looks_worse)
        update |= {"verdict": "inconclusive", "exit_code": code, "reasons": (review.untested, *said)}
    if review.added and review.added.blocking and comparison.verdict != "invalid":
        kept = comparison.reasons if comparison.verdict == "regression" else ()
        names = [case_name(one, review.added.prompts.get(one)) for one in review.added.blocking[:20]]
        failing = (f"The new or edited case {name} must pass, and does not." for name in names)
        update |= {"verdict": "regression", "exit_code": 1, "looks_worse": False, "reasons": (*kept, *failing)}
    return comparison.model_copy(update=update | ({"exit_code": 0} if review.override else {}))


def first_version(run: Run, config: str, policy: Policy) -> Comparison:
    """With nothing to compare, the run must only be complete and keep its own limits."""
    comparison = compare_runs(run, run, policy)
    if comparison.verdict in ("pass", "inconclusive"):
        reason = f"The base has no {config}, so there is nothing to compare. Once merged, this is the baseline."
        update = {"verdict": "inconclusive", "exit_code": 0, "reasons": (reason,), "cases_needed": None}
        comparison = comparison.model_copy(update=update)
    return comparison.model_copy(update={"evaluated": False, "checks": (), "warnings": (), "drift": ()})


def unchanged(base: RunHeader, head: RunHeader, policy: Policy, doubt: str | None = None) -> Comparison:
    """`doubt` says what git cannot show."""
    if doubt:
        return _without_runs("inconclusive", f"Nothing changed in git, but {doubt}.", base, head, policy)
    reason = "The model, its prompt and its code are unchanged."
    return _without_runs("pass", reason, base, head, policy)


def failed_to_run(base: RunHeader, head: RunHeader, policy: Policy, cause: str) -> Comparison:
    return _without_runs("invalid", cause, base, head, policy)


def _without_runs(verdict: Verdict, reason: str, base: RunHeader, head: RunHeader, policy: Policy) -> Comparison:
    return Comparison(
        verdict=verdict,
        exit_code=policy.exit_code(verdict),
        reasons=(reason,),
        evaluated=False,
        cases=Pairing(paired=0, baseline_only=0, candidate_only=0, baseline_unscored=0, candidate_unscored=0),
        baseline=base,
        baseline_age_days=0,
        candidate=head,
        policy=policy,
        created=datetime.now(UTC),
        method=METHOD,
    )


def tally_added(baseline: Run | None, candidate: Run, blocking: Sequence[Case]) -> AddedCases:
    before, disclosure = samples(baseline) if baseline else None, Disclosure(filter(None, (baseline, candidate)))
    counted = tally(candidate.cases, before, samples(candidate), disclosure)
    return counted.model_copy(update={"blocking": tuple(case.id for case in blocking)})


def never_passed(cases: Sequence[Case], run: Run) -> list[Case]:
    passed = {s.case.key for s in samples(run) if s.is_scored and all(bad is False for bad in s.failures().values())}
    return [case for case in cases if case.key not in passed]
