"""What the Markdown and HTML templates have in common."""

from collections.abc import Callable

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from tracker import bundled
from tracker.reporting import broken, phrases, reviews, story
from tracker.reporting.edits import Edits

FIGURES = ("percent", "figure", "signed", "span", "signed_span", "change", "change_range", "p_value", "money")
"""The functions of `phrases` that are also filters."""


def new_environment(finalize: Callable[[object], str]) -> Environment:
    """Every `{{ value }}` passes through `finalize`."""
    environment = Environment(
        loader=FileSystemLoader(bundled.REPORTS),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=finalize,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {name: getattr(phrases, name) for name in FIGURES}
    environment.globals |= {"broken": broken, "phrases": phrases, "reviews": reviews, "story": story, "Edits": Edits}
    return environment
