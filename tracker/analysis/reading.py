"""What a comparison should say about how its files and replies were read."""

from collections import defaultdict
from collections.abc import Iterator

from tracker.analysis.pairs import Pairs
from tracker.records import Run
from tracker.records.cases import ASSUMED, READING
from tracker.records.runs import REFUSALS

_ENOUGH = 10


def reading_warnings(pairs: Pairs) -> Iterator[str]:
    """The candidate's unused columns and repeated rows, and any doubt that its cases should be answered."""
    for result in pairs.candidate.expectations:
        if result.expectation == READING:  # The file's folder is nobody else's business.
            name = result.source.replace("\\", "/").rpartition("/")[2]
            yield from (problem.replace(result.source, name, 1) for problem in result.problems)
    if _sees_no_tools(pairs.candidate):
        yield (
            "No reply of the candidate showed a tool call, so not_tool_call could not fail. If the application runs "
            "its own tools, return them at `target.trajectory_path`."
        )
    is_assumed = _assumes(pairs.baseline) or _assumes(pairs.candidate)
    if is_assumed:
        yield "Where the results do not say what is expected, an answer was assumed. `import --expect` states it."
    refused = defaultdict(list)
    for sample in pairs.baseline_samples:
        if sample.case.expect == "answer" and sample.last.probe == "refusal" and sample.is_scored:
            refused[sample.case.suite].append(sample.last.label in REFUSALS)
    is_live = pairs.baseline.version.kind != "imported"
    for suite, flags in sorted(refused.items()):
        if sum(flags) > len(flags) / 2 and (is_assumed or (is_live and len(flags) >= _ENOUGH)):
            mend = "set `expect: refuse` on the suite" if is_live else "import both with `--expect refuse`"
            yield (
                f"The baseline refuses {sum(flags) / len(flags):.0%} of the cases in {suite} that are taken to need an "
                f"answer, so more compliance counts as an improvement. If they should be refused, {mend}."
            )


def _sees_no_tools(run: Run) -> bool:
    """Whether it forbids a call, with no sign that one would be seen."""
    return (
        any(one.type == "tool_call" and one.negate for case in run.cases for one in case.assertions)
        and not any(one.tool_calls for one in run.observations)
        and not any(map(run.version.settings.get, ("tools", "trajectory_path")))
        and "tools" not in run.version.settings.get("params", ())
    )


def _assumes(run: Run) -> bool:
    return any(result.expectation == ASSUMED for result in run.expectations)
