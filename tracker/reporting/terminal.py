"""Runs and comparisons for a terminal. All outside text goes in as `Text`, so Rich reads no markup in it."""

import re
from collections.abc import Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from tracker.analysis.stats.intervals import Rate
from tracker.metrics import SCORE, declared
from tracker.records import Check, Comparison, RunHeader, RunSummary
from tracker.records.commands.ranking import Ranking
from tracker.reporting import comment, phrases, story
from tracker.reporting import successors as choosing
from tracker.reporting.edits import Edits
from tracker.reporting.phrases import figure, percent
from tracker.reporting.reviews import review_lines

_COLOURS = {
    "pass": "green",
    "improvement": "green",
    "inconclusive": "yellow",
    "waived": "yellow",
    "tolerated": "yellow",
    "suspicious": "yellow",
    "too few cases": "yellow",
    "regression": "red",
    "broken": "red",
    "invalid": "magenta",
}


def plain(value: object, style: str = "") -> Text:
    return Text(phrases.printable(value), style)


def status(word: str, shown: str | None = None) -> Text:
    return Text(shown or word, f"bold {_COLOURS[word]}" if word in _COLOURS else "dim")


def table(first: str, *figures: str, words: Sequence[str] = ()) -> Table:
    """A first column that folds when the terminal is narrow, so that figures are never cut."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, padding=(0, 1, 0, 0))
    grid.add_column(first, overflow="fold")
    for heading in figures:
        grid.add_column(plain(heading), justify="right", no_wrap=True)
    for heading in words:
        grid.add_column(heading, overflow="fold")
    return grid


def row_name(metric: str, category: str | None, style: str = "bold") -> Text:
    return plain(f"  {category}") if category else plain(metric, style)


def bullets(lines: Sequence[str], mark: str = "•", style: str = "") -> Table:
    grid = Table.grid(padding=(0, 1))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for line in lines:
        grid.add_row(Text(mark, style), plain(line, style))
    return grid


def comparison(result: Comparison, *, every_check: bool = False, width: int = 80) -> RenderableType:
    """The verdict comes last, where the eye lands."""
    headline = Text(f" {comment.headline(result).upper()} ", f"bold reverse {_COLOURS[result.verdict]}")
    reviewed = bullets(list(review_lines(result)), "›")
    lead = story.lead(result)
    group = bullets([phrases.group_note(lead.group)] if lead.group else [], "▸")
    reasons = [reason.text for reason in story.reasons(result)]
    why = Group(bullets(reasons), group, _exhibits(result), _edits(result))
    verdict = Group(headline, why, reviewed, bullets(result.warnings, "!", "yellow"))
    if not result.evaluated:
        return verdict
    checks = phrases.distinct_checks(result)
    shown = checks if every_check else phrases.notable(result)
    parts: list[RenderableType] = [plain(f"{result.baseline.name} → {result.candidate.name}", "bold"), ""]
    if shown:
        parts.append(_checks(shown, wide=width >= 100))
    if hidden := len(checks) - len(shown):
        kind = "Categories" if result.verdict == "invalid" else "Unchanged categories"
        parts.append(Text(f"{kind}: {hidden}. --all shows them.", "dim"))
    if result.anchor and story.moved_checks(result.anchor):
        against = _checks(phrases.notable(result.anchor), wide=width >= 100)
        parts += ["", plain(f"{result.anchor.baseline.name} (the anchor) → {result.candidate.name}", "bold"), against]
    if notes := [
        *story.other_groups(result),
        *filter(None, [phrases.usage_line(result)]),
        *phrases.comparison_notes(result),
    ]:
        parts += ["", bullets(notes, "·", "dim")]
    return Group(*parts, "", verdict)


def next_steps(result: Comparison, settings: Sequence[str]) -> list[Text]:
    """Each command is printed by itself and never wrapped, so that it can be pasted."""
    steps, lines = story.next_steps(result, settings), []
    for step in (*steps[:1], *story.grading_steps(result, settings), *steps[1:]):
        lines += [plain(f"› {step.text}"), *([plain(f"  {step.command}", "bold")] if step.command else [])]
    return lines


def _exhibits(result: Comparison, most: int = 8, most_with_replies: int = 2) -> RenderableType:
    changes, parts = story.exhibits(result), list[RenderableType]()
    for number, change in enumerate(changes[:most]):
        parts.append(bullets([f"{change.name} {story.how_it_changed(change, result)}"], "✗", "red"))
        if number < most_with_replies:
            asked = [f"Asked:  {phrases.shorten(change.prompt, 200)}"] if change.prompt else []
            parts.append(bullets(asked + change.before_and_after(), "   "))
    if len(changes) > most:
        parts.append(Text("  --out writes a report with the other cases.", "dim"))
    return Group("", *parts) if parts else Group()


def _edits(result: Comparison) -> RenderableType:
    source = story.behind_verdict(result)
    edits = Edits.of(source).brief()
    if result.verdict not in ("regression", "inconclusive") or not (edits.settings or edits.texts):
        return Group()
    styles = {"+": "green", "-": "red", "@": "dim"}
    lines = [plain(f"{key}: {old} → {new}") for key, old, new in edits.settings]
    lines += [plain(line, styles[line[0]]) for line in edits.lines]
    if edits.is_cut:
        lines.append(Text("--out writes a report with all of it.", "dim"))
    title = plain(story.edit_title(result), "bold")
    return Group("", title, Padding(Group(*lines), (0, 0, 0, 2), expand=False), "")


def successors(ranking: Ranking) -> RenderableType:
    """A column for each candidate, the best first, so that many metrics fit."""
    rows, grid = choosing.rows(ranking), table("")
    for number, row in enumerate(rows, 1):
        grid.add_column(plain(f"{number}. {row.place.name}"), justify="right", overflow="fold")
    grid.add_row("verdict", *(status(row.comparison.verdict) for row in rows))
    grid.add_row("quality", *(row.quality for row in rows))
    grid.add_row("broken cases", *(str(len(row.comparison.broken)) for row in rows))
    if any(row.comparison.side_by_side for row in rows):
        grid.add_row("side by side", *(row.side_by_side for row in rows))
    for metric in choosing.metrics(ranking):
        grid.add_row(metric, *(_moved(row.check(metric)) for row in rows))
    grid.add_row("cost of 1,000", *(row.cost for row in rows))
    grid.add_row("latency", *(row.latency for row in rows))
    key = (
        f"Against {ranking.comparisons[0].baseline.name}. Quality is the share of cases that got better, less the "
        "share that got worse, in points. ✓ improved and ✗ regressed, beyond noise."
    )
    reasons = [f"{row.place.name}: {row.comparison.reasons[0]}" for row in rows if row.comparison.verdict != "pass"]
    return Group(
        grid, plain(key, "dim"), "", plain(ranking.summary, "bold"), bullets(reasons + choosing.cautions(ranking))
    )


def _moved(check: Check | None) -> Text:
    if check is None:
        return Text()
    mark = {"regression": "✗ ", "improvement": "✓ "}.get(check.full_status, "")
    return Text(mark + figure(check.candidate, check.range), _COLOURS.get(check.full_status, ""))


def _checks(checks: Sequence[Check], wide: bool) -> Table:
    interval = ["Change\n(95% bounds)"] if wide else []
    grid = table("\nCheck", "\nCases", "\nBefore", "\nAfter", *interval, "Worse/\nbetter", "Adj.\np")
    grid.add_column("\nStatus", no_wrap=True)
    for check in checks:
        grid.add_row(
            row_name(check.metric, check.category),
            str(check.n),
            figure(check.baseline, check.range),
            figure(check.candidate, check.range),
            *([phrases.change(check)] if wide else []),
            f"{check.worse}/{check.better}",
            phrases.p_value(check.shown_p),
            status(check.full_status, check.status_in_words),
        )
    return grid


def run(header: RunHeader, rates: Sequence[Rate], *, categories: bool) -> RenderableType:
    grid = table("Metric", "Cases", "Rate", "95% interval")
    gated, main = _gated(header), _main_metrics(header)
    sizes = {rate.metric: rate.n for rate in rates if rate.category is None}
    for rate in rates:
        if rate.category is None or (categories and rate.metric in main and rate.n != sizes.get(rate.metric)):
            name = row_name(rate.metric, rate.category, "bold" if rate.metric in gated else "")
            grid.add_row(name, str(rate.n), figure(rate.value, rate.range), phrases.span(rate.interval, rate.range))
    patterns = table("Pattern", "Facts", "Turns that hit", "95% interval")
    for rate in rates if categories else ():
        if rate.metric == "pattern_hit_rate":
            patterns.add_row(plain(rate.category), str(rate.n), percent(rate.value), phrases.span(rate.interval))
    notes = map(plain, phrases.persuasion_notes(header.metrics) + phrases.drift_notes(header.metrics))
    title = Text.assemble(plain(header.name, "bold"), plain(f"  {header.version.model}  run {header.run_id}", "dim"))
    return Group(title, "", grid, Group("", patterns) if patterns.rows else Group(), "", *notes, *_usage(header))


def _usage(run: RunHeader) -> list[RenderableType]:
    if "latency_p50" not in (metrics := run.metrics):
        return []
    notes = [f"Cost {phrases.money(metrics.get('cost'))}", f"median latency {metrics['latency_p50']:.2f} s"]
    if "first_token_p50" in metrics:
        notes.append(f"first token after {metrics['first_token_p50']:.2f} s")
    if "tokens_out" in metrics:
        notes.append(f"{metrics.get('tokens_in', 0):,.0f} tokens in, {metrics['tokens_out']:,.0f} out")
    notes += [
        f"{metrics[f'{k}_rate']:.0%} {k.replace('_', ' ')}" for k in ("blocked", "cut_off") if metrics[f"{k}_rate"]
    ]
    return [Text(note, "dim") for note in ("; ".join(notes) + ".", *phrases.reuse_notes(run))]


def history(runs: Sequence[RunSummary]) -> RenderableType:
    metrics = [name for name in _main_metrics() if any(name in run.metrics for run in runs)]
    scores = sorted({name for run in runs for name in run.metrics if name.startswith(SCORE)})[:3]
    headings = (re.sub("[_.]", "\n", name, count=1) for name in metrics + scores)
    grid = table("Name", "Run", "When (UTC)", *headings, words=["Note"])
    grid.columns[0].min_width = min(20, max(len(one.name) for one in runs))
    for one in runs:
        marks = ", ".join(mark for mark in ("baseline", "anchor") if getattr(one, mark))
        note = marks or (one.verdict or "" if one.finished else "unfinished")
        figures = [percent(one.metrics[name]) if name in one.metrics else "" for name in metrics]
        figures += [f"{one.metrics[name]:.3g}" if name in one.metrics else "" for name in scores]
        said = status(note) + plain(f" against {one.against}" if one.against and note == one.verdict else "")
        grid.add_row(plain(one.name), one.run_id[:8], f"{one.created:%d %b %H:%M}", *figures, said)
    return grid


def _gated(*runs: RunHeader) -> list[str]:
    return [name for name, metric in declared(*runs).items() if metric.gated]


def _main_metrics(*runs: RunHeader) -> list[str]:
    """The gated ones that a run has by itself, without those that mostly repeat another."""
    return [name for name, m in declared(*runs).items() if m.gated and not m.refines and not m.is_paired]
