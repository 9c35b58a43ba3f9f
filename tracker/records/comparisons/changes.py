"""The cases whose outcome changed, and what they share."""

from typing import Literal

from tracker.records.base import Record, unless_set
from tracker.records.runs import Source
from tracker.words import as_rule, case_name, counted, where_they_differ


class Change(Record):
    """A case whose outcome differs. Text that should not be public is None, and `withheld` says why."""

    id: str
    suite: str
    category: str
    metric: str
    direction: Literal["worse", "better"]
    regressed: bool | None = unless_set()
    """True if it is behind a check that regressed, or its case is marked."""
    baseline: float
    candidate: float
    baseline_label: str
    candidate_label: str
    graded_by: tuple[Source | None, Source | None] | None = unless_set()
    """The baseline's reply and the candidate's, where that could be mistaken."""
    recheck: Literal["confirmed", "flaky"] | None = None
    prompt: str | None = None
    baseline_response: str | None = None
    candidate_response: str | None = None
    turn: int | None = unless_set()
    """In a conversation or an attack, the turn that shows the change."""
    withheld: str | None = None

    @property
    def name(self) -> str:
        return case_name(self.id, self.prompt)

    @property
    def what_happened(self) -> str:
        """Completes a sentence that starts with its name."""
        label = self.candidate_label.rstrip(".")
        return f"now {as_rule(label)}" if label.startswith("fails ") else f"went from {self.baseline_label} to {label}"

    def replies(self, most: int) -> tuple[str, str]:
        """The baseline's and the candidate's, each in one line."""
        old, new = (" ".join((reply or "").split()) for reply in (self.baseline_response, self.candidate_response))
        return where_they_differ(old, new, most)

    def before_and_after(self, most: int = 200) -> list[str]:
        if self.withheld:
            return [f"The replies are left out: {self.withheld}."]
        before, after = self.replies(most)
        return [f"Before: {before}", f"After:  {after}"]

    @property
    def rests_on_a_guess(self) -> bool:
        return "guess" in (self.graded_by or ())


class FailedTest(Change):
    """A test that the baseline passed and the candidate failed, with the count of bad samples in each version."""

    baseline_failures: int
    baseline_samples: int
    candidate_failures: int
    candidate_samples: int

    @property
    def counts(self) -> str:
        before = f"{self.baseline_failures or 'none'} of {self.baseline_samples}"
        return f"in {self.candidate_failures} of {counted(self.candidate_samples, 'sample')}, against {before} before"

    @property
    def how_it_fails(self) -> str:
        return f"{self.what_happened}, {self.counts}."


class FailureGroup(Record):
    """Cases behind a regression that have something in common."""

    kind: Literal["assertion", "tool", "step", "wording"]
    count: int
    of: int
    """How many cases are behind the regression."""
    what: str
    """Completes "12 of 15 cases ..."."""
    example: Change
    cases: tuple[tuple[str, str], ...] = ()
    """The suite and id of each."""

    @property
    def sentence(self) -> str:
        some = "All" if self.count == self.of else f"{self.count} of the"
        verb = "stayed" if self.example.recheck == "confirmed" else "got"
        return f"{some} {self.of} cases that {verb} worse {self.what}"
