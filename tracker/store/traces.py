"""Reads an application's traces as the rows of a chat log."""

import json
from collections.abc import Iterator
from typing import Any

from tracker.errors import UsageError
from tracker.store.connection import Connection
from tracker.store.index import SAMPLE_TAG
from tracker.words import listed

MAX_TRACES = 10_000
_PAGE = 200


def read_traces(connection: Connection, experiment: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """The newest traces of the experiment with this name, each under its id. The tracker's own are no traffic."""
    found = None
    if has_store := connection.database is None or connection.database.exists():
        found = connection.experiment(experiment, create=False)
    with connection.translating():
        if found is None:
            names = [one.name for one in connection.client.search_experiments()] if has_store else []
            raise UsageError(
                f"MLflow at {connection.shown_uri} has no experiment {experiment}. It has: {listed(names) or 'none'}. "
                "MLFLOW_TRACKING_URI chooses the store."
            )
        token = None
        for _ in range(MAX_TRACES // _PAGE):
            page = connection.client.search_traces(locations=[found.experiment_id], max_results=_PAGE, page_token=token)
            yield from ((trace.info.trace_id, _row(trace)) for trace in page if SAMPLE_TAG not in trace.info.tags)
            if not (token := page.token):
                return


def _row(trace: Any) -> dict[str, Any]:
    """The root span is what the user sent and got. Spans below it hold the application's own prompts."""
    info, request = trace.info, json.loads(trace.data.request or "null")
    if isinstance(request, dict) and len(request) == 1 and isinstance(only := next(iter(request.values())), str):
        request = only  # Whatever the function calls it.
    assessments = [one for one in info.assessments if one.valid is not False]
    return {
        "request": request,
        "response": json.loads(trace.data.response or "null"),
        "state": info.state.value,
        "timestamp": info.request_time,
        "session": info.trace_metadata.get("mlflow.trace.session"),
        "tags": info.tags,
        "metadata": info.trace_metadata,
        "expectations": {one.name: one.expectation.value for one in assessments if one.expectation},
        "assessments": [{"name": one.name, "value": one.feedback.value} for one in assessments if one.feedback],
    }
