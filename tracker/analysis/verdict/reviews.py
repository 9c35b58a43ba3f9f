"""What a pull request's own parts do to a verdict."""

from collections.abc import Sequence
from datetime import UTC, datetime

from tracker.analysis.methods import CURRENT
from tracker.analysis.verdict.added import tally
from tracker.analysis.verdict.decide import compare_runs
from tracker.disclosure import Disclosure
from tracker.metrics import samples
from tracker.records import AddedCases, Case, Comparison, Pairing, Policy, Reason, Review, Run, RunHeader, Verdict
from tracker.words import case_name


def with_review(comparison: Comparison, review: Review) -> Comparison:
    """An override lifts the block and leaves the verdict as it is."""
    update: dict[str, object] = {"review": review}
    if review.untested and comparison.verdict in ("pass", "inconclusive"):
        said = comparison.grounds if comparison.evaluated else ()
        code = comparison.policy.exit_code("inconclusive", looks_worse=comparison.looks_worse)
        update |= {
            "verdict": "inconclusive",
            "exit_code": code,
            "grounds": (Reason(kind="evidence", text=review.untested), *said),
        }
    if review.added and review.added.blocking and comparison.verdict != "invalid":
        kept = comparison.grounds if comparison.verdict == "regression" else ()
        names = [case_name(one, review.added.prompts.get(one)) for one in review.added.blocking[:20]]
        failing = (
            Reason(kind="case", text=f"The new or edited case {name} must pass, and does not.") for name in names
        )
        update |= {"verdict": "regression", "exit_code": 1, "looks_worse": False, "grounds": (*kept, *failing)}
    return comparison.model_copy(update=update | ({"exit_code": 0} if review.override else {}))


def first_version(run: Run, config: str, policy: Policy) -> Comparison:
    """With nothing to compare, the run must only be complete and keep its own limits."""
    comparison = compare_runs(run, run, policy)
    if comparison.verdict in ("pass", "inconclusive"):
        reason = f"The base has no {config}, so there is nothing to compare. Once merged, this is the baseline."
        update = {
            "verdict": "inconclusive",
            "exit_code": 0,
            "grounds": (Reason(kind="summary", text=reason),),
            "cases_needed": None,
        }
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
        grounds=(Reason(kind="evidence" if verdict == "invalid" else "summary", text=reason),),
        evaluated=False,
        cases=Pairing(paired=0, baseline_only=0, candidate_only=0, baseline_unscored=0, candidate_unscored=0),
        baseline=base,
        baseline_age_days=0,
        candidate=head,
        policy=policy,
        created=datetime.now(UTC),
        method=CURRENT.number,
    )


def tally_added(baseline: Run | None, candidate: Run, blocking: Sequence[Case]) -> AddedCases:
    before, disclosure = samples(baseline) if baseline else None, Disclosure(filter(None, (baseline, candidate)))
    counted = tally(candidate.cases, before, samples(candidate), disclosure)
    return counted.model_copy(update={"blocking": tuple(case.id for case in blocking)})


def never_passed(cases: Sequence[Case], run: Run) -> list[Case]:
    passed = {s.case.key for s in samples(run) if s.is_scored and all(bad is False for bad in s.failures().values())}
    return [case for case in cases if case.key not in passed]
