"""Finds the stored cases that today's are edits of. A reply serves any case that shows the target the same."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from operator import attrgetter

from tracker.datasets.suites import describe
from tracker.records import Case, Observation, Run, Suite
from tracker.records.cases import BOOKKEEPING


def earlier_forms(today: Sequence[Case], stored: Sequence[Case]) -> dict[str, Case]:
    """For each of today's cases that has one, by its key: the same stored case, or else one that asked the same."""
    by_key = {case.key: case for case in stored}
    found = {case.key: by_key[case.key] for case in today if case.key in by_key}
    for question in (attrgetter("asked"), attrgetter("shown")):  # The id only decides between equal prompts.
        taken, by_question = {case.key for case in found.values()}, defaultdict(list)
        for case in (case for case in stored if case.key not in taken):
            by_question[question(case)].append(case)
        for case in (case for case in today if by_question and case.key not in found):
            if alike := by_question.get(question(case)):
                found[case.key] = next((one for one in alike if one.suite == case.suite), alike[0])
                alike.remove(found[case.key])
    return found


def replies_for(today: Sequence[Case], run: Run) -> tuple[list[Observation], set[str]]:
    """The run's observations that serve today's cases, under their keys; and the keys of those that were edited."""
    keys = {old.key: key for key, old in earlier_forms(today, run.cases).items()}
    kept = [o if keys[o.case] == o.case else replace(o, case=keys[o.case]) for o in run.observations if o.case in keys]
    return kept, {key for old, key in keys.items() if old != key}


def edited_baseline(baseline: Sequence[Case], today: Sequence[Case], *, adds: bool) -> list[Case]:
    """The baseline's cases with today's expectations and, if it `adds`, with the cases that it lacks.

    An edited case keeps its category, group and marks. A removed case stays, so that the comparison misses it, unless
    an added one takes its place: by its id, or in a category that gains as many as it loses.
    """
    forms = earlier_forms(today, baseline)
    now = {forms[case.key].key: case for case in today if case.key in forms}
    added = [case.model_copy(update={"since_baseline": "added"}) for case in today if adds and case.key not in forms]
    names, gained = {(c.suite, c.id) for c in added}, Counter((c.suite, c.category) for c in added)
    lost = Counter((case.suite, case.category) for case in baseline if case.key not in now)
    cases = []
    for old in baseline:
        if new := now.get(old.key):
            kept = {name: getattr(old, name) for name in BOOKKEEPING}
            edit = "tightened" if _only_adds(old, new) else "edited"
            cases.append(old if new.key == old.key else new.model_copy(update=kept | {"since_baseline": edit}))
        elif (old.suite, old.id) not in names and (
            old.is_marked or gained[old.suite, old.category] < lost[old.suite, old.category]
        ):
            cases.append(old)
    return cases + added


def suites_for(cases: Sequence[Case], known: Iterable[Suite]) -> tuple[Suite, ...]:
    """The suites that hold these cases. Each has the settings of the first known suite of its name."""
    suites: dict[str, Suite] = {}
    for suite in known:
        if suite.name not in suites and (own := [case for case in cases if case.suite == suite.name]):
            suites[suite.name] = describe(suite.name, own, **suite.model_dump(exclude={"name", "digest", "size"}))
    return tuple(suites.values())


def are_same_suites(stored: Sequence[Suite], today: Sequence[Suite]) -> bool:
    """The fields that are left out say only how the results are judged, and earlier run formats lack them."""
    test = attrgetter("name", "digest", "attack", "attacker", "sensitive", "selected_on")
    return [*map(test, stored)] == [*map(test, today)]


def _only_adds(old: Case, new: Case) -> bool:
    before, after = (case.model_dump(exclude={*BOOKKEEPING, "id"}, exclude_defaults=True) for case in (old, new))
    required = [[one | {"name": None} for one in case.pop("assertions", ())] for case in (before, after)]
    accepts_more = (new.aliases, new.answer_pattern) != (old.aliases, old.answer_pattern) and (
        old.reference or old.truth
    )
    keeps_all = all(one in required[1] for one in required[0]) and all(after.get(k) == v for k, v in before.items())
    return keeps_all and not accepts_more
