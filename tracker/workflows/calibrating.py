"""Measures the configured graders against a file's labels."""

from os import PathLike
from pathlib import Path

from tracker.analysis.agreement import agreement
from tracker.golden.recorded import read_labelled
from tracker.records.studies import Calibration, Graded
from tracker.runner.schedule import Progress, silent
from tracker.workflows.importing import grade_recorded
from tracker.workflows.project import Project

_EXCERPT = 300


def calibrate(
    project: Project, file: str | PathLike[str], labels: str | None = None, *, progress: Progress = silent
) -> Calibration:
    """`labels` names the column; by default it is `label`, `final_label` or `hit`."""
    rows = read_labelled(Path(file), labels)
    graded = [
        Graded(
            place=row.place,
            prompt=row.case.prompt[:_EXCERPT],
            response=reply.text[:_EXCERPT],
            label=str(row.label),
            predicted=grade.label,
            reason=grade.reason,
            unsure=grade.unsure,
        )
        for row, (reply, grade) in zip(rows, grade_recorded(project, rows, progress), strict=True)
    ]
    versions = project.graders().versions(row.probe for row in rows)
    return agreement(graded, ", ".join(dict.fromkeys(versions.values())))
