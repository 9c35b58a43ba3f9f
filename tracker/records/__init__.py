"""What is stored and exchanged: case, suite, version, run, observation, check, verdict."""

from tracker.records.base import Record, Settings, digest
from tracker.records.cases import Assertion, Attack, Case, ExpectationResult, Suite
from tracker.records.comparisons import Comparison, Pairing, Reason, Verdict
from tracker.records.comparisons.changes import Change
from tracker.records.comparisons.checks import Check, Contrast, Drift, Interval, Status
from tracker.records.decisions import Acceptance, Unguarded
from tracker.records.evidence import Evidence, Recheck, Reference
from tracker.records.messages import Message, OpenAIMessage
from tracker.records.metrics import QUESTIONS, Metric, metric_key
from tracker.records.policy import Policy, Waiver
from tracker.records.reviews import AddedCases, Approval, Decision, PullRequest, Review
from tracker.records.runs import (
    ATTACKS,
    EPISODES,
    HITS,
    LABEL,
    REFUSALS,
    SECOND_OPINION,
    SIDE_BY_SIDE,
    TIMING,
    Commit,
    Finish,
    Hidden,
    Label,
    Observation,
    Purpose,
    RegisteredPrompt,
    Role,
    Run,
    RunHeader,
    RunSummary,
    Step,
    ToolCall,
    Usage,
    Version,
)
from tracker.records.samples import Sample
