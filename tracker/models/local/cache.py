"""Downloads and converts a model once. From then on it starts with no network."""

import hashlib
import os
import shutil
from pathlib import Path

from filelock import FileLock
from safetensors import SafetensorError

from tracker.errors import ModelUnavailable, UsageError
from tracker.models.local import download_failure
from tracker.models.local.convert import convert, read_config

LAYOUT = "int8-v1"
"""Part of the cache's path. Change it whenever `convert` writes something else."""

SETTINGS = ["*config.json", "tokenizer.json", "chat_template.jinja"]
WEIGHTS = ["model*.safetensors", "model.safetensors.index.json"]


def converted(name: str) -> Path:
    """The folder that holds `name` as the engine reads it, with the weights' revision in `revision`."""
    is_folder = Path(name).is_absolute()
    if is_folder and not Path(name, "config.json").is_file():
        raise UsageError(f"{name} has no config.json. Name a folder that holds a model in safetensors.")
    identity = _stamp(Path(name)) if is_folder else name
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "llm-regression-tracker", LAYOUT)
    target = root / f"{Path(name).name}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"
    if target.is_dir():
        return target
    try:
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{target}.lock"):
            if not target.is_dir():
                source = Path(name) if is_folder else _download(name)
                _build(source, target, revision="" if is_folder else source.name)
    except (FileNotFoundError, KeyError, ValueError, SafetensorError) as error:
        raise UsageError(
            f"{name} is not a complete Llama model in safetensors ({type(error).__name__}: {error})."
        ) from error
    except OSError as error:
        raise ModelUnavailable(
            f"Could not convert {name} into {root}: {error}. Set XDG_CACHE_HOME to use another folder."
        ) from error
    return target


def _stamp(folder: Path) -> str:
    """Changes when a file does, so that retrained weights are never answered for by the old ones."""
    files = sorted(file for pattern in SETTINGS + WEIGHTS for file in folder.glob(pattern))
    return repr([(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files])


def _build(source: Path, target: Path, revision: str) -> None:
    draft = Path(f"{target}.draft")
    draft.mkdir(exist_ok=True)  # A killed process may have left it.
    try:
        convert(source, draft)
        (draft / "revision").write_text(revision, encoding="utf-8")
        draft.rename(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _download(repo: str) -> Path:
    """The snapshot's folder, which the hub names after its commit."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # Read at import.
    from huggingface_hub import hf_hub_download, snapshot_download

    try:
        snapshot = Path(hf_hub_download(repo, "config.json")).parent
        read_config(snapshot)  # Refuse before fetching gigabytes.
        return Path(snapshot_download(repo, allow_patterns=SETTINGS + WEIGHTS))
    except UsageError:
        raise
    except Exception as error:  # The hub lets through the errors of whichever HTTP client it uses.
        raise download_failure(repo, error) from error
