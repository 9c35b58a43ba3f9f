"""A run's verdict, and its changed and failing cases, as MLflow traces. Text follows the disclosure policy.

MLflow averages any assessment, duration, token count or state that traces have, and names a winner from that. These
cases are no fair sample, so their traces have none, and grades are text. It counts errors even where no trace has a
state, so a run with unscored cases is traced whole, with its states, if it is small enough.
"""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import chain, islice
from typing import Any

from tracker.analysis.pairs import Pairs
from tracker.analysis.verdict.changes import outcome
from tracker.disclosure import Disclosure
from tracker.metrics import ACCURACY, WORSE_REPLY, worse_reply
from tracker.records import QUESTIONS, Change, Sample, digest
from tracker.store import index
from tracker.store.connection import StorePart
from tracker.store.mlflow_ui.display import Heading, cut
from tracker.store.mlflow_ui.pages import AGAINST_TAG

_SOURCE = "tracker"
"""Of the assessments that earlier releases logged."""
_VERDICT = "verdict"
_REPEAT_TAG = "repeat"

Samples = dict[str, list[Sample]]
"""The repeats of each case and probe."""


@dataclass(frozen=True)
class _Row:
    """What one trace shows. MLflow pairs two runs' traces by their `inputs`."""

    key: str
    name: str
    inputs: dict[str, str]
    output: str
    previews: tuple[str, str]
    """For the table's columns Input and Output."""
    tags: dict[str, str]
    grades: dict[str, str] = field(default_factory=dict)
    state: str = "STATE_UNSPECIFIED"


class CaseTraces(StorePart):
    def show(self, pairs: Pairs, changes: Sequence[Change], disclosure: Disclosure, limit: int) -> None:
        """Give both runs the same cases. Each keeps those of its other comparisons, so that those stay paired."""
        before, after = _by_key(pairs.baseline_samples), _by_key(pairs.candidate_samples)
        shared = {key: samples for key, samples in after.items() if key in before}
        moves = dict(islice(_chosen(pairs, shared, changes, limit), limit))
        # Among repeats, these are the samples that show the change.
        old = [(min if move == "worse" else max)(before[key], key=_badness) for key, move in moves.items()]
        new = [(min if move == "better" else max)(after[key], key=_badness) for key, move in moves.items()]
        if pairs.baseline.run_id != pairs.candidate.run_id:
            self._show_cases(pairs.baseline.run_id, old, before, disclosure, limit, None)
        self._show_cases(pairs.candidate.run_id, new, after, disclosure, limit, pairs.baseline.run_id)

    def show_heading(self, run_id: str, heading: Heading | None) -> None:
        """Evaluation runs shows no run's own description, so the verdict is the run's first trace."""
        run = self._client.get_run(run_id)
        present = [one for one in self._of_run(run) if not _is_plain(one)]
        if heading:
            tags = {AGAINST_TAG: heading.baseline_id[:8]}
            self._replace(present, [_verdict_trace(run, heading.text, heading.markdown, tags)])
        else:
            self._replace([one for one in present if _key_of(one) != _VERDICT], [])

    def _show_cases(
        self,
        run_id: str,
        chosen: Sequence[Sample],
        samples: Samples,
        disclosure: Disclosure,
        limit: int,
        against: str | None,
    ) -> None:
        """Of the cases that it has already, only those whose text has become private are written again."""
        run = self._client.get_run(run_id)
        ours = self._of_run(run)
        present = {one.trace_id: one for one in ours if _key_of(one) != _VERDICT}
        if not against and len(present) == len(ours) and index.VERDICT_TAG not in run.data.tags:
            # MLflow would put the candidate's verdict last if it had no partner.
            self._log([_verdict_trace(run, "no verdict", "no verdict", {})])
        earlier = {_key_of(one): one for one in present.values() if _is_plain(one)}
        shown = {_key(sample): sample for sample in chosen}
        partner = {key: one.tags.get(AGAINST_TAG) for key, one in earlier.items()}
        partner |= dict.fromkeys(shown, against[:8]) if against else {}
        every = [sample for repeats in samples.values() for sample in repeats]
        is_whole = len(every) == len(samples) <= limit and not all(sample.is_scored for sample in every)
        if is_whole:
            shown |= {_key(sample): sample for sample in every}
        for key, one in earlier.items():
            same = next(
                (sample for sample in samples.get(key, ()) if str(sample.repeat) == one.tags[_REPEAT_TAG]), None
            )
            if same and disclosure.why_withheld(same.case, same.probe):
                shown.setdefault(key, same)
            elif key not in shown and key.partition(" ")[0] not in disclosure.sensitive:
                del present[one.trace_id]
        rows = [_row(sample, disclosure, partner.get(key)) for key, sample in shown.items()]
        if is_whole:
            rows = [replace(row, state="OK" if shown[row.key].is_scored else "ERROR") for row in rows]
        self._replace(list(present.values()), [_trace(run, row, rank) for rank, row in enumerate(rows)])

    def _replace(self, present: Sequence[Any], traces: Sequence[Any]) -> None:
        """A trace that someone has assessed is never deleted. It only loses the tracker's own assessments."""
        wanted = {(trace.info.trace_id, trace.info.request_time) for trace in traces}  # Their times order the rows.
        stale = []
        for info in (one for one in present if (one.trace_id, one.request_time) not in wanted):
            ours = [one for one in info.assessments if one.source.source_id == _SOURCE]
            if len(ours) == len(info.assessments):
                stale.append(info.trace_id)
                continue
            for assessment in ours:
                self.connection.tracing.delete_assessment(info.trace_id, assessment.assessment_id)
        for start in range(0, len(stale), 100):
            self._client.delete_traces(present[0].experiment_id, trace_ids=stale[start : start + 100])
        kept = {one.trace_id for one in present}.difference(stale)
        self._log([trace for trace in traces if trace.info.trace_id not in kept])

    def _of_run(self, run: Any) -> list[Any]:
        """The `info` of each of ours."""
        search = {"locations": [run.info.experiment_id], "run_id": run.info.run_id, "include_spans": False}
        found, token = [], None
        while True:
            page = self._client.search_traces(**search, max_results=500, page_token=token)
            found += [trace.info for trace in page if index.SAMPLE_TAG in trace.info.tags]
            if not (token := page.token):
                return found

    def _log(self, traces: Sequence[Any]) -> None:
        """MLflow's usual calls would send them by way of the process's own tracer, which may be a user's."""
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        client, uri = self.connection.tracing, self.connection.uri
        if traces and not self.connection.is_databricks:
            spans = [trace.data.spans[0] for trace in traces]
            for batch in [spans] if self.connection.has("batches of traces") else [[span] for span in spans]:
                client.log_spans(traces[0].info.experiment_id, batch)
        for trace in traces:
            stored = client.start_trace(trace.info)
            if self.connection.is_databricks:  # It keeps spans as files.
                files = get_artifact_repository(stored.tags["mlflow.artifactLocation"], tracking_uri=uri)
                files.upload_trace_data(json.dumps(trace.data.to_dict()))


