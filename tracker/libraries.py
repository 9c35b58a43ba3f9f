"""The versions of the libraries that evidence depends on."""

import platform
from functools import cache
from importlib.metadata import version

_NAMES = ("llm-regression-tracker", "great-expectations", "litellm", "mlflow", "numpy", "pandas", "pydantic", "scipy")


@cache
def installed() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in _NAMES}}
