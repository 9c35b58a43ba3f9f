"""Changed and failing cases as MLflow traces, with their grades as assessments. Text follows the disclosure policy."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

from tracker.analysis.pairs import Pairs
from tracker.analysis.verdict.changes import outcome
from tracker.disclosure import Disclosure
from tracker.metrics import WORSE_REPLY, worse_reply
from tracker.records import QUESTIONS, Change, Run, Sample, digest
from tracker.store import index
from tracker.store.connection import StorePart
from tracker.store.mlflow_ui import display

_SOURCE = "tracker"

Samples = dict[str, list[Sample]]
"""The repeats of each case and probe."""


class CaseTraces(StorePart):
    def show(self, pairs: Pairs, changes: Sequence[Change], disclosure: Disclosure, limit: int) -> None:
        """Give both runs the same cases and no others, since MLflow sets the rates of their traces side by side.

        Up to `limit` more are those that the baseline has already, so that other candidates keep their partners.
        """
        runs = (pairs.baseline, pairs.candidate)
        before, after = _paired(pairs)
        stored = {run.run_id: self._client.get_run(run.run_id) for run in runs}
        present = {run_id: self._of_run(run) for run_id, run in stored.items()}
        rows = dict(islice(_chosen(pairs, after, changes, limit), limit))
        earlier = dict.fromkeys(trace.tags.get(index.SAMPLE_TAG) for trace in present[pairs.baseline.run_id])
        rows |= dict.fromkeys([key for key in earlier if key in after and key not in rows][:limit])
        # Among repeats, these are the samples that show the change.
        old = [(min if move == "worse" else max)(before[key], key=_badness) for key, move in rows.items()]
        new = [(min if move == "better" else max)(after[key], key=_badness) for key, move in rows.items()]
        # Every reply has the paired metrics, and their columns of `yes` would push the others out of sight.
        seen = {metric.name for one in new for metric, value in one.values() if metric.badness(value) > 0}
        seen |= {change.metric for change in changes}
        stale = []
        sides = {run.run_id: (run, shown) for run, shown in zip(runs, (old, new), strict=True)}  # They may be one run.
        for run_id, (run, shown) in sides.items():
            traces = [_trace(run, stored[run_id], one, rank, seen, disclosure) for rank, one in enumerate(shown)]
            wanted, known = {one.info.trace_id for one in traces}, {one.trace_id for one in present[run_id]}
            self._log([trace for trace in traces if trace.info.trace_id not in known])
            stale += [one for one in present[run_id] if one.trace_id not in wanted and _is_untouched(one)]
        if stale:
            self._client.delete_traces(stale[0].experiment_id, trace_ids=[one.trace_id for one in stale])

    def _of_run(self, run: Any) -> list[Any]:
        """The `info` of each of ours, the last written first."""
        place = [run.info.experiment_id]
        found = self._client.search_traces(
            locations=place, run_id=run.info.run_id, max_results=500, include_spans=False
        )
        ours = (trace.info for trace in found if index.SAMPLE_TAG in trace.info.tags)
        return sorted(ours, key=lambda info: -min((one.create_time_ms for one in info.assessments), default=0))

    def _log(self, traces: Sequence[Any]) -> None:
        """MLflow's usual calls would send them by way of the process's own tracer, which may be a user's."""
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        client, uri = self.connection.tracing, self.connection.uri
        if traces and not self.connection.is_databricks:
            client.log_spans(traces[0].info.experiment_id, [span for trace in traces for span in trace.data.spans])
        for trace in traces:
            stored = client.start_trace(trace.info)
            if self.connection.is_databricks:  # It keeps spans as files.
                files = get_artifact_repository(stored.tags["mlflow.artifactLocation"], tracking_uri=uri)
                files.upload_trace_data(json.dumps(trace.data.to_dict()))


def _is_untouched(info: Any) -> bool:
    """A trace that someone has assessed is never deleted."""
    return all(one.source.source_id == _SOURCE for one in info.assessments)


def _paired(pairs: Pairs) -> tuple[Samples, Samples]:
    """What both runs asked."""
    before, after = defaultdict(list), defaultdict(list)
    for sample in pairs.baseline_samples:
        before[_key(sample)].append(sample)
    for sample in (sample for sample in pairs.candidate_samples if _key(sample) in before):
        after[_key(sample)].append(sample)
    return before, after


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


