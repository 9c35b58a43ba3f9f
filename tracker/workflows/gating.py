"""Decides whether the configured version is safe to merge."""

from tracker.records import Comparison, Evidence, Run
from tracker.runner.schedule import Progress, silent
from tracker.workflows.comparing import conclude, load_run
from tracker.workflows.project import Project
from tracker.workflows.rechecking import rechecked
from tracker.workflows.reuse import run_once, up_to_date
from tracker.workflows.running import Setup


def gate(
    project: Project, baseline: Run | str = "baseline", *, name: str | None = None, progress: Progress = silent
) -> Comparison:
    """Run the configured version, unless a stored run provably is that version; recheck; and compare."""
    setup = Setup.of(project)
    chosen = load_run(project, baseline)
    baseline = up_to_date(setup, chosen, progress)
    candidate = run_once(setup, name, progress)
    anchor = None
    if project.store.marked("anchor") not in (None, chosen.run_id):
        anchor = rechecked(
            setup, up_to_date(setup, load_run(project, "anchor"), progress, refresh=False), candidate, progress
        )
    evidence = Evidence(candidate, rechecked(setup, baseline, candidate, progress), anchor)
    return conclude(project, evidence, project.config.gate)
