"""The `gate` block: what counts as a regression."""

from datetime import UTC, date, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from tracker.records.base import Settings
from tracker.records.metrics import Metric, metric_key

Share = Annotated[float, Field(ge=0, lt=1)]
Resource = Literal["cost", "latency", "length"]


class Limit(Settings):
    """A bound on one of the candidate's metrics, whatever the baseline did."""

    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give a min or a max")
        return self


class Waiver(Settings):
    """A deliberate trade-off. One that names a metric alone also covers its categories."""

    check: str
    max_worsening: float = Field(gt=0, le=1)
    reason: str = Field(min_length=3)
    approver: str = Field(min_length=1)
    expires: date
    """Its last day, in UTC."""


class Policy(Settings):
    alpha: float = Field(default=0.05, ge=0.001, le=0.5)
    margin: float = Field(default=0.10, gt=0, lt=1)
    tolerance: dict[str, Share] = {}
    """By `metric/category`, `metric` or `default`. A bare number is the default."""
    limits: dict[str, Limit] = {}
    max_increase: dict[Resource, Annotated[float, Field(ge=0)]] = Field(default={}, exclude_if=lambda rules: not rules)
    """As shares of the baseline's."""
    on_inconclusive: Literal["allow", "block_if_worse", "block"] = "block_if_worse"
    drift: Literal["ignore", "warn", "block"] = "warn"
    recheck: int = Field(default=4, ge=0, le=50)
    recheck_budget: float = Field(default=12, ge=0, le=1000)
    """The most calls that a recheck makes, as a multiple of one version's first pass."""
    max_baseline_age_days: float = Field(default=30, gt=0)
    max_unscored: Share = 0.05
    max_unscored_in_category: Share = 0.20
    min_paired: float = Field(default=0.80, gt=0, le=1)
    seed: int = Field(default=0, ge=0)
    approvers: tuple[str, ...] = ()
    """The GitHub logins that may approve a decision, a waiver, a new judge or an override."""
    reviews: Literal["approved", "committed"] = Field(default="approved", exclude_if=lambda when: when == "approved")
    """When the decisions that a pull request adds count: once an approver has approved it, or at once."""
    waivers: tuple[Waiver, ...] = ()

    def in_force(self) -> Self:
        """Without the waivers that have expired. A comparison stores this, and so never depends on the date."""
        today = datetime.now(UTC).date()
        return self.model_copy(update={"waivers": tuple(w for w in self.waivers if w.expires >= today)})

    def halved(self) -> Self:
        """For each of two comparisons that share alpha and the recheck's budget."""
        return self.model_copy(update={"alpha": self.alpha / 2, "recheck_budget": self.recheck_budget / 2})

    def for_anchor(self) -> Self:
        """Limits and drift are judged against the baseline alone."""
        return self.halved().model_copy(update={"limits": {}, "drift": "ignore"})

    def waiver_for(self, metric: Metric, category: str | None, worsening: float, share: float = 1) -> Waiver | None:
        """`share` is how many of the covering metric's cases a part has."""
        for name, size in ((metric.name, worsening), (metric.part_of, worsening * share)):
            for waiver in self.waivers if name else ():
                if waiver.check in (name, metric_key(str(name), category)) and size <= waiver.max_worsening + 1e-9:
                    return waiver
        return None

    def tolerance_of(self, metric: Metric, category: str | None, share: float = 1) -> float:
        """Unless the policy names a part, that may lose as many cases as the metric that covers it."""
        default = max(self.tolerance.get("default", 0.0), metric.tolerance)
        if metric.part_of:
            default = min(1.0, self._tolerance(metric.part_of, category, default) / share)
        return self._tolerance(metric.name, category, default)

    def _tolerance(self, name: str, category: str | None, default: float) -> float:
        return self.tolerance.get(metric_key(name, category), self.tolerance.get(name, default))

    def margin_of(self, metric: Metric, category: str | None) -> float:
        """A worsening that is tolerated need not be ruled out."""
        return max(self.margin, self.tolerance_of(metric, category))

    def exit_code(self, verdict: str, *, looks_worse: bool = False) -> int:
        blocks = {"allow": False, "block_if_worse": looks_worse, "block": True}[self.on_inconclusive]
        return {"pass": 0, "inconclusive": 4 if blocks else 0, "regression": 1, "invalid": 3}[verdict]

    @field_validator("tolerance", mode="before")
    @classmethod
    def _bare_number_is_the_default(cls, tolerance: Any) -> Any:
        return tolerance if isinstance(tolerance, dict) else {"default": tolerance}
