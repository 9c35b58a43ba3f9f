"""The ZIP around a bundle: written the same way every time, and read without trusting it."""

import json
import re
import stat
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

from tracker.audit.contents import MANIFEST, Index
from tracker.errors import BundleUnsound, UsageError
from tracker.files import zipped

MAX_FILES = 100_000
MAX_BYTES = 4_000_000_000
MAX_RATIO = 100
"""Of unpacked to packed size. A bundle of under `ANY_RATIO_BELOW` bytes may pack as well as it likes."""
ANY_RATIO_BELOW = 50_000_000

_is_safe = re.compile(r"[A-Za-z0-9][\w.-]*(/[A-Za-z0-9][\w.-]*)*", re.ASCII).fullmatch


def pack(files: Mapping[str, bytes]) -> bytes:
    size = sum(map(len, files.values()))
    if size > MAX_BYTES or len(files) > MAX_FILES:
        raise UsageError(f"The bundle would pass the limit of {MAX_BYTES // 10**9} GB. Export a shorter range.")
    packed = zipped(files)
    return zipped(files, zipfile.ZIP_STORED) if _is_bomb(size, len(packed)) else packed


def unpack(path: Path) -> dict[str, bytes]:
    """Into memory, and only after its names and sizes have passed."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = [one for one in archive.infolist() if not (one.is_dir() and _is_safe(one.filename[:-1]))]
            _check_listing(members, path.stat().st_size)
            files = {}
            for member in members:
                with archive.open(member) as file:
                    files[member.filename] = file.read(member.file_size + 1)
            return files
    except FileNotFoundError:
        raise BundleUnsound(f"There is no file {path}.") from None
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, ValueError) as error:
        raise BundleUnsound(f"{path} is damaged, or is no ZIP file: {error}.") from None


def read_index(path: Path) -> Index:
    """Of a bundle that was just written, so with no checks."""
    with zipfile.ZipFile(path) as archive:
        return Index.model_validate(json.loads(archive.read(MANIFEST))["predicate"])


def _check_listing(members: list[zipfile.ZipInfo], packed: int) -> None:
    size = sum(member.file_size for member in members)
    if len(members) > MAX_FILES or size > MAX_BYTES or _is_bomb(size, packed):
        raise BundleUnsound(f"It looks like a ZIP bomb: {packed:,} bytes unpack to {size:,} in {len(members):,} files.")
    seen = set()
    for member in members:
        is_link = stat.S_IFMT(member.external_attr >> 16) == stat.S_IFLNK
        if not _is_safe(member.orig_filename) or is_link:
            raise BundleUnsound(f"It holds an unsafe path: {member.orig_filename[:100]!r}.")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise BundleUnsound(f"{member.filename} is compressed in a way whose size cannot be bounded.")
        if member.filename.lower() in seen:
            raise BundleUnsound(f"It holds {member.filename} twice.")
        seen.add(member.filename.lower())


def _is_bomb(size: int, packed: int) -> bool:
    return size > max(ANY_RATIO_BELOW, MAX_RATIO * packed)
