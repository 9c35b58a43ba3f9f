"""Writes a comparison's reports to a folder."""

import json
from os import PathLike
from pathlib import Path

from tracker.errors import UsageError
from tracker.records import Comparison
from tracker.reporting import comment, html, junit, markdown


def write_reports(comparison: Comparison, folder: str | PathLike[str], page: str | None = None) -> list[Path]:
    """`page` is the HTML report with its cases. Without it, report.html shows what the comparison alone holds."""
    short = comment.comment(comparison)
    reports = {
        "comparison.json": comparison.model_dump_json(indent=2) + "\n",
        "report.md": markdown.report(comparison) if comparison.evaluated else short,
        "report.html": page or html.report(comparison),
        "comment.md": short,
        "junit.xml": junit.report(comparison),
    }
    return write_files(folder, reports)


def write_failure(message: str, folder: str | PathLike[str]) -> list[Path]:
    """Replaces the reports when no verdict was reached, so that an earlier pass is not left standing."""
    page = comment.failure(message)
    reports = {
        "comparison.json": json.dumps({"verdict": "invalid", "error": message}, indent=2) + "\n",
        "report.md": page,
        "report.html": html.failure(message),
        "comment.md": page,
        "junit.xml": junit.failure(message),
    }
    return write_files(folder, reports)


def write_files(folder: str | PathLike[str], files: dict[str, str]) -> list[Path]:
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            Path(folder, name).write_text(content, encoding="utf-8", errors="replace")
    except OSError as error:
        raise UsageError(f"Cannot write the reports to {folder}: {error.strerror}.") from None
    return [Path(folder, name) for name in files]
