"""The gate on a pull request, which cannot weaken its own test."""

from tracker.workflows.review.gate import gate_against

__all__ = ["gate_against"]
