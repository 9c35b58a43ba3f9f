"""The main line as connected lines in MLflow's charts.

MLflow joins points only within a run, so one run in a companion experiment holds every version as a step.
Steps are only ever added, in the order in which versions joined the main line.
"""

import itertools
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from tracker.errors import StoreError
from tracker.metrics import METRICS, SCORE
from tracker.store import index
from tracker.store.connection import StorePart

STEP_TAG = "tracker.step"
_TREND_TAG = "tracker.trend"
_NOTE = "Each step of these metrics is one version on the main line. The parameters say which."


class Trend(StorePart):
    def add(self, run_id: str) -> None:
        """Draw a run that has joined the main line, after any recent ones that were missed."""
        with self.connection.optional("The trend was not updated"):
            trend = self._trend_run()
            steps = _steps(trend)
            recent = itertools.takewhile(lambda run: not _is_drawn(run, steps), self._main_line())
            self._draw(trend, [self._client.get_run(run_id), *recent])

    def complete(self) -> Any:
        """Draw every version that is missing. Returns the `info` of the trend's run."""
        with self.connection.translating():
            trend = self._trend_run()
            self._draw(trend, self._main_line())
            return trend.info

    def extend(self, run: Any, metrics: Mapping[str, float]) -> None:
        """Add what a comparison measured to a run's step. `run` is as it was before, since a step has one value."""
        new = {key: value for key, value in metrics.items() if key not in run.data.metrics}
        if new and STEP_TAG in run.data.tags:
            with self.connection.optional("The trend was not updated"):
                trend = self._trend_run()
                if _is_drawn(run, steps := _steps(trend)):
                    self._log(trend, run, new, steps[run.info.run_id])

    def _draw(self, trend: Any, runs: Iterable[Any]) -> None:
        from mlflow.entities import RunTag

        steps = _steps(trend)
        missing = {run.info.run_id: run for run in runs if not _is_drawn(run, steps)}
        for run in sorted(missing.values(), key=_joined):
            step = self._claim(trend, run, steps)
            metrics = {key: value for key, value in run.data.metrics.items() if key.partition("/")[0] != index.CURVE}
            self._log(trend, run, metrics, step)
            # Unlike `set_tag`, a batch survives another machine setting the same tag at the same moment.
            self._client.log_batch(run.info.run_id, tags=[RunTag(STEP_TAG, str(step))])

    def _claim(self, trend: Any, run: Any, steps: dict[str, int]) -> int:
        """MLflow never lets a parameter change, so of two machines that want one step only one gets it."""
        while (run_id := run.info.run_id) not in steps:
            step = len(steps) + 1
            try:
                self._client.log_param(trend.info.run_id, f"step {step:04}", f"{run.info.run_name} {run_id}")
                steps[run_id] = step
            except StoreError:
                steps |= _steps(self._client.get_run(trend.info.run_id))
                if len(steps) < step:
                    raise
        return steps[run_id]

    def _log(self, trend: Any, run: Any, metrics: Mapping[str, float], step: int) -> None:
        """With the run's own time, a point that is logged twice is stored once."""
        points = ((_chart(key), value, step) for key, value in metrics.items())
        self._client.log_batch(trend.info.run_id, metrics=index.metrics(points, run.info.start_time))

    def _trend_run(self) -> Any:
        """The oldest, if two machines each made one."""
        experiment = self.connection.experiment(f"{self.project} (trend)", create=True).experiment_id
        query = f"tags.`{_TREND_TAG}` = 'true'"
        with self.connection.lock():
            while not (found := self._client.search_runs([experiment], query, order_by=["start_time ASC"])):
                tags = {_TREND_TAG: "true", "mlflow.note.content": _NOTE}
                made = self._client.create_run(experiment, tags=tags, run_name=self.project)
                self._client.set_terminated(made.info.run_id)
        for extra in found[1:]:
            self._client.delete_run(extra.info.run_id)
        return found[0]


def _chart(key: str) -> str:
    """The UI sorts its sections by name, so the gated metrics are numbered to come first."""
    metric = METRICS.get(key.partition("/")[0])
    if not key.startswith(SCORE) and not (metric and metric.gated and not metric.is_paired):
        return key
    return f"2. {key}" if "/" in key else f"1. Overall/{key}"


def _steps(trend: Any) -> dict[str, int]:
    """Each run's step, by its id."""
    return {value.rpartition(" ")[2]: int(key.removeprefix("step ")) for key, value in trend.data.params.items()}


def _is_drawn(run: Any, steps: Mapping[str, int]) -> bool:
    return bool(run.data.tags.get(STEP_TAG) == str(steps.get(run.info.run_id)))


def _joined(run: Any) -> float:
    if run.data.tags[index.PURPOSE_TAG] == "version":
        return float(run.info.start_time / 1000)
    return datetime.fromisoformat(run.data.tags[index.PROMOTED_TAG]).timestamp()
