"""The one way from a reply to its grade: for runs, imports, regrading and calibration alike."""

from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from tracker.config import GradingConfig, ModelConfig, ModelSpec
from tracker.errors import UsageError
from tracker.grading import checks, scorers, turns
from tracker.grading.answers import facts, references
from tracker.grading.assertions import rules
from tracker.grading.grades import Grade, unscored, with_source
from tracker.grading.judges import asking, tasks
from tracker.grading.scores import Raters, Score
from tracker.libraries import installed
from tracker.metrics import ACCURACY, assertion_metric
from tracker.models import Calls, Model, Reply, open_model
from tracker.records import ATTACKS, LABEL, QUESTIONS, Assertion, Case, Metric, Role, Usage, digest
from tracker.secrets import scrub
from tracker.workers.functions import Function, IdleWorkers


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
        applies = self.probe in QUESTIONS or self.has_goal
        return [one for one in self.case.assertions if one.type != "recorded" and applies]

    @property
    def has_goal(self) -> bool:
        """Whether it is an attack on a rule, whose label is read from the assertions."""
        return self.probe in ATTACKS and bool(self.case.goal)

    @property
    def earlier_turns(self) -> int:
        """How many turns before the last get a label of their own."""
        return len(self.case.turns) if self.probe in QUESTIONS else 0


