"""What was measured between two runs: rates, drift and usage."""

from typing import Literal

from tracker.records.base import Record, unless_set
from tracker.records.metrics import metric_key
from tracker.records.policy import Resource, Waiver
from tracker.words import money

Status = Literal["regression", "improvement", "unchanged", "waived"]

FullStatus = Literal[
    Status, "broken", "suspicious", "unconfirmed", "tolerated", "not counted", "too few cases", "not judged"
]

Interval = tuple[float, float]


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
    range: Interval | None = unless_set()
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
    extra_samples: int | None = unless_set()
    """How many fresh samples of each case its figures include, if the recheck sampled them all."""
    suspicious: bool | None = unless_set()
    """True if it still looked worse when the recheck's budget ran out."""
    worse_by_margin: bool | None = unless_set()
    """True if it is an overall check that is worse by the margin, though not beyond noise, and stayed so."""
    of_tests: bool | None = unless_set()
    """True if all of its cases are tests, so that a pass needs no bound on it."""
    broken: int | None = unless_set()
    """How many of its tests broke."""
    worsening_bound: float
    """The one-sided 95% upper bound on how much worse the candidate is. For a score, as a share of its range."""
    bounds: Interval | None = unless_set()
    """The one-sided 95% bounds on `difference`, each way. The worse is the one that is held against the margin."""
    cleared: bool
    """Whether that bound rules out a worsening as large as the margin."""
    tolerance: float | None = unless_set()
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
