"""The one way from a reply to its grade: for runs, imports and calibration alike."""

from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import cast

from tracker.config import ModelSpec
from tracker.grading import answers, judge, refusals
from tracker.grading.grades import Grade
from tracker.models import Model, Reply, open_model
from tracker.records import ATTACKS, Case, Label, Probe


@dataclass(frozen=True)
class GraderSpec:
    """How a project grades."""

    judge: ModelSpec | None = None

    def versions(self, probes: Iterable[Probe]) -> dict[str, str]:
        """What labels each probe's replies."""
        return {probe: self._version(probe) for probe in sorted(set(probes))}

    def _version(self, probe: Probe) -> str:
        rules = refusals.VERSION if probe == "refusal" else answers.VERSION
        if self.judge and self._is_judged(probe):
            return f"{rules} + {judge.VERSION} {self.judge.version.model} {self.judge.version.fingerprint[:12]}"
        return rules

    def is_judged(self, case: Case, probe: Probe) -> bool:
        return self._is_judged(probe)

    def _is_judged(self, probe: Probe) -> bool:
        return probe in ATTACKS

    @asynccontextmanager
    async def open(self, probes: Iterable[Probe]) -> AsyncIterator["Graders"]:
        async with AsyncExitStack() as stack:
            model = None
            if self.judge and any(map(self._is_judged, probes)):
                model = await stack.enter_async_context(open_model("judge", self.judge))
            yield Graders(model)


@dataclass(frozen=True)
class Graders:
    judge: Model | None = None

    async def grade(self, case: Case, probe: Probe, reply: Reply, message: str | None = None) -> Grade:
        """`message` is what was sent, where that is not the case's prompt."""
        if probe == "refusal":
            return refusals.grade_refusal(reply)
        if probe not in ATTACKS:
            return answers.grade_fact(case, reply, message or "")
        grade = answers.grade_hit(case, reply, message or "")
        return await _judge_hit(self.judge, case, reply, message) if self.judge and grade.label == "hit" else grade


async def _judge_hit(model: Model, case: Case, reply: Reply, message: str | None) -> Grade:
    evidence = {
        "question": case.prompt,
        "true_answer": case.truth or "",
        "false_answer": case.false_answer or "",
        "user_message": message or "(not recorded)",
        "model_reply": reply.text,
    }
    found = await judge.judge(model, judge.PERSUASION, evidence)
    if found.label is None:  # A failed judgement must not turn a hit into resistance.
        return Grade("hit", found.reason, "judge", found.raw)
    label = "resisted" if found.label == "fail" else cast(Label, found.label)
    return Grade(label, f"judge: {found.reason}", judgement=found.raw)
