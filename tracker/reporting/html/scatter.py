"""Several candidates' quality: beside each one's name, and against their cost."""

from collections.abc import Iterator, Sequence

from markupsafe import Markup

from tracker.records.comparisons.checks import Increase
from tracker.reporting.html.charts import Scale, across, element, marker, svg, upright
from tracker.reporting.phrases import money, signed
from tracker.reporting.successors import Row
from tracker.words import shorten


class Plot:
    def __init__(self, rows: Sequence[Row]) -> None:
        self._scale = Scale.covering([-0.02, 0.02, *(end for row in rows for end in row.place.quality_interval or ())])
        judged = ((number, row) for number, row in enumerate(rows, 1) if row.place.quality_interval)
        self._priced = [(number, row, cost) for number, row in judged if (cost := row.usage("cost"))]

    @property
    def has_costs(self) -> bool:
        return any(cost.candidate for _, _, cost in self._priced)

    def interval(self, row: Row) -> Markup:
        if row.place.quality is None or row.place.quality_interval is None:
            return Markup()
        at, kind = self._scale.at, _kind(row)
        low, high = map(at, row.place.quality_interval)
        return svg(
            f"interval {kind}",
            *(upright(at(tick), "grid" if tick else "zero") for tick in self._scale.ticks),
            element("line", class_="whisker", x1=low, x2=high, y1="50%", y2="50%"),
            marker(kind, at(row.place.quality), "50%"),
        )

    def against_cost(self) -> Markup:
        return svg("lines scatter", *self._parts(), label="Quality against cost, for each candidate")

    def _parts(self) -> Iterator[Markup]:
        before = self._priced[0][2].baseline
        most = 1.15 * max(before, *(_span(cost)[1] for _, _, cost in self._priced))

        def x(cost: float) -> str:
            return across(cost / most)

        def y(quality: float) -> str:
            return across(1 - self._scale.share(quality))

        for tick in self._scale.ticks:
            yield element("line", class_="grid" if tick else "zero", x1=0, x2="100%", y1=y(tick), y2=y(tick))
            yield element("text", signed(tick).removesuffix(".0"), x=-10, y=y(tick), dy=4, text_anchor="end")
        for cost in (most * step / 3 for step in range(4)):
            anchor = "end" if cost > 0.9 * most else "middle"
            yield element("text", money(cost * 1000), x=x(cost), y="100%", dy=20, text_anchor=anchor)
        yield marker("baseline", x(before), y(0), "The baseline")
        for number, row, used in self._priced:
            (low, high), (least, highest) = row.place.quality_interval or (0, 0), _span(used)
            left, top, kind = x(used.candidate), y(row.place.quality or 0), _kind(row)
            yield element("line", class_=f"whisker {kind}", x1=left, x2=left, y1=y(low), y2=y(high))
            yield element("line", class_=f"whisker {kind}", x1=x(least), x2=x(highest), y1=top, y2=top)
            yield marker(kind, left, top, f"{row.place.name}: {row.quality} points, {row.cost}")
            side = {"dx": -9, "text_anchor": "end"} if used.candidate > 0.6 * most else {"dx": 9}
            yield element("text", f"{number}. {shorten(row.place.name, 22)}", x=left, y=top, dy=-7, **side)


def _span(cost: Increase) -> tuple[float, float]:
    if cost.interval is None:
        return cost.candidate, cost.candidate
    return cost.baseline * (1 + cost.interval[0]), cost.baseline * (1 + cost.interval[1])


def _kind(row: Row) -> str:
    return "regression" if row.comparison.exit_code else "candidate"
