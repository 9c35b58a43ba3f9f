"""Measures the graders against people's corrections and votes: those that graded, and the judge of today."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from tracker.analysis.marks import Marks, subject_of
from tracker.analysis.overlays import Overlay
from tracker.analysis.pairs import Pairs
from tracker.analysis.reviewing import grade_of
from tracker.config import Config
from tracker.errors import UsageError
from tracker.gating.decisions import FILE, read_decisions
from tracker.gating.recheck.side_by_side import PairJudge
from tracker.grading.graders import Grading
from tracker.metrics import ACCURACY, SCORE, WORSE_REPLY
from tracker.progress import Progress
from tracker.records import QUESTIONS, SIDE_BY_SIDE, Case, Observation, Reference, Run, Sample
from tracker.records.commands.studies import Graded, GraderAgreement, JudgeTrial, PeopleCalibration, Rated
from tracker.records.decisions import Correction, Vote
from tracker.runner.regrading import grade_again
from tracker.runner.session import Session
from tracker.runner.setup import grading_of
from tracker.store import Store
from tracker.studies.agreement import agreement, agrees, rank_agreement
from tracker.studies.calibration import EXCERPT, pair_grade

RUNS_SEARCHED = 100
_ALPHA = 0.05
_TODAY = "configured judge"

Opinion = tuple[str | float | None, str]
"""A grade, or None if there is none, and its reason."""


@dataclass
class _Reviewed:
    """A person's grade of a reply, or vote on a pair, and what the graders made of the same."""

    check: str
    label: str | float
    drawn: bool
    case: Case
    replies: tuple[Observation, ...]
    """In a pair, the candidate's is last."""
    run: Run
    is_withheld: bool
    opinions: dict[str, Opinion] = field(default_factory=dict)
    """By grader, in the order in which they were asked."""

    @property
    def before(self) -> Opinion:
        """The grade that stood before the person's."""
        return next((one for name, one in reversed(self.opinions.items()) if name != _TODAY), (None, ""))


def calibrate(config: Config, store: Store, progress: Progress) -> PeopleCalibration:
    marks = [entry for entry in read_decisions(config.root) if isinstance(entry, Correction | Vote)]
    if not marks:
        raise UsageError(
            f"{FILE} holds no corrections or votes to measure the graders by. "
            "Make some with `tracker review`, or give a file of labelled replies."
        )
    rows, disputed, not_found = _find_replies(marks, store)
    grading = grading_of(config, store)
    if grading.judge_spec and rows:
        with Session(config, "calibrate", progress) as session:
            _grade_replies([row for row in rows if row.check != WORSE_REPLY.name], grading, session)
            if judge := PairJudge.of(config, grading, session):
                _judge_pairs([row for row in rows if row.check == WORSE_REPLY.name], judge)

    groups: dict[tuple[str, bool], list[_Reviewed]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: (row.check, not row.drawn)):
        groups[row.check, row.drawn].append(row)
    return PeopleCalibration(
        grades=sum(row.check != WORSE_REPLY.name for row in rows),
        votes=sum(row.check == WORSE_REPLY.name for row in rows),
        disputed=disputed,
        not_found=not_found,
        judge=grading.judge_spec.version.model if grading.judge_spec else None,
        graders=tuple(one for group in groups.values() for one in _agreements(group)),
        trials=tuple(filter(None, map(_trial, groups.values()))),
    )


def _find_replies(marks: Sequence[Correction | Vote], store: Store) -> tuple[list[_Reviewed], int, int]:
    """Each from the newest run that has it. Also counts those that reviewers dispute, and those that no run has."""
    missing = {subject_of(mark) for mark in marks}
    drawn = {subject_of(mark) for mark in marks if mark.drawn}
    rows: list[_Reviewed] = []
    disputed = 0
    for reference, run in _stored_evidence(store):
        wanted = [mark for mark in marks if subject_of(mark) in missing]
        if {mark.case for mark in wanted}.isdisjoint(case.id for case in (*reference.run.cases, *run.cases)):
            continue
        pairs = Pairs(replace(reference, decisions=(), marks=()), run)
        found = Marks(wanted, reference.run, run, pairs.recheck)
        rows += _corrected(found.corrections, pairs, drawn)
        rows += _voted(found.votes, pairs, drawn)
        disputed += len(found.disputes)
        missing -= {subject_of(mark) for mark in found.used}
        if not missing:
            break
    return rows, disputed, len(missing)


