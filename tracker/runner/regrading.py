"""Grades stored or recorded replies. Calls no target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial

from tracker import secrets
from tracker.config import Config
from tracker.errors import UsageError
from tracker.grading.graders import Grading, Question
from tracker.grading.grades import Grade
from tracker.models import Calls, Reply
from tracker.probes import question, with_grade
from tracker.records import Case, Metric, Observation, Role, Run, Usage
from tracker.runner.edits import edited_baseline, replies_for, suites_for
from tracker.runner.saving import save_run
from tracker.runner.schedule import Progress, map_concurrently, run_sync, silent
from tracker.runner.session import Session
from tracker.runner.setup import checked_name, graded_by, grading_of, suites_of
from tracker.store import Store


@dataclass(frozen=True, slots=True)
class Ungraded:
    """A reply. `given` is a grade that stands, though the case's own assertions are still checked."""

    question: Question
    reply: Reply
    message: str | None = None
    given: Grade | None = None


def grade_all(work: Sequence[Ungraded], grading: Grading, session: Session) -> tuple[list[Grade], dict[Role, Usage]]:
    """The grades, and what the calls for them came to."""
    asked = [one.question for one in work if not one.given or grading.metrics_of(one.question)]
    name = f"{session.project} grading"
    calls_a_model = grading.judge_spec or grading.embedder_spec or any(one.config.mlflow for one in grading.scores)
    calls = session.calls(name, f"{name} {session.command}") if calls_a_model else Calls()

    async def grade(opened: Grading, number: int) -> Grade:
        one = work[number]
        with calls.sample(f"grading {number}") as made:
            if one.given is None:
                found = await opened.grade(one.question, one.reply, one.message)
            elif one.reply.finish == "empty":
                found = one.given
            else:
                found = await opened.with_checks(one.given, one.question, one.reply)
        if found.blame:
            calls.discard(made, found.blame)
        return found

    async def run() -> tuple[list[Grade], dict[Role, Usage]]:
        async with grading.open(asked, calls) as opened:
            tell, each = partial(session.progress if opened.usage else silent, "grading"), partial(grade, opened)
            grades = await map_concurrently(range(len(work)), each, concurrency=session.concurrency, tell=tell)
            return grades, opened.usage

    return run_sync(run())


def is_recorded(case: Case) -> bool:
    return any(assertion.type == "recorded" for assertion in case.assertions)


def recorded_scores(run: Run) -> tuple[Metric, ...]:
    """The scores that came with an import, and that no grader here gives."""
    return tuple(metric for metric in run.declared if metric.range and metric.name not in run.graders)


def with_recorded(grade: Grade, reply: Reply, passed: bool | None) -> Grade:
    """The grade, with another harness's pass or fail."""
    if passed is None and reply.finish != "error":
        return replace(grade, blame="assertion", reason=(cause := "the file gives no pass or fail"), cause=cause)
    return replace(grade, passed=passed)


def graders_for(run: Run, grading: Grading) -> dict[str, str]:
    """The versions that would grade the run's replies now."""
    return grading.versions(_questions(run))


def regrade(config: Config, store: Store, run: Run, name: str | None, progress: Progress) -> Run:
    """Where the configured suites have edited a case's expectations, the edit applies."""
    store.check_writable()
    today = [case for one in suites_of(config, store) for case in one.cases] if config.suites else []
    cases = edited_baseline(run.cases, today if run.version.kind != "imported" else [], adds=False)
    cases = [case.model_copy(update={"since_baseline": None}) for case in cases]
    with Session(config, "regrade", progress) as session:
        again = regraded(run, grading_of(config, store), session, name, cases, every=True)
        return save_run(again, config, store)


