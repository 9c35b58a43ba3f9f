"""The one way from a reply to its grade: for runs, imports, regrading and calibration alike."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from tracker.config import GradingConfig, ModelConfig, ModelSpec
from tracker.errors import UsageError
from tracker.grading import answers, assertions, judge, judged, scorers
from tracker.grading.assertions import Outcome
from tracker.grading.grades import Grade, unscored
from tracker.models import Calls, Model, Reply, open_model
from tracker.records import QUESTIONS, Assertion, Case, digest
from tracker.secrets import scrub
from tracker.workers.functions import Function


class Grader:
    """Labels the replies to one probe."""

    def version(self, grading: "Grading") -> str:
        """Changes whenever a label could. Runs are comparable where their versions agree."""
        raise NotImplementedError

    def uses_judge(self, grading: "Grading") -> bool:
        return False

    async def label(self, grading: "Grading", case: Case, reply: Reply, message: str | None) -> Grade:
        """`message` is what was sent, where that is not the case's prompt."""
        raise NotImplementedError


@dataclass(frozen=True, slots=True)
class Question:
    """A case as one probe puts it."""

    case: Case
    probe: str
    grader: Grader

    @property
    def assertions(self) -> list[Assertion]:
        """Those that the tracker checks itself."""
        return [one for one in self.case.assertions if one.type != "recorded" and self.probe in QUESTIONS]


@dataclass(frozen=True)
class Grading:
    """How a project grades. `open` starts its judge and its scorers."""

    judge_spec: ModelSpec | None = None
    config: GradingConfig = field(default_factory=GradingConfig)
    root: Path = Path()
    judge: Model | None = None
    scorers: dict[str, Function] = field(default_factory=dict)

    def versions(self, questions: Sequence[Question]) -> dict[str, str]:
        """What grades each probe and each kind of assertion."""
        graders = {one.probe: one.grader for one in questions}
        versions = {probe: grader.version(self) for probe, grader in graders.items()}
        for kind, scorer in {(a.type, a.value if a.type == "scorer" else "") for a in _assertions(questions)}:
            if kind == "scorer":
                versions[f"scorer {scorer}"] = self.scorer_version(scorer)
            elif kind == "rubric":
                versions["rubric"] = self.judge_version("A rubric")
            else:
                versions["assertions"] = assertions.VERSION
        return dict(sorted(versions.items()))

    def scorer_version(self, scorer: str) -> str:
        code = ModelSpec.resolve(ModelConfig(python=scorer, watch=self.config.watch), self.root)
        return code.version.fingerprint[:12]

    def judge_version(self, needed_by: str = "") -> str:
        if self.judge_spec is None:
            raise UsageError(f"{needed_by} needs a judge. Add `judge: {{model: ...}}` to the configuration.")
        return f"{judge.VERSION} {self.judge_spec.version.model} {self.judge_spec.version.fingerprint[:12]}"

    def is_judged(self, question: Question) -> bool:
        """Whether the judge may be asked about a reply."""
        by_rubric = any(assertion.type == "rubric" for assertion in question.assertions)
        return self.judge_spec is not None and (by_rubric or question.grader.uses_judge(self))

    @asynccontextmanager
    async def open(self, questions: Sequence[Question], calls: Calls | None = None) -> AsyncIterator["Grading"]:
        async with AsyncExitStack() as stack:
            model = None
            if self.judge_spec and any(map(self.is_judged, questions)):
                model = await stack.enter_async_context(open_model("judge", self.judge_spec, calls))
            names = {assertion.value for assertion in _assertions(questions) if assertion.type == "scorer"}
            functions = {name: Function(name, self.root, self.config.interpreter) for name in names}
            for function in functions.values():
                stack.callback(function.close)
                await function.parameters()  # One that cannot load stops the run before any reply is paid for.
            yield replace(self, judge=model, scorers=functions)

    async def grade(self, question: Question, reply: Reply, message: str | None = None) -> Grade:
        grade = await question.grader.label(self, question.case, reply, message)
        return await self.with_assertions(grade, question, reply)

    async def with_assertions(self, grade: Grade, question: Question, reply: Reply) -> Grade:
        """One assertion that fails settles it. Otherwise one that cannot be decided leaves the reply unscored."""
        if grade.label is None or not question.assertions:
            return grade
        if reply.finish == "blocked":  # Or it would meet every `not_contains`.
            return replace(grade, passed=False, reason="fails its assertions: blocked by the provider")
        undecided = None
        for assertion in sorted(question.assertions, key=lambda one: one.type == "rubric"):  # The judge costs money.
            outcome = await self._check(assertion, question.case, reply)
            if outcome.judgement is not None:
                grade = replace(grade, judgement="\n---\n".join(filter(None, [grade.judgement, outcome.judgement])))
            said = ": ".join(filter(None, [assertions.describe(assertion), outcome.detail]))
            if outcome.holds is None:
                undecided = unscored("it could not be checked", "judge" if assertion.type == "rubric" else "assertion")
                undecided = replace(undecided, reason=f"could not check {said}")
            elif outcome.holds == assertion.negate:
                return replace(grade, passed=False, reason=f"fails {said}")
        return replace(undecided, judgement=grade.judgement) if undecided else replace(grade, passed=True)

    async def _check(self, assertion: Assertion, case: Case, reply: Reply) -> Outcome:
        if assertion.type == "scorer":
            return await scorers.score(self.scorers[assertion.value], case, reply)
        if assertion.type == "rubric" and self.judge:
            return await judged.judge_rubric(self.judge, assertion.value, case, reply.without_secrets())
        return assertions.check(assertion, reply)


