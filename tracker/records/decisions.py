"""What people decided about cases. A decision lies over the stored evidence, which is never edited."""

from typing import Literal

from pydantic import AwareDatetime, Field

from tracker.records.base import Settings
from tracker.records.cases import Case


class Acceptance(Settings):
    """Takes a case out of every check, for one change."""

    kind: Literal["accept"] = "accept"
    case: str = Field(min_length=1)
    """The case's id."""
    suite: str | None = None
    reason: str = Field(min_length=1)
    by: str = Field(min_length=1)
    at: AwareDatetime
    baseline: str | None = None
    candidate: str | None = None
    """The change, for a gate against a stored baseline: that run's id, and the candidate's fingerprint."""
    reply: str | None = None
    """A digest of the reply that was accepted, if the candidate always gave the same one."""

    def is_of(self, case: Case) -> bool:
        return case.id == self.case and self.suite in (None, case.suite)
