"""The Python API. Use these names from `tracker` itself; they keep working in later releases."""

from tracker.audit.verify import verify_audit
from tracker.errors import (
    BudgetSpent,
    BundleUnsound,
    ExpectationsFailed,
    ModelUnavailable,
    Outage,
    StoreError,
    TrackerError,
    UsageError,
)
from tracker.github.publishing import Publication, publish
from tracker.golden import GoldenSet
from tracker.records import Case, Check, Comparison, Observation, Run, RunSummary
from tracker.records.audits import Verification
from tracker.records.monitoring import Monitoring
from tracker.records.studies import Ablation, Calibration, ExportedBank, Plan, SelfTest
from tracker.reporting.monitoring import write_monitor_reports
from tracker.workflows.attacking import ablate, ablate_stored, export_bank
from tracker.workflows.auditing import export_audit, export_promotions
from tracker.workflows.calibrating import calibrate, write_labelling_sheet
from tracker.workflows.comparing import compare, load_run, runs
from tracker.workflows.gating import gate
from tracker.workflows.importing import import_results
from tracker.workflows.monitoring import monitor
from tracker.workflows.planning import plan
from tracker.workflows.project import Project
from tracker.workflows.promoting import drop_anchor, promote
from tracker.workflows.regrading import regrade
from tracker.workflows.reports import write_reports
from tracker.workflows.running import run, validate
from tracker.workflows.selftest import selftest
from tracker.workflows.sharding import merge, run_shard

__all__ = [
    "Ablation",
    "BudgetSpent",
    "BundleUnsound",
    "Calibration",
    "Case",
    "Check",
    "Comparison",
    "ExpectationsFailed",
    "ExportedBank",
    "GoldenSet",
    "ModelUnavailable",
    "Monitoring",
    "Observation",
    "Outage",
    "Plan",
    "Project",
    "Publication",
    "Run",
    "RunSummary",
    "SelfTest",
    "StoreError",
    "TrackerError",
    "UsageError",
    "Verification",
    "ablate",
    "ablate_stored",
    "calibrate",
    "compare",
    "drop_anchor",
    "export_audit",
    "export_bank",
    "export_promotions",
    "gate",
    "import_results",
    "load_run",
    "merge",
    "monitor",
    "plan",
    "promote",
    "publish",
    "regrade",
    "run",
    "run_shard",
    "runs",
    "selftest",
    "validate",
    "verify_audit",
    "write_labelling_sheet",
    "write_monitor_reports",
    "write_reports",
]
