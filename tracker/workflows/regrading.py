"""Grades stored or recorded replies with the project's graders. Calls no target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial

from tracker.errors import UsageError
from tracker.grading.grades import Grade
from tracker.models import Reply
from tracker.probes import graded
from tracker.records import Case, Observation, Probe, Purpose, Run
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


def grade_all(project: Project, work: Sequence[Ungraded], progress: Progress) -> list[Grade]:
    async def run() -> list[Grade]:
        async with project.graders().open([one for one in work if not one.given or one.case.assertions]) as graders:

            async def grade(one: Ungraded) -> Grade:
                if one.given is None:
                    return await graders.grade(one.case, one.probe, one.reply, one.message)
                if one.reply.finish == "empty":
                    return one.given
                return await graders.with_assertions(one.given, one.case, one.probe, one.reply)

            tell = partial(progress if graders.judge else silent, "grading")
            return await work_through(work, grade, concurrency=project.config.concurrency, tell=tell)

    return wait_for(run())


def regrade(project: Project, run: Run | str, name: str | None = None, *, progress: Progress = silent) -> Run:
    """A new run, of the same replies under the project's graders."""
    run = run if isinstance(run, Run) else project.store.load(run)
    if not any(observation.response for observation in run.observations):
        raise UsageError(f"The run {run.name} holds labels and no replies, so there is nothing to grade.")
    return log(project, _regraded(project, run, name, run.purpose, progress))


def graded_alike(project: Project, run: Run, progress: Progress) -> Run:
    """The run, or else its replies under the project's graders, if enough of them can be graded."""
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
    name, work = checked_name(name or f"{run.name[:190]}+regraded"), _ungraded(run)
    graders = project.graders().versions(work)
    grades = grade_all(project, work, progress)
    return run.model_copy(
        update={
            "name": name,
            "purpose": purpose,
            "created": run.created + timedelta(milliseconds=1),
            "replies_from": run.run_id,
            "graders": graders,
            "observations": [_with(*pair) for pair in zip(run.observations, grades, work, strict=True)],
        }
    )


def _ungraded(run: Run) -> list[Ungraded]:
    cases = {case.key: case for case in run.cases}
    return [
        Ungraded(
            cases[o.case],
            o.probe,
            Reply(text=o.response, finish=o.finish, tool_calls=o.tool_calls),
            o.message,
            Grade(None, o.reason, o.blame) if o.finish == "error" else None,
        )
        for o in run.observations
    ]


def _with(observation: Observation, grade: Grade, work: Ungraded) -> Observation:
    was_imported = any(assertion.type == "recorded" for assertion in work.case.assertions)
    return graded(observation, replace(grade, passed=observation.passed) if was_imported else grade)