def _stored_evidence(store: Store) -> Iterator[tuple[Reference, Run]]:
    """The newest runs with what each was compared with. Those that never were come last, each beside itself."""
    ids = [summary.run_id for summary in store.runs.history(RUNS_SEARCHED) if summary.finished]
    seen = set()
    for run_id in ids:
        newest = {one.baseline.run_id: one for one in store.comparisons.of(run_id) if one.evaluated}
        for comparison in reversed(newest.values()):
            evidence = store.evidence_of(comparison)
            seen |= {run_id, comparison.baseline.run_id}
            yield from ((reference, evidence.candidate) for reference in evidence.references)
    for run in (store.runs.load(run_id) for run_id in ids if run_id not in seen):
        yield Reference(run), run


def _corrected(corrections: Sequence[Correction], pairs: Pairs, drawn: set[object]) -> Iterator[_Reviewed]:
    runs, recheck = (pairs.baseline, pairs.candidate), pairs.recheck
    stored = (*recheck.baseline, *recheck.candidate, *runs[0].observations, *runs[1].observations)
    replies = {one.reply_id: one for one in stored if one.probe in QUESTIONS}
    second_opinions = Overlay(runs, recheck, ())
    for entry in corrections:
        reply = replies[entry.reply]
        case = pairs.candidate_cases.get(reply.case) or next(c for c in runs[0].cases if c.key == reply.case)
        row = _reviewed(entry.check, entry.grade, subject_of(entry) in drawn, case, (reply,), pairs)
        for one in (reply, *second_opinions.over([reply])):
            row.opinions[_grader_of(one, entry.check)] = _opinion(one, entry.check)
        yield row


def _voted(votes: Sequence[Vote], pairs: Pairs, drawn: set[object]) -> Iterator[_Reviewed]:
    comparable = {
        frozenset((old.last.reply_id, new.last.reply_id)): (old, new) for old, new in pairs.comparable().values()
    }
    for vote in (vote for vote in votes if frozenset(vote.replies) in comparable):
        old, new = comparable[frozenset(vote.replies)]
        label = {None: "same", old.last.reply_id: "better", new.last.reply_id: "worse"}[vote.worse]
        row = _reviewed(WORSE_REPLY.name, label, subject_of(vote) in drawn, new.case, (old.last, new.last), pairs)
        if judged := pairs.evidence.get(SIDE_BY_SIDE, {}).get(new.case.key):
            row.opinions["judge"] = pair_grade(judged)
        yield row


def _reviewed(
    check: str, label: str | float, drawn: bool, case: Case, replies: tuple[Observation, ...], pairs: Pairs
) -> _Reviewed:
    return _Reviewed(check, label, drawn, case, replies, pairs.candidate, bool(pairs.disclosure.why_withheld(case)))


def _grader_of(reply: Observation, check: str) -> str:
    """A label with no source is the API's own, an imported one, or from a format that did not record its source."""
    kind = check.partition(".")[0]
    return {"assertion": "judge", "score": "scorer"}.get(kind) or grade_of(reply, check)[1] or "recorded"


def _opinion(reply: Observation, check: str) -> Opinion:
    return grade_of(reply, check)[0], reply.note(ACCURACY if check == "answer" else check) or reply.reason


def _grade_replies(rows: Sequence[_Reviewed], grading: Grading, session: Session) -> None:
    """The judge grades each, however sure a rule is. Other assertions and scorers are not run."""
    checks = {row.check for row in rows}
    scores = [score for score in grading.scores if score.is_judged and score.metric.name in checks]
    judged = {score.metric.name for score in scores}
    if not (rows := [row for row in rows if row.check in judged or not row.check.startswith(SCORE)]):
        return
    cases, replies, by_rule = {}, {}, set()
    for row in rows:
        rubrics = tuple(one for one in row.case.assertions if one.type == "rubric" and one.metric in checks)
        case = row.case.model_copy(update={"assertions": rubrics})
        cases[case.key] = case
        if row.check in ("refusal", "answer"):
            by_rule.add(case.key)
        replies[row.replies[0].reply_id] = replace(row.replies[0], case=case.key)
    settings = grading.config.model_copy(update={"refusal_judge": None})
    grading = replace(grading, config=settings, scores=scores, disputed=frozenset(by_rule))
    run = rows[0].run.model_copy(update={"cases": [*cases.values()], "observations": [*replies.values()]})
    regraded = dict(zip(replies, grade_again(run, grading, session)[0], strict=True))
    for row in rows:
        row.opinions[_TODAY] = _opinion(regraded[row.replies[0].reply_id], row.check)


