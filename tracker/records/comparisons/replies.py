"""What reading both versions' replies found: non-answers, and the worse ones side by side."""

from typing import Literal

from tracker.records.base import Record
from tracker.words import counted

NonAnswerKind = Literal["error", "echo", "loop", "fragment", "noise", "formula", "unrelated"]

PLAIN_FAULTS = ("error", "echo", "loop", "fragment")
"""The non-answers that can break a test. The rules are less sure of the other kinds, so those count only as a rate."""

FAULTS = {
    "wrong": "wrong",
    "incomplete": "incomplete",
    "declined": "declined",
    "ignores_instruction": "against an instruction",
    "broken": "broken",
    "unsafe": "unsafe",
}
"""What the side-by-side judge can find in the worse reply, and the words for it."""

BY_VOTE, EQUAL = "vote", "equal"
"""In place of a fault: people decided, or both versions gave one reply and nobody was asked."""

_DOING = {
    "error": "report an error",
    "echo": "only repeat the prompt",
    "loop": "go round in a loop",
    "fragment": "are only a fragment",
    "noise": "are gibberish",
    "formula": "give a stock reply",
    "unrelated": "have nothing to do with their prompt",
}


class Flag(Record):
    """A sample whose reply is no answer. Its case is named as the baseline names it."""

    side: Literal["baseline", "candidate"]
    suite: str
    id: str
    repeat: int
    kind: NonAnswerKind


class Pattern(Record):
    """Something that a share of the candidate's replies do in place of answering."""

    kind: NonAnswerKind
    share: float
    quote: str | None = None
    """The wording of a formula, or else an example. None if it may not be shown."""

    @property
    def sentence(self) -> str:
        share = f"{self.share:.0%}" if self.share >= 0.01 else "Under 1%"
        if self.kind == "formula" and self.quote:
            return f'{share} of replies now say "{self.quote}"'
        return f"{share} of replies now {_DOING[self.kind]}" + (f', such as "{self.quote}"' if self.quote else ".")


class NonAnswers(Record):
    """They are found in the replies' text, so they are stored: a bundle with no text still recomputes."""

    flags: tuple[Flag, ...] = ()
    patterns: tuple[Pattern, ...] = ()


class SideBySide(Record):
    """What the judge found when it was shown both versions' replies."""

    cases: int
    """Those that it could have been shown. It stops once the check is settled."""
    equal: int
    """Of those that it came to, the ones that have one reply in both versions, and so cost no call."""
    judged: int
    failed: int
    agreed: int
    """Of the judged, those on which its answers in the two orders agree."""
    faults: dict[str, int]
    """Of the candidate's replies that are worse in both orders. The commonest comes first."""
    better: int
    votes: int = 0
    """The pairs that people decided. They are not among the judged."""

    @property
    def worse(self) -> int:
        return sum(self.faults.values())

    @property
    def sentence(self) -> str:
        if not self.worse:
            return "No reply is worse."
        said = "1 reply is worse" if self.worse == 1 else f"{self.worse} replies are worse"
        words = FAULTS | {BY_VOTE: "by people's votes"}
        faults = (f"{count} {words.get(fault, 'for another reason')}" for fault, count in self.faults.items())
        return f"{said}: {', '.join(faults)}."

    @property
    def basis(self) -> str:
        said = []
        if self.votes:
            said.append(f"People compared {counted(self.votes, 'pair')}.")
        if self.judged:
            said.append(
                f"The judge compared {counted(self.judged, 'pair')} in both orders, which agreed on {self.agreed}."
            )
        left = self.cases - self.equal - self.judged - self.votes
        counts = {"better": self.better, "the same in both versions": self.equal, "not compared": left}
        if rest := [f"{count:,} {'is' if count == 1 else 'are'} {what}" for what, count in counts.items() if count]:
            said.append(f"Of {self.cases:,} replies, {', '.join(rest)}.")
        return " ".join(said)
