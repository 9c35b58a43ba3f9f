"""The monitor's findings in words, for a terminal and as files. None of them holds a prompt or a reply."""

from pathlib import Path

from rich.console import Group, RenderableType
from rich.text import Text

from tracker.metrics import declared
from tracker.records.commands.monitor import Monitoring, Move, Sighting
from tracker.reporting import markdown
from tracker.reporting.files import MONITOR_REPORTS, File, write_files
from tracker.reporting.phrases import percent, signed
from tracker.reporting.terminal import bullets, plain, table
from tracker.words import some, utc_time

HEADLINES = {
    "started": "Reference made",
    "quiet": "No change found",
    "alarm": "The model has changed",
    "retired": "The model has been retired",
    "invalid": "Invalid: no evidence tonight",
}
_COLOURS = {"started": "cyan", "quiet": "green", "alarm": "red", "retired": "red", "invalid": "magenta"}
MAX_SIGHTINGS = 10


def direction(move: Move, result: Monitoring) -> str:
    if move.flips:
        return "changed"
    metric = declared(result.baseline).get(move.metric)
    higher_is_worse = metric is None or metric.higher_is_worse
    return "worse" if (move.after > move.before) == higher_is_worse else "better"


def summary(result: Monitoring) -> list[str]:
    counts = f"Reference passes: {result.reference_passes}. Nights: {result.nights}."
    counts += f" Invalid passes, left out: {result.invalid_passes}." if result.invalid_passes else ""
    lines = [f"Watched since {utc_time(result.started)}. {counts}"] if result.started else []
    if result.run_ids:
        lines.append(f"Served model: {some(result.served_models)}. Fingerprint: {some(result.served_fingerprints)}.")
    return lines


def recent_sightings(result: Monitoring) -> list[Sighting]:
    return sorted(result.sightings, key=lambda seen: seen.when)[-MAX_SIGHTINGS:]


def terminal(result: Monitoring) -> RenderableType:
    """The status comes last, where the eye lands."""
    title = Text.assemble(plain(result.baseline.name, "bold"), plain(f"  {result.baseline.version.model}", "dim"))
    rates = table("Metric", "Outcomes", "Reference", "Tonight")
    for move in result.rates:
        rates.add_row(plain(move.label), str(move.n), percent(move.before), percent(move.after))
    moves = table("What moved", "Outcomes", "Before", "After", "Points", words=[""])
    for move in result.shift.moves if result.shift else ():
        figures = (percent(move.before), percent(move.after), signed(move.after - move.before))
        moves.add_row(plain(move.label), str(move.n), *figures, direction(move, result))
    served = table("First seen", words=["Served", "Before", "New"])
    for seen in recent_sightings(result):
        served.add_row(utc_time(seen.when), seen.field, plain(some(seen.before)), plain(some(seen.new)))
    return Group(
        title,
        *(plain(line, "dim") for line in summary(result)),
        *(Group("", grid) for grid in (rates, moves, served) if grid.rows),
        "",
        Text(f" {HEADLINES[result.status].upper()} ", f"bold reverse {_COLOURS[result.status]}"),
        bullets(result.reasons),
        bullets(result.warnings, "!", "yellow"),
    )


def write_monitor_reports(result: Monitoring, folder: File) -> list[Path]:
    """Write monitor.json and monitor.md."""
    page = markdown.render(
        "monitor.md.j2",
        m=result,
        headline=HEADLINES[result.status],
        summary=summary(result),
        sightings=recent_sightings(result),
        direction=direction,
        utc_time=utc_time,
        some=some,
    )
    return write_files(folder, dict(zip(MONITOR_REPORTS, (result.model_dump_json(indent=2) + "\n", page), strict=True)))
