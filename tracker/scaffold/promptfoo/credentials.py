"""Keeps a configuration's credentials out of the project: it names environment variables in their place."""

import re
from typing import Any

from tracker import secrets
from tracker.scaffold.masking import mask_known_keys
from tracker.scaffold.promptfoo.notes import Notes

ENVIRONMENT = re.compile(r"\{\{\s*env\.(\w+)\s*\}\}")
_SURE = re.compile(r"(?i)api[-_]?key|(access|auth|bearer|session)[-_]?token|client[-_]?secret")
_PLAIN_HEADERS = ("content-type", "accept", "user-agent")


def remember(tree: Any, key: str = "") -> None:
    """Wherever a key is typed in, so that no other part of the project can repeat it."""
    if isinstance(tree, dict):
        for name, value in tree.items():
            remember(value, "api_key" if key == "env" and secrets.is_credential(str(name)) else str(name))
    elif isinstance(tree, list):
        for item in tree:
            remember(item, key)
    elif isinstance(tree, str) and _SURE.search(key) and not re.search(r"\{\{|\$\{|^file:|Envar$", f"{tree} {key}"):
        secrets.remember(tree)


def hidden(text: str) -> str:
    return mask_known_keys(str(text))


def from_environment(tree: Any, notes: Notes, place: str, key: str = "") -> Any:
    """A model's settings, with `${NAME}` for each `{{env.NAME}}`, and for whatever may be a credential."""
    if isinstance(tree, dict):
        return {
            name: value
            if name in ("tools", "response_format", "api_key_env")
            else from_environment(value, notes, place, f"header {name}" if key == "headers" else name)
            for name, value in tree.items()
        }
    if isinstance(tree, list):
        return [from_environment(item, notes, place, key) for item in tree]
    if not isinstance(tree, str):
        return tree
    text = ENVIRONMENT.sub(r"${\1}", tree)
    if _may_be_secret(key, text):
        secrets.remember(text.removeprefix("Bearer "))
        name = re.sub(r"\W+", "_", f"{place} {key.removeprefix('header ')}", flags=re.ASCII).upper()
        notes.change(place, f"{key} may be a secret, so it is not copied. Put its value in the variable {name}.")
        text = f"${{{name}}}"
    notes.environment.update(re.findall(r"\$\{(\w+)\}", text))
    return text


def _may_be_secret(key: str, text: str) -> bool:
    if key in ("url", "api_base"):
        return secrets.hide_in_url(text) != text or hidden(text) != text
    if re.fullmatch(r"(\w+ )?(\$\{\w+\}|\{\{[^{}]+\}\})", text) or not text:
        return False
    if key.startswith("header "):
        return key.removeprefix("header ").lower() not in _PLAIN_HEADERS
    return secrets.is_credential(key) or bool(_SURE.search(key)) or hidden(text) != text
