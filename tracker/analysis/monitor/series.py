"""The monitor's verdict: adds a pass to a series, and says where the series stands.

Checks other than the one that raised an alarm are listed as moved at an ordinary 5%, as a guide to where to look. Past
the horizon the monitor goes on unchanged, and each further horizon adds at most `alpha`.
"""

from collections.abc import Iterator, Sequence

from tracker.analysis.monitor.outcomes import WatchedOutcomes, served, sightings, stopped_answering
from tracker.analysis.verdict.validity import run_problems
from tracker.errors import ModelUnavailable, TrackerError
from tracker.records import Policy, Run
from tracker.records.monitoring import Monitoring, MonitorPolicy, MonitorStatus, Move, Series, Shift, Sighting
from tracker.words import some, utc_time


class Watch:
    """A baseline's series, and what one invocation of the monitor adds to it."""

    def __init__(self, series: Series, baseline: Run, panel: WatchedOutcomes, policy: MonitorPolicy) -> None:
        self.series, self._baseline, self._panel, self._policy = series, baseline, panel, policy
        self._made: list[str] = []
        self._problems: list[str] = []
        self._is_retired = False

    @property
    def needs_a_pass(self) -> bool:
        """One for tonight, or as many as the reference lacks. An invalid one ends the invocation."""
        return not self._problems and (not self._made or len(self.series.valid) < self.series.reference_passes)

    def add_pass(self, run: Run, gate: Policy) -> Series:
        self._problems = run_problems(run, gate) or self._unscored(run)
        added = served(run).model_copy(update={"outcomes": None if self._problems else self._panel.encode(run)})
        self.series = self.series.model_copy(update={"passes": (*self.series.passes, added)})
        if not self._problems and self.series.shift is None:
            self.series = self.series.model_copy(update={"shift": self._find_shift(run)})
        self._made.append(run.run_id)
        return self.series

    def add_failure(self, error: TrackerError) -> None:
        self._is_retired = isinstance(error, ModelUnavailable) and (error.role, error.status) == ("target", 404)
        retired = "The baseline's version answers 404, so it has been retired. Gate a successor and promote it."
        self._problems = [retired, str(error)] if self._is_retired else [str(error)]

    def conclude(self, warnings: Sequence[str], *, is_graded_alike: bool) -> Monitoring:
        series, problems = self.series, self._problems
        valid, reference = series.valid, series.reference_passes
        nights = max(0, len(valid) - reference)
        seen = list(self._sightings())
        alarms = [_describe_sighting(one) for one in seen if one.field == "model"][:3]
        alarms += _describe_shift(series.shift) if series.shift else []
        status: MonitorStatus = "alarm" if alarms else "invalid" if problems else "quiet" if nights else "started"
        status, reasons = ("retired", problems + alarms) if self._is_retired else (status, alarms + problems)
        if status == "alarm":
            reasons.append("The alarm stays raised until you promote another run, or run the monitor with --reset.")
        panel, latest = self._panel, series.passes[-1] if self._made else None
        passes = None if problems else panel.decode(valid)
        warnings = [*warnings, *(_describe_sighting(s) for s in seen if s.field != "model" and s.run_id in self._made)]
        if panel.left_out:
            warnings.append(f"Cases that the baseline's run left unscored are not watched: {panel.left_out}.")
        if passes is not None and not nights and is_graded_alike:
            warnings += map(_describe_since_baseline, panel.since_baseline(passes, self._policy.alpha)[:3])
        return Monitoring(
            status=status,
            reasons=tuple(reasons or [_describe_quiet(nights, reference, self._policy)]),
            warnings=tuple(warnings),
            baseline=self._baseline.header,
            policy=self._policy,
            run_ids=tuple(self._made),
            started=series.passes[0].created if series.passes else None,
            reference_passes=len(valid) - nights,
            nights=nights,
            invalid_passes=len(series.passes) - len(valid),
            rates=tuple(panel.rates(passes[:reference], passes[-1:])) if passes is not None and nights else (),
            shift=series.shift,
            served_models=latest.served_models if latest else (),
            served_fingerprints=latest.served_fingerprints if latest else (),
            sightings=tuple(seen),
        )

    def _unscored(self, run: Run) -> list[str]:
        unscored = self._panel.unscored(run)
        ids = sorted(case.id for case in run.cases if case.key in unscored)
        left = f"The run left {len(ids)} of {len(run.cases)} cases unscored ({some(ids)})"
        return [f"{left}, and a change could hide in them. Run {run.run_id} has the causes."] if ids else []

    def _find_shift(self, run: Run) -> Shift | None:
        """Tests the newest pass; the earlier ones had their turn."""
        if moves := stopped_answering(self._baseline, run, self._policy):
            return Shift(began=run.created, began_run_id=run.run_id, raised=run.created, moves=tuple(moves))
        valid, reference = self.series.valid, self.series.reference_passes
        if len(valid) <= reference:
            return None
        if not (found := self._panel.first_alarm(self._panel.decode(valid), reference, self._policy, len(valid) - 1)):
            return None
        began, raised = valid[found.began], valid[found.raised]
        return Shift(began=began.created, began_run_id=began.run_id, raised=raised.created, moves=tuple(found.moves))

    def _sightings(self) -> Iterator[Sighting]:
        """After a reset, the team has accepted whatever served the new reference."""
        series = self.series
        if not series.was_reset:
            return sightings([served(self._baseline)], series.passes)
        nights = series.valid[series.reference_passes - 1 :]
        cut = series.passes.index(nights[0]) + 1 if nights else len(series.passes)
        return sightings(series.passes[:cut], series.passes[cut:])


def _describe_shift(found: Shift) -> list[str]:
    return [
        f"The outcomes changed in {some([move.label for move in found.moves])}.",
        f"The change began at about {utc_time(found.began)} (run {found.began_run_id[:8]}), "
        f"and the alarm was raised at {utc_time(found.raised)}.",
    ]


def _describe_sighting(seen: Sighting) -> str:
    change = f"changed from {some(seen.before)} to {some(seen.new)} at {utc_time(seen.when)}."
    if seen.field == "model":
        return f"The served model's name {change}"
    return f"The system fingerprint {change} Some providers change it routinely, so alone it raises no alarm."


def _describe_since_baseline(move: Move) -> str:
    return (
        f"{move.label} was {move.before:.1%} in the baseline's run and is {move.after:.1%} in the "
        "reference, so the model may have changed before this series began."
    )


def _describe_quiet(nights: int, reference: int, policy: MonitorPolicy) -> str:
    if not nights:
        return f"The {reference} reference passes are stored. Each later use of the monitor adds one night."
    return (
        f"Night {nights} is within the noise of the earlier passes. If nothing changes, the chance of an alarm in "
        f"{policy.horizon} nights is at most {policy.alpha * 100:g}%."
    )
