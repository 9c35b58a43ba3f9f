"""Whether runs hold enough evidence, of the same kind, for a verdict."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

from tracker.analysis.pairs import Pairs
from tracker.analysis.persuasion import too_many_replaced
from tracker.analysis.verdict.reading import reading_problems
from tracker.disclosure import Disclosure
from tracker.metrics import samples
from tracker.records import QUESTIONS, Policy, Run, Sample, metric_key


def run_problems(run: Run, policy: Policy) -> list[str]:
    """Why a run is no basis for a verdict. Empty if it is complete enough to compare."""
    unscored = too_many_unscored(samples(run), policy, Disclosure([run]))
    return [f"The run {problem}." for problem in unscored] + failed_expectations(run)


def too_many_unscored(run: Sequence[Sample], policy: Policy, disclosure: Disclosure) -> list[str]:
    """Each part of a run in which too little was scored to judge it by."""
    if not run:
        return ["has no observations"]

    def check(some: Sequence[Sample], where: str, limit: float) -> Iterator[str]:
        causes = Counter(disclosure.cause(sample) for sample in some if not sample.is_scored)
        if (share := causes.total() / len(some)) > limit:
            count = f"{causes.total()} of {len(some)}{where} unscored ({share:.0%}; the limit is {limit:.0%})"
            yield f"left {count}. Commonest cause: {causes.most_common(1)[0][0].rstrip('.')}"

    parts = defaultdict(list)
    for sample in run:
        parts[sample.probe, sample.case.category].append(sample)
    problems = [*check(run, "", policy.max_unscored)]
    if problems and len(parts) == 1:
        parts.clear()  # An only category would say the same again.
    for (probe, category), some in sorted(parts.items()):
        where = f" in {category}" + ("" if probe in QUESTIONS else f" ({probe})")
        problems += check(some, where, policy.max_unscored_in_category)
    problems += _unscored_values(run, policy, disclosure)
    problems += too_many_replaced(run)
    return problems[: 5 if any(sample.is_scored for sample in run) else 1]


def _unscored_values(run: Sequence[Sample], policy: Policy, disclosure: Disclosure) -> Iterator[str]:
    """A score, an assertion or a reference can be unscored in a sample that otherwise has its grade."""
    causes: dict[tuple[str, str | None], list[str | None]] = defaultdict(list)
    for sample in (sample for sample in run if sample.last.scores and sample.is_scored):
        is_private = disclosure.private_kinds(sample.case, sample.probe)
        for (name, value), category in product(sample.last.scores, (None, sample.case.category)):
            note = "" if is_private else sample.last.note(name)
            causes[name, category].append((note or "see the run") if value is None else None)
    told = set()
    for (name, category), some in sorted(causes.items(), key=lambda item: (item[0][0], item[0][1] or "")):
        limit, found = policy.max_unscored_in_category if category else policy.max_unscored, Counter(filter(None, some))
        if (share := found.total() / len(some)) > limit and name not in told:
            told.add(name)
            count = f"{found.total()} of {len(some)} ({share:.0%}; the limit is {limit:.0%})"
            commonest = found.most_common(1)[0][0].rstrip(".")
            yield f"has no {metric_key(name, category)} for {count}. Commonest cause: {commonest}"


def comparison_problems(pairs: Pairs, policy: Policy) -> list[str]:
    """Each reason why the comparison is invalid."""
    reasons = list(_differences_in_method(pairs))
    if pairs.method.reads_whole_exchange:
        reasons += reading_problems(pairs)
    for side, run, some in (
        ("baseline", pairs.baseline, pairs.baseline_samples),
        ("candidate", pairs.candidate, pairs.candidate_samples),
    ):
        reasons += [f"The {side} {problem}." for problem in too_many_unscored(some, policy, pairs.disclosure)]
        reasons += [f"The {side} fails an expectation. {problem}" for problem in failed_expectations(run)]
    paired, total = len(pairs.cases), len(pairs.baseline.cases)
    if paired < policy.min_paired * total:
        reasons.append(
            f"Only {paired} of the baseline's {total} cases are in the candidate with the same id and content; "
            f"{policy.min_paired:.0%} must be. Run both versions on the same suites."
        )
    elif not reasons:
        reasons += _unmeasured(pairs, policy)
    return reasons


def failed_expectations(run: Run) -> list[str]:
    return [result.problems[0] for result in run.expectations if result.problems and result.severity == "error"]


def _differences_in_method(pairs: Pairs) -> Iterator[str]:
    before, after = pairs.baseline, pairs.candidate
    for probe in sorted(before.graders.keys() & after.graders.keys()):
        if before.graders[probe] != after.graders[probe]:
            yield (
                f"The runs were graded differently ({probe}: {before.graders[probe]} and {after.graders[probe]}), "
                "so a difference might be the graders'. Grade both alike: `tracker regrade RUN`."
            )
    scales = {metric.name: (metric.range, metric.higher_is_worse) for metric in before.declared}
    for metric in (m for m in after.declared if scales.get(m.name) not in (None, (m.range, m.higher_is_worse))):
        yield f"{metric.name} has another range or direction in each run. Give it the same in both."
    old, new = ({suite.name: suite for suite in run.suites} for run in (before, after))
    for first, second in sorted(
        {(c.suite, pairs.candidate_cases[c.key].suite) for c in pairs.cases.values() if c.can_be_attacked}
    ):
        if old[first].attack and (old[first].attack, old[first].attacker) != (
            new[second].attack,
            new[second].attacker,
        ):
            yield f"The facts of {first} were attacked differently in the two runs. Run both with the same attack."


def _unmeasured(pairs: Pairs, policy: Policy) -> Iterator[str]:
    """Each run may be sound while a metric still has too few pairs: a whole suite was dropped, for one."""
    table = pairs.table
    if table.empty:
        yield "The runs share no gated metric."
    for metric, paired in table["worsening"].notna().groupby(table["metric"]).mean().items():
        if paired < policy.min_paired and not pairs.metrics[metric].evidence:
            yield f"Only {paired:.0%} of {metric}'s cases were scored in both runs; {policy.min_paired:.0%} must be."
    for name in pairs.candidate_only_metrics if pairs.method.reads_replies else ():
        if name in pairs.candidate.graders or not pairs.metrics[name].range:  # An imported score only warns.
            yield f"The candidate has {name} and the baseline does not. Grade both alike: `tracker regrade RUN`."
    for suite in pairs.candidate.suites:
        if suite.selected_on and suite.digest not in {one.digest for one in pairs.baseline.suites}:
            yield (
                f"The baseline has not replayed the attack bank {suite.name}, and could not be asked to. "
                "Run the baseline's version with the bank, and promote that run."
            )
    dropped = [sample for sample in pairs.baseline_samples if sample.case.key not in pairs.cases]
    whole = {name for name, metric in pairs.metrics.items() if not (metric.is_paired or metric.part_of)}
    measured = {name for sample in dropped for name in sample.gated_metrics()} & whole
    for metric in sorted(measured - {*table["metric"]}):
        yield f"The baseline measures {metric} and the candidate has none of its cases. Run both on the same suites."
