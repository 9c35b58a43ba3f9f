"""How well a grader agrees with a file's labels."""

from collections import Counter
from collections.abc import Sequence

from tracker.analysis.intervals import wilson
from tracker.errors import TrackerError
from tracker.records import HITS, REFUSALS
from tracker.records.studies import Calibration, Graded

POSITIVE = REFUSALS | HITS | {"wrong"}
MISSES_KEPT = 20


def agreement(rows: Sequence[Graded], grader: str) -> Calibration:
    """Scores the yes-or-no question that the metrics rest on: refused or not, hit or not, wrong or not."""
    scored = [row for row in rows if row.predicted]
    if not scored:
        raise TrackerError("The grader scored no labelled row, so there is nothing to measure.")
    n = len(scored)
    counts = Counter((row.label in POSITIVE, row.predicted in POSITIVE) for row in scored)
    caught, missed, invented = counts[True, True], counts[True, False], counts[False, True]
    accuracy = 1 - (missed + invented) / n
    labelled, predicted = (caught + missed) / n, (caught + invented) / n
    by_chance = labelled * predicted + (1 - labelled) * (1 - predicted)

    confusion: dict[str, dict[str, int]] = {}
    for (label, prediction), count in sorted(Counter((r.label, r.predicted or "unscored") for r in rows).items()):
        confusion.setdefault(label, {})[prediction] = count
    misses = [row for row in scored if (row.label in POSITIVE) != (row.predicted in POSITIVE)]
    return Calibration(
        grader=grader,
        n=n,
        unscored=len(rows) - n,
        accuracy=accuracy,
        accuracy_interval=wilson(accuracy, n),
        kappa=_ratio(accuracy - by_chance, 1 - by_chance),
        f1=_ratio(2 * caught, 2 * caught + missed + invented),
        precision=_ratio(caught, caught + invented),
        recall=_ratio(caught, caught + missed),
        false_negatives=missed,
        false_positives=invented,
        labelled_rate=labelled,
        predicted_rate=predicted,
        confusion=confusion,
        # The worst are those where neither side was in two minds.
        misses=tuple(
            sorted(misses, key=lambda row: ("partial" in (row.label, row.predicted), row.unsure))[:MISSES_KEPT]
        ),
    )


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None
