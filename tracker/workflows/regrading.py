"""Grades stored or recorded replies with the project's graders. Calls no target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial

from tracker import secrets
from tracker.errors import UsageError
from tracker.grading.grades import Grade
from tracker.models import Calls, Reply
from tracker.probes import graded
from tracker.records import Assertion, Case, Observation, Probe, Purpose, Role, Run, Usage
from tracker.runner.schedule import Progress, silent, wait_for, work_through
from tracker.workflows.project import Project
from tracker.workflows.running import checked_name, flaws, log


@dataclass(frozen=True, slots=True)
class Ungraded:
    """A reply. `given` is a grade that stands, though the case's own assertions are still checked."""

    case: Case
    probe: Probe
    reply: Reply
    message: str | None = None
    given: Grade | None = None


def grade_all(
    project: Project, work: Sequence[Ungraded], progress: Progress, *, judge: bool = True
) -> tuple[list[Grade], dict[Role, Usage]]:
    """The grades, and what the judge's calls came to."""
    asked, calls = [one for one in work if not one.given or one.case.assertions], Calls()
    if judge and project.judge:
        subject = f"{project.config.project} grading"
        calls = project.calls.journalled(
            subject, f"{subject} {project.command}", cache=True, resume=project.config.resume
        )

    async def run() -> tuple[list[Grade], dict[Role, Usage]]:
        async with project.graders(judge=judge).open(asked, calls) as graders:

            async def grade(one: Ungraded) -> Grade:
                if one.given is None:
                    return await graders.grade(one.case, one.probe, one.reply, one.message)
                if one.reply.finish == "empty":
                    return one.given
                return await graders.with_assertions(one.given, one.case, one.probe, one.reply)

            async def journalled(number: int) -> Grade:
                with calls.drawing(f"grading {number}") as drawing:
                    given = await grade(work[number])
                if given.blame:
                    calls.discard(drawing, given.blame)
                return given

            tell = partial(progress if graders.judge else silent, "grading")
            grades = await work_through(range(len(work)), journalled, concurrency=project.config.concurrency, tell=tell)
            return grades, {"judge": graders.judge.usage} if graders.judge else {}

    return wait_for(run())


def is_recorded(case: Case) -> bool:
    return any(assertion.type == "recorded" for assertion in case.assertions)


def with_recorded(grade: Grade, reply: Reply, passed: bool | None) -> Grade:
    """The grade, with another harness's pass or fail."""
    if passed is None and reply.finish != "error":
        return replace(grade, blame="assertion", reason="the file gives no pass or fail")
    return replace(grade, passed=passed)


def regrade(project: Project, run: Run | str, name: str | None = None, *, progress: Progress = silent) -> Run:
    """A new run, of the same replies under the project's graders."""
    with project.resumable("regrade"):
        return regrade_stored(project, run if isinstance(run, Run) else project.store.load(run), name, progress)


def regrade_stored(project: Project, run: Run, name: str | None, progress: Progress) -> Run:
    """The same, as a part of another command."""
    if "labels" in run.graders.values() and not any(o.response or o.tool_calls for o in run.observations):
        raise UsageError(f"The run {run.name} holds labels and no replies, so there is nothing to grade.")
    return log(project, _regraded(project, run, name, run.purpose, progress))


def graded_alike(project: Project, run: Run, progress: Progress) -> Run:
    """The run, or else its replies under the project's graders, if enough of them can be graded."""
    try:
        return _graded_alike(project, run, progress)
    except UsageError:  # Its cases need a scorer or a judge that has gone. The comparison says if that matters.
        return run


def _graded_alike(project: Project, run: Run, progress: Progress) -> Run:
    wanted = project.graders().versions(_ungraded(run))
    if wanted == run.graders:
        return run
    for stored in project.store.of_version(run.version.fingerprint, "derived"):
        if (stored.replies_from, stored.graders) == (run.run_id, wanted):
            return stored
    again = _regraded(project, run, None, "derived", progress)
    return run if flaws(again, project.config.gate) else log(project, again)


def _regraded(project: Project, run: Run, name: str | None, purpose: Purpose, progress: Progress) -> Run:
    """It keeps the run's date, since its replies are no newer; a millisecond more sorts it after the original."""
    name, graders = checked_name(name or f"{run.name[:190]}+regraded"), project.graders().versions(_ungraded(run))
    observations, usage = grade_again(project, run, progress)
    return run.model_copy(
        update={
            "name": name,
            "purpose": purpose,
            "created": run.created + timedelta(milliseconds=1),
            "replies_from": run.run_id,
            "graders": graders,
            "usage": {role: used for role, used in run.usage.items() if role != "judge"} | usage,
            "observations": observations,
        }
    )


def grade_again(
    project: Project, run: Run, progress: Progress, *, judge: bool = True
) -> tuple[list[Observation], dict[Role, Usage]]:
    """The run's observations under the project's graders. Without the `judge`, every rubric holds."""
    work = _ungraded(run, judge=judge)
    grades, usage = grade_all(project, work, progress, judge=judge)
    return [_with(*one) for one in zip(run.observations, grades, work, strict=True)], usage


def _without_rubrics(case: Case) -> Case:
    anything = Assertion(type="contains", value="")
    return case.model_copy(update={"assertions": [anything if a.type == "rubric" else a for a in case.assertions]})


def _ungraded(run: Run, *, judge: bool = True) -> list[Ungraded]:
    secrets.remember_environment()
    cases = {case.key: case if judge else _without_rubrics(case) for case in run.cases}
    return [
        Ungraded(
            cases[o.case],
            o.probe,
            Reply(text=o.response, finish=o.finish, tool_calls=o.tool_calls, hidden=o.hidden).with_secrets(),
            o.message,
            Grade(None, o.reason, o.blame) if o.finish == "error" else None,
        )
        for o in run.observations
    ]


def _with(observation: Observation, grade: Grade, work: Ungraded) -> Observation:
    """A pass or fail stands if another harness gave it. So does a grade of text whose secrets are not known here."""
    reply = work.reply
    is_partly_hidden = secrets.has_reference(reply.text) if reply.hidden is None else bool(reply.hidden)
    if is_recorded(work.case):
        grade = with_recorded(grade, work.reply, observation.passed)
    elif is_partly_hidden and observation.passed not in (None, grade.passed):
        grade = replace(grade, passed=observation.passed, reason=observation.reason)
    elif reply.hidden and observation.probe != "refusal":  # The answer itself may be what is hidden.
        return observation
    return graded(observation, grade)
