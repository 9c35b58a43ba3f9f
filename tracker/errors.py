"""Every error that the tracker raises on purpose. Each message names the cause and the mend."""

import re

KEPT = "The replies so far are kept, and the same command goes on from here."


class TrackerError(Exception):
    """Work stopped before there was evidence for a verdict."""

    exit_code = 3


class UsageError(TrackerError):
    """The arguments, the configuration or an input file are wrong."""

    exit_code = 2


class ExpectationsFailed(TrackerError):
    """A golden set was read, but breaks one of its expectations."""


class BundleUnsound(TrackerError):
    """An audit bundle is damaged, altered, or not signed with the key given."""


class StoreError(TrackerError):
    """MLflow could not be read or written."""


class GitHubError(TrackerError):
    """GitHub could not be read or written."""


class SidecarLost(TrackerError):
    """A process that the command started for a library ended before it had answered."""


class ModelUnavailable(TrackerError):
    """No call to this model can succeed: a wrong key, a spent quota, an unknown name, a dead server."""


class NeverAnswered(ModelUnavailable):
    """Its first calls failed or gave nothing to grade, though none said that the rest would."""


class Outage(TrackerError):
    """A model that had answered went down. Unlike one that is gone, it is waited for: the same command goes on."""


class BudgetSpent(TrackerError):
    """`max_calls` or `max_cost` was reached. The same command goes on from there."""


class CallFailed(TrackerError):
    """One call failed. Others may succeed, and so may this one again if it is `transient`."""

    def __init__(
        self, message: str, *, transient: bool = False, retry_after: float | None = None, status: int | None = None
    ) -> None:
        super().__init__(message)
        self.transient = transient
        self.retry_after = retry_after
        self.status = status

    @property
    def limited(self) -> bool:
        return self.status in (429, 529)


def without_body(message: str) -> str:
    """For reports, which are public: the body of a model's error can quote what was sent."""
    return re.sub(r"(HTTP \d{3}|holds an error|calls all failed\. [^:]*):.*", r"\1", message).rstrip(".")
