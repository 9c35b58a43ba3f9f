"""Logs replies that were recorded elsewhere as a run."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path

from tracker import secrets
from tracker.golden import Recorded, read_recorded
from tracker.grading.grades import Grade, unscored
from tracker.models import Reply, without_reasoning
from tracker.probes import Job, observe
from tracker.records import Observation, Run, Version, digest
from tracker.runner.schedule import Progress, silent
from tracker.workflows.project import Project
from tracker.workflows.regrading import Ungraded, grade_all, is_recorded, with_recorded
from tracker.workflows.running import checked_name, log


def import_results(
    project: Project,
    file: str | PathLike[str],
    name: str,
    *,
    labels: str | None = None,
    model: str | None = None,
    columns: Mapping[str, str] | None = None,
    progress: Progress = silent,
) -> Run:
    """Grade the file's replies, unless `labels` names a column that holds their labels.

    `model` chooses among a file's several models. `columns` maps the tracker's column names to the file's.
    """
    name, path = checked_name(name), Path(file)
    golden, rows = read_recorded(path, labels, project.root, model=model, columns=columns)
    work = [replace(ungraded(row), given=_given(row)) if labels else ungraded(row) for row in rows]
    graders = project.graders().versions(work) | ({row.probe: "labels" for row in rows} if labels else {})
    project.store.prepare()
    turns = max(row.turn for row in rows)
    with project.resumable("import"):
        grades, usage = grade_all(project, work, progress)
        observations = [_observe(*one, turns) for one in zip(rows, work, grades, strict=True)]
        content = [(o.case, o.repeat, o.turn, o.response, o.label or "", str(o.passed)) for o in observations]
        run = Run(
            name=name,
            project=project.config.project,
            version=Version(
                kind="imported", model=secrets.scrub(model or path.name), fingerprint=digest(sorted(content))
            ),
            commit=project.commit,
            suites=(golden.suite,),
            graders=graders,
            usage=usage,
            repeats=len({row.repeat for row in rows}),
            expectations=tuple(golden.expectations),
            cases=golden.cases,
            observations=observations,
        )
        return log(project, run)


def ungraded(row: Recorded) -> Ungraded:
    text, calls = without_reasoning(row.response), row.tool_calls
    reply = Reply(text=text, tool_calls=calls, finish="complete" if text or calls else "empty")
    if row.error:
        reply = replace(reply, finish="error", error=secrets.scrub_error(row.error))
    return Ungraded(row.case, row.probe, reply)


def _given(row: Recorded) -> Grade:
    if row.error:
        return unscored(f"error: {secrets.scrub_error(row.error)}")
    return Grade(row.label, "labelled in the file") if row.label else unscored("no label in the file")


def _observe(row: Recorded, work: Ungraded, grade: Grade, turns: int) -> Observation:
    if is_recorded(row.case):
        grade = with_recorded(grade, work.reply, row.passed)
    episode = {"turn": row.turn, "turns": turns} if row.probe == "attack" else {}
    return observe(Job(row.case, row.probe, row.repeat), work.reply, grade, **episode)
