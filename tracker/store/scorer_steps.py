"""Runs an MLflow scorer in steps: it stops before each call to its model, so that the command's budget can refuse one.

MLflow has no hook for that. Python's audit events announce what `requests` and boto3 send, and httpx logs its own.
This runs in the scorer's own process.
"""

import logging
import sys
import threading
import uuid
from contextvars import ContextVar
from functools import cache
from queue import SimpleQueue
from typing import Any

from tracker.store import scorers

Step = dict[str, Any]
"""The scorer's result, or under `waiting` the name with which to `go_on`."""

_steps: ContextVar[SimpleQueue[Step]] = ContextVar("steps")
_waiting: dict[str, tuple[threading.Event, SimpleQueue[Step]]] = {}
_setting_up = threading.Lock()


def step(action: str, *arguments: Any) -> Any:
    """The one function that a worker serves."""
    if action == "identify":
        return scorers.identify(*arguments)
    return _start(*arguments) if action == "start" else _go_on(*arguments)


def _start(scorer: str, params: dict[str, Any], row: dict[str, Any]) -> Step:
    with _setting_up:
        _watch_requests()
    steps = SimpleQueue[Step]()

    def score() -> None:
        _steps.set(steps)
        try:
            steps.put(scorers.score(scorer, params, row))
        except BaseException as error:
            steps.put({"value": None, "reason": f"it raised {type(error).__name__}", "cost": None})

    threading.Thread(target=score, daemon=True).start()
    return steps.get()


def _go_on(name: str) -> Step:
    permission, steps = _waiting.pop(name)
    permission.set()
    return steps.get()


def _wait_for_permission() -> None:
    if steps := _steps.get(None):
        name, permission = uuid.uuid4().hex, threading.Event()
        _waiting[name] = permission, steps
        steps.put({"waiting": name})
        permission.wait()


@cache
def _watch_requests() -> None:
    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "http.client.send" and isinstance(arguments[1], bytes) and arguments[1].startswith(b"POST "):
            _wait_for_permission()

    def on_log(record: logging.LogRecord) -> bool:
        if record.getMessage().startswith("send_request_headers.started request=<Request [b'POST']>"):
            _wait_for_permission()
        return False  # Its other lines hold headers, and so keys.

    sys.addaudithook(on_event)
    for name in ("httpcore.http11", "httpcore.http2", "httpcore2.http11", "httpcore2.http2"):
        logging.getLogger(name).setLevel(logging.DEBUG)
        logging.getLogger(name).addFilter(on_log)
