"""A grader's agreement with labels, for a terminal."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.console import Group, RenderableType

from tracker.records import HITS, REFUSALS
from tracker.records.commands.studies import (
    Calibration,
    Graded,
    GraderAgreement,
    JudgeTrial,
    PeopleCalibration,
    Rated,
    ScoreCalibration,
)
from tracker.records.comparisons.checks import Interval
from tracker.reporting import phrases
from tracker.reporting.terminal import bullets, plain, table
from tracker.words import counted, shorten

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


def people_for_terminal(result: PeopleCalibration) -> RenderableType:
    title = f"The graders against people's {counted(result.grades, 'grade')} and {counted(result.votes, 'vote')}"
    grid = table("Check and grader", "Cases", "Replies", "Agreed", "95% interval", "Missed", "Wrongly flagged")
    for (check, drawn), group in groupby(result.graders, lambda one: (one.check, one.drawn)):
        grid.add_row(plain(check, "bold"), "drawn" if drawn else "picked")
        for one in group:
            grid.add_row(plain(f"  {one.grader}"), "", str(one.n), *_agreed(one))
    misses = (miss for one in result.graders if one.agreement for miss in one.agreement.misses)
    worst = _worst([*{(miss.place, miss.response): miss for miss in misses}.values()])
    shown: list[RenderableType] = ["", grid, worst] if result.graders else []
    return Group(plain(title, "bold"), *shown, "", bullets([*map(_trial, result.trials), *_notes(result)]))


def _agreed(one: GraderAgreement) -> list[str]:
    if found := one.agreement:
        errors = map(str, (found.false_negatives, found.false_positives))
        return [f"{found.accuracy:.0%}", phrases.span(found.accuracy_interval), *errors]
    if one.ranks and one.ranks.spearman is not None:
        interval = one.ranks.spearman_interval
        return [f"rank {one.ranks.spearman:.2f}", "{:.2f} to {:.2f}".format(*interval) if interval else ""]
    return ["unknown"]


def _trial(trial: JudgeTrial) -> str:
    cases = counted(trial.cases, "drawn case" if trial.drawn else "picked case")
    if not (trial.better or trial.worse):
        return f"{trial.check}: the configured judge does as well as the stored grades in {cases}."
    said = (
        f"{trial.check}: of {cases}, the configured judge does better than the stored grades in {trial.better}, "
        f"and worse in {trial.worse}."
    )
    if not trial.drawn:
        return f"{said} Picked cases cannot show which is better."
    outcome = "That may be chance" if trial.outcome == "not shown" else f"It is the {trial.outcome} grader"
    return f"{said} {outcome} (p {phrases.p_value(trial.p)})."


def _notes(result: PeopleCalibration) -> Iterator[str]:
    if any(not one.drawn for one in result.graders):
        yield (
            "Some cases were picked, and not drawn at random. People pick what looks wrong, so those figures are not "
            "a grader's usual rate. For a fair sample, choose “random order” or “Compare blind” in `tracker review`."
        )
    for one in (one for one in result.graders if one.unscored):
        cases = counted(one.unscored, "case")
        yield f"The {one.grader} gave no grade for {one.check} in {cases}: {one.failure or 'it was not asked'}"
    if result.disputed:
        yield f"Left out, as reviewers disagree: {counted(result.disputed, 'decision')}."
    if result.not_found:
        yield f"Left out, as no recent run in this store has their replies: {counted(result.not_found, 'decision')}."
    if result.judge:
        yield f"The configured judge is {result.judge}. To try another: tracker calibrate --set judge.model=MODEL"
    else:
        yield "To see whether a judge would do better: tracker calibrate --set judge.model=MODEL"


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
