"""How two runs differ, and what follows from that."""

from typing import Literal

from pydantic import Field

from tracker.records.base import Record, Settings
from tracker.records.metrics import metric_key
from tracker.records.runs import RunHeader

COMPARISON_FORMAT = 1

Verdict = Literal["pass", "inconclusive", "regression", "invalid"]
Status = Literal["regression", "improvement", "unchanged", "waived"]
Interval = tuple[float, float]


class Policy(Settings):
    """The `gate` block: what counts as a regression."""

    alpha: float = Field(default=0.05, ge=0.001, le=0.5)
    margin: float = Field(default=0.10, gt=0, lt=1)
    tolerance: float = Field(default=0.0, ge=0, lt=1)
    on_inconclusive: Literal["allow", "block"] = "allow"
    recheck: int = Field(default=4, ge=0, le=50)
    max_unscored: float = Field(default=0.05, ge=0, lt=1)
    max_unscored_in_category: float = Field(default=0.20, ge=0, lt=1)
    min_paired: float = Field(default=0.80, gt=0, le=1)
    seed: int = Field(default=0, ge=0)


class Contrast(Record):
    """One metric in two runs, over the cases that both scored."""

    metric: str
    category: str | None
    n: int
    baseline: float
    candidate: float
    worse: int
    better: int
    p: float
    baseline_interval: Interval
    candidate_interval: Interval
    difference: float
    """Candidate minus baseline."""
    difference_interval: Interval


class Check(Contrast):
    """The test of one gated metric, overall or in one category."""

    p_adjusted: float
    status: Status
    p_improvement: float
    """The adjusted p of the same test the other way round."""
    worsening_bound: float
    """The one-sided 95% upper bound on how much worse the candidate is."""
    cleared: bool
    """Whether that bound rules out a worsening as large as the margin."""

    @property
    def key(self) -> str:
        return metric_key(self.metric, self.category)

    @property
    def p_of_status(self) -> float:
        return self.p_improvement if self.status == "improvement" else self.p_adjusted


class Change(Record):
    """A case whose outcome differs. Text that should not be public is None, and `withheld` says why."""

    id: str
    suite: str
    category: str
    metric: str
    direction: Literal["worse", "better"]
    baseline: float
    candidate: float
    baseline_label: str
    candidate_label: str
    prompt: str | None = None
    baseline_response: str | None = None
    candidate_response: str | None = None
    withheld: str | None = None


class Pairing(Record):
    """How the cases of two runs line up."""

    paired: int
    baseline_only: int
    candidate_only: int
    baseline_unscored: int
    candidate_unscored: int


class Comparison(Record):
    """A verdict with all that it rests on. Safe to publish: it holds no attack text and no harmful reply."""

    verdict: Verdict
    exit_code: int
    reasons: tuple[str, ...]
    warnings: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()
    known_facts: Contrast | None = None
    """PSR on the facts that both versions knew with no pressure."""
    cases: Pairing
    cases_needed: int | None = None
    changed: int = 0
    changes: tuple[Change, ...] = ()
    baseline: RunHeader
    candidate: RunHeader
    policy: Policy
    method: int
    format: int = COMPARISON_FORMAT
