"""The only code that imports MLflow."""

from tracker.store.runs import Store

__all__ = ["Store"]
