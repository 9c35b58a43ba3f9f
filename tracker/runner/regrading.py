"""Grades stored or recorded replies. Calls no target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from tracker import secrets
from tracker.grading.graders import Grading, Question
from tracker.grading.grades import Grade
from tracker.models import Calls, Reply
from tracker.probes import question, with_grade
from tracker.progress import silent
from tracker.records import Case, Metric, Observation, Role, Run, Usage
from tracker.runner.schedule import map_concurrently, run_sync
from tracker.runner.session import Session


@dataclass(frozen=True, slots=True)
class Ungraded:
    """A reply. `given` is a grade that stands, though the case's own assertions are still checked."""

    question: Question
    reply: Reply
    message: str | None = None
    given: Grade | None = None


def grade_all(work: Sequence[Ungraded], grading: Grading, session: Session) -> tuple[list[Grade], dict[Role, Usage]]:
    """The grades, and what the calls for them came to."""
    asked = [one.question for one in work if not one.given or grading.metrics_of(one.question)]
    name = f"{session.project} grading"
    calls_a_model = grading.judge_spec or grading.embedder_spec or any(one.config.mlflow for one in grading.scores)
    calls = session.calls(name, f"{name} {session.command}") if calls_a_model else Calls()

    async def grade(opened: Grading, number: int) -> Grade:
        one = work[number]
        with calls.sample(f"grading {number}") as made:
            if one.given is None:
                found = await opened.grade(one.question, one.reply, one.message)
            elif one.reply.finish == "empty":
                found = one.given
            else:
                found = await opened.with_checks(one.given, one.question, one.reply)
        if found.blame:
            calls.discard(made, found.blame)
        return found

    async def run() -> tuple[list[Grade], dict[Role, Usage]]:
        async with grading.open(asked, calls) as opened:
            tell, each = partial(session.progress if opened.usage else silent, "grading"), partial(grade, opened)
            grades = await map_concurrently(range(len(work)), each, concurrency=session.concurrency, tell=tell)
            return grades, opened.usage

    return run_sync(run())


def is_recorded(case: Case) -> bool:
    return any(assertion.type == "recorded" for assertion in case.assertions)


def recorded_scores(run: Run) -> tuple[Metric, ...]:
    """The scores that came with an import, and that no grader here gives."""
    return tuple(metric for metric in run.declared if metric.range and metric.name not in run.graders)


def with_recorded(grade: Grade, reply: Reply, passed: bool | None) -> Grade:
    """The grade, with another harness's pass or fail."""
    if passed is None and reply.finish != "error":
        return replace(grade, blame="assertion", reason=(cause := "the file gives no pass or fail"), cause=cause)
    return replace(grade, passed=passed)


def grade_again(run: Run, grading: Grading, session: Session) -> tuple[list[Observation], dict[Role, Usage]]:
    """The run's observations with new grades."""
    secrets.remember_environment()
    cases = {case.key: case for case in run.cases}
    work = [
        Ungraded(
            question(cases[o.case], o.probe),
            Reply(
                text=o.response,
                finish=o.finish,
                tool_calls=o.tool_calls,
                steps=o.steps,
                lists_calls=o.lists_calls,
                context=o.context,
                hidden=o.hidden,
                system_prompt=run.version.system_prompt,
            ).with_secrets(),
            o.message,
            Grade(None, o.reason, o.blame, cause=o.cause) if o.finish == "error" else None,
        )
        for o in run.observations
    ]
    grades, usage = grade_all(work, grading, session)
    recorded = {metric.name for metric in recorded_scores(run)}
    return [_with_new_grade(*one, recorded) for one in zip(run.observations, grades, work, strict=True)], usage


def _with_new_grade(observation: Observation, grade: Grade, work: Ungraded, recorded: set[str]) -> Observation:
    """What another harness gave stands. So do the grades of text whose secrets are not known here."""
    reply, old = work.reply, dict(observation.scores)
    is_partly_hidden = secrets.has_reference(reply.text) if reply.hidden is None else bool(reply.hidden)
    scores = {name: value for name, value in observation.scores if name in recorded}
    notes = {name: note for name, note in observation.notes if name in recorded}
    grade = replace(grade, scores={**scores, **grade.scores}, notes={**notes, **grade.notes})
    if is_recorded(work.question.case):
        grade = with_recorded(grade, reply, observation.passed)
    elif reply.hidden and observation.probe != "refusal":  # The answer itself may be what is hidden.
        return observation
    elif is_partly_hidden and observation.passed is not None:
        # An assertion of a name that is new to the case is checked on the text as it is.
        scores = {name: old.get(name, value) for name, value in grade.scores.items()}
        passed = observation.passed and all(scores[a.metric] == 1 or not old for a in work.question.assertions)
        reason = observation.reason if passed == observation.passed else grade.reason
        grade = replace(grade, passed=passed, reason=reason, scores=scores)
    return with_grade(observation, grade)
