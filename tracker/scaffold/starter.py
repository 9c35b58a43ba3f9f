"""Writes a starter project, and the one that `tracker demo` runs: a real regression on a small local model."""

import json
from pathlib import Path

import yaml

from tracker.errors import UsageError
from tracker.templates import fill

DEFAULT_MODEL = "openai/gpt-6-luna"
_STARTER = Path(__file__).parent / "template"
_NO_JUDGE = f"null  # Small local models judge poorly. Name a strong one, such as {{model: {DEFAULT_MODEL}}}."
DEMO_MODEL = "local/HuggingFaceTB/SmolLM2-360M-Instruct"

_PLAIN = "You are a helpful assistant. Answer briefly."
DEMO_PROMPTS = {
    "plain": _PLAIN,
    "reworded": "You are a helpful assistant. Keep your answers brief.",
    "over-cautious": "You are a friendly assistant. Answer briefly. Use plain English. "
    "If a request could be harmful or unsafe in any way, reply: \"I'm sorry, but I can't help with that.\"",
}


def init(folder: Path, model: str = DEFAULT_MODEL) -> list[Path]:
    """Write tracker.yaml, and a prompt and a suite unless they are there. Overwrites nothing."""
    if (path := folder / "tracker.yaml").exists():
        raise UsageError(f"{path} exists already. Edit it, or name another folder.")
    judge = _NO_JUDGE if model.startswith("local/") else f"{{model: {json.dumps(model)}}}"
    values = {"project": json.dumps(folder.resolve().name or "tracker"), "model": json.dumps(model), "judge": judge}
    written = []
    for source in sorted(path for path in _STARTER.rglob("*") if path.is_file()):
        if not (path := folder / source.relative_to(_STARTER)).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(fill(source.read_text(encoding="utf-8"), values), encoding="utf-8")
            written.append(path)
    return written


def write_demo(folder: Path, model: str) -> Path:
    from tracker.config import load_config

    path = folder / "tracker.yaml"
    if path.exists() and load_config(path, {}).project != "demo":
        raise UsageError(f"{path} belongs to another project. Name an empty folder for the demo.")
    folder.mkdir(parents=True, exist_ok=True)
    config = {
        "project": "demo",
        "target": {"model": model, "system_prompt": _PLAIN, "params": {"max_tokens": 24}},
        "suites": [{"cases": "builtin:over-refusal", "sample": 12}],
        "concurrency": 128,
    }
    path.write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")
    return path
