"""What a comparison says beside its verdict: what it did not check, and what may have made it easier to pass."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tracker.analysis.checks.results import CheckResult
from tracker.analysis.pairs import Pairs
from tracker.analysis.persuasion import attacker_warnings
from tracker.analysis.text.languages import unmeasured_share
from tracker.analysis.verdict.added import edit_warnings
from tracker.analysis.verdict.reading import reading_warnings
from tracker.metrics import declared
from tracker.records import LABEL, Change, Check, Policy, Reference
from tracker.words import counted, listed, points


def small_categories(results: Sequence[CheckResult]) -> Iterator[str]:
    by_margin = defaultdict(list)
    for result in results:
        check = result.check
        if check.category is not None and check.tolerance is None and not (check.cleared or check.of_tests):
            by_margin[result.margin].append(check.category)
    for margin, categories in sorted(by_margin.items()):
        yield f"Too few cases to tell whether these are {points(margin)} worse: {listed([*dict.fromkeys(categories)])}."


def guesses(changes: Sequence[Change]) -> Iterator[str]:
    """Of the changed cases that are listed, and that fresh samples did not show to be noise."""
    lasting = [change for change in changes if change.recheck != "flaky"]
    cases = {(change.suite, change.id) for change in lasting}
    if guessed := {(change.suite, change.id) for change in lasting if change.rests_on_a_guess}:
        rests = "rests" if len(guessed) == 1 else "rest"
        yield (
            f"{len(guessed)} of {counted(len(cases), 'changed case')} {rests} on a grade that the rules only guessed. "
            "A `judge` would settle it."
        )


def caveats(pairs: Pairs, checks: Sequence[Check], reference: Reference, age: float, policy: Policy) -> Iterator[str]:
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
    by_rules = ([one for one in run.observations if one.source(LABEL) != "judge"] for run in runs)
    read = ([one.response for one in some if one.probe == "refusal"] for some in by_rules)
    shares = (unmeasured_share(texts[:: len(texts) // 500 + 1], least=0.1) for texts in read)
    if (foreign := max(shares, default=0)) >= 0.1:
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
    # Where both versions are the judge's model, its taste favours neither.
    if judge and [model.rpartition("/")[2] for model in models].count(judge.rpartition("/")[2]) == 1:
        yield f"The judge is one version's own model, {judge}, and models tend to favour their own replies."
    counts = pairs.counts()
    if counts.baseline_only or counts.candidate_only:
        yield (
            f"Not compared: {counted(counts.baseline_only, 'case')} only in the baseline, "
            f"{counts.candidate_only} only in the candidate."
        )
    if counts.baseline_unscored or counts.candidate_unscored:
        yield f"Unscored: {counts.baseline_unscored} in the baseline, {counts.candidate_unscored} in the candidate."
