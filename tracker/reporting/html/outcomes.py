"""What became of each case in one comparison, as the case browser's filters and signs need it."""

from collections import defaultdict
from collections.abc import Sequence

from tracker.analysis.methods import METHODS
from tracker.analysis.pairs import Pairs
from tracker.analysis.stats.intervals import ROUNDING
from tracker.records import Comparison, Reference, Run, Sample
from tracker.reporting.html.fitting import Json


class Outcomes:
    """All is by the case's key."""

    def __init__(self, comparison: Comparison, reference: Reference, candidate: Run) -> None:
        self.pairs = pairs = Pairs.of(reference, candidate, METHODS[comparison.method])
        self.keys = {(case.suite, case.id): key for key, case in pairs.cases.items()}
        self.first = _by_case(pairs.baseline_samples), _by_case(pairs.candidate_samples)
        self.fresh = _by_case(pairs.baseline_fresh), _by_case(pairs.candidate_fresh)
        self.behind = {*pairs.behind(comparison.checks, comparison.broken)["case"]}
        self.moves: dict[str, list[Json]] = defaultdict(list)
        for row in pairs.changes().itertuples():
            move = {"metric": row.metric, "direction": "worse" if row.worsening > 0 else "better"}
            self.moves[row.case].append(move | ({"recheck": _recheck(row.stayed)} if row.rechecked else {}))
        self.tags_by_check: dict[str, dict[str, set[str]]] = defaultdict(dict)
        for row in pairs.table.fillna({"worsening": 0}).assign(is_scored=pairs.table["worsening"].notna()).itertuples():
            tags = {"unchanged" if row.is_scored else "unscored"}
            if row.worsening:
                tags = {"changed", "worse" if row.worsening > 0 else "better"}
                tags |= {_recheck(row.stayed)} if row.rechecked else set()
            self.tags_by_check[row.case][row.metric] = tags
        for sample in pairs.candidate_samples:
            for metric in _bad_metrics(sample):
                self.tags_by_check[sample.case.key].get(metric, set()).add("failing")

    def tags(self, key: str) -> set[str]:
        """Its outcomes by all checks together."""
        first, moves = [side[key] for side in self.first], self.moves[key]
        tags = {move[part] for move in moves for part in ("direction", "recheck") if part in move}
        if moves:
            tags.add("changed")
        if key not in self.pairs.cases:
            tags.add("unpaired")
        elif not all(first) or not all(s.is_scored for side in first for some in side.values() for s in some):
            tags.add("unscored")
        elif not moves:
            tags.add("unchanged")
        if any(is_bad(sample) for some in first[1].values() for sample in some):
            tags.add("failing")
        return tags


def is_bad(sample: Sample) -> bool:
    return sample.hit is not None or bool(_bad_metrics(sample))


def state_of(sample: Sample) -> str:
    """Only a sample that is at its best on every metric is `good`. Nothing says which score is good enough."""
    if not sample.is_scored:
        return "unscored"
    if is_bad(sample):
        return "bad"
    return "partial" if any(share > ROUNDING for share in _badness(sample).values()) else "good"


def _bad_metrics(sample: Sample) -> set[str]:
    """Those that it fails, or on which it has the worst value that there is."""
    worst = {name for name, share in _badness(sample).items() if share >= 1 - ROUNDING}
    return worst | {name for name, fails in sample.failures().items() if fails}


def _badness(sample: Sample) -> dict[str, float]:
    return {metric.name: metric.badness(value) for metric, value in sample.values() if metric.gated}


def _recheck(stayed: bool) -> str:
    return "confirmed" if stayed else "flaky"


def _by_case(run: Sequence[Sample]) -> dict[str, dict[str, list[Sample]]]:
    found: dict[str, dict[str, list[Sample]]] = defaultdict(dict)
    for sample in run:
        found[sample.case.key].setdefault(sample.probe, []).append(sample)
    return found
