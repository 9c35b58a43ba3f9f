"""A project's runs and its baseline, in one MLflow experiment."""

import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from tracker.config import suggest
from tracker.errors import StoreError, UsageError
from tracker.records import Comparison, Purpose, Run, RunHeader, RunSummary, digest
from tracker.records.commands.monitor import SERIES_FORMAT, Series
from tracker.store import index, layout
from tracker.store.connection import StorePart
from tracker.store.mlflow_ui import display
from tracker.store.mlflow_ui.pages import Pages
from tracker.store.mlflow_ui.trend import Trend
from tracker.store.mlflow_ui.views import Views
from tracker.store.prompts import Prompts

MARKS = {
    "baseline": "`tracker promote`, or in Python `tracker.promote(project)`",
    "anchor": "`tracker promote RUN --anchor`, or in Python `tracker.promote(project, run, anchor=True)`",
}
"""Names that refer to a chosen run, and how to choose one."""
_RECORD = "record"
_SERIES = ("monitor", digest("series"))


class Runs(StorePart):
    @cached_property
    def experiment_id(self) -> str:
        return str(self.connection.experiment(self.project, create=True).experiment_id)

    def check_writable(self) -> None:
        experiment = self.connection.experiment(self.project, create=True)
        self.connection.check_writable(experiment)
        self.experiment_id = str(experiment.experiment_id)

    def upload_once(self, run: Run) -> str:
        """For a run that has waited. An earlier try may have stored a part of it, or all of it with no word back."""
        run_id, same_start = None, f"attributes.start_time = {int(run.created.timestamp() * 1000)}"
        same_version = f"tags.`{index.FINGERPRINT_TAG}` = '{run.version.declared}'"
        for found in [one for one in self._runs(same_start, same_version) if one.info.run_name == run.name]:
            found_id = str(found.info.run_id)
            if not index.is_complete(found):
                self._client.delete_run(found_id)
            elif self.load(found_id).header == run.header.model_copy(update={"run_id": found_id}):
                run_id = found_id
        run_id = run_id or self.upload(run)
        self._client.set_tag(run_id, index.PROVISIONAL_TAG, run.run_id)
        return run_id

    def upload(self, run: Run) -> str:
        """Returns its id. It counts as finished only once all of it is stored."""
        from mlflow.entities import Param

        experiment, started, tags = self.experiment_id, int(run.created.timestamp() * 1000), index.tags(run)
        earlier = self._earlier_metrics()
        with self.connection.translating(), tempfile.TemporaryDirectory() as scratch:
            run_id = self._client.create_run(experiment, started, tags | display.TAGS, run.name).info.run_id
            run = run.model_copy(update={"run_id": run_id})
            points = [*display.figures(run, earlier), *display.curves(run)]
            params = [Param(*param) for param in index.params(run).items()]
            self._client.log_batch(run_id, metrics=index.metrics(points, started), params=params)
            layout.write_run(run, Path(scratch, _RECORD))
            display.write_table(run, Path(scratch))
            if run.version.system_prompt:
                Path(scratch, "system_prompt.txt").write_text(run.version.system_prompt, encoding="utf-8")
            self._client.log_artifacts(run_id, scratch)
            self._client.set_terminated(run_id, "FINISHED")
        with self.connection.optional("The suites were not listed as the run's datasets"):
            self._client.log_inputs(run_id, display.datasets(run))
        Prompts(self.connection, self.project).link(run)
        if index.is_main_line(tags):
            Trend(self.connection, self.project).add(run_id)
        return str(run_id)

    def _earlier_metrics(self) -> dict[str, float]:
        """The baseline's, or else those of the newest version."""
        baseline = self.marked("baseline")
        found = self._runs(f"attributes.run_id = '{baseline}'") if baseline else self._main_line()
        return next((dict(run.data.metrics) for run in found), {})

    def load(self, reference: Run | str) -> Run:
        """A finished run, by its name (the newest of that name), its id, `baseline` or `anchor`."""
        if isinstance(reference, Run):
            return reference
        if not index.is_complete(found := self.find(reference)):
            raise StoreError(f"The run {reference} did not finish, so it is no evidence. Run it again.")
        return self.connection.read(found.info.run_id, _RECORD, layout.read_run)

    def load_header(self, run_id: str) -> RunHeader | None:
        """None if the run has been deleted and its record is gone too."""
        try:
            return self.connection.read(run_id, f"{_RECORD}/run.json", layout.read_header)
        except StoreError:
            if any(self._runs(f"attributes.run_id = '{run_id}'")):
                raise
            return None

    def of_version(self, declared: str, *purposes: Purpose) -> Iterator[Run]:
        """The finished runs of one block, newest first. Their footprints can differ."""
        return map(self.load, self._finished(f"tags.`{index.FINGERPRINT_TAG}` = '{declared}'", purposes))

    def headers_of(self, declared: str, *purposes: Purpose) -> Iterator[RunHeader]:
        """The same without their rows, which take much longer to read."""
        ids = self._finished(f"tags.`{index.FINGERPRINT_TAG}` = '{declared}'", purposes)
        return filter(None, map(self.load_header, ids))

    def of_commit(self, sha: str) -> Iterator[Run]:
        """The finished runs that were made from a commit with no local change, newest first."""
        condition = f"tags.`{index.COMMIT_TAG}` = '{sha}' AND tags.`{index.DIRTY_TAG}` = 'false'"
        return map(self.load, self._finished(condition, ["version"]))

    def with_links(self, comparison: Comparison) -> Comparison:
        """With the pages of its runs, if MLflow is a server."""
        if not (root := self.connection.ui_root):
            return comparison
        links = {side: Pages(self.experiment_id, root).run(getattr(comparison, side).run_id) for side in layout.SIDES}
        return comparison.model_copy(update={"links": links})

    def _finished(self, condition: str, purposes: Sequence[Purpose]) -> Iterator[str]:
        for found in self._runs(condition):
            if index.is_complete(found) and found.data.tags[index.PURPOSE_TAG] in purposes:
                yield found.info.run_id

    def attach(self, run_id: str, kind: str, key: str, document: str) -> None:
        """Keep a JSON document beside a run's record, to be found by its kind and its key, a digest."""
        self._client.log_text(run_id, document, f"{kind}/{key}.json")
        self._client.set_tag(run_id, f"tracker.{kind}", key)

    def attachment(self, kind: str, key: str) -> str | None:
        """The document whose key was the last attached of its kind to some run."""
        if not re.fullmatch("[0-9a-f]+", key):
            return None
        if (found := next(self._runs(f"tags.`tracker.{kind}` = '{key}'"), None)) is None:
            return None
        return self.connection.read(found.info.run_id, f"{kind}/{key}.json", lambda path: path.read_text("utf-8"))

    def save_series(self, series: Series) -> None:
        """Each pass's run keeps a copy of the monitor's series as it then stood, so nothing is ever rewritten."""
        self.attach(series.passes[-1].run_id, *_SERIES, series.model_dump_json())

    def load_series(self) -> Series | None:
        if (document := self.attachment(*_SERIES)) is None:
            return None
        with suppress(ValueError, LookupError, TypeError):
            return Series(**layout.parse_record(document, SERIES_FORMAT, "monitor's series"))
        raise StoreError("The monitor's series is damaged. Start a new one with `tracker monitor --reset`.")

    def history(self, limit: int | None = None) -> list[RunSummary]:
        """Newest first."""
        return self._summaries(islice(self._runs(), limit))

    def main_line(self, limit: int | None = None) -> list[RunSummary]:
        """The versions that make the trend, oldest first. A pull request's run joins only once it is promoted."""
        return self._summaries(islice(self._main_line(), limit))[::-1]

    def marked(self, mark: str) -> str | None:
        """The id of the run that is the `baseline`, or the `anchor`."""
        experiment = self.connection.experiment(self.project, create=False)
        return (experiment.tags.get(f"tracker.{mark}") or None) if experiment else None

    def mark(self, mark: str, run: Run | None) -> None:
        """The experiment's tag decides. The run's only shows it in the UI."""
        tag, run_id = f"tracker.{mark}", run.run_id if run else ""
        self._client.set_experiment_tag(self.experiment_id, tag, run_id)
        with self.connection.optional(f"The runs do not show which is the {mark}"):
            for found in list(self._runs(f"tags.`{tag}` = 'true'")):
                self._client.delete_tag(found.info.run_id, tag)
            if run_id:
                self._client.set_tag(run_id, tag, "true")
        if mark == "baseline":
            if run:
                Prompts(self.connection, self.project).publish(run, self.experiment_id)
            Views(self.connection, self.project).describe_project()

    def find(self, reference: str) -> Any:
        """MLflow's own object for a run."""
        if reference in MARKS:
            if (run_id := self.marked(reference)) is None:
                how = MARKS[reference]
                raise UsageError(f"The project {self.project} has no {reference} yet. Choose one with {how}.")
            reference = run_id
        uploaded_late = self._runs(f"tags.`{index.PROVISIONAL_TAG}` = '{reference}'")
        if re.fullmatch(index.PROVISIONAL_ID, reference) and (found := next(uploaded_late, None)):
            return found
        by_id = [f"attributes.run_id = '{reference}'"] if re.fullmatch("[0-9a-f]{32}", reference) else []
        names, by_prefix = [], []
        for found in self._runs(*by_id):  # Names are matched here, since MLflow's filters cannot escape quotes.
            if reference in (found.info.run_name, found.info.run_id):
                return found
            names.append(found.info.run_name)
            if len(reference) >= 8 and found.info.run_id.startswith(reference):
                by_prefix.append(found)
        if len(by_prefix) == 1:
            return by_prefix[0]
        hint = suggest(reference, dict.fromkeys(names)) if names else "`tracker runs` lists its runs."
        raise UsageError(f"The project {self.project} has no run {reference}. {hint}")

    def _summaries(self, runs: Iterable[Any]) -> list[RunSummary]:
        baseline, anchor = map(self.marked, MARKS)
        return [
            RunSummary(
                run_id=run.info.run_id,
                name=run.info.run_name,
                created=datetime.fromtimestamp(run.info.start_time / 1000, UTC),
                model=run.data.params.get("model", ""),
                fingerprint=run.data.params.get("fingerprint") or run.data.tags[index.FINGERPRINT_TAG],
                finished=index.is_complete(run),
                baseline=run.info.run_id == baseline,
                anchor=run.info.run_id == anchor,
                verdict=run.data.tags.get(index.VERDICT_TAG),
                against=run.data.tags.get(index.SIDE_TAG) or None,
                metrics={k: v for k, v in sorted(run.data.metrics.items()) if "/" not in k and k != index.CURVE},
            )
            for run in runs
        ]
