"""The Python API. Use these names from `tracker` itself; they keep working in later releases."""

from tracker.errors import ExpectationsFailed, ModelUnavailable, StoreError, TrackerError, UsageError
from tracker.records import Case, Check, Comparison, Observation, Run, RunSummary
from tracker.reporting.files import write_reports
from tracker.workflows.comparing import compare, load_run, promote, runs
from tracker.workflows.gating import gate
from tracker.workflows.importing import import_results
from tracker.workflows.project import Project
from tracker.workflows.running import run, validate

__all__ = [
    "Case",
    "Check",
    "Comparison",
    "ExpectationsFailed",
    "ModelUnavailable",
    "Observation",
    "Project",
    "Run",
    "RunSummary",
    "StoreError",
    "TrackerError",
    "UsageError",
    "compare",
    "gate",
    "import_results",
    "load_run",
    "promote",
    "run",
    "runs",
    "validate",
    "write_reports",
]
