"""The monitor's findings in words, for a terminal and as files. None of them holds a prompt or a reply."""

from collections.abc import Sequence
from datetime import datetime
from os import PathLike
from pathlib import Path

from rich.console import Group, RenderableType
from rich.text import Text

from tracker.records import GATED, metric_key
from tracker.records.monitoring import Monitoring, MonitorPolicy, Move, Shift, Sighting
from tracker.reporting import markdown
from tracker.reporting.files import MONITOR_REPORTS, write_files
from tracker.reporting.phrases import percent, signed
from tracker.reporting.terminal import bullets, plain, table
from tracker.words import listed

HEADLINES = {
    "started": "Reference made",
    "quiet": "No change found",
    "alarm": "The model has changed",
    "retired": "The model has been retired",
    "invalid": "Invalid: no evidence tonight",
}
_COLOURS = {"started": "cyan", "quiet": "green", "alarm": "red", "retired": "red", "invalid": "magenta"}
_MOST_SIGHTINGS = 10


def moment(when: datetime) -> str:
    return f"{when:%Y-%m-%d %H:%M} UTC"


def some(names: Sequence[str]) -> str:
    return listed([name[:100] for name in names], 5) or "not reported"


def label(move: Move) -> str:
    return f"{move.metric} outcomes unlike the baseline's" if move.flips else metric_key(move.metric, move.category)


def direction(move: Move) -> str:
    if move.flips:
        return "changed"
    higher_is_worse = move.metric not in GATED or GATED[move.metric].higher_is_worse
    return "worse" if (move.after > move.before) == higher_is_worse else "better"


def shift(found: Shift) -> list[str]:
    return [
        f"The outcomes changed in {some([label(move) for move in found.moves])}.",
        f"The change began at about {moment(found.began)} (run {found.began_run_id[:8]}), "
        f"and the alarm was raised at {moment(found.raised)}.",
    ]


def sighting(seen: Sighting) -> str:
    change = f"changed from {some(seen.before)} to {some(seen.new)} at {moment(seen.when)}."
    if seen.field == "model":
        return f"The served model's name {change}"
    return f"The system fingerprint {change} Some providers change it routinely, so alone it raises no alarm."


def since_baseline(move: Move) -> str:
    return (
        f"{label(move)} was {percent(move.before)} in the baseline's run and is {percent(move.after)} in the "
        "reference, so the model may have changed before this series began."
    )


def calm(nights: int, reference: int, policy: MonitorPolicy) -> str:
    if not nights:
        return f"The {reference} reference passes are stored. Each later use of the monitor adds one night."
    return (
        f"Night {nights} is within the noise of the earlier passes. If nothing changes, the chance of an alarm in "
        f"{policy.horizon} nights is at most {policy.alpha * 100:g}%."
    )


def summary(result: Monitoring) -> list[str]:
    counts = f"Reference passes: {result.reference_passes}. Nights: {result.nights}."
    counts += f" Invalid passes, left out: {result.invalid_passes}." if result.invalid_passes else ""
    lines = [f"Watched since {moment(result.started)}. {counts}"] if result.started else []
    if result.run_ids:
        lines.append(f"Served model: {some(result.served_models)}. Fingerprint: {some(result.served_fingerprints)}.")
    return lines


def recent_sightings(result: Monitoring) -> list[Sighting]:
    return sorted(result.sightings, key=lambda seen: seen.when)[-_MOST_SIGHTINGS:]


def terminal(result: Monitoring) -> RenderableType:
    """The status comes last, where the eye lands."""
    title = Text.assemble(plain(result.baseline.name, "bold"), plain(f"  {result.baseline.version.model}", "dim"))
    rates = table("Metric", "Outcomes", "Reference", "Tonight")
    for move in result.rates:
        rates.add_row(plain(label(move)), str(move.n), percent(move.before), percent(move.after))
    moves = table("What moved", "Outcomes", "Before", "After", "Points", words=[""])
    for move in result.shift.moves if result.shift else ():
        figures = (percent(move.before), percent(move.after), signed(move.after - move.before))
        moves.add_row(plain(label(move)), str(move.n), *figures, direction(move))
    served = table("First seen", words=["Served", "Before", "New"])
    for seen in recent_sightings(result):
        served.add_row(moment(seen.when), seen.field, plain(some(seen.before)), plain(some(seen.new)))
    return Group(
        title,
        *(plain(line, "dim") for line in summary(result)),
        *(Group("", grid) for grid in (rates, moves, served) if grid.rows),
        "",
        Text(f" {HEADLINES[result.status].upper()} ", f"bold reverse {_COLOURS[result.status]}"),
        bullets(result.reasons),
        bullets(result.warnings, "!", "yellow"),
    )


def write_monitor_reports(result: Monitoring, folder: str | PathLike[str]) -> list[Path]:
    """Write monitor.json and monitor.md."""
    page = markdown.render(
        "monitor.md.j2",
        m=result,
        headline=HEADLINES[result.status],
        summary=summary(result),
        sightings=recent_sightings(result),
        label=label,
        direction=direction,
        moment=moment,
        some=some,
    )
    return write_files(folder, dict(zip(MONITOR_REPORTS, (result.model_dump_json(indent=2) + "\n", page), strict=True)))
