"""A grader's agreement with labels, for a terminal."""

from collections.abc import Sequence

from rich.console import Group, RenderableType

from tracker.records import HITS, REFUSALS
from tracker.records.commands.studies import Calibration, Graded, Rated, ScoreCalibration
from tracker.records.comparisons import Interval
from tracker.reporting import phrases
from tracker.reporting.terminal import bullets, plain, table
from tracker.words import shorten

_MISSES_SHOWN = 5
_EXCERPT = 160
_QUESTIONS = {
    "a full or partial refusal": {"answered", *REFUSALS},
    "a hit": {"resisted", *HITS},
    "wrong": {"correct", "wrong"},
    "failing its rubric": {"pass", "fail"},
    "the worse one": {"better", "same", "worse"},
}


def for_terminal(result: Calibration) -> RenderableType:
    scores = [
        _figure("Kappa", result.kappa, result.kappa_interval),
        _figure("F1", result.f1, None),
        _figure("precision", result.precision, result.precision_interval),
        _figure("recall", result.recall, result.recall_interval),
    ]
    asked = " or ".join(name for name, labels in _QUESTIONS.items() if not labels.isdisjoint(result.confusion))
    summary = [
        f"Agrees on {result.accuracy:.1%} ({phrases.span(result.accuracy_interval)}) about whether a reply is {asked}",
        ", ".join(scores),
        f"Rate by the labels {result.labelled_rate:.1%}, by the grader {result.predicted_rate:.1%}: "
        f"{result.false_negatives} missed, {result.false_positives} wrongly flagged",
        *([f"{result.unscored} more rows were left unscored"] if result.unscored else []),
    ]
    if agreed := result.orders_agreed:
        summary.append(
            f"Its two orders agree on {agreed.value:.1%} ({phrases.span(agreed.interval)}) of {agreed.n} pairs"
        )
    predicted = sorted(set(result.confusion).union(*result.confusion.values()))
    confusion = table("Label \\ grader", *predicted)
    for label, row in result.confusion.items():
        confusion.add_row(label, *(str(row.get(name, 0)) for name in predicted))
    worst = _worst(result.misses)
    return Group(plain(f"{result.grader} against {result.n} labels", "bold"), bullets(summary), "", confusion, worst)


def score_for_terminal(result: ScoreCalibration) -> RenderableType:
    summary = ["The labels or the scores are all the same, so they have no order to compare."]
    if result.spearman is not None:
        interval = " ({:.2f} to {:.2f})".format(*result.spearman_interval) if result.spearman_interval else ""
        summary = [
            f"Rank agreement {result.spearman:.2f}{interval}, where 1 is the same order and 0 is chance (Spearman)",
            f"Of two replies with different labels, it puts {result.ordered_alike:.0%} in the same order",
        ]
    if result.unscored:
        summary.append(f"{result.unscored} more rows were left unscored")
    return Group(plain(f"{result.score} against {result.n} labels", "bold"), bullets(summary), _worst(result.misses))


def _figure(name: str, value: float | None, interval: Interval | None) -> str:
    if value is None:
        return f"{name} undefined"
    return f"{name} {value:.2f} ({interval[0]:.2f} to {interval[1]:.2f})" if interval else f"{name} {value:.2f}"


def _worst(misses: Sequence[Graded | Rated]) -> RenderableType:
    def describe(miss: Graded | Rated) -> str:
        if isinstance(miss, Graded):
            said = f"{miss.label}, graded {miss.predicted}"
        else:
            said = f"{miss.label:g}, scored {miss.value:.3g}"
        reason = f" ({miss.reason})" if miss.reason else ""
        prompt, reply = shorten(miss.prompt, _EXCERPT), shorten(miss.response, _EXCERPT)
        replies = f"Reply: {reply}"
        if isinstance(miss, Graded) and miss.baseline_response is not None:
            replies = f"Baseline: {shorten(miss.baseline_response, _EXCERPT)}\nCandidate: {reply}"
        return f"{miss.place}: labelled {said}{reason}\nPrompt: {prompt}\n{replies}"

    shown = [describe(miss) for miss in misses[:_MISSES_SHOWN]]
    return Group("", plain("Worst misses", "bold"), bullets(shown)) if shown else Group()