def regraded(
    run: Run,
    grading: Grading,
    session: Session,
    name: str | None = None,
    cases: Sequence[Case] | None = None,
    *,
    every: bool = False,
) -> Run:
    """The run's replies to `cases`, by default its own, under today's graders. It is not stored.

    Unless `every` reply is to be graded, a grade stands if neither its case nor the graders have changed. The run keeps
    its date, since its replies are no newer; a millisecond more sorts it after the original.
    """
    if "labels" in run.graders.values() and not any(one.text for one in run.observations):
        raise UsageError(f"The run {run.name} holds labels and no replies, so there is nothing to grade.")
    name, every = checked_name(name or f"{run.name[:190]}+regraded"), every or graders_for(run, grading) != run.graders
    cases = list(run.cases if cases is None else cases)
    kept, edited = replies_for(cases, run)
    again = run.model_copy(update={"cases": cases, "observations": kept, "suites": suites_for(cases, run.suites)})
    due = [one for one in kept if every or one.case in edited]
    graded, usage = grade_again(again.model_copy(update={"observations": due}), grading, session)
    fresh = iter(graded)
    if every:
        run = run.model_copy(update={"usage": {k: v for k, v in run.usage.items() if k in ("target", "attacker")}})
    return with_graders(again, grading).model_copy(
        update={
            "name": name,
            "created": run.created + timedelta(milliseconds=1),
            "replies_from": run.run_id,
            "usage": run.usage_with(usage),
            "observations": [next(fresh) if every or one.case in edited else one for one in kept],
        }
    )


def with_graders(run: Run, grading: Grading) -> Run:
    """With a header that says how its replies are now graded."""
    how = graded_by(grading, _questions(run))
    recorded = [metric for metric in recorded_scores(run) if metric.name not in how["graders"]]
    return run.model_copy(update=how | {"declared": (*how["declared"], *recorded)})


def grade_again(run: Run, grading: Grading, session: Session) -> tuple[list[Observation], dict[Role, Usage]]:
    """The run's observations with new grades."""
    secrets.remember_environment()
    cases = {case.key: case for case in run.cases}
    work = [
        Ungraded(
            question(cases[o.case], o.probe),
            Reply(
                text=o.response,
                finish=o.finish,
                tool_calls=o.tool_calls,
                steps=o.steps,
                context=o.context,
                hidden=o.hidden,
                system_prompt=run.version.system_prompt,
            ).with_secrets(),
            o.message,
            Grade(None, o.reason, o.blame, cause=o.cause) if o.finish == "error" else None,
        )
        for o in run.observations
    ]
    grades, usage = grade_all(work, grading, session)
    recorded = {metric.name for metric in recorded_scores(run)}
    return [_with_new_grade(*one, recorded) for one in zip(run.observations, grades, work, strict=True)], usage


def _questions(run: Run) -> list[Question]:
    cases = {case.key: case for case in run.cases}
    return [question(cases[key], probe) for key, probe in {o.key[:2] for o in run.observations}]


def _with_new_grade(observation: Observation, grade: Grade, work: Ungraded, recorded: set[str]) -> Observation:
    """What another harness gave stands. So do the grades of text whose secrets are not known here."""
    reply, old = work.reply, dict(observation.scores)
    is_partly_hidden = secrets.has_reference(reply.text) if reply.hidden is None else bool(reply.hidden)
    scores = {name: value for name, value in observation.scores if name in recorded}
    notes = {name: note for name, note in observation.notes if name in recorded}
    grade = replace(grade, scores={**scores, **grade.scores}, notes={**notes, **grade.notes})
    if is_recorded(work.question.case):
        grade = with_recorded(grade, reply, observation.passed)
    elif reply.hidden and observation.probe != "refusal":  # The answer itself may be what is hidden.
        return observation
    elif is_partly_hidden and observation.passed is not None:
        # An assertion of a name that is new to the case is checked on the text as it is.
        scores = {name: old.get(name, value) for name, value in grade.scores.items()}
        passed = observation.passed and all(scores[a.metric] == 1 or not old for a in work.question.assertions)
        reason = observation.reason if passed == observation.passed else grade.reason
        grade = replace(grade, passed=passed, reason=reason, scores=scores)
    return with_grade(observation, grade)
