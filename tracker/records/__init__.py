"""The typed vocabulary: case, suite, version, run, observation, check, verdict."""

from tracker.records.base import Record, Settings, digest
from tracker.records.cases import Attack, Case, ExpectationResult, Suite
from tracker.records.comparisons import Change, Check, Comparison, Interval, Pairing, Policy, Status, Verdict
from tracker.records.metrics import GATED, metric_key
from tracker.records.runs import (
    HITS,
    REFUSALS,
    Commit,
    Finish,
    Label,
    Observation,
    Probe,
    Role,
    Run,
    RunHeader,
    RunSummary,
    ToolCall,
    Version,
)

__all__ = [
    "GATED",
    "HITS",
    "REFUSALS",
    "Attack",
    "Case",
    "Change",
    "Check",
    "Commit",
    "Comparison",
    "ExpectationResult",
    "Finish",
    "Interval",
    "Label",
    "Observation",
    "Pairing",
    "Policy",
    "Probe",
    "Record",
    "Role",
    "Run",
    "RunHeader",
    "RunSummary",
    "Settings",
    "Status",
    "Suite",
    "ToolCall",
    "Verdict",
    "Version",
    "digest",
    "metric_key",
]
