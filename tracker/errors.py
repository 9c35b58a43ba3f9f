"""Every error that the tracker raises on purpose. Each message names the cause, and what to do about it."""

from copy import copy
from typing import Self

REPLIES_KEPT = "The replies so far are kept, and the same command goes on from here."


class TrackerError(Exception):
    """Work stopped before there was evidence for a verdict."""

    exit_code = 3

    def __init__(self, message: str = "", body: str = "") -> None:
        super().__init__(message)
        self.message = message
        """Fit for a public report."""
        self.body = body
        """What a model's server or code said. It can quote a prompt, so reports leave it out."""

    def __str__(self) -> str:
        return f"{self.message}: {self.body}" if self.body else self.message

    def with_message(self, message: str) -> Self:
        changed = copy(self)
        changed.message, changed.args = message, (message,)
        return changed


class UsageError(TrackerError):
    """The arguments, the configuration or an input file are wrong."""

    exit_code = 2


class ExpectationsFailed(TrackerError):
    """A suite was read, but breaks one of its expectations."""


class BundleUnsound(TrackerError):
    """An audit bundle is damaged, altered, or not signed with the key given."""


class StoreError(TrackerError):
    """MLflow could not be read or written."""


class GitHubError(TrackerError):
    """GitHub could not be read or written."""


class WorkerEnded(TrackerError):
    """A process that the command started for a library ended before it had answered."""


class GateFailed(TrackerError):
    """What `raise_for_verdict` raises. Its `exit_code` is the command's."""


class ModelUnavailable(TrackerError):
    """No call to this model can succeed: a wrong key, a spent quota, an unknown name, a dead server."""

    def __init__(self, message: str = "", body: str = "", status: int | None = None, role: str | None = None) -> None:
        super().__init__(message, body)
        self.status, self.role = status, role


class NeverAnswered(ModelUnavailable):
    """Its first calls failed or gave nothing to grade, though none said that the rest would."""


class Stopped(TrackerError):
    """A command stopped midway, with its replies kept. Its `Session` adds how to go on."""


class Outage(Stopped):
    """A model that had answered went down. Unlike one that is gone, it is waited for."""


class BudgetSpent(Stopped):
    """`max_calls` or `max_cost` was reached."""


class CallFailed(TrackerError):
    """One call failed. Others may succeed, and so may this one again if it is `transient`."""

    def __init__(
        self,
        message: str,
        body: str = "",
        *,
        transient: bool = False,
        retry_after: float | None = None,
        status: int | None = None,
    ) -> None:
        super().__init__(message, body)
        self.transient, self.retry_after, self.status = transient, retry_after, status

    @property
    def is_rate_limit(self) -> bool:
        return self.status in (429, 529)
