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
from tracker.store.mlflow_ui.display import Heading, cut
from tracker.store.mlflow_ui.pages import Pages
from tracker.store.mlflow_ui.trend import LEGEND, Trend

TRACED_CASES, MAX_TRACED_CASES = 25, 100
MAX_RECORDS = 200
"""Of a suite, in its dataset. MLflow stores them one by one."""

_NOTE, _NOTE_DIGEST = "mlflow.note.content", "tracker.note_digest"
_DIGEST_TAG = "tracker.digest"
_PINNED_TAG = "mlflow.evaluation.baselineRunId"
_LISTED_VERDICTS, _LONGEST_NOTE = 10, 5_000
_BOOKKEEPING = re.compile(r"fingerprint$|suite\.")


class Views(StorePart):
    def show_report(self, comparison: Comparison, page: str) -> None:
        """A side comparison's lies beside the one against the baseline."""
        name = index.REPORT if self._is_shown(comparison) else f"report-against-{comparison.baseline.run_id[:8]}.html"
        self._client.log_text(comparison.candidate.run_id, page, name)

    def show_pair(self, evidence: Evidence, comparison: Comparison | None = None) -> None:
        """Describe two runs, and add their suites and cases. Where there is only one, it is given as both."""
        old, new = evidence.baseline.run, evidence.candidate
        if comparison and not self._is_shown(comparison):
            return
        heading = self._describe_run(old, new, comparison) if old.run_id != new.run_id else None
        self.describe_project()
        if limit := _traced_cases():
            self._show_cases(evidence, comparison, heading, limit)
        self._client.set_tag(new.run_id, index.DRAWN_TAG, "true")

    def undrawn(self) -> list[str]:
        """The ids of the runs of an earlier release, and of those whose pages were not finished. Newest first."""
        runs = (run for run in self._runs() if index.is_complete(run))
        return [run.info.run_id for run in runs if not run.data.tags.get(index.DRAWN_TAG)]

    def show_verdict(self, run_id: str, comparison: Comparison | None) -> None:
        """Bring a run's row and page up to date, without reading its cases."""
        from tracker.store.mlflow_ui.case_traces import CaseTraces

        Trend(self.connection, self.project).mark_row(run_id)
        heading = self._describe_run(comparison.baseline, comparison.candidate, comparison) if comparison else None
        if self.connection.has("traces"):
            CaseTraces(self.connection, self.project).show_heading(run_id, heading if _traced_cases() else None)
        self._client.set_tag(run_id, index.DRAWN_TAG, "true")

    def describe_project(self) -> None:
        """MLflow shows the first line above the pages of every run, so that line gives no run's verdict."""
        with self.connection.optional("The experiment's description was not updated"):
            experiment = self._experiment()
            if experiment.tags.get(_PINNED_TAG):  # The trend would draw that run's first metrics, not the newest's.
                self._client.set_experiment_tag(experiment.experiment_id, _PINNED_TAG, "")
            note = f"{self._baseline_line(experiment)} {LEGEND}\n"
            pages = self.pages()
            for run in islice(self._runs(index.IS_COMPARED), _LISTED_VERDICTS):
                if len(note + (line := _verdict_line(run, pages))) <= _LONGEST_NOTE:
                    note += line
            if _needs_note(experiment.tags, note):
                self._client.set_experiment_tag(experiment.experiment_id, _NOTE, note)
                self._client.set_experiment_tag(experiment.experiment_id, _NOTE_DIGEST, digest(note))

    def pages(self, root: str = "#") -> Pages:
        return Pages(self._experiment().experiment_id, root, self.connection.has("evaluation pages"))

    def _show_cases(
        self, evidence: Evidence, comparison: Comparison | None, heading: Heading | None, limit: int
    ) -> None:
        from tracker.analysis.methods import CURRENT, METHODS
        from tracker.analysis.pairs import Pairs
        from tracker.analysis.verdict.changes import changed_cases  # These load pandas.
        from tracker.store.mlflow_ui.case_traces import CaseTraces

        old, new = evidence.baseline, evidence.candidate
        disclosure = Disclosure([old.run, new, *([evidence.anchor.run] if evidence.anchor else [])])
        # On Databricks a dataset is a table in Unity Catalog.
        if self.connection.has("datasets") and not self.connection.is_databricks:
            self._add_datasets(new, disclosure)
        if self.connection.has("traces"):
            pairs = Pairs.of(old, new, METHODS[comparison.method] if comparison else CURRENT)
            changes = comparison.changes if comparison else changed_cases(pairs, ())[1]
            traces = CaseTraces(self.connection, self.project)
            traces.show_heading(new.run_id, heading)
            traces.show(pairs, changes, disclosure, limit)

    def _is_shown(self, comparison: Comparison) -> bool:
        tags = self._client.get_run(comparison.candidate.run_id).data.tags
        return bool(tags.get(index.COMPARED_WITH_TAG) == comparison.baseline.run_id)

    def _experiment(self) -> Any:
        return self.connection.experiment(self.project, create=True)

    def _baseline_line(self, experiment: Any) -> str:
        if not (run_id := experiment.tags.get("tracker.baseline")):
            return "No baseline is promoted."
        return f"Baseline: **{_text(self._client.get_run(run_id).info.run_name)}**."

    def _describe_run(self, old: RunHeader, new: RunHeader, comparison: Comparison | None) -> Heading:
        from mlflow.entities import RunTag

        pages, reasons = self.pages(), comparison.reasons if comparison else ()
        verdict = comparison.verdict if comparison else "no verdict"
        report = f"[report]({pages.report(new.run_id)}), " if comparison else ""
        head, reason = f"{_text(new.name)} against {_text(old.name)}: **{verdict}**", " ".join(map(_text, reasons[:1]))
        differs = "; ".join(islice(_differences(old, new), 10)) or "no setting"
        lines = [
            f"{head} ({report}[side by side]({pages.side_by_side(old.run_id, new.run_id)})). {reason}"
            f"  \nWhat differs: {differs}.",
            "\n".join(f"- {_text(reason)}" for reason in reasons[1:6]),
        ]
        note = "\n\n".join(filter(None, lines))
        if _needs_note(self._client.get_run(new.run_id).data.tags, note):
            self._client.log_batch(new.run_id, tags=[RunTag(_NOTE, note), RunTag(_NOTE_DIGEST, digest(note))])
        text = " ".join([f"{verdict}: {new.name} against {old.name}.", *reasons[:1]])
        # MLflow folds a long trace, even in the middle of a link.
        return Heading(text, f"{head} ({report}[run]({pages.run(new.run_id)})). {reason}", old.run_id)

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


def _verdict_line(run: Any, pages: Pages) -> str:
    run_id, tags = run.info.run_id, run.data.tags
    against = f" against {_text(other)}" if (other := tags.get(index.SIDE_TAG)) else ""
    name = f"[{_text(run.info.run_name)}]({pages.run(run_id)})"
    return f"\n- {name}{against}: **{tags[index.VERDICT_TAG]}** ([report]({pages.report(run_id)}))"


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
    yield from map(_text, new.version.files_changed_since(old.version))
    if {suite.digest for suite in old.suites} != {suite.digest for suite in new.suites}:
        yield "the cases"


def _text(words: str) -> str:
    """As Markdown that shows them as they are."""
    marks = r"[\\`*\[\]<>&~|#@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|^[-+]"
    return re.sub(marks, lambda mark: f"&#{ord(mark[0])};", cut(" ".join(words.split()), 200))
