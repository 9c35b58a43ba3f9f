"""A project's runs and its baseline, in one MLflow experiment."""

import itertools
import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from tracker.config import suggest
from tracker.errors import StoreError, UsageError
from tracker.records import Comparison, Purpose, Run, RunHeader, RunSummary
from tracker.store import display, index, layout, server
from tracker.store.connection import Records
from tracker.store.prompts import Prompts
from tracker.store.trend import Trend

MARKS = {"baseline": "`tracker promote RUN`", "anchor": "`tracker promote RUN --anchor`"}
"""Names that refer to a chosen run, and how to choose one."""
_RECORD = "record"


class Runs(Records):
    @cached_property
    def experiment_id(self) -> str:
        with self.connection.translating():
            return str(self.connection.experiment(self.project, create=True).experiment_id)

    def check_writable(self) -> None:
        with self.connection.translating():
            experiment = self.connection.experiment(self.project, create=True)
        self.connection.check_writable(experiment)
        self.experiment_id = str(experiment.experiment_id)

    def upload_once(self, run: Run) -> str:
        """For a run that has waited. An earlier try may have stored a part of it, or all of it with no word back."""
        started, run_id = int(run.created.timestamp() * 1000), None
        query = f"attributes.start_time = {started} AND tags.`{index.FINGERPRINT_TAG}` = '{run.version.fingerprint}'"
        with self.connection.translating():
            for found in [one.info for one in self._search(query) if one.info.run_name == run.name]:
                if found.status != "FINISHED":
                    self._client.delete_run(found.run_id)
                elif self.load(found.run_id).header == run.header.model_copy(update={"run_id": found.run_id}):
                    run_id = str(found.run_id)
            run_id = run_id or self.upload(run)
            self._client.set_tag(run_id, index.PROVISIONAL_TAG, run.run_id)
        return run_id

    def upload(self, run: Run) -> str:
        """Returns its id. It counts as finished only once all of it is stored."""
        from mlflow.entities import Param

        experiment = self.experiment_id
        with self.connection.translating(), tempfile.TemporaryDirectory() as scratch:
            started = int(run.created.timestamp() * 1000)
            tags = index.tags(run) | display.TAGS
            run_id = self._client.create_run(experiment, started, tags, run.name).info.run_id
            run = run.model_copy(update={"run_id": run_id})
            points = [(index.safe_key(key), value, 0) for key, value in run.metrics.items()]
            self._client.log_batch(
                run_id,
                metrics=index.metrics([*points, *display.curves(run)], int(time.time() * 1000)),
                params=[Param(key, value) for key, value in index.params(run).items()],
            )
            layout.write_run(run, Path(scratch, _RECORD))
            display.write_table(run, Path(scratch))
            if run.version.system_prompt:
                Path(scratch, "system_prompt.txt").write_text(run.version.system_prompt, encoding="utf-8")
            self._client.log_artifacts(run_id, scratch)
            self._client.set_terminated(run_id, "FINISHED")
        with self.connection.optional("The suites were not listed as the run's datasets"):
            self._client.log_inputs(run_id, display.datasets(run))
        Prompts(self.connection, self.project).link(run, experiment)
        if index.is_main_line(tags):
            Trend(self.connection, self.project).add(run_id)
        return str(run_id)

    def load(self, reference: Run | str) -> Run:
        """A finished run, by its name (the newest of that name), its id, `baseline` or `anchor`."""
        if isinstance(reference, Run):
            return reference
        if (found := self.find(reference)).info.status != "FINISHED":
            raise StoreError(f"The run {reference} did not finish, so it is no evidence. Run it again.")
        return self.connection.read(found.info.run_id, _RECORD, layout.read_run)

    def load_header(self, run_id: str) -> RunHeader | None:
        """None if the run has been deleted and its record is gone too."""
        try:
            return self.connection.read(run_id, f"{_RECORD}/run.json", layout.read_header)
        except StoreError:
            with self.connection.translating():
                if any(self._search(f"attributes.run_id = '{run_id}'")):
                    raise
            return None

    def of_version(self, fingerprint: str, *purposes: Purpose) -> Iterator[Run]:
        """The finished runs of one version, newest first."""
        return self._finished(f"tags.`{index.FINGERPRINT_TAG}` = '{fingerprint}'", purposes)

    def of_commit(self, sha: str) -> Iterator[Run]:
        """The finished runs that were made from a commit with no local change, newest first."""
        return self._finished(
            f"tags.`{index.COMMIT_TAG}` = '{sha}' AND tags.`{index.DIRTY_TAG}` = 'false'", ["version"]
        )

    def with_links(self, comparison: Comparison) -> Comparison:
        """With the pages of its runs, if MLflow is a server."""
        if not (address := server.address_of(self.connection)):
            return comparison
        page = f"{address}/#/experiments/{self.experiment_id}/runs"
        links = {side: f"{page}/{getattr(comparison, side).run_id}" for side in layout.SIDES}
        return comparison.model_copy(update={"links": links})

    def _finished(self, condition: str, purposes: Sequence[Purpose]) -> Iterator[Run]:
        with self.connection.translating():
            for found in self._search(f"{condition} AND status = 'FINISHED'"):
                if found.data.tags[index.PURPOSE_TAG] in purposes:
                    yield self.load(found.info.run_id)

    def attach(self, run_id: str, kind: str, key: str, document: str) -> None:
        """Keep a JSON document beside a run's record, to be found by its kind and its key, a digest."""
        with self.connection.translating():
            self._client.log_text(run_id, document, f"{kind}/{key}.json")
            self._client.set_tag(run_id, f"tracker.{kind}", key)

    def attachment(self, kind: str, key: str) -> str | None:
        """The document whose key was the last attached of its kind to some run."""
        if not re.fullmatch("[0-9a-f]+", key):
            return None
        with self.connection.translating():
            for found in self._search(f"tags.`tracker.{kind}` = '{key}'"):
                return self.connection.read(
                    found.info.run_id, f"{kind}/{key}.json", lambda path: path.read_text("utf-8")
                )
        return None

    def history(self, limit: int | None = None) -> list[RunSummary]:
        """Newest first."""
        with self.connection.translating():
            baseline, anchor = map(self.marked, MARKS)
            return [_summary(found, baseline, anchor) for found in itertools.islice(self._search(), limit)]

    def main_line(self, limit: int | None = None) -> list[RunSummary]:
        """The versions that make the trend, oldest first. A pull request's run joins only once it is promoted."""
        with self.connection.translating():
            baseline, anchor = map(self.marked, MARKS)
            finished = (found for found in self._search("status = 'FINISHED'") if index.is_main_line(found.data.tags))
            return [_summary(found, baseline, anchor) for found in itertools.islice(finished, limit)][::-1]

    def marked(self, mark: str) -> str | None:
        """The id of the run that is the `baseline`, or the `anchor`."""
        with self.connection.translating():
            experiment = self.connection.experiment(self.project, create=False)
            return (experiment.tags.get(f"tracker.{mark}") or None) if experiment else None

    def mark(self, mark: str, run: Run | None) -> None:
        """The experiment's tag decides. The run's only shows it in the UI."""
        tag, run_id = f"tracker.{mark}", run.run_id if run else ""
        with self.connection.translating():
            self._client.set_experiment_tag(self.experiment_id, tag, run_id)
        with self.connection.optional(f"The runs do not show which is the {mark}"):
            for found in list(self._search(f"tags.`{tag}` = 'true'")):
                self._client.delete_tag(found.info.run_id, tag)
            if run_id:
                self._client.set_tag(run_id, tag, "true")

    def find(self, reference: str) -> Any:
        """MLflow's own object for a run."""
        with self.connection.translating():
            return self._find(reference)

    def _find(self, reference: str) -> Any:
        if reference in MARKS:
            if (run_id := self.marked(reference)) is None:
                raise UsageError(
                    f"The project {self.project} has no {reference} yet. Choose one with {MARKS[reference]}."
                )
            reference = run_id
        if re.fullmatch(index.PROVISIONAL_ID, reference):
            for found in self._search(f"tags.`{index.PROVISIONAL_TAG}` = '{reference}'"):
                return found
        is_id = re.fullmatch("[0-9a-f]{32}", reference)
        names = []
        # Names are matched here, since MLflow's filters have no way to escape quotes.
        for found in self._search(f"attributes.run_id = '{reference}'" if is_id else ""):
            if reference in (found.info.run_name, found.info.run_id):
                return found
            names.append(found.info.run_name)
        if (
            len(reference) >= 8
            and len(matches := [r for r in self._search() if r.info.run_id.startswith(reference)]) == 1
        ):
            return matches[0]
        hint = suggest(reference, dict.fromkeys(names)) if names else "`tracker runs` lists its runs."
        raise UsageError(f"The project {self.project} has no run {reference}. {hint}")

    def _search(self, condition: str = "") -> Iterator[Any]:
        return self.connection.search(self.project, " AND ".join(filter(None, [index.IS_OURS, condition])))


def _summary(found: Any, baseline: str | None, anchor: str | None) -> RunSummary:
    return RunSummary(
        run_id=found.info.run_id,
        name=found.info.run_name,
        created=datetime.fromtimestamp(found.info.start_time / 1000, UTC),
        model=found.data.params.get("model", ""),
        fingerprint=found.data.tags[index.FINGERPRINT_TAG],
        finished=found.info.status == "FINISHED",
        baseline=found.info.run_id == baseline,
        anchor=found.info.run_id == anchor,
        verdict=found.data.tags.get(index.VERDICT_TAG),
        metrics={
            key: value for key, value in sorted(found.data.metrics.items()) if "/" not in key and key != index.CURVE
        },
    )
