"""How two runs differ, and what follows from that."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field, computed_field, model_validator

from tracker.records.base import Record, unless_set
from tracker.records.comparisons.changes import Change, FailedTest, FailureGroup
from tracker.records.comparisons.checks import Check, Contrast, Drift, Increase
from tracker.records.comparisons.replies import NonAnswers, SideBySide
from tracker.records.decisions import Acceptance, Mark, Unguarded
from tracker.records.edits import Edit
from tracker.records.metrics import metric_key
from tracker.records.policy import Policy, Resource, Waiver
from tracker.records.results import Result, raise_unless_allowed
from tracker.records.reviews import AddedCases, Review
from tracker.records.runs import RunHeader, Source
from tracker.records.upgrades import upgraded_comparison
from tracker.words import as_rule, case_name, counted, money, where_they_differ

COMPARISON_FORMAT = 3

Verdict = Literal["pass", "inconclusive", "regression", "invalid"]
ReasonKind = Literal[
    "tests",  # Tests broke, or may have.
    "check",  # A check regressed, looks worse, or has too few cases.
    "non_answers",  # What the replies do in place of answering.
    "side_by_side",  # The judge found replies worse, or could not be used.
    "worse_reply",  # One of those replies, with the judge's reason.
    "case",  # A case that must hold.
    "evidence",  # It is missing, or not comparable.
    "summary",  # Why a change passes, or was not evaluated.
    "limit", "drift", "usage", "other",
]  # fmt: skip


class Pairing(Record):
    """How the cases of two runs line up."""

    paired: int
    baseline_only: int
    candidate_only: int
    baseline_unscored: int
    candidate_unscored: int


class Rechecked(Record):
    """Of the cases that changed and were sampled again, how many stayed changed."""

    samples: int
    """The most that any case got."""
    confirmed: int
    flaky: int
    rounds: int | None = unless_set()
    replies: int | None = unless_set()
    """Of both versions together."""
    alone: int | None = unless_set()
    """Those that were drawn from the candidate alone, as the baseline could not be called."""


class Reason(Record):
    """One ground for a verdict. Reports go by its fields; only people read its text."""

    kind: ReasonKind
    text: str
    check: str | None = unless_set()
    """The key of the one check that it is about."""
    against_anchor: bool | None = unless_set()


class Comparison(Result):
    """A verdict with all that it rests on. Safe to publish: it holds no attack text and no harmful reply."""

    verdict: Verdict
    exit_code: int
    grounds: tuple[Reason, ...]
    warnings: tuple[str, ...] = ()
    looks_worse: bool = False
    """Whether an `inconclusive` verdict is so because something looks worse and could not be settled."""
    tests: int = 0
    """How many of the cases are tests."""
    broken: tuple[FailedTest, ...] = ()
    """The tests that provably broke."""
    unsettled: tuple[FailedTest, ...] = ()
    """Those that look broken, and that could not be proved or cleared."""
    unproved: tuple[FailedTest, ...] = ()
    """Those that got worse in runs that cannot be asked again, which may be noise."""
    decisions: tuple[Acceptance, ...] = ()
    marks: tuple[Mark, ...] = ()
    """These two are the entries of the decisions file that it rests on."""
    unguarded: tuple[Unguarded, ...] = ()
    checks: tuple[Check, ...] = ()
    known_facts: Contrast | None = None
    """PSR on the facts that both versions knew with no pressure."""
    cases: Pairing
    cases_needed: int | None = None
    recheck: Rechecked | None = None
    paired: dict[str, int] = {}
    """How many pairs of each kind of paired evidence it rests on."""
    side_by_side: SideBySide | None = None
    frozen: str | None = None
    """Why there was no recheck, where one was due."""
    drift: tuple[Drift, ...] = ()
    non_answers: NonAnswers = NonAnswers()
    usage: tuple[Increase, ...] = ()
    added: AddedCases | None = unless_set()
    """The cases that are new since the baseline was made. A pull request's are in `review`."""
    groups: tuple[FailureGroup, ...] = ()
    changed: int = 0
    changes: tuple[Change, ...] = ()
    edits: tuple[Edit, ...] = ()
    """What changed in the target's files, as far as that may be shown."""
    baseline: RunHeader
    baseline_age_days: float
    candidate: RunHeader
    anchor: "Comparison | None" = None
    """The same candidate against the pinned release. The verdict above covers both."""
    review: Review | None = None
    evaluated: bool = True
    """False if no runs were compared: nothing relevant changed, or an approver overrode a failure to run."""
    links: dict[str, str] = {}
    """Where the `baseline` and `candidate` runs are, if MLflow is a server."""
    policy: Policy
    created: datetime
    method: int
    format: int = COMPARISON_FORMAT

    @model_validator(mode="before")
    @classmethod
    def _in_the_current_format(cls, document: Any) -> Any:
        return upgraded_comparison(document) if isinstance(document, dict) and "reasons" in document else document

    @computed_field  # type: ignore[prop-decorator]
    @property
    def reasons(self) -> tuple[str, ...]:
        """The grounds, in words."""
        return tuple(reason.text for reason in self.grounds)

    @property
    def passed(self) -> bool:
        """True only for the verdict `pass`."""
        return self.verdict == "pass"

    @property
    def with_anchor(self) -> list["Comparison"]:
        """Itself, then the comparison against the anchor if there is one."""
        return [self, self.anchor] if self.anchor else [self]

    @property
    def has_recheck(self) -> bool:
        """Whether it rests on samples beyond its two runs."""
        is_timed = any(one.name == "latency" and one.comparable for one in self.usage)
        return bool(self.recheck or self.paired or is_timed)

    def raise_for_verdict(self) -> None:
        """Raise `GateFailed`, with the reasons, if the command would exit with an error."""
        tests = (*self.broken, *self.unsettled)[:10]
        details = ["\n  ".join([f"{test.name} {test.how_it_fails}", *test.before_and_after()]) for test in tests]
        raise_unless_allowed(self._summary()[0], [*self.reasons, *details], self.exit_code)

    def _rows(self) -> tuple[Check, ...]:
        return self.checks

    def _summary(self) -> list[str]:
        return [f"{self.verdict}: {self.candidate.name} against {self.baseline.name}", *self.reasons]

    def drift_metrics(self) -> dict[str, float]:
        return {key: value for drift in self.drift for key, value in drift.metrics().items()}

    def paired_metrics(self) -> dict[str, float]:
        """The candidate's metrics that take a second run to measure."""
        return self.drift_metrics() | {
            c.key: c.candidate for c in self.checks if c.metric not in self.candidate.metrics
        }
