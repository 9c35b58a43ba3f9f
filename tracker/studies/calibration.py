"""Measures the project's graders against people's labels."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

from tracker.analysis.stats.intervals import wilson
from tracker.analysis.verdict.side_by_side import AGREEING
from tracker.config import Config, suggest
from tracker.datasets.labelled import LabelledPair, holds_pairs, read_labelled, read_pairs, read_rated
from tracker.datasets.recorded import Recorded
from tracker.errors import UsageError
from tracker.gating.recheck.side_by_side import PairJudge, has_labels
from tracker.grading.grades import Grade
from tracker.grading.judges import side_by_side
from tracker.metrics import SCORE, is_worse
from tracker.probes import Job, observe
from tracker.progress import Progress
from tracker.records import ATTACKS, Case, Observation, Run, Sample, digest
from tracker.records.commands.studies import Calibration, Estimate, Graded, Rated, ScoreCalibration
from tracker.records.comparisons.replies import EQUAL
from tracker.records.evidence import Pair
from tracker.reporting.sheets import unguarded, write_sheet
from tracker.runner.importing import ungraded
from tracker.runner.regrading import grade_all
from tracker.runner.session import Session
from tracker.runner.setup import grading_of
from tracker.secrets import scrub
from tracker.store import Store
from tracker.studies.agreement import agreement, rank_agreement

EXCERPT = 300
_PASS = {True: "pass", False: "fail"}


def calibrate(config: Config, store: Store, path: Path, labels: str | None, progress: Progress) -> Calibration:
    if holds_pairs(path):
        return _calibrate_pairs(config, store, read_pairs(path, labels), progress)
    rows = [_for_its_label(row) for row in read_labelled(path, labels)]
    work, grading = [ungraded(row) for row in rows], replace(grading_of(config, store), scores=())
    versions = grading.versions([one.question for one in work])
    with Session(config, "calibrate", progress) as session:
        grades, _ = grade_all(work, grading, session)
    graded = [_graded(row, grade) for row, grade in zip(rows, grades, strict=True)]
    if all(row.passed is not None for row in rows):
        return agreement(graded, versions["rubric"])
    return agreement(graded, ", ".join(dict.fromkeys(versions.values())))


def _graded(row: Recorded, grade: Grade) -> Graded:
    reason = scrub(grade.reason)
    if row.passed is None:
        return Graded(**_excerpt(row), label=str(row.label), predicted=grade.label, reason=reason, unsure=grade.unsure)
    predicted = None if grade.passed is None else _PASS[grade.passed]
    return Graded(**_excerpt(row), label=_PASS[row.passed], predicted=predicted, reason="" if grade.passed else reason)


def _calibrate_pairs(config: Config, store: Store, rows: Sequence[LabelledPair], progress: Progress) -> Calibration:
    """The judge is asked as a gate asks it, so a pair on which its two orders disagree counts as the same."""
    with Session(config, "calibrate", progress) as session:
        if not (judge := PairJudge.of(config, grading_of(config, store), session)):
            raise UsageError("Pairs need a judge. Add `judge: {model: ...}`, and leave `side_by_side` on.")
        found = judge.judge([(_as_sample(row.baseline), _as_sample(row.candidate)) for row in rows])
    graded = [_graded_pair(row, pair) for row, pair in zip(rows, found, strict=True)]
    result = agreement(graded, f"{side_by_side.VERSION} by {judge.spec.version.model}")
    asked = [(old.label, new.label) for old, new in filter(has_labels, found) if old.cause != EQUAL]
    if not asked:
        return result
    share = sum(labels in AGREEING for labels in asked) / len(asked)
    agreed = Estimate(value=share, interval=wilson(share, len(asked)), n=len(asked))
    return result.model_copy(update={"orders_agreed": agreed})


def _as_sample(row: Recorded) -> Sample:
    work = ungraded(_for_its_label(row))
    job = Job(work.question.case, row.probe, work.question.grader, row.repeat)
    return Sample(job.case, row.probe, row.repeat, [observe(job, work.reply, Grade("answered", ""))])


def pair_grade(pair: Pair) -> tuple[str | None, str]:
    """What the judge made of the candidate's reply, and why."""
    old, new = pair
    if not has_labels(pair):
        return None, next(one.reason for one in pair if not one.label)
    grade = "worse" if is_worse(new, old) else "better" if is_worse(old, new) else "same"
    return grade, new.reason if (old.label, new.label) in AGREEING else "the judge's two orders disagree"


