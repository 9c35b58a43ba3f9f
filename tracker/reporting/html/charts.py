"""Charts as inline SVG. Across, every position is a percentage, so a chart fits any width and its text keeps its size.

Colours and dashes come from report.css, by class.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from markupsafe import Markup

from tracker.records import Check, Metric, Policy
from tracker.reporting.phrases import change, figure, printable, signed

_DIAMOND = "M0 -6.5 6.5 0 0 6.5 -6.5 0Z"
_SQUARE = "M-4.5 -4.5H4.5V4.5H-4.5Z"
_RING = "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0 -8 0"
_DOT = "M-2 0a2 2 0 1 0 4 0a2 2 0 1 0 -4 0"
_SHAPES = {
    "regression": _DIAMOND, "waived": _DIAMOND, "improvement": _SQUARE, "unchanged": _RING, "open": _RING,
    "baseline": _RING, "candidate": _SQUARE, "other": _DOT,
}  # fmt: skip


@dataclass(frozen=True)
class Scale:
    """An axis of shares, between round numbers."""

    ticks: list[float]

    @classmethod
    def covering(cls, values: Iterable[float]) -> "Scale":
        low, *_, high = sorted([0.0, 0.0, *values])
        step = next(step for step in (0.01, 0.02, 0.05, 0.1, 0.25, 0.5) if high - low <= 5 * step or step == 0.5)
        first = math.floor(round(low / step, 6))
        return cls([n * step for n in range(first, max(math.ceil(round(high / step, 6)), first + 1) + 1)])

    def share(self, value: float) -> float:
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])

    def at(self, value: float) -> str:
        return across(self.share(value))


class Forest:
    """A forest plot, drawn a row at a time so that it can sit in a table. All rows share one scale."""

    def __init__(self, checks: Sequence[Check], policy: Policy, metrics: dict[str, Metric]) -> None:
        self._policy, self._metrics = policy, metrics
        ends = [check.as_share(end) for check in checks for end in check.shown_range or [check.difference]]
        self._scale = Scale.covering([*ends, *map(self._margin, checks), -policy.margin, policy.margin])

    def axis(self, metric: str) -> Markup:
        left, right = ("better", "worse") if self._metrics[metric].higher_is_worse else ("worse", "better")
        zero = self._scale.at(0)
        return svg(
            "axis",
            element("text", f"← {left}", x=zero, dx=-6, y=12, text_anchor="end"),
            element("text", f"{right} →", x=zero, dx=6, y=12),
            *(
                element("text", signed(tick).removesuffix(".0"), x=self._scale.at(tick), y=29, text_anchor="middle")
                for tick in self._scale.ticks
            ),
        )

    def row(self, check: Check) -> Markup:
        at = self._scale.at
        ends = [at(check.as_share(end)) for end in check.shown_range or ()]
        kind = marker_of(check)
        return svg(
            f"interval {kind}",
            *(upright(at(tick), "grid" if tick else "zero") for tick in self._scale.ticks),
            *([] if check.of_tests else [upright(at(self._margin(check)), "margin")]),
            *([element("line", class_="whisker", x1=ends[0], x2=ends[1], y1="50%", y2="50%")] if ends else []),
            marker(kind, at(check.as_share(check.difference)), "50%"),
            label=f"{change(check)}{'' if check.range else ' points'}",
        )

    def _margin(self, check: Check) -> float:
        margin = self._policy.margin_of(metric := self._metrics[check.metric], check.category)
        return margin if metric.higher_is_worse else -margin


@dataclass(frozen=True)
class Point:
    place: int
    value: float
    kind: str


@dataclass(frozen=True)
class Lines:
    """A line chart. `series` is by kind, and a point's place is its index in `labels`."""

    labels: list[str]
    series: dict[str, list[Point]]
    range: tuple[float, float] | None = None
    """A score's. Its values are on that scale."""

    def svg(self, label: str, *, number_every_place: bool = False) -> Markup:
        scale = Scale.covering([0.04, *(point.value for points in self.series.values() for point in points)])
        if self.range:
            scale = Scale([self.range[0] + (self.range[1] - self.range[0]) * step / 4 for step in range(5)])
        parts = []
        for tick in scale.ticks:
            y = across(1 - scale.share(tick))
            parts.append(element("line", class_="grid" if tick else "zero", x1=0, x2="100%", y1=y, y2=y))
            value = f"{tick:g}" if self.range else f"{tick:.0%}"
            parts.append(element("text", value, x=-10, y=y, dy=4, text_anchor="end"))
        if number_every_place:
            for place in range(0, len(self.labels), math.ceil(len(self.labels) / 12)):
                x = self._x(place)
                parts.append(element("text", self.labels[place], x=x, y="100%", dy=20, text_anchor="middle"))
        for kind, points in self.series.items():
            parts += self._line(kind, points, scale)
        return svg("lines", *parts, label=label)

    def _line(self, kind: str, points: list[Point], scale: Scale) -> Iterator[Markup]:
        places = [(self._x(point.place), across(1 - scale.share(point.value))) for point in points]
        for (x1, y1), (x2, y2) in pairwise(places):
            yield element("line", class_=f"line {kind}", x1=x1, y1=y1, x2=x2, y2=y2)
        for point, (x, y) in zip(points, places, strict=True):
            yield marker(point.kind, x, y, f"{self.labels[point.place]}: {figure(point.value, self.range)}")

    def _x(self, place: int) -> str:
        return across(place / (len(self.labels) - 1) if len(self.labels) > 1 else 0.5)


def marker_of(check: Check) -> str:
    kinds = {"broken": "regression", "tolerated": "waived", "suspicious": "open", "too few cases": "open"}
    return kinds.get(check.full_status, check.full_status if check.full_status in _SHAPES else "unchanged")


def bar(share: float, tick: float | None = None) -> Markup:
    """A share of the full width, with an optional mark to hold it against."""
    return svg(
        "bar",
        element("rect", class_="track", width="100%", height="100%"),
        element("rect", class_="fill", width=across(share), height="100%"),
        *([] if tick is None else [upright(across(tick), "tick")]),
    )


def key(kind: str) -> Markup:
    """A marker, for a legend."""
    return svg("key", marker(kind, "50%", "50%"))


def marker(kind: str, x: str, y: str, title: str = "") -> Markup:
    shape = element("path", element("title", title) if title else "", class_=f"marker {kind}", d=_SHAPES[kind])
    return element("svg", shape, x=x, y=y)


def upright(x: str, kind: str) -> Markup:
    return element("line", class_=kind, x1=x, x2=x, y1=0, y2="100%")


def svg(kind: str, *parts: Markup, label: str = "") -> Markup:
    """With no label, it only repeats the text beside it."""
    role = {"role": "img", "aria_label": label} if label else {"aria_hidden": "true"}
    return element("svg", Markup().join(parts), class_=kind, **role)


def element(name: str, content: str = "", /, **attributes: object) -> Markup:
    pairs = (Markup(' {}="{}"').format(key.rstrip("_").replace("_", "-"), value) for key, value in attributes.items())
    inner = content if isinstance(content, Markup) else printable(content)
    return Markup("<{0}{1}>{2}</{0}>").format(name, Markup().join(pairs), inner)


def across(share: float) -> str:
    return f"{share:.2%}"
