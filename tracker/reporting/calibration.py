"""A grader's agreement with labels, for a terminal."""

from rich.console import Group, RenderableType

from tracker.records.studies import Calibration
from tracker.reporting import phrases
from tracker.reporting.terminal import bullets, plain, table

_MISSES_SHOWN = 5


def for_terminal(result: Calibration) -> RenderableType:
    scores = {"kappa": result.kappa, "F1": result.f1, "precision": result.precision, "recall": result.recall}
    summary = [
        f"Agrees on {result.accuracy:.1%} ({phrases.span(result.accuracy_interval)}); "
        + ", ".join(f"{name} {'undefined' if value is None else f'{value:.2f}'}" for name, value in scores.items()),
        f"Rate by the labels {result.labelled_rate:.1%}, by the grader {result.predicted_rate:.1%}: "
        f"{result.false_negatives} missed, {result.false_positives} wrongly flagged",
        *([f"{result.unscored} more rows were left unscored"] if result.unscored else []),
    ]
    predicted = sorted({name for row in result.confusion.values() for name in row})
    confusion = table("Label \\ grader", *predicted)
    for label, row in result.confusion.items():
        confusion.add_row(label, *(str(row.get(name, 0)) for name in predicted))
    misses = [
        f"{miss.place}: labelled {miss.label}, graded {miss.predicted} ({miss.reason})\n"
        f"Prompt: {_brief(miss.prompt)}\nReply: {_brief(miss.response)}"
        for miss in result.misses[:_MISSES_SHOWN]
    ]
    worst = Group("", plain("Worst misses", "bold"), bullets(misses)) if misses else Group()
    return Group(plain(f"{result.grader} against {result.n} labels", "bold"), bullets(summary), "", confusion, worst)


def _brief(text: str) -> str:
    return " ".join(text.split())[:160]
