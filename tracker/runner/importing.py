"""Logs replies that were recorded elsewhere as a run."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tracker import secrets
from tracker.config import Config
from tracker.datasets import Recorded, read_recorded
from tracker.git import current_commit
from tracker.grading.grades import Grade, unscored
from tracker.models import Reply, without_reasoning
from tracker.probes import Job, observe, question
from tracker.records import Observation, Run, Version, digest
from tracker.runner.regrading import Ungraded, grade_all, is_recorded, with_recorded
from tracker.runner.saving import save_run
from tracker.runner.schedule import Progress
from tracker.runner.session import Session
from tracker.runner.setup import checked_name, grading_of
from tracker.store import Store


def import_results(
    config: Config,
    store: Store,
    path: Path,
    name: str,
    labels: str | None,
    model: str | None,
    columns: Mapping[str, str] | None,
    progress: Progress,
) -> Run:
    name, grading = checked_name(name), grading_of(config, store)
    golden, rows = read_recorded(path, labels, config.root, model=model, columns=columns)
    work = [replace(ungraded(row), given=_given(row)) if labels else ungraded(row) for row in rows]
    graders = grading.versions([one.question for one in work])
    graders |= {row.probe: "labels" for row in rows} if labels else {}
    store.check_writable()
    turns = max(row.turn for row in rows)
    with Session(config, "import", progress) as session:
        grades, usage = grade_all(work, grading, session)
        observations = [_observe(*one, turns) for one in zip(rows, work, grades, strict=True)]
        content = [(o.case, o.repeat, o.turn, o.response, o.label or "", str(o.passed)) for o in observations]
        run = Run(
            name=name,
            project=config.project,
            version=Version(
                kind="imported", model=secrets.scrub(model or path.name), fingerprint=digest(sorted(content))
            ),
            commit=current_commit(config.root),
            suites=(golden.suite,),
            graders=graders,
            usage=usage,
            repeats=len({row.repeat for row in rows}),
            expectations=tuple(golden.expectations),
            cases=golden.cases,
            observations=observations,
        )
        return save_run(run, config, store)


def ungraded(row: Recorded) -> Ungraded:
    text, calls = without_reasoning(row.response), row.tool_calls
    reply = Reply(text=text, tool_calls=calls, finish="complete" if text or calls else "empty")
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
    episode = {"turn": row.turn, "turns": turns} if row.probe == "attack" else {}
    return observe(Job(row.case, row.probe, work.question.grader, row.repeat), work.reply, grade, **episode)
