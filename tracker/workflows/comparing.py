"""Verdicts on stored runs, and the choice of a baseline."""

from tracker.analysis.verdict import compare_runs
from tracker.errors import TrackerError
from tracker.records import Comparison, Run, RunSummary
from tracker.workflows.project import Project
from tracker.workflows.running import flaws


def load_run(project: Project, run: Run | str) -> Run:
    """A finished run, by its name (the newest of that name), its id or `baseline`."""
    return run if isinstance(run, Run) else project.store.load(run)


def runs(project: Project, limit: int | None = None) -> list[RunSummary]:
    """The project's history, newest first."""
    return project.store.history(limit)


def compare(project: Project, baseline: Run | str, candidate: Run | str) -> Comparison:
    """The verdict on two stored runs. Calls no model."""
    return compare_runs(load_run(project, baseline), load_run(project, candidate), project.config.gate)


def promote(project: Project, run: Run | str) -> Run:
    """Make a run the baseline."""
    run = load_run(project, run)
    if found := flaws(run, project.config.gate):
        raise TrackerError("\n".join([f"{run.name} cannot be the baseline.", *found]))
    project.store.promote(run)
    return run
