"""Fills the templates, and inlines the one style sheet and the one script that the page's policy allows."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from typing import Any

from jinja2 import Environment
from markupsafe import Markup

from tracker import bundled
from tracker.records import Comparison, Evidence, RunSummary
from tracker.records.commands.ranking import Ranking
from tracker.reporting import phrases, successors
from tracker.reporting.comment import headline
from tracker.reporting.html import charts, figures, scatter
from tracker.reporting.templates import new_environment


def report(
    comparison: Comparison,
    evidence: Evidence | None = None,
    history: Sequence[RunSummary] = (),
    *,
    include_sensitive: bool = False,
    served: bool = False,
) -> str:
    """With no `evidence` the page has no case browser. `history` is the main line, oldest first.

    A page that is `served` by `tracker review` may send decisions back to it.
    """
    from tracker.reporting.html.cases import Browser  # It loads pandas, which a failure should not wait for.

    browser = Browser(comparison, evidence, include_sensitive) if evidence else None
    return _render(
        "report.html.j2",
        c=comparison,
        headline=headline(comparison),
        curves=figures.psr_curves(comparison),
        trends=figures.trends(comparison, history) if comparison.evaluated else {},
        cases=browser.cases() if browser else None,
        review_data=browser.review_data() if browser else None,
        include_sensitive=include_sensitive,
        served=served,
    )


def ranking(result: Ranking, folders: Sequence[str]) -> str:
    """`folders` hold the candidates' own reports."""
    rows = successors.rows(result)
    values = {"metrics": successors.metrics(result), "cautions": successors.cautions(result)}
    return _render("index.html.j2", r=result, rows=rows, folders=folders, plot=scatter.Plot(rows), **values)


def failure(message: str) -> str:
    return _render("failure.html.j2", message=message)


@cache
def _environment() -> Environment:
    environment = new_environment(lambda value: value if isinstance(value, Markup) else phrases.printable(value))
    environment.filters |= {"count": "{:,}".format, "age": phrases.age}
    environment.globals["charts"] = charts
    return environment


def _render(template: str, **values: Any) -> str:
    style, script = _joined("report.css", "review.css"), _joined("report.js", "review-marks.js", "review.js")
    policy = (
        f"default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    if values.get("served"):
        policy += "; connect-src 'self'"
    inlined = {"policy": Markup(policy), "style": Markup(style), "script": Markup(script)}
    return _environment().get_template(template).render(**inlined, **values)


def _joined(*names: str) -> str:
    return "\n".join((bundled.REPORTS / name).read_text(encoding="utf-8") for name in names)


def _digest(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
