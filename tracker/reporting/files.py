"""Writes reports to a folder, so that no earlier pass and no half of one is left standing.

It imports nothing slow at the top, since a command removes the earlier reports before all else.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from tracker.errors import UsageError

if TYPE_CHECKING:
    from tracker.records import Comparison

File = str | PathLike[str]

# The first of each set holds the result that programs read.
COMPARISON_REPORTS = ("comparison.json", "report.md", "report.html", "comment.md", "junit.xml")
MONITOR_REPORTS = ("monitor.json", "monitor.md")
INDEX = "index.html"
"""The page that ranks several candidates."""
UNFINISHED = "The command did not finish: it was killed, or is still running. If it has ended, run it again."


def write_reports(comparison: "Comparison", folder: File, page: str | None = None) -> list[Path]:
    """`page` is the HTML report with its cases. Without it, report.html shows what the comparison alone holds."""
    from tracker.disclosure import without_registered_prompts
    from tracker.reporting import comment, html, junit, markdown

    short = comment.comment(comparison)
    reports = {
        "comparison.json": without_registered_prompts(comparison).model_dump_json(indent=2) + "\n",
        "report.md": markdown.report(comparison) if comparison.evaluated else short,
        "report.html": page or html.report(comparison),
        "comment.md": short,
        "junit.xml": junit.report(comparison),
    }
    return write_files(folder, reports)


def write_failure(message: str, folder: File, names: Sequence[str] = COMPARISON_REPORTS) -> list[Path]:
    """Reports which say that no verdict was reached, and why."""
    from tracker.reporting import comment, html, junit

    page = comment.failure(message)
    reports = {
        "comparison.json": json.dumps({"verdict": "invalid", "error": message}, indent=2) + "\n",
        "monitor.json": json.dumps({"status": "invalid", "error": message}, indent=2) + "\n",
        "report.html": html.failure(message),
        "junit.xml": junit.failure(message),
    }
    return write_files(folder, {name: reports.get(name, page) for name in names})


@contextmanager
def placeholder_reports(folder: Path | None, names: Sequence[str], *, of_several: bool = False) -> Iterator[None]:
    """Until the block ends or writes the real reports, those in the folder say that the command did not finish.

    `of_several` includes the folders that an earlier comparison of several candidates left there.
    """
    folders = [folder, *(_candidate_folders(folder) if of_several else ())] if folder else []
    if folder and len(folders) > 1:
        _remove(folder, [INDEX])
    for one in folders:
        _remove(one, names)
    for one in folders:
        write_failure(UNFINISHED, one, names)
    try:
        yield
    finally:
        for one in folders:
            with suppress(OSError, ValueError):
                if json.loads((one / names[0]).read_bytes()).get("error") == UNFINISHED:
                    _remove(one, names)
                    if one != folder:
                        one.rmdir()  # Unless it holds other files too.


def candidate_folder(number: int | str, name: str) -> str:
    """Where the reports go for one of several candidates."""
    return f"{number}-" + re.sub(r"[^\w.-]", "_", name)[:80]


def write_files(folder: File, files: dict[str, str]) -> list[Path]:
    """Each file appears whole or not at all, and the first appears last."""
    with _writing(f"the reports to {folder}"):
        Path(folder).mkdir(parents=True, exist_ok=True)
        for name, content in reversed(files.items()):
            draft = Path(folder, f".{name}.partial")
            draft.write_text(content, encoding="utf-8", errors="replace")
            draft.replace(Path(folder, name))
    return [Path(folder, name) for name in files]


def write_bytes(path: Path, content: bytes) -> Path:
    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return path


def _candidate_folders(folder: Path) -> list[Path]:
    """Each is known by its content, since a folder such as 2026-01-31 may be someone's archive."""
    found = []
    for path in folder.glob("[1-9]*-*/comparison.json"):
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            report, name = json.loads(path.read_bytes()), path.parent.name
            number = name.partition("-")[0]
            if report.get("error") == UNFINISHED or name == candidate_folder(number, report["candidate"]["name"]):
                found.append(path.parent)
    return found


def _remove(folder: Path, names: Sequence[str]) -> None:
    with _writing(f"the reports to {folder}"):
        for name in names:
            (folder / name).unlink(missing_ok=True)


@contextmanager
def _writing(what: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"Cannot write {what}: {error.strerror}.") from None
