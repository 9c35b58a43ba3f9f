"""Gathers what a comparison's reports show from the store."""

from os import PathLike
from pathlib import Path

from tracker.records import Comparison, Run
from tracker.reporting import files, html
from tracker.workflows.comparing import evidence_of
from tracker.workflows.project import Project

TREND_RUNS = 30


def render_report(project: Project, comparison: Comparison, *loaded: Run, include_sensitive: bool = False) -> str:
    """The HTML report. `loaded` runs are not read again."""
    if not comparison.evaluated:
        return html.report(comparison)
    if (name := comparison.candidate.project) != project.config.project:  # A pull request runs in its base's project.
        project = Project(project.path, project.overrides | {"project": name})
    evidence, history = evidence_of(project, comparison, *loaded), project.store.main_line(TREND_RUNS)
    return html.report(comparison, evidence, history, include_sensitive=include_sensitive)


def write_reports(
    comparison: Comparison,
    folder: str | PathLike[str],
    project: Project | None = None,
    *,
    include_sensitive: bool = False,
) -> list[Path]:
    """Write every report. The cases and the trend in report.html come from the store of `project`, if it is given.

    `include_sensitive` adds attack text, answers to should-refuse prompts and `sensitive` suites to report.html.
    """
    page = render_report(project, comparison, include_sensitive=include_sensitive) if project else None
    return files.write_reports(comparison, folder, page)
