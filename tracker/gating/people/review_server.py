"""Serves a comparison's review page on 127.0.0.1, and saves each decision as it is made."""

import json
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from secrets import compare_digest, token_urlsafe
from typing import Any

from tracker import secrets
from tracker.config import Config, validated
from tracker.errors import TrackerError, UsageError
from tracker.files import parse_json
from tracker.gating.comparing import html_report
from tracker.gating.decisions import FILE, add_decisions, parse_decisions, read_decisions
from tracker.gating.people.accepting import gate_meant
from tracker.gating.people.review_file import Reviewed, date_problem, remember_secrets, without_secrets
from tracker.git import user_name
from tracker.records import Comparison, Run
from tracker.records.base import Settings
from tracker.records.decisions import Entry
from tracker.store import Store

_MAX_BYTES = 10_000_000
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # The page holds the rest of its policy.
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _Changes(Settings):
    """What the page sends: lines of the decisions file."""

    add: list[str]
    remove: list[str]


def comparison_to_review(config: Config, store: Store, run: Run | None) -> Comparison:
    if run is None:
        found = gate_meant(config, store) or store.comparisons.newest(lambda one: one.evaluated)
    else:
        found = next((one for one in reversed(store.comparisons.of(run.run_id)) if one.evaluated), None)
    if found is None and run:
        raise UsageError(f"{run.name} has no verdict to review. Run `tracker compare BASELINE {run.name}` first.")
    if found is None:
        raise UsageError("There is no verdict to review. Run `tracker gate` or `tracker compare` first.")
    return found


class ReviewServer(ThreadingHTTPServer):
    """Its address holds a random key, so no other page and no other user of the machine can read or write."""

    def __init__(
        self, config: Config, store: Store, comparison: Comparison, port: int = 0, include_sensitive: bool = False
    ) -> None:
        self._config, self._before = config, set(read_decisions(config.root))
        self.file = config.root / FILE
        evidence = store.evidence_of(comparison)
        self._reviewed, self._user = Reviewed(evidence), user_name(config.root)
        self.page = html_report(comparison, evidence, store, include_sensitive, served=True)
        remember_secrets(config)
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise UsageError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from None
        self.origin, self.key = f"http://127.0.0.1:{self.server_port}", token_urlsafe(16)

    @property
    def url(self) -> str:
        return f"{self.origin}/{self.key}/#review"

    def added(self) -> list[Entry]:
        return [entry for entry in read_decisions(self._config.root) if entry not in self._before]

    def state(self) -> dict[str, Any]:
        """The file's entries about these runs, and a name to suggest."""
        entries = (entry for entry in read_decisions(self._config.root) if not self._reviewed.problem(entry))
        return {"user": self._user, "decided": [entry.model_dump(mode="json", exclude_none=True) for entry in entries]}

    def save(self, body: str) -> None:
        changes = validated(_Changes, parse_json(body, "The request"), "The request")
        add, remove = (parse_decisions(lines, "The request") for lines in (changes.add, changes.remove))
        for entry in (*add, *remove):
            if problem := self._reviewed.problem(entry) or date_problem(entry):
                raise UsageError(f"Not saved: {problem}.")
        add_decisions(self._config, map(without_secrets, add), replacing={*remove, *map(without_secrets, remove)})


class _Handler(BaseHTTPRequestHandler):
    server: ReviewServer
    timeout = 30

    def do_GET(self) -> None:
        if self._is_for(""):
            self._send(HTTPStatus.OK, self.server.page, "text/html")
        elif self._is_for("decisions"):
            self._answer()
        else:
            self._send(HTTPStatus.NOT_FOUND, "Open the whole address that `tracker review` printed.")

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if not self._is_for("decisions") or self.headers.get("Origin") != self.server.origin:
            self._send(HTTPStatus.FORBIDDEN, "Only the page that `tracker review` opened can save decisions.")
        elif not length.isdecimal() or int(length) > _MAX_BYTES:
            self._send(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "The request is too large.")
        else:
            self._answer(self.rfile.read(int(length)).decode(errors="replace"))

    def log_message(self, format: str, *arguments: Any) -> None:
        """Each line would hold the key."""

    def _is_for(self, name: str) -> bool:
        is_our_host = f"http://{self.headers.get('Host')}" == self.server.origin
        return is_our_host and compare_digest(self.path.encode(), f"/{self.server.key}/{name}".encode())

    def _answer(self, changes: str | None = None) -> None:
        try:
            if changes is not None:
                self.server.save(changes)
            state = self.server.state()
        except (TrackerError, OSError) as error:
            self._send(HTTPStatus.BAD_REQUEST, secrets.scrub_error(str(error)))
        else:
            self._send(HTTPStatus.OK, json.dumps(state), "application/json")

    def _send(self, status: HTTPStatus, text: str, kind: str = "text/plain") -> None:
        body = text.encode(errors="replace")
        self.send_response(status)
        for name, value in (_HEADERS | {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)
