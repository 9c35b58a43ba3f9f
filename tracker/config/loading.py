"""Turns tracker.yaml and `--set` into a `Config`, or into a message that names the mistake."""

import difflib
import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from tracker import secrets
from tracker.config.schema import Config, ConfigFile, Rows
from tracker.errors import UsageError
from tracker.files import Written, parse_yaml, read_yaml, typed

CONFIG_FILES = ("tracker.yaml", "tracker.yml")

_ROLES = ("target", "judge", "attacker", "embedder")
_NUMBERS_OF_A_MODEL = ("timeout", "retries", "requests_per_minute", "tokens_per_minute")
_NUMBER_PARAMS = ("temperature", "top_p", "top_k", "max_tokens", "max_completion_tokens", "seed")
_TEXT_KEYS = ("project", "name", "model", "version", "api_version", "api_key", "system_prompt", "template", "sheet")
_BLOCKS_OF_TEXT = ("headers", "columns")
_EXCLUSIVE = {
    "system_prompt": "system_prompt_file",
    "system_prompt_file": "system_prompt",
    "template": "template_file",
    "template_file": "template",
}

M = TypeVar("M", bound=BaseModel)


def load_config(path: Path | None, overrides: Mapping[str, Any]) -> Config:
    tree = (read_yaml(path) if path else None) or {}
    if not isinstance(tree, dict):
        raise UsageError(f"{path} should hold keys such as target and suites. `tracker init` writes an example.")
    tree = _restore_types(tree)
    for key, value in overrides.items():
        _override(tree, key, _restore_types(value, _last_part(key)))
    for key, block in tree.items():
        if key not in _ROLES:
            tree[key] = secrets.expand(block, secret=False)
        elif isinstance(block, dict):
            block.update({k: secrets.expand(block[k], secret=False) for k in _NUMBERS_OF_A_MODEL if k in block})
    sources = [str(path)] if path else []
    if overrides:
        sources.append("--set")
    settings = validated(ConfigFile, tree, " or ".join(sources))
    root = path.parent if path else Path()
    given = {name: getattr(settings, name) for name in settings.model_fields_set}
    return Config(**given, path=path, overrides=dict(overrides), root=root, home=(root / ".tracker").resolve())


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """`--set KEY=VALUE` arguments. A value is YAML, unless its key takes text."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise UsageError("--set takes KEY=VALUE, such as --set target.params.temperature=0.")
        is_text = _last_part(key) in _TEXT_KEYS and text != "null"
        overrides[key.strip()] = text if is_text else parse_yaml(text, f"--set {key}")
    return overrides


def validated(model: type[M], tree: Any, where: str) -> M:
    try:
        return model.model_validate(tree)
    except ValidationError as error:
        problems = [f"{where}: {_explain(model, problem)}" for problem in error.errors()[:10]]
        raise UsageError("\n".join(problems)) from None


def suggest(word: str, choices: Iterable[str]) -> str:
    """ "Did you mean ...?" for a near miss, and otherwise the choices."""
    choices = list(choices)
    close = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(choices[:30])}."


def _last_part(key: str) -> str:
    """The key that decides a value's type. A header or column, whatever it is called, is text like a name."""
    *parents, last = key.strip().split(".")
    return "name" if parents and parents[-1] in _BLOCKS_OF_TEXT else last


def _restore_types(tree: Any, key: str = "") -> Any:
    """Numbers become numbers, except where `1.10` is a name."""
    if key in _ROLES and callable(tree):
        return {"python": tree}
    if key == "cases" and (isinstance(tree, list | tuple) or hasattr(tree, "to_json")):
        return _rows(tree)
    if isinstance(tree, Written) and key in _TEXT_KEYS:
        return str(tree)
    if key == "params" and isinstance(tree, dict):
        tree = tree | {name: _unquoted(tree[name]) for name in _NUMBER_PARAMS if name in tree}
    if key in ("params", "request", "tools"):
        return typed(tree)
    if isinstance(tree, dict):
        restored = {str(k): _restore_types(v, "name" if key in _BLOCKS_OF_TEXT else k) for k, v in tree.items()}
        return {k: v for k, v in restored.items() if v is not None}
    if isinstance(tree, list | tuple):
        return [_restore_types(item) for item in tree]
    return typed(tree)


def _rows(cases: Any) -> Rows:
    """A list of dicts or a DataFrame is read as the same rows in a JSON file would be."""
    if hasattr(cases, "to_json"):
        named = [name for name in cases.index.names if name is not None]
        return Rows(cases.reset_index(named).convert_dtypes().to_json(orient="records", double_precision=15))
    text = json.dumps(cases, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value))
    return Rows(json.dumps(json.loads(text, parse_constant=lambda nan: None)))


def _unquoted(value: Any) -> Any:
    """A provider would refuse, or ignore, a temperature of "0.5"."""
    if not isinstance(value, str) or not re.fullmatch(r"-?\d+(\.\d+)?", value):
        return value
    return float(value) if "." in value else int(value)


def _override(tree: dict[str, Any], key: str, value: Any) -> None:
    *parents, last = key.split(".")
    node: Any = tree
    try:
        for part in parents:
            if isinstance(node, list) and isinstance(node[int(part)], str):
                node[int(part)] = {"cases": node[int(part)]}
            node = node[int(part)] if isinstance(node, list) else node.setdefault(part, {})
        if isinstance(node, list):
            node[int(last)] = value
        elif value is None:
            node.pop(last, None)
        else:
            node.pop(_EXCLUSIVE.get(last), None)
            node[last] = value
    except (ValueError, IndexError, AttributeError, TypeError):
        raise UsageError(f"--set {key}: the configuration has no such place. Lists count from 0.") from None


def _explain(model: type[BaseModel], problem: Any) -> str:
    """Never quotes the value, which may be a secret."""
    location = problem["loc"]
    key = ".".join(map(str, location))
    if problem["type"] == "extra_forbidden":
        return f"unknown key {key}. {suggest(str(location[-1]), _keys_at(model, location[:-1]))}"
    messages = {
        "missing": "is missing",
        "string_pattern_mismatch": "should be the name of an environment variable, not its value",
        "model_type": "should be a block of keys and values",
        "tuple_type": "should be a list",
    }
    message = messages.get(problem["type"]) or problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{key}: {message}." if key else f"{message}."


def _keys_at(model: type[BaseModel], location: tuple[str | int, ...]) -> list[str]:
    for part in location:
        if part in model.model_fields:
            model = _model_in(model.model_fields[str(part)].annotation) or model
    return list(model.model_fields)


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
