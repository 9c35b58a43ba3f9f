"""Runs any MLflow scorer on one reply, and reads its feedback as a number.

It runs in a process of its own for each root, as a `Function`: a git base and the work tree have modules of
the same names, and MLflow's tracing is turned off for the whole process.
"""

import os

# MLflow's own are set in connection.py, which the package has imported. These are for the libraries that it calls.
os.environ["DEEPEVAL_TELEMETRY_OPT_OUT"] = "1"
os.environ["RAGAS_DO_NOT_TRACK"] = "true"
os.environ.setdefault("DEEPEVAL_DISABLE_DOTENV", "1")
os.environ.setdefault("DEEPEVAL_FILE_SYSTEM", "READ_ONLY")
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
os.environ.setdefault("LITELLM_MODE", "PRODUCTION")

import hashlib
import inspect
import json
import math
import statistics
import sys
import sysconfig
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any

from tracker import secrets
from tracker.errors import UsageError
from tracker.store import outside_scorers as outside
from tracker.workers.server import load

MAX_REASON = 2000
_WORDS = {"yes": 1.0, "pass": 1.0, "true": 1.0, "no": 0.0, "fail": 0.0, "false": 0.0}

_loading = Lock()


def identify(scorer: str, params: dict[str, Any]) -> str:
    """Load the scorer, and give a digest of the imported code that is no installed library's."""
    with _loading:
        _load(scorer, json.dumps(params, sort_keys=True))
        return _project_code()


def score(scorer: str, params: dict[str, Any], row: dict[str, Any]) -> dict[str, Any]:
    """The `value`, the `reason`, and the `cost` if it is known. A scorer that fails gives no value, and the cause."""
    with _loading:
        loaded = _load(scorer, json.dumps(params, sort_keys=True))
    cost = None
    try:
        value, reason, cost = _run(loaded, row)
    except Exception as error:
        value, reason = None, f"{type(error).__name__}: {error}"
    hide = secrets.scrub_error if value is None else secrets.scrub
    return {"value": value, "reason": hide(reason)[:MAX_REASON], "cost": cost}


def _run(scorer: Any, row: dict[str, Any]) -> tuple[float | None, str, float | None]:
    library = outside.library_of(scorer)
    if library and (settled := outside.settle(scorer.name, row)):
        return *settled, None
    if library == "ragas":
        row = outside.for_ragas(scorer.name, row)
    result = scorer.run(
        inputs=_inputs(row),
        outputs=row["response"],
        expectations=outside.expectations(library, scorer.name, row),
        trace=_trace(_inputs(row), row, splits_context=library == "deepeval"),
    )
    feedback = result if isinstance(result, list) else [result]
    value, reason = _read(feedback)
    if library == "deepeval" and value is not None:
        value = outside.pointed(scorer.name, value, higher_is_worse=bool(row.get("higher_is_worse")))
    return value, reason, _cost(feedback)


@cache
def _project_code() -> str:
    names = {str(getattr(module, "__dict__", {}).get("__file__")) for module in list(sys.modules.values())}
    paths = (Path(name) for name in sorted(names) if "site-packages" not in name and name.endswith(".py"))
    own = (path for path in paths if not path.is_relative_to(sysconfig.get_path("stdlib")) and path.is_file())
    return hashlib.sha256(b"".join(path.read_bytes() for path in own)).hexdigest()


@cache
def _load(name: str, params_json: str) -> Any:
    import mlflow
    from mlflow.genai.scorers import Scorer

    secrets.remember_environment()
    params = json.loads(params_json)
    mlflow.tracing.disable()  # Or a scorer that is traced would create mlflow.db, or write to the team's store.
    try:
        found = load(name if ":" in name else f"mlflow.genai.scorers:{name}")
        is_class = isinstance(found, type) and issubclass(found, Scorer)
        scorer = found(**params) if is_class else found
    except (Exception, SystemExit) as error:
        raise UsageError(
            f"Cannot load the scorer {name} ({type(error).__name__}: {secrets.scrub_error(str(error))}). Check its "
            "params, and its name: one in mlflow.genai.scorers, such as RelevanceToQuery, or module:object."
        ) from None
    if not isinstance(scorer, Scorer):
        raise UsageError(f"{name} is not an MLflow scorer. Name a Scorer, its class, or a function under @scorer.")
    if params and not is_class:
        raise UsageError(f"The scorer {name} is not a class, so it takes no params. Remove them.")
    if unknown := _ignored_params(scorer, params):
        raise UsageError(f"The scorer {name} has no parameter {', '.join(unknown)}. Check the spelling.")
    if scorer.is_session_level_scorer:
        raise UsageError(f"The scorer {name} rates whole sessions. Choose one that rates a single reply.")
    return scorer


