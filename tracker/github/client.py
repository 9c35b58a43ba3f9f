"""GitHub's API through github3.py: its session, its paging and its errors. It loads on first use, since that is slow.

Replies stay plain JSON. The library's models fail on a review or a comment whose author's account was deleted.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from time import sleep, time
from typing import Any

from tenacity import RetryCallState, retry, retry_if_exception_type, stop_after_attempt

from tracker import secrets
from tracker.errors import GitHubError

API_VERSION = "2022-11-28"
ATTEMPTS = 5
LONGEST_WAIT = 120

Json = dict[str, Any]


class Forbidden(GitHubError):
    """The token lacks a permission, as it does on a pull request from a fork."""


class _Transient(GitHubError):
    def __init__(self, message: str, wait: float = 0) -> None:
        super().__init__(message)
        self.wait = wait


def _wait(state: RetryCallState) -> float:
    asked: float = getattr(state.outcome and state.outcome.exception(), "wait", 0)
    return max(asked, 2.0 ** (state.attempt_number - 1))


retried = retry(
    retry=retry_if_exception_type(_Transient),
    stop=stop_after_attempt(ATTEMPTS),
    wait=_wait,
    sleep=lambda seconds: sleep(seconds),
    reraise=True,
)
"""Repeats a whole step. One that reads before it writes then never posts twice, even if a reply was lost."""


class Client:
    """One repository. Paths start below `/repos/OWNER/NAME/`. No method retries: see `retried`."""

    def __init__(self, repository: str) -> None:
        from github3 import GitHub, session

        token = os.environ.get("GITHUB_TOKEN", "").strip()
        if not token:
            raise GitHubError("GITHUB_TOKEN is not set. Give the step `env: GITHUB_TOKEN: ${{ github.token }}`.")
        secrets.remember(token, "${GITHUB_TOKEN}")
        self._session = session.GitHubSession(default_connect_timeout=10, default_read_timeout=30)
        GitHub(token=token, session=self._session, api_version=API_VERSION)
        self._session.headers["Accept"] = "application/vnd.github+json"
        self._api = (os.environ.get("GITHUB_API_URL") or self._session.base_url).rstrip("/")
        self._root = f"{self._api}/repos/{repository}"

    def get(self, path: str) -> Json:
        return self._send("GET", f"{self._root}/{path}")

    def post(self, path: str, **body: Any) -> Json:
        return self._send("POST", f"{self._root}/{path}", body)

    def patch(self, path: str, **body: Any) -> Json:
        return self._send("PATCH", f"{self._root}/{path}", body)

    def pages(self, path: str, **query: str) -> list[Json]:
        from github3.structs import GitHubIterator

        with _translated(f"GET {self._root}/{path}"):
            return list(GitHubIterator(-1, f"{self._root}/{path}", dict, self._session, query))

    def query(self, query: str, **variables: Any) -> Json:
        url = f"{self._api.removesuffix('/v3')}/graphql"  # An Enterprise Server has /api/v3 and /api/graphql.
        reply = self._send("POST", url, {"query": query, "variables": variables})
        if errors := reply.get("errors"):  # They come with status 200.
            message = f"GitHub answered POST {url} with an error: {errors[0]['message']}"
            raise _Transient(message, 60) if "rate limit" in message.lower() else GitHubError(message)
        return dict(reply["data"])

    @cached_property
    def login(self) -> str:
        """Whose token this is. REST's `/user` refuses the tokens of Actions and of apps."""
        return str(self.query("{ viewer { login } }")["viewer"]["login"])

    def _send(self, method: str, url: str, body: Json | None = None) -> Json:
        from github3 import exceptions

        with _translated(f"{method} {url}"):
            response = self._session.request(method, url, json=body)
            if not response.ok:
                raise exceptions.error_for(response)
            return dict(response.json())


def author(item: Json) -> str:
    """GitHub itself shows a deleted account as `ghost`."""
    return str(item["user"]["login"]) if item["user"] else "ghost"


@contextmanager
def _translated(request: str) -> Iterator[None]:
    from github3 import exceptions

    try:
        yield
    except exceptions.ResponseError as error:
        raise _refusal(request, error) from None
    except (exceptions.TransportError, OSError) as error:  # The errors of requests are OSErrors.
        cause = type(getattr(error, "exception", error)).__name__  # The message can quote a header.
        raise _Transient(f"GitHub did not answer {request} ({cause}). Check GITHUB_API_URL, and try again.") from None


def _refusal(request: str, error: Any) -> GitHubError:
    said = secrets.scrub(str(error.msg))[:200].rstrip(".")
    message = f"GitHub answered {request} with {error.code}: {said}."
    if error.code >= 500:
        return _Transient(f"{message} Try again later.")
    if error.code in (403, 429) and (wait := _rate_limit_wait(error.code, error.response.headers, said)) is not None:
        message += f" Try again in {wait:.0f} s."
        return _Transient(message, wait) if wait <= LONGEST_WAIT else GitHubError(message)
    if error.code == 403:
        return Forbidden(f"{message} Check the workflow's `permissions`.")
    return GitHubError(f"{message} Check GITHUB_TOKEN and what it may see." if error.code in (401, 404) else message)


def _rate_limit_wait(code: int, headers: Any, said: str) -> float | None:
    """In the order of https://docs.github.com/rest/using-the-rest-api/rate-limits-for-the-rest-api."""
    if "retry-after" in headers:
        return float(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0":
        return max(0.0, float(headers["x-ratelimit-reset"]) - time()) + 1
    return 60 if code == 429 or "rate limit" in said.lower() else None
