"""Works out what it takes to get a wanted run: which replies to keep, which to grade again, and what to ask.

Nothing here calls a model or reads the store. `executor.py` carries a plan out.
"""

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from tracker.errors import UsageError
from tracker.grading.graders import Grading, Question
from tracker.metrics import samples
from tracker.probes import Job, plan_jobs, question
from tracker.records import Case, Run
from tracker.runner.edits import replies_for, suites_for
from tracker.runner.regrading import recorded_scores
from tracker.runner.setup import Setup, checked_name, graded_by


@dataclass(frozen=True)
class Asking:
    """Samples to draw from the setup's target. If the command stops midway, they resume by `task` and `part`."""

    setup: Setup
    jobs: Sequence[Job]
    task: str
    """What the progress bar calls it."""
    part: str = ""
    cache: bool = True
    retry_all: bool = False
    """Whether an unscored sample is tried again whatever the cause."""
    stops_early: bool = False
    """Whether to give up if the first replies hold nothing to grade."""


@dataclass(frozen=True)
class Plan:
    run: Run
    """The result's header and cases, with the stored replies that it keeps."""
    grading: Grading
    regrade: Set[str] = frozenset()
    """The keys of the cases whose kept replies get new grades."""
    ask: Asking | None = None

    @property
    def grading_calls_a_model(self) -> bool:
        return any(self.grading.calls_a_model(one) for one in _questions(self.run) if one.case.key in self.regrade)

    def with_header(self, **fields: object) -> "Plan":
        return replace(self, run=self.run.model_copy(update=fields))

    def asking_for_the_rest(self, setup: Setup) -> "Plan":
        """With every sample of the cases that have no reply."""
        run = self.run
        missing = {case.key for case in run.cases} - {one.case for one in run.observations}
        if not (jobs := [job for job in plan_jobs(setup.suites, range(run.repeats)) if job.case.key in missing]):
            return self
        asking = Asking(setup, jobs, f"new cases of {run.name}", run.purpose)
        return replace(self, run=_graded_by(run, self.grading, jobs), ask=asking)


def plan_new(wanted: Run, asking: Asking) -> Plan:
    return Plan(wanted, asking.setup.grading, ask=asking)


def plan_update(
    stored: Run, grading: Grading, cases: Sequence[Case] | None = None, name: str | None = None, *, every: bool = False
) -> Plan:
    """Keep the stored run's replies to `cases`, by default its own, and bring their grades up to date.

    Unless `every` reply is to be graded, a grade stands if neither its case nor the graders have changed. The run keeps
    its date, since its replies are no newer; a millisecond more sorts it after the original.
    """
    if "labels" in stored.graders.values() and not any(one.text for one in stored.observations):
        raise UsageError(f"The run {stored.name} holds labels and no replies, so there is nothing to grade.")
    cases = list(stored.cases if cases is None else cases)
    kept, edited = replies_for(cases, stored)
    usage = stored.usage
    if every or not has_current_graders(stored, grading):
        edited = {case.key for case in cases}
        usage = {role: used for role, used in usage.items() if role in ("target", "attacker")}
    changes = {
        "name": checked_name(name or f"{stored.name[:190]}+regraded"),
        "created": stored.created + timedelta(milliseconds=1),
        "replies_from": stored.run_id,
        "suites": suites_for(cases, stored.suites),
        "usage": usage,
        "cases": cases,
        "observations": kept,
    }
    return Plan(_graded_by(stored.model_copy(update=changes), grading), grading, edited)


def plan_retry(stored: Run, setup: Setup) -> Plan:
    """Ask the unscored samples again. The scored ones stand, so running again cannot redraw them."""
    missing = unscored_samples(stored)
    asking = Asking(setup, [job for job in setup.jobs() if job.key in missing], f"retry {stored.name}")
    kept = [one for one in stored.observations if one.key not in missing]
    return plan_new(stored, asking).with_header(
        observations=kept, created=datetime.now(UTC), replies_from=stored.run_id
    )


def unscored_samples(run: Run) -> set[tuple[str, str, int]]:
    return {sample.key for sample in samples(run) if not sample.is_scored or sample.last.blame}


def has_current_graders(run: Run, grading: Grading) -> bool:
    return grading.versions(_questions(run)) == run.graders


def _graded_by(run: Run, grading: Grading, also: Sequence[Question] = ()) -> Run:
    """With a header that says how its replies, and those to `also`, are to be graded."""
    how = graded_by(grading, [*_questions(run), *also])
    recorded = [metric for metric in recorded_scores(run) if metric.name not in how["graders"]]
    return run.model_copy(update=how | {"declared": (*how["declared"], *recorded)})


def _questions(run: Run) -> list[Question]:
    cases = {case.key: case for case in run.cases}
    return [question(cases[key], probe) for key, probe in {one.key[:2] for one in run.observations}]
