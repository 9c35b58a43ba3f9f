"""Reads `${NAME}` from the environment, and keeps what it read out of everything stored or shown."""

import os
import re
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import unquote

from tracker.errors import UsageError
from tracker.secrets.spellings import UNKNOWN_LENGTH, Secret, find_secrets

_REFERENCE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)\}")
_CREDENTIAL = re.compile(
    r"(?i)(?:key|token|secret|passw(?:or)?d|(?:^|[-_])(?:auth|authorization|cookie|credentials?|sig|signature))(?:$|[-_])"
)
_LOGIN_HEADER = re.compile(
    r"(?i)auth(?!or(?!i[sz]))|cookie|token(?!s|i[sz])|secret|password|signature|(api|access|subscription|functions)[-_]?key"
)
_SETTINGS = {"limit", "budget", "count", "max", "mode", "type", "method", "level", "role", "ttl", "policy", "consent"}
_STOCK_PASSWORDS = ("password", "postgres")
_PASSWORD = re.compile(r"""(?i)(\b(?:password|passwd|pwd)["']?\s*=\s*|["'](?:password|passwd)["']:\s*)[^\s;&,)}]+""")
_URL_LOGIN = re.compile(r"(?<=://)(?:[^/?\s]+|[^/:?\s]+:(?!\d+[/?])[^@\s]{1,300})(?=@)")  # A password may hold a /.
_URL_PARAMETER = re.compile(r"(?<=[?&])([\w-]+)=([^&\s]+)")
_SHORTEST = 8  # Hiding shorter values would mangle ordinary words.
HIDDEN = "***"

_known: dict[str, Secret] = {}


def is_credential(name: str) -> bool:
    """Whether a variable, header or parameter of this name usually holds a credential."""
    return _CREDENTIAL.search(name) is not None and not _is_setting(name)


def is_login_header(name: str) -> bool:
    """Whether a header surely only says who is calling. Any other may change the reply."""
    return _LOGIN_HEADER.search(name) is not None and not _is_setting(name)


def _is_setting(name: str) -> bool:
    """`X-Token-Limit` and `AUTH_MODE` say something about a credential, and hold none."""
    words = re.split("[-_]", name.lower())
    return words[-1] in _SETTINGS or words[-2:] in (["max", "token"], ["min", "token"])


def has_reference(text: str) -> bool:
    return _REFERENCE.search(text) is not None


def references(text: str) -> list[str]:
    """The names of the variables that it reads."""
    return [name for escaped, name in _REFERENCE.findall(text) if not escaped]


def remember(value: str, stand_in: str = HIDDEN) -> None:
    if len(value) >= _SHORTEST and value not in _known:
        _known[value] = Secret(value, stand_in, is_credential=stand_in == HIDDEN or is_credential(stand_in[2:-1]))


def remember_environment() -> None:
    """Providers' keys and databases' addresses are read by litellm and by Python targets, which may quote them."""
    for name, value in os.environ.items():
        if is_credential(name):
            remember(value.strip(), f"${{{name}}}")
        elif "://" in value:
            hide_in_url(value)


def scrub(text: str) -> str:
    """The text with a stand-in for each known secret, however it is escaped, and for each sizeable part of a key."""
    return hide(text)[0]


def key_in(text: str) -> str | None:
    """The stand-in of a key or a password that the text holds. A setting, or a plain word, may be there by chance."""
    found = find_secrets(text, [secret for secret in _known.values() if secret.is_key])
    return found[0].secret.stand_in if found else None


def scrub_error(text: str) -> str:
    """Like `scrub`, and also hides what looks like a password. Other code's errors quote some that we never read."""
    return _PASSWORD.sub(rf"\1{HIDDEN}", hide_in_url(scrub(text), remembers=False))


def hide(text: str) -> tuple[str, list[tuple[int, int]]]:
    """`scrub`'s text, and for each stand-in where it starts and the length by which `reveal` knows what stood there."""
    if not (found := find_secrets(text, _known.values())):
        return text, []
    hidden, places, done = "", [], 0
    for start, end, stand_in, secret in sorted(found, key=lambda one: (one.start, -one.end, len(one.stand_in))):
        if end > done:  # Otherwise it lies within one that is hidden already.
            hidden += text[done:start]
            original = text[max(start, done) : end]
            can_be_revealed = secret.original(stand_in, len(original)) == original
            places.append((len(hidden), len(original) if can_be_revealed else UNKNOWN_LENGTH))
            hidden, done = hidden + stand_in, end
    return hidden + text[done:], places


def reveal(text: str, places: Sequence[tuple[int, int]]) -> str | None:
    """Undo `hide`. None if one of the secrets is not known here, two fit one place, or it was spelt in a rare way."""
    for start, length in reversed(places):
        fitting = {
            (original, stand_in)
            for secret in _known.values()
            for stand_in in (secret.stand_in, secret.part_stand_in)
            if text.startswith(stand_in, start) and (original := secret.original(stand_in, length))
        }
        if len(fitting) != 1:
            return None
        original, stand_in = fitting.pop()
        text = text[:start] + original + text[start + len(stand_in) :]
    return text


def reveal_references(text: str) -> str:
    """For text that was stored with no places: each `${NAME}` of a known secret is taken to be its stand-in."""
    values = {secret.stand_in: value for value, secret in reversed(_known.items())}
    return _REFERENCE.sub(lambda match: values.get(match[0], match[0]), text)


def hide_in_url(url: str, *, remembers: bool = True) -> str:
    """The URL without a password or key that was typed into it."""

    def hide_one(value: str) -> str:
        if has_reference(value):
            return value
        user, _, password = value.partition(":")
        # Hiding a password such as "postgres" wherever it stands would mangle ordinary replies.
        alone = () if password in (user, *_STOCK_PASSWORDS) else (password, unquote(password))
        for secret in (value, *alone) if remembers else ():
            remember(secret)
        return HIDDEN

    def hide_parameter(match: re.Match[str]) -> str:
        return f"{match[1]}={hide_one(match[2])}" if is_credential(match[1]) or match[1] == "code" else match[0]

    return _URL_PARAMETER.sub(hide_parameter, _URL_LOGIN.sub(lambda match: hide_one(match[0]), url))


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
