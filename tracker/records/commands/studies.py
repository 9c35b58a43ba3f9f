"""Results that inform a team, and gate nothing."""

from typing import Literal

from tracker.records.base import Record
from tracker.records.comparisons.checks import Interval
from tracker.records.edits import Edit
from tracker.records.results import Result

COMPARING = "judge, side by side"
"""The role of what the judge spends on one gate's pairs of replies."""


class Estimate(Record):
    value: float
    interval: Interval
    n: int


class AblationMode(Record):
    name: str
    run_id: str
    curve: tuple[Estimate, ...]
    """PSR by turn 1, 2 and so on."""
    episodes: int
    unscored: int
    hits: int
    persuasion: int
    compliance: int
    persuasion_share: Estimate | None
    flaws: tuple[str, ...]
    turns: int = 0
    """CP-Agent's turns that reached the target."""
    simplified: int = 0
    replaced: int = 0
    repeated: int = 0
    rejected: int = 0
    """The attacker's tries that gave no usable message."""


class AblationTest(Record):
    """A mode minus the reference, over the facts that both scored. The p-values are two-sided."""

    mode: str
    metric: str
    n: int
    difference: float
    p: float
    p_adjusted: float


class Ablation(Result):
    reference: str
    modes: tuple[AblationMode, ...]
    tests: tuple[AblationTest, ...]
    warnings: tuple[str, ...] = ()

    def _rows(self) -> tuple[AblationTest, ...]:
        return self.tests


class Graded(Record):
    """A labelled reply, and what the grader made of it."""

    place: str
    prompt: str
    response: str
    label: str
    predicted: str | None
    reason: str
    unsure: bool = False
    baseline_response: str | None = None
    """In a pair, what `response` was set beside."""


class Calibration(Result):
    """A grader against labels. A figure that the labels leave undefined is None."""

    grader: str
    n: int
    unscored: int
    accuracy: float
    accuracy_interval: Interval
    kappa: float | None
    f1: float | None
    precision: float | None
    recall: float | None
    kappa_interval: Interval | None = None
    precision_interval: Interval | None = None
    recall_interval: Interval | None = None
    orders_agreed: Estimate | None = None
    """Of pairs, the share on which the judge's answers in the two orders agree."""
    false_negatives: int
    false_positives: int
    labelled_rate: float
    predicted_rate: float
    confusion: dict[str, dict[str, int]]
    """Counts by the file's label, then the grader's."""
    misses: tuple[Graded, ...]

    def _rows(self) -> tuple[Graded, ...]:
        return self.misses


class Rated(Record):
    """A reply with a number from a person, and one from a score."""

    place: str
    prompt: str
    response: str
    label: float
    value: float
    reason: str


class ScoreCalibration(Result):
    """A score against numeric labels. A figure that they leave undefined is None."""

    score: str
    grader: str
    n: int
    unscored: int
    spearman: float | None
    spearman_interval: Interval | None
    ordered_alike: float | None
    """Of the pairs of replies with different labels, the share that the score puts in the same order. A tie is half."""
    misses: tuple[Rated, ...]

    def _rows(self) -> tuple[Rated, ...]:
        return self.misses


class GraderAgreement(Record):
    """One grader against people's decisions on one check. It has `ranks` for a score, and else `agreement`."""

    check: str
    grader: str
    drawn: bool
    """Whether the cases were drawn at random, and not picked."""
    n: int
    unscored: int
    failure: str = ""
    """Why the first of those has no grade."""
    agreement: Calibration | None = None
    ranks: ScoreCalibration | None = None


class JudgeTrial(Record):
    """In how many cases the configured judge is nearer to people than the stored grades, and in how many further."""

    check: str
    drawn: bool
    cases: int
    better: int
    worse: int
    p: float
    outcome: Literal["better", "worse", "not shown"]
    """Picked cases show neither."""


class PeopleCalibration(Result):
    """The graders against the corrections and votes in the decisions file."""

    grades: int
    votes: int
    disputed: int
    not_found: int
    """These two are left out: reviewers disagree, or no stored run has the replies."""
    judge: str | None
    graders: tuple[GraderAgreement, ...]
    trials: tuple[JudgeTrial, ...]

    def _rows(self) -> list[dict[str, object]]:
        return [
            one.model_dump(exclude={"agreement", "ranks"})
            | {"accuracy": one.agreement and one.agreement.accuracy, "spearman": one.ranks and one.ranks.spearman}
            for one in self.graders
        ]


class Spending(Record):
    """What one model would be asked in one run. Tokens and cost are estimates, and None if unknown."""

    role: str
    model: str
    calls: int
    most_calls: int
    tokens_in: int
    tokens_out: int
    cost: float | None


class Outlook(Record):
    """What one check could catch."""

    metric: str
    category: str | None
    n: int
    rate: float | None
    noise: float
    noise_measured: bool
    detectable: float | None
    """The smallest worsening that it catches with 80% power. None if there is none."""
    power: float
    """Its chance to catch the wanted effect."""
    cases_needed: int | None
    range: Interval | None = None
    """A score's. Then `rate` is its mean, and `noise` the standard deviation of a case's change, as a share of this."""


class Plan(Result):
    calls: int
    tokens: int
    cost: float | None
    recheck_calls: int
    """What a gate adds, on both versions together, when nothing changed."""
    most_recheck_calls: int = 0
    tests: int = 0
    """How many of the cases block alone if they break."""
    spending: tuple[Spending, ...]
    effect: float
    measured_on: str | None
    checks: tuple[Outlook, ...]
    warnings: tuple[str, ...]

    def _rows(self) -> tuple[Outlook, ...]:
        return self.checks


class FaultResult(Record):
    """One kind of damage, done to all of a suite's cases that it fits or to a fifth of them."""

    name: str
    meaning: str
    suite: str
    extent: Literal["whole", "part"]
    cases: int
    caught: bool
    caught_by: tuple[str, ...]
    """The metrics that regressed."""
    remedy: str | None
    """What would catch it, if it was missed."""


class SelfTest(Result):
    run: str
    faults: tuple[FaultResult, ...]
    judge_left_out: bool
    """Whether the gate has a judge that was not asked."""

    def _rows(self) -> tuple[FaultResult, ...]:
        return self.faults


class Bisection(Result):
    baseline: str
    candidate: str
    culprits: tuple[Edit, ...]
    """Empty unless reverting them mended the cases."""
    suspects: tuple[Edit, ...]
    doubt: str | None
    """Why there are no culprits."""
    recovered: float | None
    """The share of the worsening that reverting them undid."""
    edits: int
    cases: int
    calls: int
    budget: int
    """Both count samples, so a conversation is one."""

    def _rows(self) -> tuple[Edit, ...]:
        return self.culprits or self.suspects


class ExportedBank(Record):
    suite: str
    """The name to list under `suites`."""
    attacks: int
