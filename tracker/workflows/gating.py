"""Decides whether the configured version is safe to merge."""

from tracker.records import Comparison, Run
from tracker.runner.schedule import Progress, silent
from tracker.workflows.comparing import compare, load_run
from tracker.workflows.project import Project
from tracker.workflows.running import GRADERS, Setup, flaws


def gate(
    project: Project,
    baseline: Run | str = "baseline",
    *,
    name: str | None = None,
    progress: Progress = silent,
) -> Comparison:
    """Run the configured version, unless a stored run provably is that version, and compare it with `baseline`."""
    setup = Setup.of(project)
    baseline = load_run(project, baseline)
    candidate = stored_run(setup) or setup.run(name, progress)
    return compare(project, baseline, candidate)


def stored_run(setup: Setup) -> Run | None:
    """The newest sound run of the same version, suites and graders."""
    project = setup.project
    if not setup.target.is_identified:
        return None
    for run in project.store.of_version(setup.target.version.fingerprint):
        same_test = run.suites == tuple(one.suite for one in setup.golden) and run.repeats == project.config.repeats
        if same_test and run.graders.items() <= GRADERS.items() and not flaws(run, project.config.gate):
            return run
    return None
