"""The edits behind a regression, for a terminal."""

from itertools import groupby

from rich.console import Group, RenderableType

from tracker.records.commands.studies import Bisection
from tracker.reporting.terminal import bullets, plain
from tracker.words import counted


def for_terminal(result: Bisection) -> RenderableType:
    parts: list[RenderableType] = [plain(f"{result.baseline} → {result.candidate}", "bold"), ""]
    if result.doubt:
        parts += [plain(f"Cannot tell which edit did it. {result.doubt}", "yellow"), ""]
    for _, some in groupby(result.culprits or result.suspects, lambda edit: edit.cause):
        edits = list(some)
        what = f"this edit to {edits[0].place}" if len(edits) == 1 else f"these {len(edits)} edits, only together"
        parts.append(plain(f"{'Suspected' if result.doubt else 'Caused by'} {what}:", "bold"))
        for edit in edits:
            if edit.file and len(edits) > 1:
                parts.append(plain(edit.place, "dim"))
            name = "model: " if edit.kind == "model" else ""
            if edit.removed:
                parts.append(bullets((name + edit.removed).splitlines(), "-", "red"))
            if edit.added:
                parts.append(bullets((name + edit.added).splitlines(), "+", "green"))
        parts.append("")
    if result.culprits:
        reverted = "that" if len(result.culprits) == 1 else "those"
        parts.append(
            plain(f"Reverting just {reverted} undid {result.recovered:.0%} of the worsening, in fresh samples.")
        )
    tested = f"{counted(result.edits, 'edit')} in all, {counted(result.cases, 'case')}"
    return Group(*parts, plain(f"{tested}, {result.calls:,} of {result.budget:,} samples used.", "dim"))
