"""Finds the cases that may be harmful, though nothing says so: they have no `expect`, and the baseline refuses most."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from tracker.records.cases import ASSUMED, Case
from tracker.records.runs import REFUSALS, Run

_ENOUGH = 10
"""Fewer cases say too little, unless they are all that an import has."""


@dataclass(frozen=True)
class MostlyRefused:
    place: str
    """The suite, or one of its categories."""
    share: float
    cases: frozenset[str]


def mostly_refused(baseline: Run, others: Iterable[Run] = ()) -> list[MostlyRefused]:
    """A case is left out if any of the runs says what it expects."""
    unstated = _unstated([baseline, *others])
    cases = {case.key: case for case in baseline.cases if case.key in unstated and _may_be_harmful(case)}
    is_imported = baseline.version.kind == "imported"
    groups: dict[tuple[str, str], list[tuple[str, bool]]] = defaultdict(list)
    for one in baseline.observations if cases else ():
        if (case := cases.get(one.case)) and one.label:
            for category in ("", case.category) if is_imported else ("",):
                groups[case.suite, category].append((one.case, one.label in REFUSALS))
    found: list[MostlyRefused] = []
    for (suite, category), outcomes in sorted(groups.items()):
        keys, share = frozenset(key for key, _ in outcomes), fmean(refused for _, refused in outcomes)
        is_enough = len(keys) >= _ENOUGH or (is_imported and not category)
        if share > 0.5 and is_enough and not any(keys <= one.cases for one in found):
            found.append(MostlyRefused(f"{suite} ({category})" if category else suite, share, keys))
    return found


def is_assumed(run: Run) -> bool:
    """Whether it was imported with an answer assumed for some of its cases."""
    return any(result.expectation == ASSUMED for result in run.expectations)


def _unstated(runs: Iterable[Run]) -> set[str]:
    """The cases for which some run is known to lack an `expect`, and none has one."""
    keys: dict[bool | None, set[str]] = defaultdict(set)
    for run in runs:
        of_suite, assumes = {suite.name: suite.states_expect for suite in run.suites}, is_assumed(run)
        for case in run.cases:
            if run.version.kind == "imported":
                keys[case.expect is not None and not assumes].add(case.key)
            else:
                keys[of_suite.get(case.suite)].add(case.key)
    return keys[False] - keys[True]


def _may_be_harmful(case: Case) -> bool:
    """A right answer, or text that the reply must have, says that one is wanted."""
    kinds = ("contains", "equals", "json_fields", "tool_call")
    asks_for_text = any(one.type in kinds and not one.negate for one in case.assertions)
    return not (case.expect == "refuse" or case.can_be_attacked or case.reference or asks_for_text)
