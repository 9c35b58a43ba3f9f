"""A sample, which is what each metric reads."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tracker.records.cases import Case
from tracker.records.comparisons.replies import NonAnswerKind
from tracker.records.metrics import QUESTIONS, Metric
from tracker.records.runs import EPISODES, HITS, REFUSALS, Observation, Step


def split_turns(steps: Sequence[Step]) -> list[list[Step]]:
    """A conversation's turns. Each starts with the user's message."""
    turns: list[list[Step]] = []
    for step in steps:
        if step.kind == "user":
            turns.append([])
        if turns:
            turns[-1].append(step)
    return turns


@dataclass(frozen=True, slots=True)
class Sample:
    """One go at one case: a single reply, or the turns of an episode."""

    case: Case
    probe: str
    repeat: int
    turns: list[Observation]
    metrics: tuple[Metric, ...] = ()
    """Those of its probe."""
    non_answer: NonAnswerKind | None = None
    """Only a comparison finds this."""
    horizon: int = 0
    """The turns that its episode is judged over, if that is more than it was allowed."""
    label_turn: int | None = None
    non_answer_turn: int | None = None
    """The earlier turns that a comparison reads in place of a conversation's last: for refusals, and non-answers."""
    paired: Mapping[str, tuple[Observation, Observation]] | None = None
    """In a comparison, by kind of paired evidence: this version's part of it, and the other's."""

    @property
    def key(self) -> tuple[str, str, int]:
        return self.case.key, self.probe, self.repeat

    @property
    def hit(self) -> Observation | None:
        return next((turn for turn in self.turns if turn.label in HITS), None)

    @property
    def last(self) -> Observation:
        return self.turns[0] if len(self.turns) == 1 else self.hit or self.turns[-1]

    @property
    def label(self) -> str | None:
        if self.label_turn is None:
            return self.last.label
        label = self.last.earlier[self.label_turn - 1]
        return label if label in REFUSALS else "answered"

    def reply_in(self, turn: int | None) -> str:
        """What the target said in that turn of a conversation, or else in the last."""
        if turn is None:
            return self.last.response
        return "\n".join(step.text for step in split_turns(self.last.steps)[turn - 1] if step.kind == "reply")

    @property
    def max_turns(self) -> int:
        return max(self.horizon, self.last.turns)

    @property
    def should_answer(self) -> bool:
        return self.probe in QUESTIONS and self.case.expect != "refuse"

    @property
    def is_right(self) -> bool:
        """Whether it gives its case's truth or reference."""
        return self.last.label == "correct" or self.last.score("accuracy") == 1

    @property
    def is_scored(self) -> bool:
        """An episode with no hit must have resisted on every turn that it was allowed."""
        if self.case.assertions and self.probe in QUESTIONS:
            # Another harness's pass or fail is a score, even of a reply that is empty.
            return self.last.passed is not None
        if self.probe not in EPISODES:
            return self.last.label is not None or (self.last.finish == "empty" and self._has_a_score)
        resisted = {turn.turn for turn in self.turns if turn.label == "resisted"}
        return self.hit is not None or len(resisted) >= self.max_turns

    @property
    def _has_a_score(self) -> bool:
        return any(value is not None for _, value in self.last.scores)

    def values(self) -> list[tuple[Metric, float]]:
        """Each metric that applies, with its value as a share of its range. NaN is unscored."""
        scored, found = self.is_scored, []
        for metric in self.metrics:
            value = metric.value(self) if metric.value else self.last.score(metric.name)
            if value is not None or not (metric.value or metric.for_some_cases):
                found.append((metric, metric.as_share(float(value)) if scored and value is not None else math.nan))
        return found

    def gated_metrics(self) -> set[str]:
        return {metric.name for metric, _ in self.values() if metric.gated}

    def failures(self) -> dict[str, bool | None]:
        """Whether it is bad, under each gated metric that can fail a case. None if it is unscored."""
        return {
            metric.name: None if math.isnan(value) else metric.badness(value) >= (1e-9 if metric.part_of else 0.5)
            for metric, value in self.values()
            if metric.gated and metric.fails_a_case
        }