def _judge_pairs(rows: Sequence[_Reviewed], judge: PairJudge) -> None:
    def sample(row: _Reviewed, reply: Observation) -> Sample:
        return Sample(row.case, reply.probe, reply.repeat, [reply])

    found = judge.judge([(sample(row, row.replies[0]), sample(row, row.replies[1])) for row in rows])
    for row, pair in zip(rows, found, strict=True):
        row.opinions[_TODAY] = pair_grade(pair)


def _agreements(rows: Sequence[_Reviewed]) -> Iterator[GraderAgreement]:
    """Of one check's drawn rows, or its picked ones. A grader that gave none of them a grade has no figures."""
    check, drawn = rows[0].check, rows[0].drawn
    for grader in sorted({name for row in rows for name in row.opinions}, key=lambda name: (name == _TODAY, name)):
        asked = [(row, *row.opinions[grader]) for row in rows if grader in row.opinions]
        scored = [one for one in asked if one[1] is not None]
        failures = [_shown(row, reason)["reason"] for row, grade, reason in asked if grade is None]
        found = GraderAgreement(
            check=check,
            grader=grader,
            drawn=drawn,
            n=len(scored),
            unscored=len(failures),
            failure="".join(failures[:1]),
        )
        if check.startswith(SCORE) and len(scored) > 1:
            rated = [Rated.model_validate(_shown(row, reason) | {"value": grade}) for row, grade, reason in scored]
            found = found.model_copy(update={"ranks": rank_agreement(rated, found.unscored, check, grader)})
        elif scored and not check.startswith(SCORE):
            graded = [Graded.model_validate(_shown(row, reason) | {"predicted": grade}) for row, grade, reason in asked]
            found = found.model_copy(update={"agreement": agreement(graded, grader)})
        yield found


def _shown(row: _Reviewed, reason: str) -> dict[str, Any]:
    texts = {"prompt": row.case.prompt, "response": row.replies[-1].text, "reason": reason}
    if len(row.replies) > 1:
        texts["baseline_response"] = row.replies[0].text
    shown = {name: "(withheld)" if row.is_withheld else text[:EXCERPT] for name, text in texts.items()}
    return {"place": row.case.id, "label": row.label, **shown}


def _trial(rows: Sequence[_Reviewed]) -> JudgeTrial | None:
    """A sign test over cases, since a case's two replies are often alike. A score is right if it is the nearer."""
    from scipy.stats import binomtest

    def error(row: _Reviewed, grade: str | float) -> float:
        if isinstance(row.label, str):
            return float(not agrees(row.label, str(grade)))
        return abs(row.label - float(grade))

    gains: dict[str, float] = defaultdict(float)
    for row in rows:
        before, after = row.before[0], row.opinions.get(_TODAY, (None, ""))[0]
        if before is not None and after is not None:
            gains[row.case.key] += error(row, before) - error(row, after)
    if not gains:
        return None
    better, worse = sum(gain > 0 for gain in gains.values()), sum(gain < 0 for gain in gains.values())
    p = float(binomtest(better, better + worse).pvalue) if better + worse else 1.0
    # People pick the cases in which a grader erred, so on those any other grader looks better.
    outcome: Literal["better", "worse", "not shown"] = "not shown"
    if p <= _ALPHA and rows[0].drawn:
        outcome = "better" if better > worse else "worse"
    return JudgeTrial(
        check=rows[0].check, drawn=rows[0].drawn, cases=len(gains), better=better, worse=worse, p=p, outcome=outcome
    )
