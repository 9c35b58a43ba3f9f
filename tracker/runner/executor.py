"""Carries out a plan: grades the kept replies again, then asks for the missing ones. It stores nothing."""

from tracker.records import Run
from tracker.runner.evaluation import Evaluation
from tracker.runner.plan import Asking, Plan
from tracker.runner.regrading import grade_again
from tracker.runner.schedule import run_sync
from tracker.runner.session import Session
from tracker.runner.setup import with_version


def execute(plan: Plan, session: Session) -> Run:
    run = plan.run
    if due := [one for one in run.observations if one.case in plan.regrade]:
        graded, usage = grade_again(run.model_copy(update={"observations": due}), plan.grading, session)
        fresh = iter(graded)
        observations = [next(fresh) if one.case in plan.regrade else one for one in run.observations]
        run = run.model_copy(update={"observations": observations, "usage": run.usage_with(usage)})
    return run_sync(with_replies(run, plan.ask, session)) if plan.ask else run


async def with_replies(run: Run, asking: Asking, session: Session) -> Run:
    """The run with the replies that are asked for, and with what a Python target read to give them."""
    fresh, usage = await Evaluation(asking, session).run()
    larger = run.model_copy(update={"observations": [*run.observations, *fresh], "usage": run.usage_with(usage)})
    if run.observations and not run.version.footprint:  # The new replies' footprint would not speak for the old ones.
        return larger
    return with_version(larger, session.as_observed(run.version, asking.setup.target))
