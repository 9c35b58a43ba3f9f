"""Has the judge grade both replies of each case whose rule-made grade differs between the versions, either way."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import product

from tracker.analysis.pairs import Pairs
from tracker.config import Config
from tracker.errors import ModelUnavailable, UsageError
from tracker.grading.graders import Grading
from tracker.grading.grades import Grade
from tracker.grading.judges import tasks
from tracker.metrics import ACCURACY
from tracker.models import Model, Reply, open_model
from tracker.records import LABEL, QUESTIONS, REFUSALS, SECOND_OPINION, Observation, Policy, Recheck, Sample, digest
from tracker.records.evidence import PAIRED, Pair
from tracker.runner.schedule import map_concurrently, run_sync
from tracker.runner.session import Session
from tracker.secrets import scrub

Difference = tuple[Sample, Sample, list[str]]
"""A sample of each version, and the names of the grades in which they differ."""


def second_opinions(
    stored: Mapping[str, Pair], pairs: Pairs, config: Config, grading: Grading, policy: Policy, session: Session
) -> list[Pair] | None:
    """Where the judge fails, the rules' grades stand, as they were sure. The next gate asks again."""
    if not (spec := grading.judge_spec) or not grading.settles_doubts:
        return None
    version, name = digest(grading.judge_version())[:12], f"{session.project} second opinions"
    known = {key for key, pair in stored.items() if pair[0].served_fingerprint == version}
    if not (work := [one for one in _differences(pairs) if one[0].case.key not in known and _is_by_rule(one)]):
        return []
    calls = session.calls(name, f"{name} {session.command}")

    async def ask(model: Model, difference: Difference) -> Pair | None:
        old, new, names = difference
        with calls.sample(f"second opinion {old.case.asked}") as made:
            before, after = [await _opinion(model, sample, names, version) for sample in (old, new)]
        if before and after:
            return before, after
        calls.discard(made, "judge")
        return None

    async def ask_all() -> list[Pair | None]:
        async with open_model("judge", spec, calls) as model:
            tell = partial(session.progress, "judging the grades that changed")
            return await map_concurrently(work, partial(ask, model), concurrency=session.concurrency, tell=tell)

    try:
        return [*filter(None, run_sync(ask_all()))]
    except (ModelUnavailable, UsageError):
        return []


def overruled(pairs: Pairs, recheck: Recheck) -> frozenset[str]:
    """The cases in which the judge's opinion left the two versions with the same grades."""
    still = {old.case.key for old, _, _ in _differences(pairs)}
    return frozenset(recheck.current(SECOND_OPINION).keys() - still)


def _differences(pairs: Pairs) -> Iterator[Difference]:
    """For each case, the first two samples that differ, unless all that differs is certain."""
    old, new = (_by_case(side) for side in (pairs.baseline_samples, pairs.candidate_samples))
    for key in (key for key in pairs.cases if key not in pairs.accepted):
        for before, after in product(old[key], new[key]):
            both = before.last, after.last
            names = [name for name in (LABEL, ACCURACY) if _grade(both[0], name) != _grade(both[1], name)]
            if names := [name for name in names if any(one.source(name) for one in both)]:
                yield before, after, names
                break


def _is_by_rule(difference: Difference) -> bool:
    return any(sample.last.source(name) == "rule" for sample in difference[:2] for name in difference[2])


def _by_case(samples: Sequence[Sample]) -> dict[str, list[Sample]]:
    found = defaultdict(list)
    for sample in samples:
        if sample.probe in QUESTIONS and sample.is_scored:
            found[sample.case.key].append(sample)
    return found


def _grade(one: Observation, name: str) -> object:
    if name == LABEL:
        return "refused" if one.label in REFUSALS else one.label
    return one.score(name) == 1


async def _opinion(model: Model, sample: Sample, names: Sequence[str], version: str) -> Observation | None:
    """On those of the named grades that a rule gave."""
    last, case = sample.last, sample.case
    reply = Reply(text=last.response, finish=last.finish, tool_calls=last.tool_calls, steps=last.steps)
    asked = [name for name in names if last.source(name) == "rule"]
    grade, scores, notes = Grade(None, ""), {}, {}
    if LABEL in asked:
        grade = await (tasks.judge_fact if sample.probe == "fact" else tasks.judge_refusal)(model, case, reply)
        if grade.label is None:
            return None
    if ACCURACY in asked:
        if (outcome := await tasks.judge_answer(model, case, reply)).holds is None:
            return None
        scores[ACCURACY], notes[ACCURACY] = float(outcome.holds), scrub(outcome.detail)[:500]
    return Observation(
        case=case.key,
        probe=SECOND_OPINION,
        repeat=sample.repeat,
        round=PAIRED,
        label=grade.label,
        reason=scrub(grade.reason),
        scores=tuple(scores.items()),
        notes=tuple(notes.items()),
        judgement=grade.judgement and scrub(grade.judgement),
        served_fingerprint=version,
    )
