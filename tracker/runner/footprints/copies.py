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


def shown_edits(path: Path, edits: Iterable[Edit]) -> Iterator[Edit]:
    """Each as it may be shown: one that may hold a secret has no text."""
    for edit in edits:
        if may_hold_secret(path, f"{edit.removed}\n{edit.added}".encode(errors="replace")):
            yield edit.model_copy(update={"removed": "", "added": "(not shown, as it may hold a secret)"})
        else:
            yield edit
