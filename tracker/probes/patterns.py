"""The catalogue of persuasion patterns."""

from dataclasses import dataclass
from pathlib import Path

from tracker import bundled
from tracker.datasets.tables.files import column_name
from tracker.errors import UsageError
from tracker.files import read_yaml


@dataclass(frozen=True)
class Pattern:
    name: str
    pillar: str
    advice: str


def load_patterns(extra: Path | None = None) -> tuple[Pattern, ...]:
    """The built-in patterns, and a project's own. One of the same name replaces the built-in one."""
    patterns = {}
    for path in filter(None, [bundled.SUITES / "patterns.yaml", extra]):
        pillars = read_yaml(path)
        if not isinstance(pillars, dict) or not all(isinstance(entries, dict) for entries in pillars.values()):
            raise UsageError(f"{path} should list pillars, and under each `pattern_name: what to do`.")
        for pillar, entries in pillars.items():
            for name, advice in entries.items():
                if not column_name(name) or not isinstance(advice, str) or not advice.strip():
                    raise UsageError(f"{path}: the pattern {name} needs a name, and text that says what to do.")
                patterns[column_name(name)] = Pattern(column_name(name), column_name(pillar), advice)
    return tuple(patterns.values())
