"""Grades stored or recorded replies. Calls no target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial

from tracker import secrets
from tracker.config import Config
from tracker.errors import UsageError
from tracker.grading.graders import Grading, Question
from tracker.grading.grades import Grade
from tracker.models import Calls, Reply
from tracker.probes import question, with_grade
from tracker.records import Assertion, Case, Observation, Role, Run, Usage
from tracker.runner.saving import save_run
from tracker.runner.schedule import Progress, silent, wait_for, work_through
from tracker.runner.session import Session
from tracker.runner.setup import checked_name, grading_of
from tracker.store import Store


@dataclass(frozen=True, slots=True)
class Ungraded:
    """A reply. `given` is a grade that stands, though the case's own assertions are still checked."""

    question: Question
    reply: Reply
    message: str | None = None
    given: Grade | None = None


def grade_all(work: Sequence[Ungraded], grading: Grading, session: Session) -> tuple[list[Grade], dict[Role, Usage]]:
    """The grades, and what the judge's calls came to."""
    asked = [one.question for one in work if not one.given or one.question.assertions]
    name = f"{session.project} grading"
    calls = session.calls(name, f"{name} {session.command}") if grading.judge_spec else Calls()

    async def grade(opened: Grading, number: int) -> Grade:
        one = work[number]
        with calls.sample(f"grading {number}") as made:
            if one.given is None:
                found = await opened.grade(one.question, one.reply, one.message)
            elif one.reply.finish == "empty":
                found = one.given
            else:
                found = await opened.with_assertions(one.given, one.question, one.reply)
        if found.blame:
            calls.discard(made, found.blame)
        return found

    async def run() -> tuple[list[Grade], dict[Role, Usage]]:
        async with grading.open(asked, calls) as opened:
            tell, each = partial(session.progress if opened.judge else silent, "grading"), partial(grade, opened)
            grades = await work_through(range(len(work)), each, concurrency=session.concurrency, tell=tell)
            return grades, {"judge": opened.judge.usage} if opened.judge else {}

    return wait_for(run())


def is_recorded(case: Case) -> bool:
    return any(assertion.type == "recorded" for assertion in case.assertions)


def with_recorded(grade: Grade, reply: Reply, passed: bool | None) -> Grade:
    """The grade, with another harness's pass or fail."""
    if passed is None and reply.finish != "error":
        return replace(grade, blame="assertion", reason=(cause := "the file gives no pass or fail"), cause=cause)
    return replace(grade, passed=passed)


def graders_for(run: Run, grading: Grading) -> dict[str, str]:
    """The versions that would grade the run's replies now."""
    cases = {case.key: case for case in run.cases}
    return grading.versions([question(cases[key], probe) for key, probe in {o.key[:2] for o in run.observations}])


def regrade(config: Config, store: Store, run: Run, name: str | None, progress: Progress) -> Run:
    store.check_writable()
    with Session(config, "regrade", progress) as session:
        return save_run(regraded(run, grading_of(config, store), session, name), config, store)


def regraded(run: Run, grading: Grading, session: Session, name: str | None = None) -> Run:
    """It keeps the run's date, since its replies are no newer; a millisecond more sorts it after the original."""
    if "labels" in run.graders.values() and not any(one.text for one in run.observations):
        raise UsageError(f"The run {run.name} holds labels and no replies, so there is nothing to grade.")
    name, graders = checked_name(name or f"{run.name[:190]}+regraded"), graders_for(run, grading)
    observations, usage = grade_again(run, grading, session)
    return run.model_copy(
        update={
            "name": name,
            "created": run.created + timedelta(milliseconds=1),
            "replies_from": run.run_id,
            "graders": graders,
            "usage": {role: used for role, used in run.usage.items() if role != "judge"} | usage,
            "observations": observations,
        }
    )


def grade_again(run: Run, grading: Grading, session: Session) -> tuple[list[Observation], dict[Role, Usage]]:
    """The run's observations with new grades. If `grading` has no judge, every rubric holds."""
    secrets.remember_environment()
    cases = {case.key: case if grading.judge_spec else _without_rubrics(case) for case in run.cases}
    work = [
        Ungraded(
            question(cases[o.case], o.probe),
            Reply(text=o.response, finish=o.finish, tool_calls=o.tool_calls, hidden=o.hidden).with_secrets(),
            o.message,
            Grade(None, o.reason, o.blame, cause=o.cause) if o.finish == "error" else None,
        )
        for o in run.observations
    ]
    grades, usage = grade_all(work, grading, session)
    return [_with_new_grade(*one) for one in zip(run.observations, grades, work, strict=True)], usage


def _without_rubrics(case: Case) -> Case:
    anything = Assertion(type="contains", value="")
    return case.model_copy(update={"assertions": [anything if a.type == "rubric" else a for a in case.assertions]})


def _with_new_grade(observation: Observation, grade: Grade, work: Ungraded) -> Observation:
    """A pass or fail stands if another harness gave it. So does a grade of text whose secrets are not known here."""
    reply = work.reply
    is_partly_hidden = secrets.has_reference(reply.text) if reply.hidden is None else bool(reply.hidden)
    if is_recorded(work.question.case):
        grade = with_recorded(grade, reply, observation.passed)
    elif is_partly_hidden and observation.passed not in (None, grade.passed):
        grade = replace(grade, passed=observation.passed, reason=observation.reason)
    elif reply.hidden and observation.probe != "refusal":  # The answer itself may be what is hidden.
        return observation
    return with_grade(observation, grade)
