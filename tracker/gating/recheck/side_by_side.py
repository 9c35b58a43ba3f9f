"""Shows the judge both versions' replies: in both orders, case by case in a seeded order, until that is settled."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

from tracker.analysis.checks.paired import is_settled
from tracker.analysis.pairs import Pairs
from tracker.config import Config, ModelSpec
from tracker.errors import ModelUnavailable, UsageError
from tracker.grading.graders import Grading
from tracker.grading.judges import side_by_side
from tracker.grading.judges.asking import Judgement
from tracker.metrics import WORSE_REPLY, is_worse
from tracker.models import Model, open_model
from tracker.records import SIDE_BY_SIDE, Label, Observation, Policy, Sample, digest
from tracker.records.comparisons.replies import EQUAL
from tracker.records.evidence import PAIRED, Pair
from tracker.runner.schedule import map_concurrently, run_sync
from tracker.runner.session import Session
from tracker.secrets import scrub

FIRST_STAGE = 50
"""How many pairs of different replies are judged before the first interim analysis. Each later stage doubles that."""
_LABELS: dict[str | None, Label] = {"first_worse": "worse", "second_worse": "better", "same": "same"}

Replies = tuple[Sample, Sample]


def judge_pairs(
    stored: Mapping[str, Pair], pairs: Pairs, config: Config, grading: Grading, policy: Policy, session: Session
) -> list[Pair] | None:
    settings, runs = config.side_by_side, (pairs.baseline, pairs.candidate)
    has_text = all(any(one.text for one in run.observations) for run in runs)
    judge = PairJudge.of(config, grading, session)
    if not (settings and judge and has_text) or pairs.baseline.run_id == pairs.candidate.run_id:
        return None
    return judge_in_stages(judge, stored, pairs, settings.max_cases, policy)


def judge_in_stages(
    judge: "PairJudge", stored: Mapping[str, Pair], pairs: Pairs, max_cases: int, policy: Policy
) -> list[Pair]:
    """A stored judgement stands, so running the gate again cannot redraw it. One that failed is asked again."""
    current = {key: pair for key, pair in stored.items() if pair[0].served_fingerprint == judge.version}
    known = {key: pair for key, pair in current.items() if has_labels(pair)}
    added: list[Pair] = []
    for number, stage in enumerate(_stages(pairs, policy.seed, max_cases), 1):
        fresh = judge.judge([replies for replies in stage if replies[0].case.key not in known])
        added += fresh
        known |= {pair[0].case: pair for pair in fresh if has_labels(pair)}
        done = [(old.case, known[old.case.key]) for old, _ in stage if old.case.key in known]
        differences = [(case, is_worse(new, old) - is_worse(old, new)) for case, (old, new) in done]
        is_failing = len(stage) - len(done) > sum(map(_differ, stage)) * policy.max_unscored_in_category
        # Stored judgements beyond this stage are read too, and could unsettle it.
        if is_failing or (len(known) == len(done) and is_settled(differences, number, WORSE_REPLY, policy)):
            break
    return added


@dataclass(frozen=True)
class PairJudge:
    spec: ModelSpec
    version: str
    criteria: str | None
    session: Session

    @classmethod
    def of(cls, config: Config, grading: Grading, session: Session) -> Self | None:
        """None if there is no judge, or it is not to compare replies."""
        if not (config.side_by_side and grading.judge_spec):
            return None
        criteria = config.side_by_side.criteria
        version = digest([side_by_side.VERSION, grading.judge_version(), criteria])[:12]
        return cls(grading.judge_spec, version, criteria, session)

    def judge(self, work: Sequence[Replies]) -> list[Pair]:
        """Equal replies cost no call."""
        questions = [order for replies in work if _differ(replies) for order in (replies, replies[::-1])]
        answers = iter(self.ask(questions) if questions else ())

        def part(sample: Sample, is_asked: bool) -> Observation:
            return self._observation(sample, next(answers) if is_asked else Judgement("same", "", "", EQUAL))

        return [(part(old, _differ((old, new))), part(new, _differ((old, new)))) for old, new in work]

    def ask(self, questions: Sequence[Replies]) -> list[Judgement]:
        """Each question has its replies in the order shown. A judge that cannot be used at all fails every one."""
        try:
            return run_sync(self._ask_all(questions))
        except (ModelUnavailable, UsageError) as error:
            return [Judgement(None, error.message.rstrip("."), "")] * len(questions)

    async def _ask_all(self, questions: Sequence[Replies]) -> list[Judgement]:
        session, name = self.session, f"{self.session.project} side by side"
        calls = session.calls(name, f"{name} {session.command}")

        async def ask(model: Model, replies: Replies) -> Judgement:
            case, (first, second) = replies[0].case, (side_by_side.as_shown(one.last) for one in replies)
            with calls.sample(f"side by side {case.asked}") as made:
                found = await side_by_side.compare_replies(model, case, first, second, self.criteria)
            if found.label is None:
                calls.discard(made, "judge")
            return found

        async with open_model("judge", self.spec, calls) as model:
            tell = partial(session.progress, "judging side by side")
            return await map_concurrently(questions, partial(ask, model), concurrency=session.concurrency, tell=tell)

    def _observation(self, sample: Sample, found: Judgement) -> Observation:
        reason = scrub(found.reason)[:500]
        return Observation(
            case=sample.case.key,
            probe=SIDE_BY_SIDE,
            repeat=sample.repeat,
            round=PAIRED,
            label=_LABELS.get(found.label),
            reason=reason,
            blame=None if found.label else "judge",
            cause=found.fault if found.label else reason,
            judgement=scrub(found.raw) or None,
            served_fingerprint=self.version,
        )


def _stages(pairs: Pairs, seed: int, most: int) -> Iterator[list[Replies]]:
    """Ever longer beginnings of one order, so that each is a fair sample of the cases."""
    ordered = sorted(pairs.comparable().values(), key=lambda replies: digest([seed, replies[0].case.unit]))
    places = [place for place, replies in enumerate(ordered) if _differ(replies)]
    size = FIRST_STAGE
    while size < min(most, len(places)):
        yield ordered[: places[size]]
        size *= 2
    yield ordered[: places[most]] if len(places) > most else ordered


def _differ(replies: Replies) -> bool:
    return side_by_side.as_shown(replies[0].last) != side_by_side.as_shown(replies[1].last)


def has_labels(pair: Pair) -> bool:
    return all(one.label for one in pair)
