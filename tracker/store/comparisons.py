"""Comparisons, rechecks and promotions, kept beside a run's record. They are added to, and never replaced."""

import tempfile
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from tracker.analysis.verdict.blocks import is_pinned
from tracker.errors import StoreError
from tracker.records import Comparison, Recheck, Run, RunHeader, Version
from tracker.records.commands.audits import PROMOTION_FORMAT, Promotion
from tracker.records.comparisons import COMPARISON_FORMAT
from tracker.store import index, layout
from tracker.store.connection import StorePart
from tracker.store.mlflow_ui.trend import Trend

_STAMP = "%Y%m%dT%H%M%S.%f"
_RUNS_SEARCHED = 50


class Comparisons(StorePart):
    def upload(self, comparison: Comparison) -> None:
        run_id = comparison.candidate.run_id or self._empty_run(comparison)
        name = f"comparisons/{comparison.created:{_STAMP}}-{comparison.baseline.run_id}.json"
        self._client.log_text(run_id, comparison.model_dump_json(), name)
        if comparison.review and comparison.review.pull_request:
            self._client.set_tag(run_id, _pull_request_tag(comparison.review.pull_request.number), "gated")
        self._show_verdict(comparison)

    def show_again(self, comparison: Comparison) -> bool:
        """For one that is stored. Whether it now takes another's place on the run, as the baseline has moved."""
        tags = self._client.get_run(comparison.candidate.run_id).data.tags
        return tags.get(index.COMPARED_WITH_TAG) != comparison.baseline.run_id and self._show_verdict(comparison)

    def _show_verdict(self, comparison: Comparison) -> bool:
        """On the candidate's run, with the drift. A side comparison leaves a verdict against the baseline alone."""
        from mlflow.entities import RunTag

        other, run_id = comparison.baseline, comparison.candidate.run_id
        if not comparison.evaluated or other.run_id == run_id:
            return False
        baseline = self.connection.experiment(self.project, create=True).tags.get("tracker.baseline")
        is_side = not comparison.review and not (baseline and self._stands_for(other, baseline))
        shown = self._client.get_run(run_id).data.tags
        against = shown.get(index.COMPARED_WITH_TAG)
        if is_side and baseline and against and (against == baseline or not shown.get(index.SIDE_TAG)):
            if against != other.run_id:
                return False
            is_side = False  # It was the baseline then.
        tags = {
            index.VERDICT_TAG: comparison.verdict,
            index.COMPARED_WITH_TAG: other.run_id,
            index.SIDE_TAG: other.name[:200] if is_side else "",
            index.DRAWN_TAG: "",
        }
        changed = [RunTag(*tag) for tag in tags.items() if shown.get(tag[0], "") != tag[1]]
        drift = ((index.safe_key(key), value, 0) for key, value in comparison.paired_metrics().items())
        self._client.log_batch(run_id, metrics=index.metrics(drift), tags=changed)
        with self.connection.optional("The trend does not show the verdict"):
            Trend(self.connection, self.project).mark_row(run_id)
        return True

    def _stands_for(self, run: RunHeader, baseline_id: str) -> bool:
        """A gate compares with a rerun or a regrading of the baseline, where that is out of date."""
        if baseline_id in (run.run_id, run.derived_from, run.replies_from):
            return True
        same_version = f"params.fingerprint = '{run.version.fingerprint}'"
        return is_pinned(run.version) and any(self._runs(f"attributes.run_id = '{baseline_id}'", same_version))

    def shown(self, run_id: str) -> Comparison | None:
        """The one whose verdict the run shows."""
        against = self._client.get_run(run_id).data.tags.get(index.COMPARED_WITH_TAG)
        return self.last(against, run_id) if against else None

    def of(self, candidate_id: str, baseline_id: str = "", *, last: int = 0) -> list[Comparison]:
        """Every comparison of a candidate, oldest first; or those with one baseline; or only the `last` few."""
        paths = sorted(file.path for file in self.connection.list_files(candidate_id, "comparisons"))
        paths = [path for path in paths if path.endswith(f"{baseline_id}.json")][-last:]
        return [self.connection.read(candidate_id, path, _read) for path in paths]

    def last(self, baseline_id: str, candidate_id: str) -> Comparison | None:
        return next(iter(self.of(candidate_id, baseline_id, last=1)), None)

    def newest(self, is_wanted: Callable[[Comparison], bool] = lambda one: True) -> Comparison | None:
        """Among those of the latest runs that were compared."""
        ids = [run.info.run_id for run in islice(self._search(index.IS_COMPARED), _RUNS_SEARCHED)]
        found = [one for run_id in ids for one in self.of(run_id, last=3)]
        return next(filter(is_wanted, sorted(found, key=lambda one: one.created, reverse=True)), None)

    def of_version(self, version: Version) -> list[Comparison]:
        """Every comparison of every run of this version, oldest first."""
        found = self._of_runs(f"tags.`{index.FINGERPRINT_TAG}` = '{version.declared}' AND {index.IS_COMPARED}")
        return [one for one in found if one.candidate.version.is_same(version)]

    def not_passed(self, declared: str) -> Iterator[Comparison]:
        """The last of each run of a block whose verdict is no pass. The newest run comes first."""
        same_block = f"tags.`{index.FINGERPRINT_TAG}` = '{declared}'"
        for run in self._search(same_block, index.IS_COMPARED, f"tags.`{index.VERDICT_TAG}` != 'pass'"):
            if comparison := self.shown(run.info.run_id):
                yield comparison

    def of_pull_request(self, number: int) -> list[Comparison]:
        """Every comparison that gated a pull request, oldest first."""
        found = self._of_runs(f"tags.`{_pull_request_tag(number)}` = 'gated'")
        return [one for one in found if one.review and getattr(one.review.pull_request, "number", None) == number]

    def upload_recheck(self, baseline_id: str, candidate_id: str, recheck: Recheck) -> None:
        with self.connection.translating(), tempfile.TemporaryDirectory() as scratch:
            layout.write_recheck(recheck, Path(scratch))
            self._client.log_artifacts(candidate_id, scratch, f"rechecks/{baseline_id}")

    def has_recheck(self, baseline_id: str, candidate_id: str) -> bool:
        return len(self.connection.list_files(candidate_id, f"rechecks/{baseline_id}")) >= len(layout.SIDES)

    def rechecks_of(self, candidate_id: str) -> dict[tuple[str, str], Recheck]:
        """Each by the ids of its baseline and its candidate."""
        ids = {folder.path.rpartition("/")[2] for folder in self.connection.list_files(candidate_id, "rechecks")}
        ids |= {one.baseline.run_id for one in self.of(candidate_id) if one.has_recheck}
        return {(one, candidate_id): found for one in ids if (found := self.recheck(one, candidate_id))}

    def recheck(self, baseline_id: str, candidate_id: str) -> Recheck | None:
        folder = f"rechecks/{baseline_id}"
        if self.has_recheck(baseline_id, candidate_id):
            return self.connection.read(candidate_id, folder, layout.read_recheck)
        compared = (part for one in self.of(candidate_id) for part in (one, one.anchor) if part)
        if any(part.has_recheck and part.baseline.run_id == baseline_id for part in compared):
            raise self.connection.damaged(candidate_id, folder, "is missing")
        return None

    def _of_runs(self, query: str) -> list[Comparison]:
        """`query` finds runs that were compared. One with no comparison left may have lost a block."""
        found: list[Comparison] = []
        for run in self._search(query):
            if not (stored := self.of(run.info.run_id)):
                raise self.connection.damaged(run.info.run_id, "comparisons", "is missing")
            found += stored
        return sorted(found, key=lambda one: one.created)

    def _empty_run(self, comparison: Comparison) -> str:
        """An override of a failure to run has no run to be kept with, so it gets an empty one."""
        experiment = self.connection.experiment(self.project, create=True).experiment_id
        tags, name = {index.PURPOSE_TAG: "override"}, f"override {comparison.candidate.name}"
        run_id: str = self._client.create_run(experiment, tags=tags, run_name=name).info.run_id
        self._client.set_terminated(run_id)
        return run_id


