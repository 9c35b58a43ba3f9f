"""A regression gate for LLM applications.

import tracker

project = tracker.Project("tracker.yaml", {"target.system_prompt_file": "new-prompt.txt"})
tracker.gate(project).raise_for_verdict()
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tracker.api import *  # noqa: F403
    from tracker.errors import *  # noqa: F403
    from tracker.records import Comparison, Run

__all__ = [  # noqa: F405
    "BudgetSpent", "BundleUnsound", "Comparison", "GateFailed", "ModelUnavailable", "Project", "Run", "StoreError",
    "TrackerError", "UsageError", "ablate", "ablate_stored", "accept", "bisect", "calibrate", "calibrate_score",
    "compare", "correct", "drop_anchor", "export_audit", "export_bank", "export_promotions", "gate", "import_results",
    "init_from_promptfoo", "load_run", "merge", "monitor", "plan", "promote", "rank", "regrade", "review", "run",
    "run_shard", "runs", "selftest", "validate", "verify_audit", "write_cases", "write_labelling_sheet",
    "write_monitor_reports", "write_reports",
]  # fmt: skip

_MODULES = ("tracker.errors", "tracker.api", "tracker.records")


def __getattr__(name: str) -> Any:
    """Names load on first use, from the first module that has them."""
    if name in __all__:
        return next(getattr(module, name) for module in map(import_module, _MODULES) if hasattr(module, name))
    raise AttributeError(f"module 'tracker' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
