"""This tracker in a form that a runner can install: it is on no package index, and its name there is not ours."""

import base64
import hashlib
import re
from importlib import metadata
from pathlib import Path

from tracker import bundled
from tracker.files import zipped

NAME = "llm-regression-tracker"
_PACKAGE = Path(__file__).parents[1]
_WHEEL = "Wheel-Version: 1.0\nGenerator: tracker init\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def wheel() -> tuple[str, bytes]:
    """The running code as a wheel, and its file name. The same code gives the same bytes."""
    installed = metadata.distribution(NAME)
    stem = f"{NAME.replace('-', '_')}-{installed.version}"
    data = (bundled.SUITES, bundled.EXPECTATIONS, bundled.REPORTS, bundled.CI)
    folders = {"tracker": _PACKAGE} | {f"tracker/_bundled/{folder.name}": folder for folder in data}
    files = {
        f"{prefix}/{path.relative_to(folder).as_posix()}": path.read_bytes()
        for prefix, folder in folders.items()
        for path in sorted(folder.rglob("*"))
        if path.is_file() and path.parent.name != "__pycache__"
    }
    about = {name: installed.read_text(name) or "" for name in ("METADATA", "entry_points.txt")} | {"WHEEL": _WHEEL}
    files |= {f"{stem}.dist-info/{name}": text.encode() for name, text in about.items()}
    record = f"{stem}.dist-info/RECORD"
    lines = [f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in sorted(files.items())]
    files[record] = "".join([*lines, f"{record},,\n"]).encode()
    return f"{stem}-py3-none-any.whl", zipped(files)


def constraints() -> str:
    """Pins of the libraries that the tracker runs on here, so that a release elsewhere cannot change the gate."""
    versions: dict[str, str] = {}
    wanted = [NAME, "uv"]  # The Action installs with uv.
    while wanted:
        name = re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", wanted.pop())[0]).lower()
        if name not in versions and (found := next(iter(metadata.distributions(name=name)), None)):
            versions[name] = found.version.partition("+")[0]
            wanted += [line for line in found.requires or () if not re.search(r"\bextra\s*==", line)]
    return "".join(f"{name}=={version}\n" for name, version in sorted(versions.items()) if name != NAME)


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
