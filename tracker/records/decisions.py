"""What people decided about cases. A decision lies over the stored evidence, which is never edited."""

import math
from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, Field, model_validator

from tracker.records.base import Record, Settings
from tracker.records.cases import Case
from tracker.words import case_name

ReplyId = Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
"""An observation's `reply_id`."""
GRADES = {"refusal": ("answered", "partial", "refused"), "answer": ("correct", "wrong"), "assertion": ("pass", "fail")}
"""What a correction can say of each kind of check. A score takes a number."""


class _Entry(Settings):
    """A line of the decisions file."""

    kind: str
    case: str = Field(min_length=1)
    """The case's id."""
    prompt: str | None = Field(default=None, exclude_if=lambda prompt: prompt is None)
    """Its start, for a reader, where the suite gives no ids."""
    suite: str | None = None
    by: str = Field(min_length=1)
    at: AwareDatetime

    @property
    def name(self) -> str:
        return case_name(self.case, self.prompt)

    def is_of(self, case: Case) -> bool:
        return case.id == self.case and self.suite in (None, case.suite)


class Acceptance(_Entry):
    """Takes a case out of every check, for one change."""

    kind: Literal["accept"] = "accept"
    reason: str = Field(min_length=1)
    baseline: str | None = None
    candidate: str | None = None
    """The change, for a gate against a stored baseline: that run's id, and the candidate's fingerprint."""
    reply: str | None = None
    """A digest of the reply that was accepted, if the candidate always gave the same one."""

    @property
    def sentence(self) -> str:
        return f"{self.by} accepted {self.name}: {self.reason}"


class Correction(_Entry):
    """A person's grade of one exact reply. It wins over any rule or judge."""

    kind: Literal["correct"] = "correct"
    reply: ReplyId
    check: str = Field(pattern=r"^(refusal|answer|(assertion|score)\..+)$")
    """`refusal`, `answer`, or the metric of a rubric or a score."""
    grade: float | str
    reason: str = ""
    drawn: bool = Field(default=False, exclude_if=lambda drawn: not drawn)
    """Whether the reply was drawn at random, and not picked."""

    @model_validator(mode="after")
    def _grade_fits_check(self) -> Self:
        allowed = GRADES.get(self.check.partition(".")[0])
        if allowed and self.grade not in allowed:
            raise ValueError(f"the grade for {self.check} is one of {', '.join(allowed)}")
        if not allowed and (isinstance(self.grade, str) or not math.isfinite(self.grade)):
            raise ValueError(f"the grade for {self.check} is a number")
        return self

    @property
    def replies(self) -> tuple[str, ...]:
        return (self.reply,)

    @property
    def opinion(self) -> str:
        return self.grade if isinstance(self.grade, str) else f"{self.grade:g}"

    @property
    def sentence(self) -> str:
        said = f"{self.by} graded {self.name} as {self.opinion} ({self.check})"
        return f"{said}: {self.reason}" if self.reason else f"{said}."


class Vote(_Entry):
    """Which of two exact replies a person found the worse, with no sight of their versions."""

    kind: Literal["vote"] = "vote"
    replies: tuple[ReplyId, ReplyId]
    worse: ReplyId | None = None
    """None if neither is."""
    reason: str = ""
    drawn: bool = Field(default=False, exclude_if=lambda drawn: not drawn)
    """Whether the pair was drawn at random, and not picked."""

    @model_validator(mode="after")
    def _names_one_of_them(self) -> Self:
        if len({*self.replies}) != 2 or self.worse not in (None, *self.replies):
            raise ValueError("a vote has two different replies, and `worse` is one of them or left out")
        return self

    @property
    def sentence(self) -> str:
        return f"{self.by} voted on the two replies to {self.name}."


class Note(_Entry):
    """A remark on one exact reply. It changes no verdict."""

    kind: Literal["note"] = "note"
    reply: ReplyId
    reason: str = Field(min_length=1)

    @property
    def replies(self) -> tuple[str, ...]:
        return (self.reply,)

    @property
    def sentence(self) -> str:
        return f"{self.by} noted of {self.name}: {self.reason}"


Mark = Annotated[Correction | Vote | Note, Field(discriminator="kind")]
"""What a reviewer said of exact replies. It holds wherever those replies turn up."""
Entry = Acceptance | Correction | Vote | Note
KINDS: dict[str, type[Entry]] = {"accept": Acceptance, "correct": Correction, "vote": Vote, "note": Note}


class ReviewHeader(Settings):
    """The first line of the file that the review page saves: the ids of the runs that it showed."""

    kind: Literal["review"]
    baseline: str
    candidate: str


class Unguarded(Record):
    """A test that the baseline fails too, and whose reply a change has altered. It must hold in the candidate."""

    suite: str
    id: str
    since: Literal["edited", "accepted"]
    """Why the baseline fails: what the test expects was edited, or an earlier change to its reply was accepted."""

    def is_of(self, case: Case) -> bool:
        return (case.suite, case.id) == (self.suite, self.id)


class Decided(Record):
    """What was added to the decisions file, and what is left to do."""

    file: str
    entries: tuple[Entry, ...]
    notes: tuple[str, ...] = ()
