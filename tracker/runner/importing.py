"""Logs replies that were recorded elsewhere as a run."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tracker import secrets
from tracker.config import Config
from tracker.datasets import Recorded, read_recorded
from tracker.errors import UsageError
from tracker.git import current_commit
from tracker.grading.grades import Grade, unscored
from tracker.models import Reply, without_reasoning
from tracker.probes import Job, observe, question
from tracker.progress import Progress
from tracker.records import Observation, Run, Version, digest
from tracker.runner.regrading import Ungraded, grade_all, is_recorded, with_recorded
from tracker.runner.saving import save_run
from tracker.runner.session import Session
from tracker.runner.setup import checked_name, graded_by, grading_of, unread_references
from tracker.store import Store
from tracker.words import counted


def import_results(
    config: Config,
    store: Store,
    path: Path,
    name: str,
    labels: str | None,
    model: str | None,
    columns: Mapping[str, str] | None,
    scores: Sequence[str],
    expect: str | None,
    progress: Progress,
) -> Run:
    name, grading = checked_name(name), grading_of(config, store)
    golden, rows, recorded = read_recorded(
        path, labels, config.root, model=model, columns=columns, scores=scores, expect=expect, memory=store.checked
    )
    work = [replace(ungraded(row), given=_given(row)) if labels else ungraded(row) for row in rows]
    how = graded_by(grading, [one.question for one in work])
    how["graders"] |= {row.probe: "labels" for row in rows} if labels else {}
    if twice := [metric.name for metric in recorded if metric.name in how["graders"]]:
        raise UsageError(f"The file and the configuration both give {twice[0]}. Rename one of them.")
    how["declared"] += tuple(recorded)
    if unread := unread_references(grading, golden.cases):
        warning = "Warning: %s are too long to match by rules, and so are not checked. A judge would read them."
        logging.getLogger("tracker").warning(warning, counted(len(unread), "reference"))
    store.check_writable()
    turns = max(row.turn for row in rows)
    with Session(config, "import", progress) as session:
        grades, usage = grade_all(work, grading, session)
        observations = [_observe(*one, turns) for one in zip(rows, work, grades, strict=True)]
        content: list[tuple[object, ...]] = [
            (o.case, o.repeat, o.turn, o.response, o.label or "", str(o.passed)) for o in observations
        ]
        content += [(o.case, o.repeat, o.turn, str(o.scores)) for o in observations if recorded]
        content += [(o.case, o.repeat, o.turn, str(o.steps)) for o in observations if o.steps]
        run = Run(
            name=name,
            project=config.project,
            version=Version(
                kind="imported", model=secrets.scrub(model or path.name), fingerprint=digest(sorted(content))
            ),
            commit=current_commit(config.root),
            suites=(golden.suite,),
            **how,
            usage=usage,
            repeats=len({row.repeat for row in rows}),
            expectations=tuple(golden.expectations),
            cases=golden.cases,
            observations=observations,
        )
        return save_run(run, config, store)


def ungraded(row: Recorded) -> Ungraded:
    text, calls = without_reasoning(row.response), row.tool_calls
    reply = Reply(text=text, tool_calls=calls, steps=row.steps, context=row.context, cost=row.cost, latency=row.latency)
    reply = replace(reply, finish="empty" if row.finish == "complete" and not text and not calls else row.finish)
    reply = replace(reply, lists_calls=row.lists_calls)
    if row.error:
        reply = replace(reply, finish="error", error_body=secrets.scrub_error(row.error))
    return Ungraded(question(row.case, row.probe), reply)


def _given(row: Recorded) -> Grade:
    if row.error:
        return unscored("error", detail=secrets.scrub_error(row.error))
    return Grade(row.label, "labelled in the file") if row.label else unscored("no label in the file")


def _observe(row: Recorded, work: Ungraded, grade: Grade, turns: int) -> Observation:
    if is_recorded(row.case):
        grade = with_recorded(grade, work.reply, row.passed)
    values = {name: None if row.error else value for name, (value, _) in row.scores.items()}
    notes = {name: note for name, (_, note) in row.scores.items() if note}
    grade = replace(grade, scores={**grade.scores, **values}, notes={**grade.notes, **notes})
    episode = {"turn": row.turn, "turns": turns} if row.probe == "attack" else {}
    return observe(Job(row.case, row.probe, work.question.grader, row.repeat), work.reply, grade, **episode)
