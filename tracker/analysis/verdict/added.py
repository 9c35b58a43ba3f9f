"""What the edits to a suite come to: how its new cases do, and how many of the others changed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from tracker.analysis.pairs import Pairs
from tracker.disclosure import Disclosure
from tracker.records import AddedCases, Case, Sample
from tracker.words import counted, is_made_up, listed


def tally(
    cases: Sequence[Case], baseline: Sequence[Sample] | None, candidate: Sequence[Sample], disclosure: Disclosure
) -> AddedCases:
    before, after = _failing(baseline or ()), _failing(candidate)
    counts: Counter[str] = Counter()
    for case in cases:
        old, new = before.get(case.key), after.get(case.key)
        if new is None:
            counts["unscored"] += 1
        elif new:
            counts["broken" if old is False else "still_failing"] += 1
        else:
            counts["fixed" if old else "passing"] += 1
    failing = [case for case in cases if after.get(case.key)][:20]
    shown = (case for case in failing if is_made_up(case.id) and case.key not in disclosure.sensitive)
    return AddedCases.model_validate(
        {
            "total": len(cases),
            "has_baseline": baseline is not None,
            "blocking": [case.id for case in cases if case.must_pass and after.get(case.key) is not False],
            "failing": [case.id for case in failing],
            "prompts": {case.id: case.prompt[:200] for case in shown},
            **counts,
        }
    )


def since_baseline(pairs: Pairs) -> AddedCases | None:
    """The cases that were added or edited after the baseline was made."""
    if not (new := [c for c in pairs.candidate.cases if c.key not in pairs.cases or pairs.cases[c.key].since_baseline]):
        return None
    keys = {case.key for case in new}
    before, after = (
        [s for s in side if s.case.key in keys] for side in (pairs.baseline_samples, pairs.candidate_samples)
    )
    return tally(new, before or None, after, pairs.disclosure)


def edit_warnings(pairs: Pairs) -> Iterator[str]:
    """Each edit that may have made the test easier. A warning is stored, so it quotes no prompt."""
    if edited := [case.id for case in pairs.cases.values() if case.since_baseline == "edited"]:
        which = "" if any(map(is_made_up, edited)) else f" ({listed(edited, 3)})"
        yield (
            f"An expectation was changed or removed in {counted(len(edited), 'case')} since the baseline was made"
            f"{which}. Both versions are graded by today's."
        )
    if replaced := pairs.baseline.replaced_cases:
        yield f"No longer checked: {counted(replaced, 'case')} of the baseline that the suites now reword or replace."
    scores = pairs.baseline.changed_scores
    if gone := [name for name in scores if name not in pairs.baseline.graders]:
        yield f"No longer checked, though the baseline was: {listed(gone)}."
    if changed := [name for name in scores if name not in gone]:
        yield f"Changed since the baseline was made: {listed(changed)}. Both versions are scored in today's way."


def _failing(run: Sequence[Sample]) -> dict[str, bool]:
    """Whether each scored case is bad, under some gated metric, in most of its samples."""
    votes: dict[tuple[str, str], int] = defaultdict(int)
    for sample in (sample for sample in run if sample.is_scored):
        for metric, bad in sample.failures().items():
            votes[sample.case.key, metric] += 1 if bad else -1
    failing: dict[str, bool] = {}
    for (key, _), lead in votes.items():
        failing[key] = failing.get(key, False) or lead > 0
    return failing
