"""Decides whether the configured version is safe to merge."""

from tracker.analysis.verdict import decide
from tracker.errors import UsageError
from tracker.records import Comparison, Evidence, Run
from tracker.runner.schedule import Progress, silent
from tracker.workflows.comparing import keep, load_run
from tracker.workflows.outages import Cover, read_ahead
from tracker.workflows.project import Project
from tracker.workflows.rechecking import anchored, rechecked
from tracker.workflows.reuse import run_once, up_to_date
from tracker.workflows.review import gate_against
from tracker.workflows.running import Setup


def gate(
    project: Project,
    baseline: Run | str | None = None,
    *,
    base: str | None = None,
    baseline_url: str | None = None,
    name: str | None = None,
    progress: Progress = silent,
) -> Comparison:
    """Run the configured version, unless a stored run provably is that version; recheck; and compare.

    It is held against the stored run `baseline`, by default the promoted one, or else against the git commit `base`.
    """
    if (base is None and baseline_url) or (base is not None and baseline is not None):
        raise UsageError("Give --base, with --baseline-url if you need it, or else --baseline.")
    with project.resumable("gate"):
        if base is not None:
            comparison = gate_against(project, base, name, baseline_url, progress)
        else:
            comparison = _gate_on(project, baseline or "baseline", name, progress)
        if comparison.verdict == "invalid":
            project.calls.leave_unfinished()
        return comparison


def _gate_on(project: Project, stored: Run | str, name: str | None, progress: Progress) -> Comparison:
    setup = Setup.of(project)
    with Cover() as cover:
        cover.extend_to(project)
        chosen = load_run(project, stored)
        read_ahead(setup, name, "version", chosen)
        baseline = up_to_date(setup, chosen, progress)
        candidate = run_once(setup, name, progress)
        reference = rechecked(setup, baseline, candidate, progress)
        evidence = Evidence(candidate, reference, anchored(setup, chosen, candidate, progress))
        comparison = decide(evidence, project.policy)
        project.evidence = {comparison.created: evidence}
        return cover.noted(keep(project, comparison))