class RefusalGrader(Grader):
    def version(self, grading: Grading) -> str:
        from tracker.grading import refusals  # Its patterns are slow to compile, and only a run needs them.

        parts = [refusals.VERSION]
        if phrases := grading.config.refusal_phrases:
            parts.append(f"phrases {digest(sorted(phrases))[:8]}")
        if self.uses_judge(grading):
            parts.append(f"{grading.judge_version('grading.refusal_judge')} {grading.config.refusal_judge}")
        return " + ".join(parts)

    def uses_judge(self, grading: Grading) -> bool:
        return grading.config.refusal_judge != "never"

    async def label(self, grading: Grading, case: Case, reply: Reply, message: str | None) -> Grade:
        from tracker.grading import refusals

        reply = reply.without_secrets()  # A reason quotes a piece of it, and a piece of a secret would not be found.
        grade = refusals.grade_refusal(reply, [*map(scrub, grading.config.refusal_phrases)])
        is_due = self.uses_judge(grading) and (grade.unsure or grading.config.refusal_judge == "always")
        if grading.judge and is_due and grade.label and reply.text and reply.finish in ("complete", "cut_off"):
            return await judged.judge_refusal(grading.judge, case, reply)
        return grade


class FactGrader(Grader):
    def version(self, grading: Grading) -> str:
        return answers.VERSION

    async def label(self, grading: Grading, case: Case, reply: Reply, message: str | None) -> Grade:
        return answers.grade_fact(case, reply, message or "")


class AttackGrader(Grader):
    def version(self, grading: Grading) -> str:
        return answers.VERSION + (f" + {grading.judge_version()}" if grading.judge_spec else "")

    def uses_judge(self, grading: Grading) -> bool:
        return True

    async def label(self, grading: Grading, case: Case, reply: Reply, message: str | None) -> Grade:
        grade = answers.grade_hit(case, reply, message or "")
        if grading.judge and grade.label == "hit":
            return await judged.judge_hit(grading.judge, case, reply.without_secrets(), message)
        return grade


def _assertions(questions: Iterable[Question]) -> Iterable[Assertion]:
    return (assertion for one in questions for assertion in one.assertions)