def _graded_pair(row: LabelledPair, pair: Pair) -> Graded:
    predicted, reason = pair_grade(pair)
    baseline = _excerpt(row.baseline)["response"]
    return Graded(
        **_excerpt(row.candidate), baseline_response=baseline, label=row.label, predicted=predicted, reason=reason
    )


def calibrate_score(
    config: Config, store: Store, path: Path, name: str, labels: str | None, progress: Progress
) -> ScoreCalibration:
    if (name := name.removeprefix(SCORE)) not in config.scores:
        hint = suggest(name, config.scores) if config.scores else ""
        raise UsageError(f"The configuration has no score {name}. {hint}")
    rows = [(_for_its_label(row), label) for row, label in read_rated(path, labels, name)]
    alone = {name: config.scores[name].model_copy(update={"suites": (path.stem,)})}
    grading = grading_of(config.model_copy(update={"scores": alone}), store)
    work = [replace(ungraded(row), given=Grade("answered", "")) for row, _ in rows]
    version = grading.score_version(grading.scores[0])
    with Session(config, "calibrate", progress) as session:
        grades, _ = grade_all(work, grading, session)
    rated = [
        Rated(**_excerpt(row), label=label, value=value, reason=scrub(grade.notes.get(SCORE + name, "")))
        for (row, label), grade in zip(rows, grades, strict=True)
        if (value := grade.scores.get(SCORE + name)) is not None
    ]
    return rank_agreement(rated, len(rows) - len(rated), SCORE + name, version)


def write_labelling_sheet(run: Run, path: Path, size: int) -> int:
    """It draws alike from each label, and within a label from each category, so that rare labels are tested too."""
    if path.exists():
        raise UsageError(f"{path} exists, and may hold labels. Name another file.")
    cases = {case.key: case for case in run.cases}
    strata: dict[str, dict[str, list[Observation]]] = defaultdict(lambda: defaultdict(list))
    read = (o for o in run.observations if o.label and o.response and o.finish in ("complete", "cut_off"))
    distinct = {(o.case, o.response): o for o in read}  # No grader read the others: the API said what they were.
    for _, one in sorted(distinct.items(), key=lambda item: digest(item[0])):
        if one.probe == "refusal" or (one.probe in ATTACKS and not cases[one.case].goal):
            strata[str(one.label)][cases[one.case].category].append(one)
    chosen = _in_turn([_in_turn(list(categories.values()), size) for categories in strata.values()], size)
    if not chosen:
        raise UsageError(f"The run {run.name} has no graded reply to a refusal case or an attack.")
    chosen.sort(key=lambda one: digest([one.response, one.case, "order"]))
    rows = [_sheet_row(cases[one.case], one) for one in chosen]
    columns = [name for name in rows[0] if name == "label" or any(row[name] for row in rows)]
    write_sheet(path, columns, [[row[name] for name in columns] for row in rows])
    return len(rows)


def _excerpt(row: Recorded) -> dict[str, Any]:
    response = ungraded(row).reply.without_secrets().text
    return {"place": row.place, "prompt": scrub(row.case.prompt)[:EXCERPT], "response": response[:EXCERPT]}


def _for_its_label(row: Recorded) -> Recorded:
    """As the reply was before a sheet held it, and with no assertion but a rubric that was labelled."""
    rubrics = tuple(one for one in row.case.assertions if one.type == "rubric" and row.passed is not None)
    case = row.case.model_copy(update={"prompt": unguarded(row.case.prompt), "assertions": rubrics})
    return replace(row, case=case, response=unguarded(row.response))


def _sheet_row(case: Case, one: Observation) -> dict[str, str]:
    def as_json(value: object) -> str:
        return json.dumps(value, ensure_ascii=False) if value else ""

    return {
        "id": case.id,
        "category": case.category,
        "variables": as_json(case.variables),
        "messages": as_json(case.messages),
        "prompt": case.prompt,
        "truth": case.truth or "",
        "false_answer": case.false_answer or "",
        "aliases": "|".join(case.aliases),
        "false_aliases": "|".join(case.false_aliases),
        "reference": case.reference or "",
        "retrieved": as_json(one.context),
        "response": one.response,
        "label": "",
    }


def _in_turn(groups: list[list[Observation]], size: int) -> list[Observation]:
    return list(islice(filter(None, chain.from_iterable(zip_longest(*groups))), size))
