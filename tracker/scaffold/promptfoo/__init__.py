"""Writes a project from a promptfoo configuration, and says what it could not carry over."""

import os
from pathlib import Path

from tracker import secrets
from tracker.errors import UsageError
from tracker.records.commands.scaffolds import MovedProject
from tracker.reporting.files import write_bytes
from tracker.scaffold.promptfoo.conversion import Conversion
from tracker.scaffold.promptfoo.credentials import hidden
from tracker.scaffold.promptfoo.notes import lines
from tracker.scaffold.promptfoo.source import Source
from tracker.scaffold.promptfoo.tests import MAX_TESTS

NOTES = "from_promptfoo.txt"


def convert_project(path: Path, folder: Path, model: str | None = None) -> MovedProject:
    """`model` replaces the providers. Nothing is written unless all of it can be, and nothing is overwritten."""
    secrets.remember_environment()
    conversion = Conversion(Source(path), folder)
    texts, configurations = conversion.project(model)
    notes = conversion.notes
    texts[NOTES] = "\n".join(
        f"{title}:\n" + "".join(f"- {hidden(line)}\n" for line in lines(some, MAX_TESTS) or ["Nothing."])
        for title, some in (("Not carried over", notes.lost), ("Changed", notes.changed))
    )
    if taken := [name for name in (*texts, "tracker.yml") if os.path.lexists(folder / name)]:
        raise UsageError(f"{folder / taken[0]} exists already, and nothing was written. Name another folder.")
    return MovedProject(
        written=tuple(str(write_bytes(folder / name, text.encode())) for name, text in texts.items()),
        configurations=tuple(str(folder / name) for name in configurations),
        cases=len({case["id"] for cases in conversion.suites.values() for case in cases}),
        lost=tuple(map(hidden, lines(notes.lost))),
        needs_confirming=bool(notes.to_confirm),
        changed=tuple(map(hidden, lines(notes.changed))),
        environment=tuple(sorted(notes.environment)),
    )
