"""Keeps the files that a Python target read, so that its version can be called again with no commit to take it from."""

import re
from contextlib import suppress
from pathlib import Path

from tracker import secrets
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
        if copy.exists() or is_dotenv(path) or _SECRET_FILE.search(path.name) or path.stat().st_size > _MAX_BYTES:
            return
        content = path.read_bytes()
        text = content.decode(errors="replace")
        if secrets.scrub(text) == text and not _TYPED_IN.search(text):
            copy.parent.mkdir(exist_ok=True)
            (draft := copy.with_suffix(".part")).write_bytes(content)
            draft.replace(copy)
