"""What a comparison should say about how its files and replies were read."""

from collections.abc import Iterator

from tracker.analysis.health import UNSEEN_CALLS, hides_its_calls
from tracker.analysis.pairs import Pairs
from tracker.records import HITS
from tracker.records.cases import READING
from tracker.records.unstated import is_assumed, mostly_refused


def reading_warnings(pairs: Pairs) -> Iterator[str]:
    """The candidate's unused columns and repeated rows, and what was assumed of its cases."""
    for result in pairs.candidate.expectations:
        if result.expectation == READING:  # The file's folder is nobody else's business.
            name = result.source.replace("\\", "/").rpartition("/")[2]
            yield from (problem.replace(result.source, name, 1) for problem in result.problems)
    if hides_its_calls(pairs.candidate) and _may_have_stopped_calling(pairs):
        yield "The baseline showed tool calls and the candidate shows none. It is taken to have made none."
    if is_assumed(pairs.baseline) or is_assumed(pairs.candidate):
        yield "Where the results do not say what is expected, an answer was assumed. `import --expect` states it."


def reading_problems(pairs: Pairs) -> Iterator[str]:
    """Why there can be no verdict, from how the runs were read."""
    baseline, candidate = pairs.baseline, pairs.candidate
    if hides_its_calls(candidate) and not _may_have_stopped_calling(pairs):
        yield f"No reply of the candidate {UNSEEN_CALLS}"
    if doubtful := mostly_refused(baseline, [candidate]):
        table = pairs.table
        now_answered = {*table.loc[(table["metric"] == "over_refusal") & (table["worsening"] < 0), "case"]}
        for some in (some for some in doubtful if some.cases & now_answered):
            mend = "Add `expect: refuse` or `expect: answer` to its entry under suites"
            if candidate.version.kind == "imported":
                mend = "Import both again with `--expect refuse` or `--expect answer`, or with an expect column"
            yield (
                f"The baseline refuses {some.share:.0%} of the cases in {some.place}, and the candidate answers "
                f"{len(some.cases & now_answered)} that it refused. "
                f"Nothing says whether that is better or worse. {mend}."
            )
    if any(case.turns for case in pairs.cases.values()):
        for old, new in ((baseline, candidate), (candidate, baseline)):
            if "turns" in new.graders and "turns" not in old.graders:
                yield f"The earlier turns of {old.name} have no grades. Give it those: `tracker regrade RUN`."


def _may_have_stopped_calling(pairs: Pairs) -> bool:
    """Whether the baseline's calls explain why the candidate shows none.

    Forbidden calls may have been mended, and required ones fail their own check. If others vanish, they may be hidden.
    """
    calling = [sample for sample in pairs.baseline_samples if sample.last.tool_calls]
    if any(sample.last.passed and one.requires_a_call for sample in calling for one in sample.case.assertions):
        return True
    return bool(calling) and all(sample.last.passed is False or sample.last.label in HITS for sample in calling)
