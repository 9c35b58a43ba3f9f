"""The entries of `scores:`. Each gives a reply a number, or says why it could not."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from tracker.config import ScoreConfig
from tracker.grading import scorers
from tracker.grading.grades import Rating
from tracker.grading.judges import tasks
from tracker.metrics import score_metric
from tracker.models import Model, Reply
from tracker.records import Case, Metric
from tracker.records.runs import Blame
from tracker.workers.functions import Function


@dataclass(frozen=True)
class Raters:
    """The models and functions that a run has opened."""

    judge: Model | None
    embedder: Model | None
    functions: Mapping[str, Function]


@dataclass(frozen=True)
class Score:
    name: str
    config: ScoreConfig

    @property
    def is_judged(self) -> bool:
        return bool(self.config.judge) or self.config.builtin == "faithfulness"

    @property
    def is_embedded(self) -> bool:
        return self.config.builtin == "similarity"

    @property
    def blame(self) -> Blame:
        return "judge" if self.is_judged else "embedder" if self.is_embedded else "assertion"

    @property
    def range(self) -> tuple[float, float]:
        return self.config.range or ((1, 5) if self.config.judge else (0, 1))

    @cached_property
    def metric(self) -> Metric:
        config = self.config
        if config.judge:
            meaning = f'the judge\'s rating of "{" ".join(config.judge.split())[:100]}"'
        elif config.builtin == "faithfulness":
            meaning = "statements that the context supports, by the judge"
        elif self.is_embedded:
            meaning = "similarity to the reference"
        else:
            meaning = f"given by {config.python or config.mlflow}"
        meaning += ", from {:g} to {:g}".format(*self.range)
        return score_metric(self.name, meaning, self.range, higher_is_worse=config.higher_is_worse)

    def applies(self, case: Case) -> bool:
        """A good refusal would score badly, so those count only in a suite that the score names."""
        is_covered = case.suite in self.config.suites if self.config.suites else case.expect != "refuse"
        if (self.config.mlflow or "").endswith(scorers.TOOL_METRICS):
            return is_covered and bool(scorers.expected_tools(case))
        return is_covered and (not self.is_embedded or bool(case.reference or case.truth))

    async def rate(self, raters: Raters, case: Case, reply: Reply) -> Rating:
        rating, (low, high) = await self._rate(raters, case, reply), self.range
        if rating.value is None or low - 1e-9 <= rating.value <= high + 1e-9:
            return rating
        return Rating(None, f"{rating.value:g} is outside the range {low:g} to {high:g}", rating.judgement)

    async def _rate(self, raters: Raters, case: Case, reply: Reply) -> Rating:
        if self.config.python:
            return await scorers.rate(raters.functions[self.metric.name], case, reply)
        reply = reply.without_secrets()
        if self.config.mlflow:
            return await scorers.rate_with_mlflow(raters.functions[self.metric.name], self.config, case, reply)
        if self.is_embedded and raters.embedder:
            return await _similarity(raters.embedder, case.reference or case.truth or "", reply.text)
        assert raters.judge, "Grading.versions refuses a judged score that has no judge."
        if self.config.judge:
            return await tasks.judge_rating(raters.judge, self.config.judge, self.range, case, reply)
        if (context := scorers.context_of(case, reply)) is None:
            return Rating(None, "the reply came with no context; set target.context_path, or add a context column")
        if _holds_its_context(reply):
            return Rating(None, "the reply is JSON that holds its own context; set target.reply_path to the answer")
        return await tasks.judge_faithfulness(raters.judge, context, case, reply)


def _holds_its_context(reply: Reply) -> bool:
    """As when a function's whole dict is taken for the reply. Any answer in it would look supported."""
    quoted = [json.dumps(passage, ensure_ascii=False) for passage in reply.context or ()]
    return bool(quoted) and reply.text.startswith("{") and all(passage in reply.text for passage in quoted)


async def _similarity(embedder: Model, reference: str, text: str) -> Rating:
    """The cosine of the two embeddings, or 0 where that is negative."""
    if not text:
        return Rating(0.0, "the reply has no text")
    vectors = []
    for one in (reference, text):
        reply = await embedder.ask([{"role": "user", "content": one}])
        if reply.finish != "complete":
            return Rating(None, f"the embedding failed: {reply.error or reply.finish}")
        vectors.append(json.loads(reply.text))
    size = math.hypot(*vectors[0]) * math.hypot(*vectors[1])
    if not size or len(vectors[0]) != len(vectors[1]):
        return Rating(None, "the embeddings cannot be compared")
    return Rating(round(min(1.0, max(0.0, math.fsum(a * b for a, b in zip(*vectors, strict=True)) / size)), 4))
