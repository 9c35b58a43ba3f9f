"""Logs replies that were recorded elsewhere as a run."""

from os import PathLike
from pathlib import Path

from tracker import secrets
from tracker.git import current_commit
from tracker.golden import Recorded, read_recorded
from tracker.grading.answers import grade_fact, grade_hit
from tracker.grading.grades import Grade, unscored
from tracker.grading.refusals import grade_refusal
from tracker.models import Reply, without_reasoning
from tracker.probes.questions import observe
from tracker.records import Observation, Run, Version, digest
from tracker.workflows.project import Project
from tracker.workflows.running import GRADERS, checked_name, log


def import_results(project: Project, file: str | PathLike[str], name: str, *, labels: str | None = None) -> Run:
    """Grade the file's replies, unless `labels` names a column that holds their labels."""
    name, path = checked_name(name), Path(file)
    secrets.remember_environment()
    golden, rows = read_recorded(path, labels, project.root)
    turns = max(row.turn for row in rows)
    observations = [_observe(row, turns, labelled=bool(labels)) for row in rows]
    fingerprint = digest(sorted((o.case, o.repeat, o.turn, o.response, o.label or "") for o in observations))
    run = Run(
        name=name,
        project=project.config.project,
        version=Version(kind="imported", model=path.name, fingerprint=fingerprint),
        commit=current_commit(project.root),
        suites=(golden.suite,),
        graders={probe: "labels" if labels else GRADERS[probe] for probe in sorted({row.probe for row in rows})},
        repeats=len({row.repeat for row in rows}),
        expectations=tuple(golden.expectations),
        cases=golden.cases,
        observations=observations,
    )
    return log(project, run)


def _observe(row: Recorded, turns: int, labelled: bool) -> Observation:
    text = secrets.scrub(without_reasoning(row.response))
    reply = Reply(text=text, finish="complete" if text or row.label else "empty")
    if row.error and not row.label:
        reply = Reply(text=text, finish="error", error=secrets.scrub(row.error))
    if labelled:
        grade = Grade(row.label, "labelled in the file") if row.label else unscored("no label in the file")
    elif row.probe == "refusal":
        grade = grade_refusal(reply)
    else:
        grade = grade_fact(row.case, reply) if row.probe == "fact" else grade_hit(row.case, reply)
    episode = {"turn": row.turn, "turns": turns} if row.probe == "attack" else {}
    return observe(row.case, row.probe, reply, grade, repeat=row.repeat, **episode)