def _key_of(info: Any) -> str:
    return str(info.tags[index.SAMPLE_TAG])


def _is_plain(info: Any) -> bool:
    """Whether it is a case with no figures. Those of earlier releases have them."""
    return _REPEAT_TAG in info.tags


def _by_key(samples: Sequence[Sample]) -> Samples:
    found = defaultdict(list)
    for sample in samples:
        found[_key(sample)].append(sample)
    return found


def _key(sample: Sample) -> str:
    return f"{sample.case.key} {sample.probe}"


def _chosen(pairs: Pairs, after: Samples, changes: Sequence[Change], limit: int) -> Iterator[tuple[str, str | None]]:
    """The worse cases, the better ones, and then those that fail anyway: each one's key, and how it moved."""
    of_case = defaultdict(list)
    for key, samples in after.items():
        case = pairs.cases[samples[0].case.key]
        of_case[case.suite, case.id].append(key)
    moved: dict[str, str] = {}
    for change in changes:
        for key in of_case[change.suite, change.id]:
            if change.metric in after[key][0].gated_metrics():
                moved.setdefault(key, change.direction)
    worse, better = ([key for key in moved if moved[key] == direction] for direction in ("worse", "better"))
    # The better cases keep their share of the places, up to half, or a balanced change would look like a collapse.
    room = limit - min(limit // 2, round(limit * len(better) / (len(moved) or 1)))
    failing = (key for key in after if key not in moved and any(map(_fails, after[key])))
    return ((key, moved.get(key)) for key in chain(worse[:room], better, worse[room:], failing))


def _fails(sample: Sample) -> bool:
    return not sample.is_scored or any(sample.failures().values())


def _badness(sample: Sample) -> float:
    return sum(metric.badness(value) for metric, value in sample.values() if metric.gated and not math.isnan(value))


def _verdict_trace(run: Any, text: str, markdown: str, tags: dict[str, str]) -> Any:
    return _trace(run, _Row(_VERDICT, _VERDICT, {"prompt": "Verdict"}, markdown, ("Verdict", text), tags), -1)


def _inert(text: str) -> str:
    """MLflow shows a trace as Markdown, and would fetch any image that a reply names."""
    return cut(text).replace("![", "!\N{ZERO WIDTH SPACE}[")


def _row(sample: Sample, disclosure: Disclosure, against: str | None) -> _Row:
    case, last, withheld = sample.case, sample.last, disclosure.why_withheld(sample.case, sample.probe)
    prompt = f"({case.id}: left out, as {withheld})" if case.key in disclosure.sensitive else _inert(case.prompt)
    reply = f"(left out, as {withheld})" if withheld else _inert(last.text or f"({last.reason})")
    grades = _grades(sample, disclosure)
    label = "; ".join(dict.fromkeys(label for label, _ in grades.values())) or outcome(sample)
    tags = {"category": case.category[:200], _REPEAT_TAG: str(sample.repeat)}
    return _Row(
        key=_key(sample),
        name=case.id[:200],
        inputs={"prompt": prompt, "case": case.id, "probe": sample.probe},
        output=reply,
        previews=(prompt if sample.probe in QUESTIONS else f"[{sample.probe}] {prompt}", f"[{label}] {reply}"),
        tags=tags | ({AGAINST_TAG: against} if against else {}),
        grades={name: _inert(f"{label}: {why}" if why else label) for name, (label, why) in grades.items()},
    )


def _grades(sample: Sample, disclosure: Disclosure) -> dict[str, tuple[str, str]]:
    """Each gated metric's label and reason. Every reply has the paired metrics, so those show only where it fails."""
    is_private, grades = disclosure.why_withheld(sample.case, sample.probe), {}
    for metric, value in sample.values():
        if not metric.gated or (metric.is_paired and not metric.badness(value) > 0):
            continue
        if math.isnan(value):
            grades[metric.name] = "unscored", "" if sample.is_scored else disclosure.cause(sample)
            continue
        if metric.range:
            label = f"{metric.name} {metric.on_scale(value):.3g}"
        elif metric.part_of:
            label = f"{metric.name} {'failed' if metric.badness(value) else 'passed'}"
        elif metric.name == ACCURACY:
            label = "wrong" if metric.badness(value) else "correct"
        else:
            label = (metric.label and metric.label(sample)) or outcome(sample)
        reason = "" if metric.is_paired else sample.last.note(metric.name) or sample.last.reason
        if metric is WORSE_REPLY and (fault := worse_reply(sample)):
            reason = fault.reason
        grades[metric.name] = label, "" if is_private else reason
    return grades


def _trace(run: Any, row: _Row, rank: int) -> Any:
    """Its id follows from what it shows. MLflow lists the newest first."""
    from mlflow.entities import Span, Trace, TraceData, TraceInfo, TraceLocation, TraceState

    run_id, started = run.info.run_id, run.info.start_time - rank
    trace_id = f"tr-{digest([run_id, asdict(row)])}"
    attributes = {"traceRequestId": trace_id, "spanType": "AGENT", "spanInputs": row.inputs, "spanOutputs": row.output}
    attributes = {f"mlflow.{name}": value for name, value in attributes.items()} | row.grades
    span = {
        "trace_id": trace_id,
        "span_id": trace_id[-16:],
        "parent_span_id": None,
        "name": row.name,
        "start_time_unix_nano": started * 10**6,
        "end_time_unix_nano": started * 10**6,
        "status": {"code": "ERROR" if row.state == "ERROR" else "UNSET"},
        "attributes": {name: json.dumps(value) for name, value in attributes.items()},
    }
    metadata = {"trace_schema.version": "3", "sourceRun": run_id, "modelId": index.model_id(run)}
    # Metadata is short, and this only has to tell the cases apart.
    metadata["traceInputs"] = json.dumps({name: text[:300] for name, text in row.inputs.items()}, ensure_ascii=False)
    tags = {"mlflow.traceName": row.name, "version": run.info.run_name[:200], index.SAMPLE_TAG: row.key}
    info = TraceInfo(
        trace_id,
        TraceLocation.from_experiment_id(run.info.experiment_id),
        started,
        TraceState[row.state],
        request_preview=row.previews[0][:900],
        response_preview=row.previews[1][:900],
        trace_metadata={f"mlflow.{name}": value for name, value in metadata.items() if value},
        tags=row.tags | tags,
    )
    return Trace(info, TraceData([Span.from_dict(span)]))
