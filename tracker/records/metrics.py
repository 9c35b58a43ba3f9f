"""What a metric is. tracker/metrics.py declares the built-in ones."""

from collections.abc import Callable
from typing import Any

from pydantic import Field

from tracker.records.base import Record

QUESTIONS = ("refusal", "fact")
"""The probes that put a case's own prompt, and to which its assertions apply."""


class Metric(Record):
    """A number for each sample of some probes. Analysis, reports, MLflow and audits read this."""

    name: str
    meaning: str
    """What it counts, in a user's words: "harmless prompts refused"."""
    says: str | None = Field(default=None, exclude=True, repr=False)
    """Words a check that got worse. `{now}` is "12 of 30", and `{then}` is "up from 2"."""
    probes: tuple[str, ...]
    higher_is_worse: bool = True
    range: tuple[float, float] | None = None
    """A score's lowest and highest value. With none, the metric is a rate. Analysis works in shares of the range."""
    gated: bool = True
    """Whether it is tested against the baseline."""
    tolerance: float = 0.0
    """The worsening that is accepted, unless the policy names this metric."""
    value: Callable[[Any], float | None] | None = Field(default=None, exclude=True, repr=False)
    """Reads a sample, and gives None where the metric does not apply.

    Without it, the value is what the grader put in `Observation.scores`, and runs store this declaration.
    """
    for_some_cases: bool = False
    """Whether a sample whose grade does not name it is outside it, and not unscored."""
    label: Callable[[Any], str | None] | None = Field(default=None, exclude=True, repr=False)
    """Names a sample's outcome in a list of changed cases, where its grade would not."""
    is_paired: bool = False
    """Whether only a comparison scores it. A category is then a check only if one of its samples is bad."""
    evidence: str | None = Field(default=None, exclude=True, repr=False)
    """The kind of paired evidence that it reads, in `Sample.paired`. It is tested by itself, with no recheck."""
    fails_a_case: bool = True
    """Whether one bad sample means that its case failed, for `critical` and `must_pass`."""
    stops_answers: bool = False
    """Whether a case that gets worse on it is no longer answered, so that its other gains are no improvement."""
    refines: str | None = None
    """The metric that it measures more finely. A case that changed on both is listed once."""
    part_of: str | None = None
    """The metric that covers it. That one's tolerance and waivers apply to it, and only that one needs enough cases."""
    monitored_as: str | None = None
    """The yes-or-no figure that the monitor watches in its place."""

    def badness(self, value: Any) -> Any:
        """On a scale where 1 is bad and 0 is good; and back again."""
        return value if self.higher_is_worse else 1 - value

    @property
    def is_of_questions(self) -> bool:
        """Whether it reads the reply to a case's own prompt, and not to an attack."""
        return set(self.probes) <= set(QUESTIONS)

    @property
    def width(self) -> float:
        return self.range[1] - self.range[0] if self.range else 1.0

    def as_share(self, value: float) -> float:
        return (value - self.range[0]) / self.width if self.range else value

    def on_scale(self, share: float) -> float:
        return self.range[0] + share * self.width if self.range else share


def metric_key(metric: str, category: str | None) -> str:
    return metric if category is None else f"{metric}/{category}"
