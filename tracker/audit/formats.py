"""What each released format of a bundle fixes. Its cover and tables are derived again to verify it, byte for byte."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class BundleFormat:
    cover: str
    """Its template."""
    case_columns: tuple[str, ...]
    lists_every_promotion: bool = True
    """Whether a promotion may stand beside another comparison than its own, or none. The cover then says so."""


_FIRST = BundleFormat(
    "audit-cover-1.html.j2",
    ("suite", "id", "category", "expect", "prompt", "truth", "false_answer"),
    lists_every_promotion=False,
)
_SECOND = BundleFormat("audit-cover-2.html.j2", (*_FIRST.case_columns, "reference"))
FORMATS = {1: _FIRST, 2: _SECOND, 3: replace(_SECOND, cover="audit-cover-3.html.j2")}
