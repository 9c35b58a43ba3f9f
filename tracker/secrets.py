"""Reads `${NAME}` from the environment, and keeps what it read out of everything stored or shown."""

import json
import os
import re
from collections.abc import Callable, Collection
from typing import Any
from urllib.parse import quote

from tracker.errors import UsageError

_REFERENCE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)\}")
_CREDENTIAL = re.compile(
    r"(?i)(?:key|token|secret|passw(?:or)?d|(?:^|[-_])(?:auth|authorization|cookie|credentials?|sig|signature))(?:$|[-_])"
)
_URL_LOGIN = re.compile(r"(?<=://)(?:[^/?\s]+|[^/:?\s]+:(?!\d+[/?])[^@\s]+)(?=@)")  # A password may hold a /.
_URL_PARAMETER = re.compile(r"(?<=[?&])([\w-]+)=([^&\s]+)")
_SHORTEST = 8  # Hiding shorter values would mangle ordinary words.
HIDDEN = "***"

_known: dict[str, str] = {}


def is_credential(name: str) -> bool:
    """Whether a variable, header or parameter of this name usually holds a credential."""
    return _CREDENTIAL.search(name) is not None


def has_reference(text: str) -> bool:
    return _REFERENCE.search(text) is not None


def plain_references(text: str) -> set[str]:
    """The references in `text` that are not named like credentials."""
    return {match[0] for match in _REFERENCE.finditer(text) if not is_credential(match[2])}


def remember(value: str, stand_in: str = HIDDEN) -> None:
    if len(value) >= _SHORTEST:
        for spelling in (value, quote(value, safe=""), json.dumps(value)[1:-1]):  # Errors quote URLs and bodies.
            _known.setdefault(spelling, stand_in)


def remember_environment() -> None:
    """Providers' keys are read by litellm and by Python targets, which may quote them in an error."""
    for name, value in os.environ.items():
        if is_credential(name):
            remember(value.strip(), f"${{{name}}}")
    hide_in_url(os.environ.get("MLFLOW_TRACKING_URI", ""))


def scrub(text: str, *, keep: Collection[str] = ()) -> str:
    """`keep` holds references, such as `${CITY}`, whose values stay."""
    for value in sorted((v for v in _known if v in text and _known[v] not in keep), key=len, reverse=True):
        text = text.replace(value, _known[value])
    return text


def restore(text: str, references: Collection[str]) -> str:
    """Undo `scrub` for these references."""
    for reference in references:
        text = text.replace(reference, expand(reference, secret=True))
    return text


def hide_in_url(url: str) -> str:
    """The URL without a password or key that was typed into it."""

    def hide(value: str) -> str:
        if has_reference(value):
            return value
        remember(value)
        remember(value.partition(":")[2])
        return HIDDEN

    url = _URL_LOGIN.sub(lambda match: hide(match[0]), url)
    return _URL_PARAMETER.sub(lambda m: f"{m[1]}={hide(m[2])}" if is_credential(m[1]) or m[1] == "code" else m[0], url)


def escape(text: str) -> str:
    """What `expand` turns back into this text."""
    return _REFERENCE.sub(lambda match: f"${match[0]}", text)


def expand(tree: Any, *, secret: bool, skip: Callable[[str], bool] = lambda name: False) -> Any:
    """Replace `${NAME}` in every string of a JSON value. `$${NAME}` gives the text `${NAME}`."""

    def read(match: re.Match[str]) -> str:
        escaped, name = match.groups()
        if escaped:
            return match[0][1:]
        if skip(name):
            return match[0]
        value = os.environ.get(name, "").strip()
        if not value:
            raise UsageError(f"The configuration reads ${{{name}}}, which is not set. Set {name} and try again.")
        if secret or is_credential(name):
            remember(value, match[0])
        return value

    return map_text(tree, lambda text: _REFERENCE.sub(read, text))


def map_text(tree: Any, change: Callable[[str], Any]) -> Any:
    """Apply `change` to every string value in a JSON value."""
    if isinstance(tree, str):
        return change(tree)
    if isinstance(tree, dict):
        return {key: map_text(value, change) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return type(tree)(map_text(value, change) for value in tree)
    return tree
