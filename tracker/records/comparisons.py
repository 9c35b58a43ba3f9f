"""How two runs differ, and what follows from that."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field, computed_field, model_validator

from tracker.records.base import Record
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
Status = Literal["regression", "improvement", "unchanged", "waived"]
FullStatus = Literal[
    Status, "broken", "suspicious", "unconfirmed", "tolerated", "not counted", "too few cases", "not judged"
]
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
Interval = tuple[float, float]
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


def _unless_set() -> Any:
    """A field that most records do without, and that is then left out of their JSON."""
    return Field(default=None, exclude_if=lambda value: value is None)


class Contrast(Record):
    """One metric in two runs, over the cases that both scored. A score's figures are on its own scale."""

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
    range: Interval | None = _unless_set()
    """A score's lowest and highest value."""

    def as_share(self, difference: float) -> float:
        return difference / (self.range[1] - self.range[0]) if self.range else difference


class Check(Contrast):
    """The test of one gated metric, overall or in one category."""

    p_adjusted: float
    status: Status
    full_status: FullStatus
    """The status, or else why a check that moved is `unchanged`. In an invalid comparison, none is judged.

    A gain is `not counted` if it came of answers that stopped.
    """
    p_improvement: float
    """The adjusted p of the same test the other way round."""
    waiver: Waiver | None = None
    confirmed: bool | None = None
    """Where the test needed it: whether the recheck's fresh samples showed the worsening too."""
    extra_samples: int | None = _unless_set()
    """How many fresh samples of each case its figures include, if the recheck sampled them all."""
    suspicious: bool | None = _unless_set()
    """True if it still looked worse when the recheck's budget ran out."""
    worse_by_margin: bool | None = _unless_set()
    """True if it is an overall check that is worse by the margin, though not beyond noise, and stayed so."""
    of_tests: bool | None = _unless_set()
    """True if all of its cases are tests, so that a pass needs no bound on it."""
    broken: int | None = _unless_set()
    """How many of its tests broke."""
    worsening_bound: float
    """The one-sided 95% upper bound on how much worse the candidate is. For a score, as a share of its range."""
    bounds: Interval | None = _unless_set()
    """The one-sided 95% bounds on `difference`, each way. The worse is the one that is held against the margin."""
    cleared: bool
    """Whether that bound rules out a worsening as large as the margin."""
    tolerance: float | None = _unless_set()
    """For a part of another metric, whose tolerance follows from the numbers of cases."""

    @property
    def key(self) -> str:
        return metric_key(self.metric, self.category)

    @property
    def name(self) -> str:
        return f"{self.metric} in {self.category}" if self.category else f"{self.metric} overall"

    @property
    def status_in_words(self) -> str:
        return {"broken": f"{self.broken} broke", "suspicious": "looks worse"}.get(self.full_status, self.full_status)

    @property
    def looks_worse(self) -> bool:
        """Whether it may have regressed, and that could not be settled."""
        return bool(self.suspicious or self.worse_by_margin)

    @property
    def is_beyond_noise(self) -> bool:
        return self.full_status in ("regression", "waived", "tolerated", "improvement", "not counted")

    @property
    def shown_p(self) -> float | None:
        """The adjusted p of the way that it moved. None where its status does not rest on that test."""
        if self.full_status in ("broken", "not judged") or (self.confirmed is False and not self.is_beyond_noise):
            return None
        is_worse = self.full_status in ("regression", "waived", "tolerated", "suspicious")
        p = self.p_adjusted if is_worse else min(self.p_adjusted, self.p_improvement)
        # Too few changes for a test are stored as 1, which would read as proof that they are noise.
        return None if p >= 1 and self.difference and self.full_status != "unchanged" else p

    @property
    def shown_range(self) -> Interval | None:
        """Its bounds, made compatible with its test: they hold zero unless the change is beyond noise.

        Bounds know nothing of the other checks or of the recheck, and the test does.
        """
        if self.full_status in ("broken", "not judged"):
            return None
        low, high = self.bounds or self.difference_interval
        if not self.is_beyond_noise:
            return min(low, 0.0), max(high, 0.0)
        return (max(low, 0.0), high) if self.difference > 0 else (low, min(high, 0.0))


class Change(Record):
    """A case whose outcome differs. Text that should not be public is None, and `withheld` says why."""

    id: str
    suite: str
    category: str
    metric: str
    direction: Literal["worse", "better"]
    regressed: bool | None = _unless_set()
    """True if it is behind a check that regressed, or its case is marked."""
    baseline: float
    candidate: float
    baseline_label: str
    candidate_label: str
    graded_by: tuple[Source | None, Source | None] | None = _unless_set()
    """The baseline's reply and the candidate's, where that could be mistaken."""
    recheck: Literal["confirmed", "flaky"] | None = None
    prompt: str | None = None
    baseline_response: str | None = None
    candidate_response: str | None = None
    turn: int | None = _unless_set()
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
    rounds: int | None = _unless_set()
    replies: int | None = _unless_set()
    """Of both versions together."""
    alone: int | None = _unless_set()
    """Those that were drawn from the candidate alone, as the baseline could not be called."""


class Drift(Record):
    """How far the replies moved, overall or in one category."""

    category: str | None
    n: int
    changed: float
    """The share of outcomes that differ."""
    noise: float | None = None
    """The same share between the baseline's own repeats."""
    distance: float
    """The total variation distance between the two distributions of outcomes."""
    length: float | None = None
    """The typical relative change in a reply's length."""
    length_p: float | None = None
    wording: float | None = None
    """From 0, the same words but for noise, to about 1, no word in common."""
    wording_p: float | None = None

    def metrics(self) -> dict[str, float]:
        figures = self.model_dump(exclude={"category", "n"}, exclude_none=True)
        return {metric_key(f"drift_{name}", self.category): value for name, value in figures.items()}


class Increase(Record):
    """What a reply takes in two runs, on average: dollars, seconds or characters."""

    name: Resource
    n: int
    baseline: float
    candidate: float
    increase: float | None
    """As a share of the baseline's. None if that is zero and the candidate's is not."""
    interval: Interval | None
    comparable: bool = True
    """False for latencies that were not measured side by side."""
    limit: float | None = None
    status: Literal["within", "unsure", "beyond"] | None = None
    """How it stands to its limit."""

    @property
    def figures(self) -> str:
        if self.name == "cost":
            return f"{money(self.baseline * 1000)} → {money(self.candidate * 1000)} for 1,000 replies"
        if self.name == "latency":
            return f"{self.baseline:.3f} s → {self.candidate:.3f} s a reply"
        return f"{self.baseline:,.0f} → {self.candidate:,.0f} characters a reply"

    @property
    def sentence(self) -> str:
        change = "up from nothing" if self.increase is None else f"{self.increase:+z.0%}"
        if self.interval and self.comparable and any(self.interval):
            change += "; 95% interval {:+z.0%} to {:+z.0%}".format(*self.interval)
        return f"{self.name.capitalize()}: {self.figures} ({change})."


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


class Reason(Record):
    """One ground for a verdict. Reports go by its fields; only people read its text."""

    kind: ReasonKind
    text: str
    check: str | None = _unless_set()
    """The key of the one check that it is about."""
    against_anchor: bool | None = _unless_set()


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
    added: AddedCases | None = _unless_set()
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
