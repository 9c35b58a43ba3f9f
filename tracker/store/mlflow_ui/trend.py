"""The main line in MLflow: a tag by which Evaluation runs filters, a logged model for each version, and verdicts."""

import re
from typing import Any

from tracker.metrics import METRICS, SCORE
from tracker.records import digest
from tracker.store import index
from tracker.store.connection import StorePart

_VERSION_TAG = "tracker.version"
_STATUS = {"pass": "FINISHED", "regression": "FAILED", "inconclusive": "SCHEDULED", "invalid": "KILLED"}
"""A row shows no tag, only the icon of its status: a tick, a cross, a clock, and a cross again."""
LEGEND = "A cross marks a regression or an invalid run, and a clock an inconclusive one."


class Trend(StorePart):
    def add(self, run_id: str) -> None:
        """For a run that has joined the main line."""
        with self.connection.optional("The trend was not updated"):
            self._add(self._client.get_run(run_id))

    def complete(self) -> None:
        """Add every run that is missing: one of an earlier release, or one whose upload failed here."""
        with self.connection.optional("The trend was not updated"):
            for run in reversed(list(self._main_line())):
                self._add(run)

    def mark_row(self, run_id: str) -> None:
        """Show the run's verdict as its status."""
        run = self._client.get_run(run_id)
        status = _STATUS.get(run.data.tags.get(index.VERDICT_TAG))
        if status and status != run.info.status:
            self._client.set_terminated(run_id, status, run.info.end_time)

    def _add(self, run: Any) -> None:
        from mlflow.entities import LoggedModelInput, RunTag

        run_id = run.info.run_id
        if index.MAIN_LINE_TAG not in run.data.tags:
            # Unlike `set_tag`, a batch survives another machine setting the same tag at the same moment.
            self._client.log_batch(run_id, tags=[RunTag(index.MAIN_LINE_TAG, "true")])
        if self.connection.has("logged models") and not index.model_id(run):
            model = self._model(run)
            shown = (key for key in run.data.metrics if "/" not in key and (key in METRICS or key.startswith(SCORE)))
            points = [(key, run.data.metrics[key], 0) for key in shown]
            self._client.log_batch(run_id, metrics=index.metrics(points, run.info.start_time, model))
            self._client.log_inputs(run_id, models=[LoggedModelInput(model)])

    def _model(self, run: Any) -> str:
        """Runs with one name and one fingerprint are of one model."""
        experiment, name = run.info.experiment_id, run.info.run_name
        key = digest([name, run.data.params["fingerprint"]])
        if found := self._client.search_logged_models([experiment], f"tags.`{_VERSION_TAG}` = '{key}'"):
            return str(found[0].model_id)
        tags = {name: value for name, value in run.data.tags.items() if name.startswith("mlflow.source.git.")}
        name = re.sub(r"""[/:.%"']""", "_", name)  # MLflow refuses these.
        made = self._client.create_logged_model(
            experiment, name, run.info.run_id, tags | {_VERSION_TAG: key}, run.data.params, "agent"
        )
        return str(self._client.finalize_logged_model(made.model_id, "READY").model_id)
