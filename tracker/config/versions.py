"""A model block with the files and variables that it names: what identifies it, and how to call it."""

import glob
import hashlib
import inspect
import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field

from tracker import secrets
from tracker.config.schema import ModelConfig
from tracker.errors import UsageError
from tracker.files import read_text, read_yaml, typed
from tracker.records import RegisteredPrompt, Version, digest
from tracker.workers.client import Reads
from tracker.workers.observer import NEVER_READ

# How a model is reached and where its prompt is kept do not change what it replies.
_NOT_IDENTITY = {
    "api_key",
    "api_key_env",
    "baseline_url",
    "timeout",
    "retries",
    "requests_per_minute",
    "tokens_per_minute",
    "price",
    "system_prompt",
    "system_prompt_file",
    "watch",
}
_PUBLIC = ("model", "version", "python", "interpreter", "system_prompt_file", "watch")
_SESSION = re.compile(r"([\w-]+[= ])?\{\{ *session *\}\}")
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?|true|false")


class WithRegisteredPrompt(ModelConfig):
    """A block whose `system_prompt` is a `prompts:/` reference, with what that was found to name."""

    source: RegisteredPrompt = Field(exclude=True)
    text: str = Field(exclude=True)

    @classmethod
    def of(cls, config: ModelConfig, source: RegisteredPrompt, text: str) -> "WithRegisteredPrompt":
        return cls(**dict(config) | {"system_prompt": source.reference, "source": source, "text": text})


@dataclass(frozen=True)
class ModelSpec:
    """A model block, ready to call. `root` is the folder that its paths start from."""

    config: ModelConfig
    root: Path
    version: Version
    own_files: frozenset[str] = frozenset()
    """The configuration's, which are no part of a target's code."""
    on_reads: Callable[[Reads], None] | None = None
    """Told what a Python target reads, before each reply. It raises if the reply must not be used."""

    @classmethod
    def resolve(cls, config: ModelConfig, root: Path, *, read_environment: bool = True) -> "ModelSpec":
        """Read what identifies the model. This needs no key, and without `read_environment` no variable at all."""
        public = {key: getattr(config, key) for key in _PUBLIC}
        public = secrets.expand(public, secret=False, skip=lambda name: not (read_environment or name in os.environ))
        config = config.model_copy(update=public | {"tools": _tools(config.tools, root)})
        written = _without_credentials(config.model_dump(mode="json", exclude_defaults=True))
        prompt = config.system_prompt
        identity = _identity(config, root)
        if read_environment:
            identity = secrets.expand(identity, secret=True, skip=_is_absent_credential)
        if config.system_prompt_file:
            prompt = identity["system_prompt"] = read_text(root / config.system_prompt_file).strip()
        source = None
        if isinstance(config, WithRegisteredPrompt):
            source, prompt = config.source, config.text
            identity["system_prompt"] = prompt
        watched = _watched(config, root)
        identity["watched"] = {"source": _source(config.function), **watched} if config.function else watched
        written.pop("system_prompt", None)
        secrets.remember_environment()
        version = Version(
            kind=config.kind,
            model=secrets.scrub(written.get("python") or written.get("model") or written["url"]),
            fingerprint=digest(identity),
            settings=secrets.map_text(written, secrets.scrub),
            system_prompt=prompt and secrets.scrub(prompt),
            registered_prompt=source,
            watched={name: watched[name][:8] for name in sorted(watched)},
        )
        if version.has_literal_prompt and prompt is not None:
            config = config.model_copy(update={"system_prompt": secrets.escape(prompt)})
        return cls(config, root, version)

    @cached_property
    def is_identified(self) -> bool:
        """Whether its replies may be cached under its fingerprint."""
        return self.version.is_proven

    @property
    def is_observed(self) -> bool:
        """Whether it is Python code in a process of its own, where what it reads can be seen."""
        return self.config.kind == "python" and not self.config.function

    @property
    def has_code(self) -> bool:
        """Whether a Python target's module is under `root`, and not merely installed somewhere."""
        return any(
            path.is_file() and path.resolve().is_relative_to(self.root.resolve())
            for path in _modules(self.config, self.root)
        )

    def with_secrets(self) -> ModelConfig:
        """The block with every `${NAME}` read. Hand it to a transport and to nothing else."""
        values = self.config.model_dump(exclude={*_PUBLIC, "params", "tools", "baseline_url", "price"})
        if self.config.api_key_env:
            values["api_key"] = f"${{{self.config.api_key_env}}}"
        values = secrets.expand(values, secret=True)
        values["params"] = secrets.map_text(self.config.params, _read_parameter)
        if self.config.tools:
            values["params"]["tools"] = list(self.config.tools)
        return self.config.model_copy(update=values)