def _ignored_params(scorer: Any, params: dict[str, Any]) -> list[str]:
    """Pydantic drops a misspelt field in silence. A class with its own constructor may take anything."""
    from mlflow.genai.scorers import Scorer

    is_built_in = type(scorer).__module__ == "mlflow.genai.scorers.builtin_scorers"
    if not is_built_in and type(scorer).__init__ is not Scorer.__init__:
        return []
    return sorted(params.keys() - type(scorer).model_fields.keys() - inspect.signature(type(scorer)).parameters.keys())


def _inputs(row: dict[str, Any]) -> dict[str, Any]:
    """MLflow's judges read `messages` as the request, and ignore the rest."""
    messages = row.get("messages") or [{"role": "user", "content": row["prompt"]}]
    return {**(row.get("variables") or {}), "prompt": row["prompt"], "messages": messages}


def _trace(inputs: dict[str, Any], row: dict[str, Any], *, splits_context: bool) -> Any:
    """One that exists only in memory, with a span for the retrieved context and for each tool call.

    DeepEval takes each span for one passage, so it needs the context split.
    """
    from mlflow.entities import Span, Trace, TraceData, TraceInfo, TraceLocation, TraceState

    steps: list[tuple[str, str, Any, Any]] = [("target", "CHAIN", inputs, row["response"])]
    if (context := row.get("context")) is not None:
        passages = [{"page_content": text} for text in context]
        for some in [[passage] for passage in passages] if splits_context else [passages]:
            steps.append(("context", "RETRIEVER", {"query": row["prompt"]}, some))
    steps += [(call["name"], "TOOL", outside.arguments_of(call), None) for call in row.get("tool_calls") or ()]
    trace_id = f"tr-{uuid.uuid4().hex}"
    spans: list[Any] = []
    for number, (name, kind, given, returned) in enumerate(steps, 1):
        attributes = {"traceRequestId": trace_id, "spanType": kind, "spanInputs": given, "spanOutputs": returned}
        span = {
            "name": name,
            "trace_id": trace_id,
            "span_id": f"{number:016x}",
            "parent_span_id": f"{1:016x}" if spans else None,
            "start_time_unix_nano": number,
            "end_time_unix_nano": number,
            "status": {"code": "OK"},
            "attributes": {f"mlflow.{key}": json.dumps(value) for key, value in attributes.items()},
        }
        spans.append(Span.from_dict(span))
    info = TraceInfo(trace_id, TraceLocation.from_experiment_id("0"), 0, TraceState.OK, execution_duration=0)
    return Trace(info, TraceData(spans))


def _cost(feedback: list[Any]) -> float | None:
    """MLflow's own judges give theirs, if its price list has their model."""
    costs = [(getattr(one, "metadata", None) or {}).get("mlflow.assessment.judgeCost") for one in feedback]
    known = [float(cost) for cost in costs if cost is not None]
    return sum(known) if known else None


def _read(feedback: list[Any]) -> tuple[float | None, str]:
    """The mean of a list has no value unless every part has one, since the part that failed may be the bad one."""
    parts = [_read_feedback(one) for one in feedback]
    values = [value for value, _ in parts if value is not None]
    if not parts or len(values) < len(parts):
        return None, next((reason for value, reason in parts if value is None), "the scorer gave no feedback")
    return statistics.fmean(values), "\n".join(reason for _, reason in parts if reason)


def _read_feedback(feedback: Any) -> tuple[float | None, str]:
    if error := getattr(feedback, "error", None):
        return None, f"{error.error_code}: {error.error_message}"
    value, details = getattr(feedback, "value", feedback), getattr(feedback, "metadata", None) or {}
    if "score" in details:  # The wrappers' own value says only whether the score reached a threshold.
        value = details["score"]
        with suppress(ValueError, TypeError):  # Metadata is often text.
            value = float(value)
    number = _WORDS.get(value.strip().lower()) if isinstance(value, str) else value
    if not isinstance(number, int | float) or not math.isfinite(number):
        return None, f"the scorer gave {value!r}, which is not a number, yes or no"
    return float(number), str(getattr(feedback, "rationale", None) or "")
