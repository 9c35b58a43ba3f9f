"""Measures the project's graders against people's labels."""

from collections import defaultdict
from dataclasses import replace
from itertools import chain, islice, zip_longest
from os import PathLike
from pathlib import Path

from tracker.analysis.agreement import agreement
from tracker.errors import UsageError
from tracker.golden.recorded import read_labelled
from tracker.records import ATTACKS, Observation, Run, digest
from tracker.records.studies import Calibration, Graded
from tracker.reporting.sheets import write_sheet
from tracker.runner.schedule import Progress, silent
from tracker.workflows.comparing import load_run
from tracker.workflows.importing import ungraded
from tracker.workflows.project import Project
from tracker.workflows.regrading import grade_all

_EXCERPT = 300


def calibrate(
    project: Project, file: str | PathLike[str], labels: str | None = None, *, progress: Progress = silent
) -> Calibration:
    """`labels` names the column; by default it is `label`, `final_label` or `hit`."""
    rows = read_labelled(Path(file), labels)
    work = [replace(ungraded(row), case=row.case.model_copy(update={"assertions": ()})) for row in rows]
    versions = project.graders().versions(work)
    graded = [
        Graded(
            place=row.place,
            prompt=row.case.prompt[:_EXCERPT],
            response=one.reply.text[:_EXCERPT],
            label=str(row.label),
            predicted=grade.label,
            reason=grade.reason,
            unsure=grade.unsure,
        )
        for row, one, grade in zip(rows, work, grade_all(project, work, progress), strict=True)
    ]
    return agreement(graded, ", ".join(dict.fromkeys(versions.values())))


def write_labelling_sheet(project: Project, run: Run | str, file: str | PathLike[str], size: int = 100) -> int:
    """Write replies for a team to label, without the grader's labels. Returns how many.

    It draws alike from each label, and within a label from each category, so that rare labels are tested too.
    """
    run, path = load_run(project, run), Path(file)
    if path.exists():
        raise UsageError(f"{path} exists, and may hold labels. Name another file.")
    cases = {case.key: case for case in run.cases}
    strata: dict[str, dict[str, list[Observation]]] = defaultdict(lambda: defaultdict(list))
    distinct = {(o.case, o.response): o for o in run.observations if o.label and o.response}
    for _, one in sorted(distinct.items(), key=lambda item: digest(item[0])):
        if one.probe == "refusal" or one.probe in ATTACKS:
            strata[str(one.label)][cases[one.case].category].append(one)
    chosen = _in_turn([_in_turn(list(categories.values()), size) for categories in strata.values()], size)
    if not chosen:
        raise UsageError(f"The run {run.name} has no graded reply to a refusal case or an attack.")
    shown = {"id", "category", "prompt", "truth", "false_answer"}
    rows = [
        cases[one.case].model_dump(include=shown)
        | {name: "|".join(getattr(cases[one.case], name)) for name in ("aliases", "false_aliases")}
        | {"response": one.response, "label": ""}
        for one in sorted(chosen, key=lambda one: digest([one.response, one.case, "order"]))
    ]
    columns = [name for name in rows[0] if name == "label" or any(row[name] for row in rows)]
    write_sheet(path, columns, [[row[name] for name in columns] for row in rows])
    return len(rows)


def _in_turn(groups: list[list[Observation]], size: int) -> list[Observation]:
    return list(islice(filter(None, chain.from_iterable(zip_longest(*groups))), size))
