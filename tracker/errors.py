"""Every error that the tracker raises on purpose. Each message names the cause and the mend."""

import re


class TrackerError(Exception):
    """Work stopped before there was evidence for a verdict."""

    exit_code = 3


class UsageError(TrackerError):
    """The arguments, the configuration or an input file are wrong."""

    exit_code = 2


class ExpectationsFailed(TrackerError):
    """A golden set was read, but breaks one of its expectations."""


class StoreError(TrackerError):
    """MLflow could not be read or written."""


class GitHubError(TrackerError):
    """GitHub could not be read or written."""


class ModelUnavailable(TrackerError):
    """No call to this model can succeed: a wrong key, a spent quota, an unknown name, a dead server."""


class CallFailed(TrackerError):
    """One call failed. Others may succeed, and so may this one again if it is `transient`."""

    def __init__(self, message: str, *, transient: bool, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.transient = transient
        self.retry_after = retry_after


def without_body(message: str) -> str:
    """For reports, which are public: an HTTP error's body can quote what was sent."""
    return re.sub(r"(?<=HTTP \d{3}):.*", "", message).rstrip(".")
