"""The data folders that ship with the tracker: inside the package in a wheel, beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parent

SUITES = _ROOT / "suites"
EXPECTATIONS = _ROOT / "expectations"
REPORTS = _ROOT / "reports"
CI = _ROOT / "ci"
