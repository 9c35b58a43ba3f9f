"""A regression gate for LLM applications.

import tracker

project = tracker.Project("tracker.yaml", {"target.system_prompt_file": "new-prompt.txt"})
comparison = tracker.gate(project)
print(comparison.verdict, comparison.reasons)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tracker.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        """Names load on first use, so that `tracker --help` does not wait for pandas."""
        if name != "__all__" and (name.startswith("_") or name in _modules()):
            raise AttributeError(f"module 'tracker' has no attribute {name!r}")
        return getattr(import_module("tracker.api"), name)

    def _modules() -> set[str]:
        from pkgutil import iter_modules

        return {module.name for module in iter_modules(__spec__.submodule_search_locations)}
