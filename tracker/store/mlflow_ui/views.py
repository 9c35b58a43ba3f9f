"""Fills MLflow's GenAI view. No verdict reads any of it or waits for it."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import count, islice
from typing import Any

from tracker.disclosure import Disclosure
from tracker.errors import UsageError
from tracker.records import Case, Comparison, Evidence, Run, RunHeader, digest
from tracker.store import index
from tracker.store.connection import StorePart
from tracker.store.mlflow_ui.display import cut
from tracker.store.mlflow_ui.pages import Pages

TRACED_CASES, MAX_TRACED_CASES = 25, 100
MAX_RECORDS = 200
"""Of a suite, in its dataset. MLflow stores them one by one."""

_NOTE, _NOTE_DIGEST = "mlflow.note.content", "tracker.note_digest"
_DIGEST_TAG = "tracker.digest"
_BOOKKEEPING = re.compile(r"fingerprint$|suite\.")


class Views(StorePart):
    def show_report(self, comparison: Comparison, page: str) -> None:
        """A side comparison's lies beside the one against the baseline."""
        name = index.REPORT if self._is_shown(comparison) else f"report-against-{comparison.baseline.run_id[:8]}.html"
        self._client.log_text(comparison.candidate.run_id, page, name)

    def show_pair(self, evidence: Evidence, comparison: Comparison | None = None) -> None:
        """Describe two runs, and add their suites and cases. Where there is only one, it is given as both."""
        from tracker.analysis.methods import CURRENT, METHODS
        from tracker.analysis.pairs import Pairs
        from tracker.analysis.verdict.changes import changed_cases  # These load pandas.
        from tracker.store.mlflow_ui.case_traces import CaseTraces

        old, new = evidence.baseline, evidence.candidate
        if comparison and not self._is_shown(comparison):
            return
        if old.run.run_id != new.run_id:
            self._describe_pair(old.run, new, comparison)
        if not (limit := _traced_cases()):
            return
        pairs = Pairs.of(old, new, METHODS[comparison.method] if comparison else CURRENT)
        changes = comparison.changes if comparison else changed_cases(pairs, ())[1]
        disclosure = Disclosure([old.run, new, *([evidence.anchor.run] if evidence.anchor else [])])
        if not self.connection.is_databricks:  # There a dataset is a table in Unity Catalog.
            self._add_datasets(new, disclosure)
        CaseTraces(self.connection, self.project).show(pairs, changes, disclosure, limit)

    def show_baseline(self, run_id: str) -> None:
        """MLflow pins it to the top of Evaluation runs, with a badge."""
        with self.connection.optional("MLflow does not show which run is the baseline"):
            experiment = self._experiment()
            if experiment.tags.get("mlflow.evaluation.baselineRunId", "") != run_id:
                self._client.set_experiment_tag(experiment.experiment_id, "mlflow.evaluation.baselineRunId", run_id)
                self._describe(experiment, self._baseline_line(experiment))

    def _is_shown(self, comparison: Comparison) -> bool:
        tags = self._client.get_run(comparison.candidate.run_id).data.tags
        return bool(tags.get(index.COMPARED_WITH_TAG) == comparison.baseline.run_id)

    def _experiment(self) -> Any:
        return self.connection.experiment(self.project, create=True)

    def _baseline_line(self, experiment: Any) -> str:
        if not (run_id := experiment.tags.get("tracker.baseline")):
            return "No baseline is promoted."
        return f"Baseline: **{_text(self._client.get_run(run_id).info.run_name)}**."

    def _describe_pair(self, old: Run, new: Run, comparison: Comparison | None) -> None:
        """MLflow shows the first line above every page of the experiment, and folds the rest."""
        from mlflow.entities import RunTag

        experiment = self._experiment()
        pages, reasons = Pages(experiment.experiment_id), comparison.reasons if comparison else ()
        verdict = f"**{comparison.verdict}**" if comparison else "no verdict"
        links = f"[side by side]({pages.side_by_side(old.run_id, new.run_id)})"
        links += f", [report]({pages.report(new.run_id)})" if comparison else ""
        differs = "; ".join(islice(_differences(old, new), 10)) or "no setting"
        lines = [
            f"{_text(new.name)} against {_text(old.name)}: {verdict} ({links}). {' '.join(map(_text, reasons[:1]))}"
            f"  \nWhat differs: {differs}. Rates under Scorers cover only the few cases that are traced.",
            "\n".join(f"- {_text(reason)}" for reason in reasons[1:6]),
        ]
        note = "\n\n".join(filter(None, lines))
        if _needs_note(self._client.get_run(new.run_id).data.tags, note):
            self._client.log_batch(new.run_id, tags=[RunTag(_NOTE, note), RunTag(_NOTE_DIGEST, digest(note))])
        self._describe(experiment, f"{note}\n\n{self._baseline_line(experiment)}")

    def _describe(self, experiment: Any, note: str) -> None:
        if _needs_note(experiment.tags, note):
            self._client.set_experiment_tag(experiment.experiment_id, _NOTE, note)
            self._client.set_experiment_tag(experiment.experiment_id, _NOTE_DIGEST, digest(note))

    def _add_datasets(self, run: Run, disclosure: Disclosure) -> None:
        """One for each form that a suite has had. Categories take turns, so a large suite shows them all."""
        experiment = self._experiment().experiment_id
        known = {found.tags.get(_DIGEST_TAG) for found in self._client.search_datasets([experiment], max_results=1000)}
        for suite in run.suites:
            cases = [case for case in run.cases if case.suite == suite.name and case.key not in disclosure.sensitive]
            key = digest([suite.name, suite.digest])
            if not cases or key in known:
                continue
            turns: dict[str, Iterator[int]] = defaultdict(count)
            cases.sort(key=lambda case: next(turns[case.category]))
            part = f", {MAX_RECORDS} of {len(cases):,} cases" if len(cases) > MAX_RECORDS else ""
            made = self._client.create_dataset(f"{suite.name[:200]} ({suite.digest[:8]}{part})", experiment)
            # `merge_records` would look for the dataset in MLflow's global store, not in ours.
            self.connection.tracing.store.upsert_dataset_records(made.dataset_id, [*map(_record, cases[:MAX_RECORDS])])
            self._client.set_dataset_tags(made.dataset_id, {_DIGEST_TAG: key})