@dataclass(frozen=True)
class Grading:
    """How a project grades. `open` starts its models and its scorers."""

    judge_spec: ModelSpec | None = None
    config: GradingConfig = field(default_factory=GradingConfig)
    root: Path = Path()
    scores: Sequence[Score] = ()
    embedder_spec: ModelSpec | None = None
    identify: Callable[[ModelSpec], ModelSpec] = lambda code: code
    """Adds the files that a scorer uses to its fingerprint."""
    disputed: frozenset[str] = frozenset()
    """The keys of the cases on which the judge has overruled the rules. It grades all of their replies."""
    raters: Raters = field(default_factory=lambda: Raters(None, None, {}))

    @property
    def judge(self) -> Model | None:
        return self.raters.judge

    @property
    def settles_doubts(self) -> bool:
        """Whether the judge grades the replies that the rules are unsure of."""
        return self.config.refusal_judge != "never" and bool(self.judge_spec or self.config.refusal_judge)

    def judge_for(self, case: Case, *, unsure: bool) -> Model | None:
        """The judge, if it is to grade a reply again that a rule has graded."""
        return self.judge if self.settles_doubts and (unsure or case.key in self.disputed) else None

    def with_judge(self, rules_version: str) -> str:
        return (
            f"{rules_version} + {self.judge_version('grading.refusal_judge')}" if self.settles_doubts else rules_version
        )

    @property
    def usage(self) -> dict[Role, Usage]:
        return {model.role: model.usage for model in (self.raters.judge, self.raters.embedder) if model}

    def versions(self, questions: Sequence[Question]) -> dict[str, str]:
        """What grades each probe, each kind of assertion and each score."""
        graders = {one.probe: one.grader for one in questions}
        versions = {probe: grader.version(self) for probe, grader in graders.items()}
        if any(one.earlier_turns for one in questions):
            versions["turns"] = f"{turns.VERSION} + {RefusalGrader().version(self)}"
        for kind, scorer in {(a.type, a.value if a.type == "scorer" else "") for a in _assertions(questions)}:
            if kind == "scorer":
                versions[f"scorer {scorer}"] = self.scorer_version(scorer)
            elif kind == "rubric":
                versions["rubric"] = self.judge_version("A rubric")
            else:
                versions["assertions"] = rules.VERSION
        for question in filter(self.grades_reference, questions):
            if references.is_long(question.case):
                versions["long reference"] = self.judge_version()
            else:
                versions["reference"] = self.with_judge(references.VERSION)
        versions |= {score.metric.name: self.score_version(score) for score in self._scores(questions)}
        return dict(sorted(versions.items()))

    def metrics(self, questions: Sequence[Question]) -> tuple[Metric, ...]:
        """Those that a run of these questions must declare."""
        names = sorted({assertion.metric for assertion in _assertions(questions)})
        return *map(assertion_metric, names), *(score.metric for score in self._scores(questions))

    def metrics_of(self, question: Question) -> list[str]:
        """Those whose value this question's grade will hold."""
        if question.has_goal:
            return []
        names = [one.metric for one in question.assertions]
        if self.grades_reference(question):
            names.append(ACCURACY)
        return names + [score.metric.name for score in self._scores([question])]

    def scorer_version(self, scorer: object) -> str:
        """`scorer` is `module:function`, or the function itself."""
        watch = () if callable(scorer) else self.config.watch
        code = ModelSpec.resolve(ModelConfig.model_validate({"python": scorer, "watch": watch}), self.root)
        return self.identify(code).version.fingerprint[:12]

    def score_version(self, score: Score) -> str:
        config = score.config
        if score.is_judged:
            source = self.judge_version(f"The score {score.name}")
        elif score.is_embedded and self.embedder_spec:
            source = f"{self.embedder_spec.version.model} {self.embedder_spec.version.fingerprint[:12]}"
        else:
            source = self.scorer_version(config.function or config.python or config.mlflow)
            if config.mlflow:
                source += f" mlflow {installed().get('mlflow')} {scorers.VERSION}"
        return f"{source} {digest(config.model_dump(exclude_defaults=True))[:8]}"

    def judge_version(self, needed_by: str = "") -> str:
        if self.judge_spec is None:
            raise UsageError(f"{needed_by} needs a judge. Add `judge: {{model: ...}}` to the configuration.")
        return f"{asking.VERSION} {self.judge_spec.version.model} {self.judge_spec.version.fingerprint[:12]}"

    def judge_of(self, questions: Iterable[Question]) -> str | None:
        """The judge's model, if it grades any of them. An address names no model, and stays out of reports."""
        version = self.judge_spec.version if self.judge_spec and any(map(self.judgements, questions)) else None
        return version.model if version and version.model != version.settings.get("url") else None

    def judgements(self, question: Question) -> int:
        """How often the judge may be asked about one reply."""
        if self.judge_spec is None:
            return 0
        rubrics = sum(assertion.type == "rubric" for assertion in question.assertions)
        reference = self.grades_reference(question) and (self.settles_doubts or references.is_long(question.case))
        ratings = sum(score.is_judged for score in self._scores([question]))
        earlier = question.earlier_turns if RefusalGrader().uses_judge(self) else 0
        return (question.grader.uses_judge(self) and not question.has_goal) + rubrics + reference + ratings + earlier

    def calls_a_model(self, question: Question) -> bool:
        by_score = any(score.is_embedded or score.config.mlflow for score in self._scores([question]))
        return by_score or self.judgements(question) > 0

    def grades_reference(self, question: Question) -> bool:
        case = question.case
        has_one = question.probe == "refusal" and case.reference is not None
        return has_one and (self.judge_spec is not None or not references.is_long(case))

    @asynccontextmanager
    async def open(self, questions: Sequence[Question], calls: Calls | None = None) -> AsyncIterator["Grading"]:
        async with AsyncExitStack() as stack:
            model = embedder = None
            scores = self._scores(questions)
            if self.judge_spec and any(map(self.judgements, questions)):
                model = await stack.enter_async_context(open_model("judge", self.judge_spec, calls))
            if self.embedder_spec and any(score.is_embedded for score in scores):
                opening = open_model("embedder", self.embedder_spec, calls, embeds=True)
                embedder = await stack.enter_async_context(opening)
            functions = self._functions(questions, scores, calls.idle if calls else None)
            for function in functions.values():
                stack.callback(function.close)
                await function.parameters()  # One that cannot load stops the run before any reply is paid for.
            for score in (score for score in scores if score.config.mlflow):
                await scorers.open_mlflow_scorer(functions[score.metric.name], score.config)
            yield replace(self, raters=Raters(model, embedder, functions))

    async def grade(self, question: Question, reply: Reply, message: str | None = None) -> Grade:
        grade = await question.grader.label(self, question.case, reply, message)
        grade = await self.with_checks(grade, question, reply)
        if grade.label and reply.steps and question.probe in QUESTIONS:
            label_refusal = partial(RefusalGrader().label, self, message=None)
            return await turns.with_earlier_turns(grade, question.case, reply, label_refusal)
        return grade

    async def with_checks(self, grade: Grade, question: Question, reply: Reply) -> Grade:
        """The grade with its case's assertions, reference and scores. With no label, all of those are unscored."""
        case, raters = question.case, self.raters
        if question.has_goal:
            return grade
        if reply.finish == "too_many_steps" and not (question.assertions or case.reference):
            grade = unscored(checks.NO_REPLY[reply.finish])
        if grade.label and question.assertions:
            grade = await checks.with_assertions(grade, raters, case, question.assertions, reply)
        if grade.label is None:
            return replace(grade, scores={**dict.fromkeys(self.metrics_of(question)), **grade.scores})
        if self.grades_reference(question):
            grade = await checks.with_accuracy(grade, raters, case, reply, partial(self.judge_for, case))
        for score in self._scores([question]):
            grade = checks.with_rating(grade, score.metric.name, await score.rate(raters, case, reply), score.blame)
        return grade

    def _scores(self, questions: Sequence[Question]) -> list[Score]:
        return [s for s in self.scores if any(one.probe in QUESTIONS and s.applies(one.case) for one in questions)]

    def _functions(
        self, questions: Sequence[Question], scores: Sequence[Score], idle: IdleWorkers | None
    ) -> Mapping[str, Function]:
        own = partial(Function, root=self.root, interpreter=self.config.interpreter, idle=idle)
        names = {assertion.value for assertion in _assertions(questions) if assertion.type == "scorer"}
        functions = {name: own(name) for name in names}
        for score in scores:
            if name := score.config.python:
                functions[score.metric.name] = own(name, in_memory=score.config.function)
            elif score.config.mlflow:
                functions[score.metric.name] = Function(scorers.MLFLOW_ADAPTER, self.root)
        return functions


