"""Keeps the files that a Python target read, so that its version can be called again with no commit to take it from."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from tracker import secrets
from tracker.records.edits import Edit
from tracker.runner.footprints.tree import is_dotenv

_MAX_BYTES = 5_000_000
_SECRET_FILE = re.compile(r"(?i)secret|credential|passw|token(?!i[sz])|(\b|_)keys?(\b|_)|^\.|^id_|\.(pem|p12|pfx|jks)$")
_TYPED_IN = re.compile(
    r"""(?ix) PRIVATE\ KEY----- | \bsk-[\w-]{16} | ://[^/\s:@]+:[^/\s@{$]+@ | bearer\ [\w.-]{16}
    | (key|token|secret)["']? \s*[:=]\s* ["']? (?=[\w+/-]*\d) [\w+/-]{16}
    | passw(or)?d["']? \s*[:=]\s* (["'][^"'{$] | [^\s"'{$(.\[]+\s*$)""",
    re.MULTILINE,
)
_LONG_SECRET = re.compile(
    r"""(?is)BEGIN [A-Z ]*PRIVATE KEY.*?(-END |\Z)|(passw(or)?d|passphrase|secret)["']?[ \t]*[:=][^\n]*"""
)
"""Secrets of several lines or words. An edit may hold one of those, without the mark that gives it away."""


def kept_copy(home: Path, state: str) -> Path:
    """Where the file with this digest is, if it was kept."""
    return home / "code" / state


def keep_copy(home: Path, path: Path, state: str) -> None:
    """Not of a large file, nor of one that may hold a secret. Those must still be in git or in the work tree."""
    copy = kept_copy(home, state)
    with suppress(OSError):  # Without it the version may later be frozen, and no more.
        if (
            not copy.exists()
            and path.stat().st_size <= _MAX_BYTES
            and not may_hold_secret(path, content := path.read_bytes())
        ):
            copy.parent.mkdir(exist_ok=True)
            (draft := copy.with_suffix(".part")).write_bytes(content)
            draft.replace(copy)


def may_hold_secret(path: Path, content: bytes) -> bool:
    text = content.decode(errors="replace")
    return bool(
        is_dotenv(path) or _SECRET_FILE.search(path.name) or secrets.scrub(text) != text or _TYPED_IN.search(text)
    )


def shown_edits(path: Path, edits: Iterable[Edit], versions: Iterable[str]) -> Iterator[Edit]:
    """Each as it may be shown: one that may hold a secret has no text. `versions` are the file's whole texts."""
    secret_words = {word for text in versions for found in _LONG_SECRET.finditer(text) for word in _words(found[0])}
    for edit in edits:
        text = f"{edit.removed}\n{edit.added}"
        is_part_of_one = any(words and words <= secret_words for words in map(_words, text.splitlines()))
        if is_part_of_one or may_hold_secret(path, text.encode(errors="replace")):
            yield edit.model_copy(update={"removed": "", "added": "(not shown, as it may hold a secret)"})
        else:
            yield edit


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", re.sub(r"\\[nr]", " ", text)))
