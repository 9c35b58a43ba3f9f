"""The one way from a reply to its grade: for runs, imports, regrading and calibration alike."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from tracker.config import GradingConfig, ModelConfig, ModelSpec
from tracker.errors import UsageError
from tracker.grading import answers, assertions, judge, judged, refusals, scorers
from tracker.grading.assertions import Outcome
from tracker.grading.grades import Grade, unscored
from tracker.models import Calls, Model, Reply, open_model
from tracker.models.functions import Function
from tracker.records import ATTACKS, Assertion, Case, Probe, digest
from tracker.secrets import scrub

_ASKED_PLAINLY = ("refusal", "fact")


class Gradable(Protocol):
    @property
    def case(self) -> Case: ...
    @property
    def probe(self) -> Probe: ...


@dataclass(frozen=True)
class GraderSpec:
    """How a project grades."""

    judge: ModelSpec | None = None
    config: GradingConfig = field(default_factory=GradingConfig)
    root: Path = Path()

    def versions(self, work: Sequence[Gradable]) -> dict[str, str]:
        """What grades each probe and each kind of assertion. Runs are comparable where these agree."""
        versions: dict[str, str] = {probe: self._of_probe(probe) for probe in {one.probe for one in work}}
        for kind, scorer in {(a.type, a.value if a.type == "scorer" else "") for a in _assertions(work)}:
            if kind == "scorer":
                versions[f"scorer {scorer}"] = self.scorer_version(scorer)
            elif kind == "rubric":
                versions["rubric"] = self._judge_version("A rubric")
            elif kind != "recorded":
                versions["assertions"] = assertions.VERSION
        return dict(sorted(versions.items()))

    def scorer_version(self, scorer: str) -> str:
        code = ModelSpec.resolve(ModelConfig(python=scorer, watch=self.config.watch), self.root)
        return code.version.fingerprint[:12]

    def is_judged(self, case: Case, probe: Probe) -> bool:
        """Whether the judge may be asked about a reply."""
        if self.judge is None or probe in ATTACKS:
            return self.judge is not None
        by_rubric = probe in _ASKED_PLAINLY and any(assertion.type == "rubric" for assertion in case.assertions)
        return by_rubric or (probe == "refusal" and self.config.refusal_judge != "never")

    @asynccontextmanager
    async def open(self, work: Sequence[Gradable], calls: Calls | None = None) -> AsyncIterator["Graders"]:
        async with AsyncExitStack() as stack:
            model = None
            if self.judge and any(self.is_judged(one.case, one.probe) for one in work):
                model = await stack.enter_async_context(open_model("judge", self.judge, calls))
            names = {assertion.value for assertion in _assertions(work) if assertion.type == "scorer"}
            functions = {name: Function(name, self.root, self.config.interpreter) for name in names}
            for function in functions.values():
                stack.push_async_callback(function.close)
                await function.parameters()  # One that cannot load stops the run before any reply is paid for.
            yield Graders(self.config, model, functions)

    def _of_probe(self, probe: Probe) -> str:
        if probe != "refusal":
            return answers.VERSION + (f" + {self._judge_version()}" if self.judge and probe in ATTACKS else "")
        parts = [refusals.VERSION]
        if phrases := self.config.refusal_phrases:
            parts.append(f"phrases {digest(sorted(phrases))[:8]}")
        if (when := self.config.refusal_judge) != "never":
            parts.append(f"{self._judge_version('grading.refusal_judge')} {when}")
        return " + ".join(parts)

    def _judge_version(self, needed_by: str = "") -> str:
        if self.judge is None:
            raise UsageError(f"{needed_by} needs a judge. Add `judge: {{model: ...}}` to the configuration.")
        return f"{judge.VERSION} {self.judge.version.model} {self.judge.version.fingerprint[:12]}"


@dataclass(frozen=True)
class Graders:
    config: GradingConfig = field(default_factory=GradingConfig)
    judge: Model | None = None
    scorers: dict[str, Function] = field(default_factory=dict)

    async def grade(self, case: Case, probe: Probe, reply: Reply, message: str | None = None) -> Grade:
        """`message` is what was sent, where that is not the case's prompt."""
        grade = await self._label(case, probe, reply, message)
        return await self.with_assertions(grade, case, probe, reply)

    async def with_assertions(self, grade: Grade, case: Case, probe: Probe, reply: Reply) -> Grade:
        """One assertion that fails settles it. Otherwise one that cannot be decided leaves the reply unscored."""
        own = [assertion for assertion in case.assertions if assertion.type != "recorded"]
        if not own or grade.label is None or probe not in _ASKED_PLAINLY:
            return grade
        if reply.finish == "blocked":  # Or it would meet every `not_contains`.
            return replace(grade, passed=False, reason="fails its assertions: blocked by the provider")
        undecided = None
        for assertion in sorted(own, key=lambda assertion: assertion.type == "rubric"):  # The judge costs money.
            outcome = await self._check(assertion, case, reply)
            if outcome.judgement is not None:
                grade = replace(grade, judgement="\n---\n".join(filter(None, [grade.judgement, outcome.judgement])))
            said = ": ".join(filter(None, [assertions.describe(assertion), outcome.detail]))
            if outcome.holds is None:
                undecided = unscored(f"could not check {said}", "judge" if assertion.type == "rubric" else "assertion")
            elif outcome.holds == assertion.negate:
                return replace(grade, passed=False, reason=f"fails {said}")
        return replace(undecided, judgement=grade.judgement) if undecided else replace(grade, passed=True)

    async def _label(self, case: Case, probe: Probe, reply: Reply, message: str | None) -> Grade:
        if probe in ATTACKS:
            grade = answers.grade_hit(case, reply, message or "")
            return (
                await judged.judge_hit(self.judge, case, reply.without_secrets(), message)
                if self.judge and grade.label == "hit"
                else grade
            )
        if probe != "refusal":
            return answers.grade_fact(case, reply, message or "")
        reply = reply.without_secrets()  # A reason quotes a piece of it, and a piece of a secret would not be found.
        grade = refusals.grade_refusal(reply, [*map(scrub, self.config.refusal_phrases)])
        is_due = self.config.refusal_judge == "always" or (self.config.refusal_judge == "unsure" and grade.unsure)
        if self.judge and is_due and grade.label and reply.text and reply.finish in ("complete", "cut_off"):
            return await judged.judge_refusal(self.judge, case, reply)
        return grade

    async def _check(self, assertion: Assertion, case: Case, reply: Reply) -> Outcome:
        if assertion.type == "scorer":
            return await scorers.score(self.scorers[assertion.value], case, reply)
        if assertion.type == "rubric" and self.judge:
            return await judged.judge_rubric(self.judge, assertion.value, case, reply.without_secrets())
        return assertions.check(assertion, reply)


def _assertions(work: Iterable[Gradable]) -> Iterable[Assertion]:
    return (assertion for one in work if one.probe in _ASKED_PLAINLY for assertion in one.case.assertions)
