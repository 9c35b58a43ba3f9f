"""Gathers what a comparison's reports show from the store."""

from contextlib import suppress
from os import PathLike
from pathlib import Path

from tracker.errors import StoreError
from tracker.records import Comparison, Run
from tracker.reporting import files, html
from tracker.reporting.phrases import PENDING
from tracker.workflows.comparing import evidence_of
from tracker.workflows.project import Project

TREND_RUNS = 30
MOST_CASES_IN_RUN = 1_000


def render_report(project: Project, comparison: Comparison, *loaded: Run, include_sensitive: bool = False) -> str:
    """The HTML report. `loaded` runs are not read again."""
    if not comparison.evaluated:
        return html.report(comparison)
    evidence, history = project.evidence.get(comparison.created), []
    if (name := comparison.candidate.project) != project.config.project:  # A pull request runs in its base's project.
        project = Project(project.path, project.overrides | {"project": name})
    evidence = evidence or evidence_of(project, comparison, *loaded)
    with suppress(StoreError):  # An outage costs the report its trend, and is not waited for twice.
        history = [] if PENDING in comparison.warnings else project.store.main_line(TREND_RUNS)
    return html.report(comparison, evidence, history, include_sensitive=include_sensitive)


def show_in_run(project: Project, comparison: Comparison) -> None:
    """Put the report in the candidate's MLflow run. A large run's has no case browser, which would slow the verdict."""

    def render() -> str:
        if comparison.cases.paired > MOST_CASES_IN_RUN:
            return html.report(comparison, None, project.store.main_line(TREND_RUNS))
        return render_report(project, comparison)

    if comparison.baseline.run_id != comparison.candidate.run_id:
        project.store.comparisons.show_report(comparison.candidate.run_id, render)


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
