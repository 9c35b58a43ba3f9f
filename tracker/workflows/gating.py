"""Decides whether the configured version is safe to merge."""

from tracker.records import Comparison, Run
from tracker.runner.schedule import Progress, silent
from tracker.workflows.comparing import compare, load_run
from tracker.workflows.project import Project
from tracker.workflows.reuse import stored_run, with_banks
from tracker.workflows.running import Setup


def gate(
    project: Project, baseline: Run | str = "baseline", *, name: str | None = None, progress: Progress = silent
) -> Comparison:
    """Run the configured version, unless a stored run provably is that version, and compare it with `baseline`."""
    setup = Setup.of(project)
    baseline = with_banks(setup, load_run(project, baseline), progress)
    candidate = stored_run(setup) or setup.run(name, progress)
    return compare(project, baseline, candidate)
