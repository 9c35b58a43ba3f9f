"""The only code that imports MLflow."""

from tracker.store.runs import BASELINE, Store

__all__ = ["BASELINE", "Store"]