def _trace(run: Run, stored: Any, sample: Sample, rank: int, seen: set[str], disclosure: Disclosure) -> Any:
    """Its id follows from what it shows. MLflow pairs two runs' traces by their inputs, and lists the newest first."""
    from mlflow.entities import Span, Trace, TraceData, TraceInfo, TraceLocation, TraceState

    case, last, withheld = sample.case, sample.last, disclosure.why_withheld(sample.case, sample.probe)
    prompt = f"({case.id}: left out, as {withheld})" if case.key in disclosure.sensitive else display.cut(case.prompt)
    inputs = {"prompt": prompt, "case": case.id, "probe": sample.probe}
    reply = (
        f"({outcome(sample)}: left out, as {withheld})" if withheld else display.cut(last.text or f"({last.reason})")
    )
    grades = list(_grades(sample, seen, disclosure))
    trace_id = f"tr-{digest([run.run_id, sample.key, prompt, reply, grades])}"
    started, took = int(run.created.timestamp() * 1000) - rank, round((last.latency or 0) * 1000)
    attributes = {"traceRequestId": trace_id, "spanType": "AGENT", "spanInputs": inputs, "spanOutputs": reply}
    span = {
        "trace_id": trace_id,
        "span_id": trace_id[-16:],
        "parent_span_id": None,
        "name": case.id[:200],
        "start_time_unix_nano": started * 10**6,
        "end_time_unix_nano": (started + took) * 10**6,
        "status": {"code": "OK" if sample.is_scored else "ERROR"},
        "attributes": {f"mlflow.{name}": json.dumps(value) for name, value in attributes.items()},
    }
    metadata = {"trace_schema.version": "3", "sourceRun": run.run_id, "modelId": index.model_id(stored)}
    # Metadata is short, and this only has to tell the cases apart.
    metadata["traceInputs"] = json.dumps(inputs | {"prompt": prompt[:500], "case": case.id[:200]}, ensure_ascii=False)
    if last.tokens_in is not None and last.tokens_out is not None:
        used = {"input_tokens": last.tokens_in, "output_tokens": last.tokens_out}
        metadata["trace.tokenUsage"] = json.dumps(used | {"total_tokens": sum(used.values())})
    tags = {"mlflow.traceName": case.id[:200], "version": run.name[:200], "category": case.category[:200]}
    info = TraceInfo(
        trace_id,
        TraceLocation.from_experiment_id(stored.info.experiment_id),
        started,
        TraceState.OK if sample.is_scored else TraceState.ERROR,
        request_preview=(prompt if sample.probe in QUESTIONS else f"[{sample.probe}] {prompt}")[:900],
        response_preview=reply[:900],
        execution_duration=None if last.latency is None else took,
        trace_metadata={f"mlflow.{name}": value for name, value in metadata.items() if value},
        tags=tags | {index.SAMPLE_TAG: _key(sample)},
        assessments=[_feedback(trace_id, *grade) for grade in grades],
    )
    return Trace(info, TraceData([Span.from_dict(span)]))


def _grades(sample: Sample, seen: set[str], disclosure: Disclosure) -> Iterator[tuple[str, str | float | None, str]]:
    """Each gated metric's name, value and reason. MLflow shows `yes` as good, so the name says what is good."""
    is_private = disclosure.why_withheld(sample.case, sample.probe)
    for metric, value in sample.values():
        if not metric.gated or (metric.is_paired and metric.name not in seen):
            continue
        is_number = bool(metric.range or metric.monitored_as)
        name = metric.name.replace(".", " ")
        if metric.higher_is_worse and not is_number:
            name = f"no {name}"
        if math.isnan(value):
            yield name, None, "unscored" if sample.is_scored else display.cut(disclosure.cause(sample))
            continue
        label = (metric.label and metric.label(sample)) or outcome(sample)
        reason = "" if is_private or metric.is_paired else sample.last.note(metric.name) or sample.last.reason
        if metric is WORSE_REPLY and not is_private and (fault := worse_reply(sample)):
            reason = fault.reason
        shown = metric.on_scale(value) if is_number else "no" if metric.badness(value) else "yes"
        yield name, shown, display.cut(f"{label}: {reason}" if reason else label)


def _feedback(trace_id: str, name: str, value: str | float | None, reason: str) -> Any:
    from mlflow.entities import AssessmentError, AssessmentSource, Feedback

    error = AssessmentError("UNSCORED", reason) if value is None else None
    return Feedback(name, value, error, AssessmentSource("CODE", _SOURCE), trace_id, rationale=reason)
