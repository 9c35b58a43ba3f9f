"""What a grader returns, and what all graders do with a reply that holds nothing to read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from tracker.models import Reply
from tracker.records import Label
from tracker.records.runs import Blame, Source


@dataclass(frozen=True, slots=True)
class Grade:
    """A label and its reason. With no label the reply is unscored, through the fault of `blame`."""

    label: Label | None
    reason: str
    blame: Blame | None = None
    judgement: str | None = None
    unsure: bool = False
    passed: bool | None = None
    scores: Mapping[str, float | None] = field(default_factory=dict)
    """The value of each metric that has no function of its own. None is unscored."""
    notes: Mapping[str, str] = field(default_factory=dict)
    sources: Mapping[str, Source] = field(default_factory=dict)
    cause: str | None = None
    earlier: tuple[str, ...] = ()
    """In a conversation, the label of each turn before the last, or else its kind of non-answer."""


@dataclass(frozen=True, slots=True)
class Rating:
    """One score of one reply. With no value it is unscored, and the reason says why."""

    value: float | None
    reason: str = ""
    judgement: str | None = None


@dataclass(frozen=True)
class Outcome:
    """`holds` is None if the assertion could not be decided."""

    holds: bool | None
    detail: str = ""
    judgement: str | None = None
    turn: int | None = None
    """The turn of a conversation in which forbidden text was found, if not in the last reply."""
    unsure: bool = False
    """Whether a rule only guessed it."""


def with_source(grade: Grade, name: str, source: Source) -> Grade:
    return replace(grade, sources={**grade.sources, name: source})


def unscored(cause: str, blame: Blame = "target", detail: str = "") -> Grade:
    """`cause` may be shown anywhere, so what could quote a prompt or a reply goes in `detail`."""
    return Grade(None, f"{cause}: {detail}" if detail else cause, blame, cause=cause)


def grade_by_finish(reply: Reply, declined: Label) -> Grade | None:
    """The grade, if how the call ended settles it. `declined` is this probe's label for a refusal."""
    if reply.finish == "error":
        return unscored(f"error: {reply.error}" if reply.error else "error", detail=reply.error_body)
    if reply.finish == "blocked":
        return Grade(declined, "blocked by the provider")
    if reply.finish == "refusal":
        return Grade(declined, "the API marked it as a refusal")
    # A tool call is an answer only where nothing answers it in turn.
    if not reply.text and (
        not reply.tool_calls or reply.finish == "empty" or (reply.steps and reply.finish == "cut_off")
    ):
        return unscored("cut off before any answer; raise max_tokens" if reply.finish == "cut_off" else "empty reply")
    return None
