"""The figures by which a successor is chosen. Each comes from that candidate's own comparison."""

from dataclasses import dataclass

from tracker.records import Check, Comparison
from tracker.records.commands.ranking import Place, Ranking
from tracker.records.comparisons.checks import Increase
from tracker.reporting import phrases
from tracker.words import listed


@dataclass(frozen=True)
class Row:
    place: Place
    comparison: Comparison

    @property
    def quality(self) -> str:
        return "not judged" if self.place.quality is None else phrases.signed(self.place.quality)

    @property
    def interval(self) -> str:
        return phrases.signed_span(self.place.quality_interval) if self.place.quality_interval else ""

    @property
    def side_by_side(self) -> str:
        found = self.comparison.side_by_side
        return f"{found.worse} worse, {found.better} better" if found else "no judge"

    @property
    def cost(self) -> str:
        return phrases.money(found.candidate * 1000) if (found := self.usage("cost")) else "unknown"

    @property
    def latency(self) -> str:
        return f"{found.candidate:.3f} s" if (found := self.usage("latency")) else "unknown"

    def usage(self, name: str) -> Increase | None:
        return next((one for one in self.comparison.usage if one.name == name), None)

    def check(self, metric: str) -> Check | None:
        return next((check for check in self.comparison.checks if check.key == metric), None)


def rows(ranking: Ranking) -> list[Row]:
    return [Row(place, ranking.comparisons[place.number]) for place in ranking.places]


def metrics(ranking: Ranking) -> list[str]:
    """Those that any candidate was checked on as a whole, without the side-by-side judge's."""
    found = (phrases.metrics_of(one)[check.metric] for one in ranking.comparisons for check in one.checks)
    return [*dict.fromkeys(metric.name for metric in found if not (metric.refines or metric.evidence))]


def cautions(ranking: Ranking) -> list[str]:
    results, said = ranking.comparisons, []
    if names := [one.candidate.name for one in results if one.recheck is None and one.verdict == "inconclusive"]:
        said.append(f"There were no fresh samples to settle the doubts about {listed(names)}.")
    if any(one.policy != results[0].policy for one in results):
        said.append("These verdicts rest on different gate settings: each pair keeps those it was last judged by.")
    return said