def _identity(config: ModelConfig, root: Path) -> dict[str, Any]:
    """All that may change a reply. It is only ever hashed, so a doubtful value goes in: the cost is one more run."""
    identity = config.model_dump(mode="json", exclude_defaults=True, exclude=_NOT_IDENTITY)
    identity["headers"] = {name: text for name, text in config.headers.items() if not secrets.is_login_header(name)}
    identity["system_prompt"] = config.system_prompt
    model = config.model or ""
    if config.kind == "litellm" and not config.api_base:
        provider = re.escape(model.partition("/")[0].upper()) if "/" in model else "(OPENAI|ANTHROPIC)"
        address = re.compile(rf"{provider}_(API_BASE|BASE_URL|API_VERSION)")
        identity["environment"] = {name: value for name, value in os.environ.items() if address.fullmatch(name)}
    if config.kind == "local" and (folder := root / model.removeprefix("local/")).is_dir():
        stats = {path.name: path.stat() for path in folder.iterdir() if path.is_file()}
        identity["weights"] = {name: (stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()}
    return identity


def _is_absent_credential(name: str) -> bool:
    return secrets.is_credential(name) and not os.environ.get(name)


def _tools(tools: Any, root: Path) -> tuple[dict[str, Any], ...]:
    """A bare `{name, description, parameters}` is a function."""
    listed = typed(read_yaml(root / tools)) if isinstance(tools, str) else tools
    if not isinstance(listed, list | tuple) or not all(
        isinstance(t, dict) and t.keys() & {"type", "name"} for t in listed
    ):
        raise UsageError("tools should be a list of definitions, each with a name, a description and parameters.")
    return tuple(tool if "type" in tool else {"type": "function", "function": tool} for tool in listed)


def _read_parameter(text: str) -> Any:
    """`temperature: ${T}` is a number."""
    value = secrets.expand(text, secret=True)
    return json.loads(value) if value != text and _NUMBER.fullmatch(value) else value


def _without_credentials(tree: Any, key: str = "") -> Any:
    """Hide credentials that were typed into the block instead of being read from the environment."""
    if key == "tools":  # A parameter named `key` or `token` describes a credential, and is none.
        return tree
    if isinstance(tree, dict):
        return {name: _without_credentials(value, name) for name, value in tree.items()}
    if isinstance(tree, list):
        return [_without_credentials(item, key) for item in tree]
    if not isinstance(tree, str) or key == "api_key_env" or _SESSION.fullmatch(tree):
        return tree
    if key in ("url", "api_base", "baseline_url"):
        return secrets.hide_in_url(tree)
    if secrets.is_credential(key) and not secrets.has_reference(tree):
        secrets.remember(tree.rpartition(" ")[2])
        return secrets.HIDDEN
    return tree


def _watched(config: ModelConfig, root: Path) -> dict[str, str]:
    """Digests of the files that `watch` names, and of a Python target's own module."""
    paths = {path for pattern in config.watch if not pattern.startswith("!") for path in _matches(pattern, root)}
    paths -= excluded(config, root)
    paths.update(_modules(config, root))
    return {
        Path(os.path.relpath(path, root)).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in paths
        if path.is_file()
    }


def excluded(config: ModelConfig, root: Path) -> set[Path]:
    """The files that `watch` says do not matter, by patterns that start with `!`."""
    patterns = [pattern[1:] for pattern in config.watch if pattern.startswith("!")]
    return {path for pattern in patterns for path in _files(pattern, root)}


def _source(function: Any) -> str:
    with suppress(OSError, TypeError):
        return inspect.getsource(function)
    return ""


def _modules(config: ModelConfig, root: Path) -> list[Path]:
    """Where a Python target's module may be."""
    module = "" if config.function else (config.python or "").rpartition(":")[0]
    stem = module.removesuffix(".py") if module.endswith(".py") else module.replace(".", "/")
    return [base / name for base in (root, root / "src") for name in (f"{stem}.py", f"{stem}/__init__.py") if stem]


def _glob(pattern: str, root: Path) -> list[Path]:
    """Unlike `Path.glob`, it follows links to folders, as an import does."""
    return [root / name for name in glob.glob(pattern, root_dir=root, recursive=True, include_hidden=True)]  # noqa: PTH207


def _matches(pattern: str, root: Path) -> list[Path]:
    if not (files := _files(pattern, root)):
        raise UsageError(f"watch: {pattern} matches no file under {root}.")
    return files


def _files(pattern: str, root: Path) -> list[Path]:
    if Path(pattern).is_absolute():
        raise UsageError(f"watch: {pattern} should be relative to the configuration's folder.")
    if any("**" in part and part != "**" for part in Path(pattern).parts):
        raise UsageError(f"watch: {pattern} is no glob, such as app/**/*.py. ** must stand alone between slashes.")
    paths = (inner for path in _glob(pattern, root) for inner in (_glob("**", path) if path.is_dir() else [path]))
    return [path for path in paths if path.is_file() and NEVER_READ.isdisjoint(path.relative_to(root).parts)]
