"""Writes a starter project."""

import json
from pathlib import Path

from tracker.errors import UsageError
from tracker.templates import fill

DEFAULT_MODEL = "openai/gpt-6-luna"
_STARTER = Path(__file__).parent / "template"


def init(folder: Path, model: str = DEFAULT_MODEL) -> list[Path]:
    """Write tracker.yaml, and a prompt and a suite unless they are there. Overwrites nothing."""
    if (folder / "tracker.yaml").exists():
        raise UsageError(f"{folder / 'tracker.yaml'} exists already. Edit it, or name another folder.")
    values = {"project": json.dumps(folder.resolve().name or "tracker"), "model": json.dumps(model)}
    written = []
    for source in sorted(path for path in _STARTER.rglob("*") if path.is_file()):
        if not (path := folder / source.relative_to(_STARTER)).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(fill(source.read_text(encoding="utf-8"), values), encoding="utf-8")
            written.append(path)
    return written