def _pull_request_tag(number: int) -> str:
    return f"tracker.pull_request.{number}"


def _read(path: Path) -> Comparison:
    return Comparison.model_validate(layout.parse_record(path.read_bytes(), COMPARISON_FORMAT, "comparison"))


class PromotionLog(StorePart):
    """A promotion outlasts its run: a copy lies beside the runs, where `mlflow gc` does not reach."""

    def add(self, promotion: Promotion) -> None:
        self._client.log_text(promotion.run_id, promotion.model_dump_json(), f"promotions/{promotion.at:{_STAMP}}.json")
        self._client.set_tag(promotion.run_id, index.PROMOTED_TAG, promotion.at.isoformat(timespec="seconds"))
        self._keep_copy(promotion)
        Trend(self.connection, self.project).add(promotion.run_id)

    def all(self, run_id: str | None = None) -> list[Promotion]:
        """All of them, those of deleted runs too; or those of one run. Oldest first."""
        conditions = [f"tags.`{index.PROMOTED_TAG}` != ''", *([f"attributes.run_id = '{run_id}'"] if run_id else [])]
        found = [one for run in self._search(*conditions) for one in self._of_run(run)]
        for run in self._search(*conditions, deleted=True):
            with self.connection.optional("A deleted run's promotion was not read"):  # Damage may be why it went.
                found += self._of_run(run)
        if run_id is None:
            found += self._copies(without={one.run_id for one in found})
        return sorted(found, key=lambda promotion: promotion.at)

    def is_deleted(self, run_id: str) -> bool:
        return not any(self._search(f"attributes.run_id = '{run_id}'"))

    def read_run(self, run_id: str) -> Run:
        """A deleted one too, for as long as MLflow keeps its files."""
        return self.connection.read(run_id, "record", layout.read_run)

    def deleted_from(self, pull_request: int) -> list[str]:
        """The ids of the deleted runs that gated a pull request."""
        found = self._search(f"tags.`{_pull_request_tag(pull_request)}` = 'gated'", deleted=True)
        return [run.info.run_id for run in found]

    def keep_bundle(self, promotion: Promotion, bundle: Path) -> None:
        self._client.log_artifact(promotion.run_id, str(bundle), f"audits/{promotion.at:{_STAMP}}")

    def _of_run(self, run: Any) -> list[Promotion]:
        return self.connection.read(run.info.run_id, "promotions", _read_promotions)

    def _keep_copy(self, promotion: Promotion) -> None:
        experiment = self.connection.experiment(self.project, create=True)
        with self.connection.translating(), tempfile.TemporaryDirectory() as scratch:
            if files := self.connection.beside_runs(experiment):
                copy = Path(scratch, f"{promotion.run_id}-{promotion.at:{_STAMP}}.json")
                copy.write_text(promotion.model_dump_json(), encoding="utf-8")
                files.log_artifact(str(copy), f"promotions-{experiment.experiment_id}")

    def _copies(self, without: set[str]) -> list[Promotion]:
        """`without` are the ids of the runs that still hold their own."""
        experiment = self.connection.experiment(self.project, create=False)
        with self.connection.translating(), tempfile.TemporaryDirectory() as scratch:
            if not (files := experiment and self.connection.beside_runs(experiment)):
                return []
            folder = f"promotions-{experiment.experiment_id}"
            paths = [f.path for f in files.list_artifacts(folder) if Path(f.path).name.partition("-")[0] not in without]
            for path in paths:
                files.download_artifacts(path, scratch)
            try:
                return _read_promotions(Path(scratch, folder)) if paths else []
            except (ValueError, LookupError, TypeError):
                raise StoreError(f"A file in the artifacts' {folder} is damaged. Restore it from a backup.") from None


def _read_promotions(folder: Path) -> list[Promotion]:
    if not (paths := list(folder.glob("*.json"))):
        raise FileNotFoundError
    return [Promotion(**layout.parse_record(path.read_bytes(), PROMOTION_FORMAT, "promotion")) for path in paths]
