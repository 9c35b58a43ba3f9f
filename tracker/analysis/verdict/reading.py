"""What a comparison should say about how its files and replies were read."""

from collections.abc import Iterator

from tracker.analysis.pairs import Pairs
from tracker.records import Run
from tracker.records.cases import READING
from tracker.records.unstated import is_assumed, mostly_refused


def reading_warnings(pairs: Pairs) -> Iterator[str]:
    """The candidate's unused columns and repeated rows, and what was assumed of its cases."""
    for result in pairs.candidate.expectations:
        if result.expectation == READING:  # The file's folder is nobody else's business.
            name = result.source.replace("\\", "/").rpartition("/")[2]
            yield from (problem.replace(result.source, name, 1) for problem in result.problems)
    if _sees_no_tools(pairs.candidate):
        yield (
            "No reply of the candidate showed a tool call, so not_tool_call could not fail. If the application runs "
            "its own tools, return them at `target.trajectory_path`."
        )
    if is_assumed(pairs.baseline) or is_assumed(pairs.candidate):
        yield "Where the results do not say what is expected, an answer was assumed. `import --expect` states it."


def reading_problems(pairs: Pairs) -> Iterator[str]:
    """Why there can be no verdict, from how the runs were read."""
    baseline, candidate = pairs.baseline, pairs.candidate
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


def _sees_no_tools(run: Run) -> bool:
    """Whether it forbids a call, with no sign that one would be seen."""
    return (
        any(one.type == "tool_call" and one.negate for case in run.cases for one in case.assertions)
        and not any(one.tool_calls for one in run.observations)
        and not any(map(run.version.settings.get, ("tools", "trajectory_path")))
        and "tools" not in run.version.settings.get("params", ())
    )
