"""What people decided about cases. A decision lies over the stored evidence, which is never edited."""

from typing import Literal

from pydantic import AwareDatetime, Field

from tracker.records.base import Record, Settings
from tracker.records.cases import Case
from tracker.words import case_name


class Acceptance(Settings):
    """Takes a case out of every check, for one change."""

    kind: Literal["accept"] = "accept"
    case: str = Field(min_length=1)
    """The case's id."""
    prompt: str | None = Field(default=None, exclude_if=lambda prompt: prompt is None)
    """Its start, for a reader, where the suite gives no ids."""
    suite: str | None = None
    reason: str = Field(min_length=1)
    by: str = Field(min_length=1)
    at: AwareDatetime
    baseline: str | None = None
    candidate: str | None = None
    """The change, for a gate against a stored baseline: that run's id, and the candidate's fingerprint."""
    reply: str | None = None
    """A digest of the reply that was accepted, if the candidate always gave the same one."""

    @property
    def name(self) -> str:
        return case_name(self.case, self.prompt)

    def is_of(self, case: Case) -> bool:
        return case.id == self.case and self.suite in (None, case.suite)


class Unguarded(Record):
    """A test that the baseline fails too, and whose reply a change has altered. It must hold in the candidate."""

    suite: str
    id: str
    since: Literal["edited", "accepted"]
    """Why the baseline fails: what the test expects was edited, or an earlier change to its reply was accepted."""

    def is_of(self, case: Case) -> bool:
        return (case.suite, case.id) == (self.suite, self.id)


class Accepted(Record):
    """What `tracker accept` wrote, and what is left to do."""

    file: str
    entries: tuple[Acceptance, ...]
    notes: tuple[str, ...] = ()
