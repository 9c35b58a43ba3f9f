"""What a pull request's own parts do to a verdict."""

from collections import Counter, defaultdict

from tracker.analysis.scores import bad_by_metric, samples
from tracker.records import AddedCases, Comparison, Review, Run


def with_review(comparison: Comparison, review: Review) -> Comparison:
    """An override lifts the block and leaves the verdict as it is."""
    update: dict[str, object] = {"review": review}
    if review.added and review.added.blocking and comparison.verdict != "invalid":
        kept = comparison.reasons if comparison.verdict == "regression" else ()
        failing = (f"The added must_pass case {name} does not pass." for name in review.added.blocking[:20])
        update |= {"verdict": "regression", "exit_code": 1, "reasons": (*kept, *failing)}
    return comparison.model_copy(update=update | ({"exit_code": 0} if review.override else {}))


def tally_added(baseline: Run | None, candidate: Run) -> AddedCases:
    before, after = _failing(baseline) if baseline else {}, _failing(candidate)
    counts: Counter[str] = Counter()
    for case in candidate.cases:
        old, new = before.get(case.key), after.get(case.key)
        if new is None:
            counts["unscored"] += 1
        elif new:
            counts["broken" if old is False else "still_failing"] += 1
        else:
            counts["fixed" if old else "passing"] += 1
    blocking = tuple(case.id for case in candidate.cases if case.must_pass and after.get(case.key) is not False)
    return AddedCases.model_validate(
        {"total": len(candidate.cases), "has_baseline": baseline is not None, "blocking": blocking, **counts}
    )


def _failing(run: Run) -> dict[str, bool]:
    """Whether each scored case is bad, under some gated metric, in most of its samples."""
    votes: dict[tuple[str, str], int] = defaultdict(int)
    for sample in (sample for sample in samples(run.cases, run.observations) if sample.is_scored()):
        for metric, bad in bad_by_metric(sample).items():
            votes[sample.case.key, metric] += 1 if bad else -1
    failing: dict[str, bool] = {}
    for (key, _), lead in votes.items():
        failing[key] = failing.get(key, False) or lead > 0
    return failing
