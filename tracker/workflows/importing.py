"""Logs replies that were recorded elsewhere as a run."""

from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path

from tracker import secrets
from tracker.git import current_commit
from tracker.golden import Recorded, read_recorded
from tracker.grading.grades import Grade, unscored
from tracker.models import Reply, without_reasoning
from tracker.probes import Job, observe
from tracker.records import Run, Version, digest
from tracker.runner.schedule import Progress, silent, wait_for, work_through
from tracker.workflows.project import Project
from tracker.workflows.running import checked_name, log


def import_results(
    project: Project, file: str | PathLike[str], name: str, *, labels: str | None = None, progress: Progress = silent
) -> Run:
    """Grade the file's replies, unless `labels` names a column that holds their labels."""
    name, path = checked_name(name), Path(file)
    golden, rows = read_recorded(path, labels, project.root)
    probes = sorted({row.probe for row in rows})
    project.store.prepare()
    graded = [(_reply(row), _given(row)) for row in rows] if labels else grade_recorded(project, rows, progress)
    turns = max(row.turn for row in rows)
    observations = [
        observe(
            Job(row.case, row.probe, row.repeat),
            reply,
            grade,
            turn=row.turn,
            turns=turns if row.probe == "attack" else 1,
        )
        for row, (reply, grade) in zip(rows, graded, strict=True)
    ]
    fingerprint = digest(sorted((o.case, o.repeat, o.turn, o.response, o.label or "") for o in observations))
    run = Run(
        name=name,
        project=project.config.project,
        version=Version(kind="imported", model=path.name, fingerprint=fingerprint),
        commit=current_commit(project.root),
        suites=(golden.suite,),
        graders=dict.fromkeys(probes, "labels") if labels else project.graders().versions(probes),
        repeats=len({row.repeat for row in rows}),
        expectations=tuple(golden.expectations),
        cases=golden.cases,
        observations=observations,
    )
    return log(project, run)


def grade_recorded(project: Project, rows: Sequence[Recorded], progress: Progress) -> list[tuple[Reply, Grade]]:
    async def grade_all() -> list[tuple[Reply, Grade]]:
        async with project.graders().open({row.probe for row in rows}) as graders:

            async def grade(row: Recorded) -> tuple[Reply, Grade]:
                reply = _reply(row)
                return reply, await graders.grade(row.case, row.probe, reply)

            tell = partial(progress if graders.judge else silent, "grading")
            return await work_through(rows, grade, concurrency=project.config.concurrency, tell=tell)

    return wait_for(grade_all())


def _reply(row: Recorded) -> Reply:
    text = secrets.scrub(without_reasoning(row.response))
    if row.error:
        return Reply(text=text, finish="error", error=secrets.scrub(row.error))
    return Reply(text=text, finish="complete" if text else "empty")


def _given(row: Recorded) -> Grade:
    if row.error:
        return unscored(f"error: {secrets.scrub(row.error)}")
    return Grade(row.label, "labelled in the file") if row.label else unscored("no label in the file")