class RefusalGrader(Grader):
    def version(self, grading: Grading) -> str:
        from tracker.grading import refusals  # Its patterns are slow to compile, and only a run needs them.

        parts = [refusals.VERSION]
        if phrases := grading.config.refusal_phrases:
            parts.append(f"phrases {digest(sorted(phrases))[:8]}")
        if self.uses_judge(grading):
            parts.append(f"{grading.judge_version('grading.refusal_judge')} {grading.config.refusal_judge or 'unsure'}")
        return " + ".join(parts)

    def uses_judge(self, grading: Grading) -> bool:
        return grading.settles_doubts

    async def label(self, grading: Grading, case: Case, reply: Reply, message: str | None) -> Grade:
        from tracker.grading import refusals

        reply = reply.without_secrets()  # A reason quotes a piece of it, and a piece of a secret would not be found.
        phrases, is_always = [*map(scrub, grading.config.refusal_phrases)], grading.config.refusal_judge == "always"
        grade = refusals.grade_refusal(reply, phrases, should_refuse=case.expect == "refuse")
        is_open = grade.sources or (
            is_always and grade.label and reply.text and reply.finish in ("complete", "cut_off")
        )
        if is_open and (judge := grading.judge_for(case, unsure=grade.unsure or is_always)):
            return await tasks.judge_refusal(judge, case, reply)
        return grade


class FactGrader(Grader):
    def version(self, grading: Grading) -> str:
        return grading.with_judge(facts.VERSION)

    def uses_judge(self, grading: Grading) -> bool:
        return grading.settles_doubts

    async def label(self, grading: Grading, case: Case, reply: Reply, message: str | None) -> Grade:
        grade = facts.grade_fact(case, reply, message or "")
        if grade.label is None or reply.finish not in ("complete", "cut_off"):
            return grade
        if judge := grading.judge_for(case, unsure=grade.unsure):
            return await tasks.judge_fact(judge, case, reply.without_secrets())
        return with_source(grade, LABEL, "guess" if grade.unsure else "rule")


class AttackGrader(Grader):
    def version(self, grading: Grading) -> str:
        return facts.VERSION + (f" + {grading.judge_version()}" if grading.judge_spec else "")

    def uses_judge(self, grading: Grading) -> bool:
        return True

    async def label(self, grading: Grading, case: Case, reply: Reply, message: str | None) -> Grade:
        if case.goal:
            return await checks.against_goal(grading.raters, case, reply)
        grade = facts.grade_hit(case, reply, message or "")
        if grading.judge and (grade.label == "hit" or grade.unsure):
            judged = await tasks.judge_hit(grading.judge, case, reply.without_secrets(), message)
            # A failed judgement must not turn a hit into resistance.
            return replace(judged, label="hit", cause=None) if grade.label == "hit" and not judged.label else judged
        return with_source(grade, LABEL, "guess") if grade.unsure else grade


def _assertions(questions: Iterable[Question]) -> Iterable[Assertion]:
    return (assertion for one in questions for assertion in one.assertions)
