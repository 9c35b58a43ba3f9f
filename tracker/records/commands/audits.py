"""Promotions, and what an audit says of them."""

from datetime import datetime
from typing import Literal

from tracker.records.base import Record
from tracker.records.comparisons import Comparison, Verdict
from tracker.records.runs import RunHeader

PROMOTION_FORMAT = 1


class Attempt(Record):
    """One comparison, in brief. Its candidate and its time identify it."""

    created: datetime
    verdict: Verdict
    overridden: bool = False
    baseline_id: str
    candidate_id: str
    commit: str | None = None

    @classmethod
    def of(cls, comparison: Comparison) -> "Attempt":
        review, commit = comparison.review, comparison.candidate.commit
        return cls(
            created=comparison.created,
            verdict=comparison.verdict,
            overridden=bool(review and review.override),
            baseline_id=comparison.baseline.run_id,
            candidate_id=comparison.candidate.run_id,
            commit=review.head if review else commit.sha if commit else None,
        )


class Promotion(Record):
    """Who made a run the baseline or the anchor, when, and on what verdict."""

    format: int = PROMOTION_FORMAT
    run_id: str
    name: str
    marks: tuple[str, ...]
    previous_id: str | None
    by: str
    at: datetime
    commit: str | None = None
    pull_request: int | None = None
    gated_by: Attempt | None = None
    """None if it was promoted with no comparison."""
    reason: str | None = None

    def is_of(self, run: RunHeader) -> bool:
        """Whether it promoted the run, the replies that the run keeps, or a twin on the run's verdict."""
        is_twin = self.gated_by is not None and self.gated_by.candidate_id == run.run_id
        return is_twin or self.run_id in (run.run_id, run.replies_from)


class Recomputed(Record):
    folder: str
    baseline: str
    candidate: str
    verdict: Verdict
    reasons: tuple[str, ...]


class Verification(Record):
    """A sound bundle. An unsound one raises `BundleUnsound`."""

    sound: Literal[True] = True
    project: str
    files: int
    signature: Literal["verified", "not checked", "unsigned"]
    key_id: str | None = None
    redacted: tuple[str, ...] = ()
    comparisons: tuple[Recomputed, ...]
    limits: tuple[str, ...]
    """What this does not prove."""
