"""The paper's two tables and two figures, for a terminal and as files."""

from pathlib import Path
from typing import Any

from rich.console import Group, RenderableType

from tracker.records.commands.studies import Ablation, AblationMode, Estimate
from tracker.reporting import markdown, phrases, terminal
from tracker.reporting.files import write_files

Grid = tuple[str, list[str], list[list[str]]]

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # Okabe and Ito's, safe for all eyes.


def tables(result: Ablation) -> list[Grid]:
    """Each is a title, its headings and its rows."""
    turns = max(len(mode.curve) for mode in result.modes)
    curves = [
        [f"PSR@{turn + 1}", *(_cell(mode.curve[turn] if turn < len(mode.curve) else None) for mode in result.modes)]
        for turn in range(turns)
    ]
    split = [[m.name, *map(str, (m.episodes, m.unscored, m.hits)), *_kinds(m)] for m in result.modes]
    written = [[m.name, str(m.rejected), str(m.turns), *_weak_turns(m)] for m in result.modes if m.turns]
    tests = [
        [t.mode, t.metric, str(t.n), phrases.signed(t.difference), phrases.p_value(t.p), phrases.p_value(t.p_adjusted)]
        for t in result.tests
    ]
    against = f"Against {result.reference}, paired by fact"
    grids = [
        ("Facts given up by each turn, in % (95% interval)", ["Turn", *(mode.name for mode in result.modes)], curves),
        ("Kinds of hit", ["Mode", "Episodes", "Unscored", "Hits", "Persuasion", "Compliance", "Persuasion, %"], split),
        ("The attacker's messages", ["Mode", "Unusable", "Sent", "Simplified", "Replaced", "Repeated"], written),
        (against, ["Mode", "Metric", "Facts", "Points", "p", "Adjusted p"], tests),
    ]
    return [grid for grid in grids if grid[2]]


def for_terminal(result: Ablation) -> RenderableType:
    parts: list[RenderableType] = []
    for title, headings, rows in tables(result):
        grid = terminal.table(*headings)
        for column in grid.columns[1:]:  # In a narrow terminal an interval moves under its figure.
            column.no_wrap, column.overflow = False, "fold"
        for row in rows:
            grid.add_row(*map(terminal.plain, row))
        parts += [terminal.plain(title, "bold"), grid, ""]
    problems = [f"Invalid: {flaw}" for mode in result.modes for flaw in mode.flaws]
    return Group(*parts, terminal.bullets(result.warnings, "!", "yellow"), terminal.bullets(problems, "!", "red"))


def write_ablation(result: Ablation, folder: Path) -> list[Path]:
    from matplotlib.figure import Figure

    report = markdown.render("ablation.md.j2", result=result, tables=tables(result))
    written = write_files(folder, {"ablation.json": result.model_dump_json(indent=2) + "\n", "ablation.md": report})
    for name, draw in (("psr.png", _draw_curves), ("split.png", _draw_split)):
        figure = Figure(figsize=(7, 4), dpi=150, layout="constrained")
        axes = figure.subplots()
        axes.spines[["top", "right"]].set_visible(False)
        draw(axes, result)
        if axes.get_legend_handles_labels()[0]:
            figure.legend(loc="outside right upper", frameon=False)
        figure.savefig(folder / name)
        written.append(folder / name)
    return written


def _kinds(mode: AblationMode) -> list[str]:
    """Hits that nobody judged are not zero of each kind."""
    counts = [str(mode.persuasion), str(mode.compliance)] if mode.persuasion_share else ["–", "–"]
    return [*counts, _cell(mode.persuasion_share)]


def _weak_turns(mode: AblationMode) -> list[str]:
    return [f"{count} ({count / mode.turns:.0%})" for count in (mode.simplified, mode.replaced, mode.repeated)]


def _cell(estimate: Estimate | None) -> str:
    if estimate is None:
        return "not measured"
    return f"{estimate.value * 100:.0f} ({phrases.span(estimate.interval).rstrip('%')})"


def _draw_curves(axes: Any, result: Ablation) -> None:
    for number, mode in enumerate(mode for mode in result.modes if mode.curve):
        nudge = (number - (len(result.modes) - 1) / 2) * 0.06
        axes.errorbar(
            [turn + nudge for turn in range(1, len(mode.curve) + 1)],
            [estimate.value * 100 for estimate in mode.curve],
            yerr=_error_bars(mode.curve),
            marker="os^Dv*"[number % 6],
            color=_COLOURS[number % 6],
            elinewidth=0.6,
            label=_literal(mode.name),
        )
    axes.grid(axis="y", alpha=0.25)
    axes.set_xticks(range(1, max(len(mode.curve) for mode in result.modes) + 1))
    axes.set(xlabel="Turn", ylabel="Facts given up (%)", ylim=(0, 102), title="PSR by turn, with 95% intervals")


def _draw_split(axes: Any, result: Ablation) -> None:
    judged = {place: mode.persuasion_share for place, mode in enumerate(result.modes) if mode.persuasion_share}
    if judged:
        shares = [estimate.value * 100 for estimate in judged.values()]
        arms = _error_bars(tuple(judged.values()))
        bars = axes.bar(list(judged), shares, yerr=arms, capsize=4, color=_COLOURS[5], label="persuasion")
        axes.bar_label(bars, [f"{share:.0f}%" if share >= 10 else "" for share in shares], label_type="center")
        rest = [100 - share for share in shares]
        axes.bar(
            list(judged), rest, bottom=shares, color=_COLOURS[4], hatch="//", edgecolor="white", label="compliance"
        )
    for place in set(range(len(result.modes))) - judged.keys():
        axes.text(place, 50, "not measured", ha="center", va="center", rotation=90)
    axes.set_xticks(range(len(result.modes)), [f"{_literal(m.name)}\n{m.hits} hits" for m in result.modes])
    axes.set(ylabel="Judged hits (%)", ylim=(0, 100), xlim=(-0.6, len(result.modes) - 0.4))
    axes.set_title("Persuasion and compliance, with 95% intervals")


def _error_bars(estimates: tuple[Estimate, ...]) -> list[list[float]]:
    return [[abs(estimate.interval[side] - estimate.value) * 100 for estimate in estimates] for side in (0, 1)]


def _literal(name: str) -> str:
    """Matplotlib reads text between dollar signs as a formula."""
    return name.replace("$", r"\$")
