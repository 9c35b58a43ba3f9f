"""A self-test, for a terminal."""

from itertools import groupby

from rich.console import Group, RenderableType
from rich.text import Text

from tracker.records.studies import FaultResult, SelfTest
from tracker.reporting.terminal import bullets, plain, table


def for_terminal(result: SelfTest) -> RenderableType:
    parts: list[RenderableType] = [plain(f"Would the gate notice? Damaging the replies of {result.run}", "bold")]
    for suite, faults in groupby(result.faults, lambda fault: fault.suite):
        grid = table("Fault", words=["In all cases", "In a fifth", "To catch it, add"])
        for meaning, tries in groupby(faults, lambda fault: fault.meaning):
            whole, part = tries
            grid.add_row(meaning, _outcome(whole), _outcome(part), whole.remedy or part.remedy or "")
        parts += ["", plain(suite, "bold"), grid]
    caught = sum(fault.caught for fault in result.faults)
    notes = ["The other replies stay exactly as they were. A noisy model can hide more than this shows."]
    if result.judge_left_out:
        notes.append("The judge was not asked, so what only it would catch counts as missed. --judge asks it.")
    return Group(*parts, "", plain(f"Caught {caught} of {len(result.faults)}.", "bold"), bullets(notes, "·", "dim"))


def _outcome(fault: FaultResult) -> Text:
    return Text("caught", "green") if fault.caught else Text("MISSED", "bold red")
