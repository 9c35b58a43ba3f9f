"""A regression gate for LLM applications.

import tracker

project = tracker.Project("tracker.yaml", {"target.system_prompt_file": "new-prompt.txt"})
tracker.gate(project).raise_for_verdict()
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tracker.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        """Names load on first use, so that `tracker --help` does not wait for pandas."""
        if name != "__all__" and (name.startswith("_") or find_spec(f"tracker.{name}")):
            raise AttributeError(f"module 'tracker' has no attribute {name!r}")
        return getattr(import_module("tracker.api"), name)

    def __dir__() -> list[str]:
        return __getattr__("__all__")