def _traced_cases() -> int:
    written = os.environ.get("TRACKER_TRACES") or str(TRACED_CASES)
    if not written.isdecimal() or int(written) > MAX_TRACED_CASES:
        raise UsageError(f"TRACKER_TRACES is {written}. Give a number of cases from 0 to {MAX_TRACED_CASES}.")
    return int(written)


def _record(case: Case) -> dict[str, Any]:
    expected = {"expect": case.expect, "expected_response": case.reference or case.truth}
    return {
        "inputs": {"prompt": case.prompt, "case": case.id},
        "expectations": {name: value for name, value in expected.items() if value},
        "tags": {"category": case.category},
    }


def _needs_note(tags: dict[str, str], note: str) -> bool:
    """Whether to write this description. One that someone wrote or edited is left alone."""
    written = tags.get(_NOTE)
    return not written or (written != note and tags.get(_NOTE_DIGEST) == digest(written))


def _differences(old: RunHeader, new: RunHeader) -> Iterator[str]:
    """A long value, such as a prompt, is only named."""
    before, after = index.params(old), index.params(new)
    for key in before | after:
        values = before.get(key, "unset"), after.get(key, "unset")
        if values[0] != values[1] and not _BOOKKEEPING.match(key):
            yield _text(f"{key} {values[0]} → {values[1]}" if max(map(len, values)) < 40 else key)
    starts_alike = before.get("system_prompt") == after.get("system_prompt")
    if starts_alike and old.version.system_prompt != new.version.system_prompt:
        yield "system_prompt"  # Past the length of a parameter.
    if {suite.digest for suite in old.suites} != {suite.digest for suite in new.suites}:
        yield "the cases"


def _text(words: str) -> str:
    """As Markdown that shows them as they are."""
    marks = r"[\\`*\[\]<>&~|#@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|^[-+]"
    return re.sub(marks, lambda mark: f"&#{ord(mark[0])};", cut(" ".join(words.split()), 200))
