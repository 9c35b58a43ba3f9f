"""GitHub on loopback, with its documented limits, paging and permissions, and the runner's variables for one job."""

import itertools
import json
import re
import threading
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

TOKEN = "ghs_loopback0123456789abcdefghijklmnopqrs"
BOT = "github-actions[bot]"
REPOSITORY = "acme/shop"
PULL = 7


@dataclass
class Refused(Exception):
    status: int
    message: str
    headers: dict = field(default_factory=dict)


class GitHubServer:
    """One repository with one pull request, by `author`, whose head is `head`. `start_run` begins another job."""

    def __init__(self, folder, setenv):
        self.head, self.author, self.login = "a" * 40, "author", BOT
        self.permissions = {"pull-requests": "write", "statuses": "write", "issues": "write"}
        self.reviews, self.issues, self.requests, self.waits = [], [], [], []
        self.merge_commit = None
        self.base, self.on_base_branch = None, []
        self.pushes = []
        self._minutes = itertools.count()
        self._pushed()
        self.environment = {}
        self.run_id = 1000
        self._comments, self._statuses, self._faults = [], [], []
        self._ids = itertools.count(100)
        self._folder, self._setenv = folder, setenv
        self._server = HTTPServer(("127.0.0.1", 0), _Handler)
        self._server.github = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/api/v3"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        self.start_run()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def start_run(self, event="pull_request", *, head=None, run_id=None, attempt=1):
        """Sets the variables of a new job, which are also in `environment`. `head` pushes that commit first."""
        self.head = head or self.head
        self._updated_at = self._pushed()
        self.run_id = run_id or self.run_id + 1
        queued = {"head_ref": f"refs/heads/gh-readonly-queue/main/pr-{PULL}-{'b' * 40}", "head_sha": "c" * 40}
        payloads = {
            "pull_request": {"pull_request": self._pull()},
            "pull_request_review": {"pull_request": self._pull()},
            "merge_group": {"merge_group": queued},
        }
        (self._folder / "event.json").write_text(json.dumps(payloads.get(event, {})))
        (self._folder / "summary.md").write_text("")
        self.environment = {
            "GITHUB_ACTIONS": "true",
            "GITHUB_API_URL": self.url,
            "GITHUB_SERVER_URL": "https://github.example",
            "GITHUB_TOKEN": TOKEN,
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_EVENT_NAME": event,
            "GITHUB_EVENT_PATH": str(self._folder / "event.json"),
            "GITHUB_STEP_SUMMARY": str(self._folder / "summary.md"),
            "GITHUB_SHA": "c" * 40,
            "GITHUB_RUN_ID": str(self.run_id),
            "GITHUB_RUN_ATTEMPT": str(attempt),
        }
        for name, value in self.environment.items():
            self._setenv(name, value)

    def read_only(self):
        """The token of a fork's pull request."""
        self.permissions = dict.fromkeys(self.permissions, "read")

    def add_review(self, login, state="APPROVED", *, body="", commit=None, editor=None):
        """`login` is None for a deleted account. `editor` is who last edited the body."""
        review = {"id": (number := next(self._ids)), "node_id": f"PRR_{number}", "user": _user(login), "state": state}
        review["submitted_at"] = self._updated_at = self._now()
        self.reviews.append(review | {"body": body, "commit_id": commit or self.head, "_editor": editor})
        return self.reviews[-1]

    def update_branch(self, head):
        """A push that leaves the diff alone. GitHub then says that the approvals were given for the new head."""
        for review in self.reviews:
            if (review["state"], review["commit_id"]) == ("APPROVED", self.head):
                review["commit_id"] = head
        self.start_run(head=head)

    def add_comment(self, login, body, number=PULL):
        comment = {"id": next(self._ids), "user": _user(login), "body": _limited(body, 65_536), "_number": number}
        self._comments.append(comment | {"html_url": f"https://github.example/comments/{comment['id']}"})
        return self._comments[-1]

    def add_issue(self, login, title, body):
        issue = {"number": (number := next(self._ids)), "user": _user(login), "state": "open"}
        text = {"title": _limited(title, 256), "body": _limited(body, 65_536)}
        self.issues.append(issue | text | {"html_url": f"https://github.example/issues/{number}"})
        return self.issues[-1]

    def fail(self, request, status, *, times=1, message="Server Error", headers=None, applied=False):
        """Fails requests that match a pattern such as "POST .*/comments". If `applied`, they take effect first."""
        self._faults += [(request, Refused(status, message, headers or {}), applied)] * times

    def comments(self, login=BOT, number=PULL):
        """The bodies of one account's comments."""
        return [c["body"] for c in self._comments if c["_number"] == number and c["user"] == _user(login)]

    def statuses(self, commit=None):
        """The latest status of each name on a commit, by default the head."""
        return {status["context"]: status for status in self.status_history(commit)}

    def status_history(self, commit=None):
        return [status for status in self._statuses if status["_commit"] == (commit or self.head)]

    @property
    def summary(self):
        return (self._folder / "summary.md").read_text(encoding="utf-8")

    def answer(self, method, target, headers, body):
        url = urlsplit(target)
        self.requests.append(request := f"{method} {url.path}")
        if headers.get("Authorization") not in (f"token {TOKEN}", f"Bearer {TOKEN}"):
            raise Refused(401, "Bad credentials")
        if headers.get("X-GitHub-Api-Version") != "2022-11-28":
            raise Refused(400, "This server has only the API version 2022-11-28.")
        fault = next((fault for fault in self._faults if re.fullmatch(fault[0], request)), None)
        if fault:
            self._faults.remove(fault)
            if fault[2]:
                self._route(request, body, {})
            raise fault[1]
        query = dict(parse_qsl(url.query))
        reply = self._route(request, body, query)
        if not isinstance(reply, list):
            return _public(reply), {}
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        following = f"{self.url.removesuffix('/api/v3')}{url.path}?{urlencode(query | {'page': page + 1})}"
        link = {"Link": f'<{following}>; rel="next"'} if page * size < len(reply) else {}
        return [_public(item) for item in reply[(page - 1) * size : page * size]], link

    def _route(self, request, body, query):
        if request == "POST /api/graphql":
            return {"data": self._graphql(body["query"], body["variables"])}
        method, path = request.split()
        match [method, *path.removeprefix(f"/api/v3/repos/{REPOSITORY}/").split("/")]:
            case ["GET", "pulls", number] if int(number) == PULL:
                self._need("pull-requests", method)
                return self._pull()
            case ["GET", "pulls", number, "reviews"] if int(number) == PULL:
                self._need("pull-requests", method)
                return self.reviews
            case ["GET" | "POST", "issues", number, "comments"]:
                self._need("pull-requests" if int(number) == PULL else "issues", method)
                if method == "POST":
                    return self.add_comment(self.login, body["body"], int(number))
                return [comment for comment in self._comments if comment["_number"] == int(number)]
            case ["PATCH", "issues", "comments", number]:
                self._need("pull-requests", method)  # Write access edits anyone's comment.
                comment = _find(self._comments, "id", int(number))
                comment["body"] = _limited(body["body"], 65_536)
                return comment
            case ["GET", "compare", commits]:
                self._need("contents", method)
                return {"status": "ahead" if commits.partition("...")[0] in self.on_base_branch else "diverged"}
            case ["GET", "activity"]:
                return self.pushes[::-1] if query["ref"] == "refs/heads/change" else []
            case ["GET", "commits", commit, "pulls"]:
                self._need("pull-requests", method)
                merged_at = self.merge_commit and "2026-01-01T00:00:00Z"
                merge = {"merged_at": merged_at, "merge_commit_sha": self.merge_commit or self.head}
                return [self._pull() | merge] if commit in (self.head, self.merge_commit) else []
            case ["GET", "commits", commit, "statuses"]:
                self._need("statuses", method)
                return self.status_history(commit)[::-1]
            case ["POST", "statuses", commit]:
                self._need("statuses", method)
                return self._add_status(commit, body)
            case ["GET", "issues"]:
                self._need("issues", method)
                listed = [*self.issues[::-1], self._pull() | {"pull_request": {}}]
                listed = [issue for issue in listed if query.get("state", "open") in ("all", issue["state"])]
                return [issue for issue in listed if "creator" not in query or issue["user"] == _user(query["creator"])]
            case ["POST", "issues"]:
                self._need("issues", method)
                return self.add_issue(self.login, body["title"], body["body"])
            case ["PATCH", "issues", number]:
                self._need("issues", method)
                issue = _find(self.issues, "number", int(number))
                _limited(body.get("title", issue["title"]), 256)
                _limited(body.get("body", issue["body"]), 65_536)
                issue.update(body)
                return issue
        raise Refused(404, "Not Found")

    def _graphql(self, query, variables):
        if "viewer" in query:
            return {"viewer": {"login": self.login}}
        self._need("pull-requests", "GET")
        return {"node": {"editor": _user(_find(self.reviews, "node_id", variables["id"])["_editor"])}}

    def _need(self, scope, method):
        if self.permissions.get(scope) not in (("read", "write") if method == "GET" else ("write",)):
            raise Refused(403, "Resource not accessible by integration")

    def _pull(self):
        pull = {"number": PULL, "state": "open", "title": "Change the prompt", "body": None}
        head = {"sha": self.head, "ref": "change", "repo": {"full_name": REPOSITORY}}
        pull |= {"base": {"ref": "main", "sha": self.base}} if self.base else {}
        return pull | {"user": _user(self.author), "head": head, "updated_at": self._updated_at}

    def _pushed(self):
        now = self._now()
        if not self.pushes or self.pushes[-1]["after"] != self.head:
            self.pushes.append({"after": self.head, "timestamp": now})
        return now

    def _now(self):
        return f"{datetime(2026, 1, 1) + timedelta(minutes=next(self._minutes)):%Y-%m-%dT%H:%M:%SZ}"

    def _add_status(self, commit, body):
        if body["state"] not in ("error", "failure", "pending", "success"):
            raise Refused(422, "Validation Failed: state is not included in the list")
        if max(map(ord, _limited(body["description"], 140) + _limited(body["context"], 255))) > 0xFFFF:
            raise Refused(422, "Validation Failed: description doesn't accept 4-byte Unicode")
        self._statuses.append({"target_url": None} | body | {"creator": _user(self.login), "_commit": commit})
        return self._statuses[-1]


class _Handler(BaseHTTPRequestHandler):
    def _handle(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        status = 201 if self.command == "POST" and "graphql" not in self.path else 200
        try:
            reply, headers = self.server.github.answer(self.command, self.path, self.headers, body)
        except Refused as refused:
            status, reply, headers = refused.status, {"message": refused.message}, refused.headers
        content = json.dumps(reply).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(content), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PATCH = _handle

    def log_message(self, *arguments):
        pass


def _user(login):
    return login and {"login": login}


def _public(item):
    return {key: value for key, value in item.items() if not key.startswith("_")}


def _find(items, key, value):
    for item in items:
        if item[key] == value:
            return item
    raise Refused(404, "Not Found")


def _limited(text, most):
    if not 0 < len(text) <= most:
        raise Refused(422, f"Validation Failed: blank, or too long (maximum is {most} characters)")
    return text
