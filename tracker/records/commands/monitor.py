"""What repeated passes of the baseline's version have shown."""

from datetime import datetime
from typing import Literal

from pydantic import Field, computed_field

from tracker.records.base import Record, Settings
from tracker.records.metrics import metric_key
from tracker.records.results import Result, raise_unless_allowed
from tracker.records.runs import RunHeader

SERIES_FORMAT = 1

MonitorStatus = Literal["started", "quiet", "alarm", "retired", "invalid"]
_EXIT_CODES: dict[MonitorStatus, int] = {"started": 0, "quiet": 0, "alarm": 1, "retired": 1, "invalid": 3}


class MonitorPolicy(Settings):
    """The `monitor` block: with nothing changed, the chance of an alarm in `horizon` nights is at most `alpha`."""

    alpha: float = Field(default=0.05, ge=0.001, le=0.5)
    horizon: int = Field(default=365, ge=1, le=10_000)
    reference_passes: int = Field(default=5, ge=2, le=100)


class Pass(Record):
    """One run of a series. The first valid ones are its reference, and each later one is a night."""

    run_id: str
    created: datetime
    served_models: tuple[str, ...] = ()
    served_fingerprints: tuple[str, ...] = ()
    outcomes: str | None = None
    """A bit for each outcome, in Base64. An invalid pass has none."""


class Move(Record):
    """One rate in earlier and in recent passes."""

    metric: str
    category: str | None = None
    flips: bool = False
    """The rate is the share of the metric's outcomes that differ from the baseline run's."""
    n: int
    before: float
    after: float

    @property
    def label(self) -> str:
        return f"{self.metric} outcomes unlike the baseline's" if self.flips else metric_key(self.metric, self.category)


class Shift(Record):
    """A change in the outcomes. `began` is an estimate: the first pass that looks like the later ones."""

    began: datetime
    began_run_id: str
    raised: datetime
    moves: tuple[Move, ...]


class Sighting(Record):
    """The first pass whose replies carried a name or a fingerprint that no earlier one had."""

    field: Literal["model", "fingerprint"]
    when: datetime
    run_id: str
    before: tuple[str, ...]
    new: tuple[str, ...]


class Series(Record):
    """All that a night needs of the earlier ones."""

    format: int = SERIES_FORMAT
    baseline_id: str
    method: str
    """A digest of what is asked and how it is graded. Passes that differ here are not comparable."""
    reference_passes: int
    was_reset: bool = False
    passes: tuple[Pass, ...] = ()
    shift: Shift | None = None

    @property
    def valid(self) -> list[Pass]:
        return [one for one in self.passes if one.outcomes is not None]


class Monitoring(Result):
    """Where a series stands after one invocation."""

    format: int = SERIES_FORMAT
    status: MonitorStatus
    reasons: tuple[str, ...]
    warnings: tuple[str, ...] = ()
    baseline: RunHeader
    policy: MonitorPolicy
    run_ids: tuple[str, ...] = ()
    """The runs that this invocation made."""
    started: datetime | None = None
    reference_passes: int = 0
    nights: int = 0
    invalid_passes: int = 0
    rates: tuple[Move, ...] = ()
    """Each metric in the reference and tonight."""
    shift: Shift | None = None
    served_models: tuple[str, ...] = ()
    served_fingerprints: tuple[str, ...] = ()
    sightings: tuple[Sighting, ...] = ()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def exit_code(self) -> int:
        return _EXIT_CODES[self.status]

    @property
    def passed(self) -> bool:
        """True only for a quiet night."""
        return self.status == "quiet"

    def raise_for_verdict(self) -> None:
        """Raise `GateFailed`, with the reasons, if the command would exit with an error."""
        raise_unless_allowed(self._summary()[0], self.reasons, self.exit_code)

    def __bool__(self) -> bool:
        """Whether the command would exit with no error."""
        return self.exit_code == 0

    def _rows(self) -> tuple[Move, ...]:
        return self.rates

    def _summary(self) -> list[str]:
        return [f"{self.status}: the monitor of {self.baseline.name}", *self.reasons]
