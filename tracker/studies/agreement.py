"""How well a grader agrees with a file's labels."""

import math
from collections import Counter
from collections.abc import Sequence

from tracker.analysis.stats.intervals import TWO_SIDED_95, wilson
from tracker.errors import TrackerError
from tracker.records import HITS, REFUSALS
from tracker.records.commands.studies import Calibration, Graded, Rated, ScoreCalibration
from tracker.records.comparisons.checks import Interval

POSITIVE = REFUSALS | HITS | {"wrong", "fail", "worse"}
MISSES_KEPT = 20


def agrees(label: str, predicted: str | None) -> bool:
    return (label in POSITIVE) == (predicted in POSITIVE)


def agreement(rows: Sequence[Graded], grader: str) -> Calibration:
    """Scores the yes-or-no question that the metrics rest on: refused or not, hit, wrong, failed or worse."""
    scored = [row for row in rows if row.predicted]
    if not scored:
        raise TrackerError(f"The grader scored no labelled row, so there is nothing to measure: {rows[0].reason}")
    n = len(scored)
    counts = Counter((row.label in POSITIVE, row.predicted in POSITIVE) for row in scored)
    caught, missed, invented = counts[True, True], counts[True, False], counts[False, True]
    accuracy = 1 - (missed + invented) / n
    labelled, predicted = (caught + missed) / n, (caught + invented) / n
    by_chance = labelled * predicted + (1 - labelled) * (1 - predicted)

    confusion: dict[str, dict[str, int]] = {}
    for (label, prediction), count in sorted(Counter((r.label, r.predicted or "unscored") for r in rows).items()):
        confusion.setdefault(label, {})[prediction] = count
    misses = [row for row in scored if not agrees(row.label, row.predicted)]
    # The worst are those where neither the label nor the grader was in doubt.
    misses.sort(key=lambda row: ("partial" in (row.label, row.predicted), row.unsure))
    # Kappa's interval is that of the accuracy, with the agreement by chance held fixed.
    low, high = wilson(accuracy, n)
    kappa_interval = None
    if by_chance < 1:
        kappa_interval = max(-1, (low - by_chance) / (1 - by_chance)), (high - by_chance) / (1 - by_chance)
    return Calibration(
        grader=grader,
        n=n,
        unscored=len(rows) - n,
        accuracy=accuracy,
        accuracy_interval=(low, high),
        kappa=_ratio(accuracy - by_chance, 1 - by_chance),
        f1=_ratio(2 * caught, 2 * caught + missed + invented),
        precision=_ratio(caught, caught + invented),
        recall=_ratio(caught, caught + missed),
        kappa_interval=kappa_interval,
        precision_interval=_interval(caught, caught + invented),
        recall_interval=_interval(caught, caught + missed),
        false_negatives=missed,
        false_positives=invented,
        labelled_rate=labelled,
        predicted_rate=predicted,
        confusion=confusion,
        misses=tuple(misses[:MISSES_KEPT]),
    )


def rank_agreement(rows: Sequence[Rated], unscored: int, score: str, grader: str) -> ScoreCalibration:
    """Spearman's rho, with Bonett and Wright's interval (Psychometrika 65, 2000), and Somers' D as a share."""
    from scipy import stats

    if len(rows) < 2:
        raise TrackerError("The score rated fewer than two labelled rows, so there is nothing to rank.")
    labels, values = [row.label for row in rows], [row.value for row in rows]
    rho = interval = alike = None
    if len(set(labels)) > 1:
        alike = 0.5 if len(set(values)) == 1 else (1 + float(stats.somersd(labels, values).statistic)) / 2
    if len(set(labels)) > 1 and len(set(values)) > 1:
        rho = float(stats.spearmanr(labels, values).statistic)
    if rho is not None and len(rows) > 3:
        centre = math.atanh(max(-0.999, min(0.999, rho)))
        half = TWO_SIDED_95 * math.sqrt((1 + rho**2 / 2) / (len(rows) - 3))
        interval = min(rho, math.tanh(centre - half)), max(rho, math.tanh(centre + half))
    apart = abs(stats.rankdata(labels) - stats.rankdata(values))
    misses = [rows[place] for place in (-apart).argsort(kind="stable")[:MISSES_KEPT] if apart[place] > len(rows) / 4]
    figures = {"spearman": rho, "spearman_interval": interval, "ordered_alike": alike, "misses": misses}
    return ScoreCalibration.model_validate(
        {"score": score, "grader": grader, "n": len(rows), "unscored": unscored} | figures
    )


def _interval(part: int, whole: int) -> Interval | None:
    return wilson(part / whole, whole) if whole else None


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None
