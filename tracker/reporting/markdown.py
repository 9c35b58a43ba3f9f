"""Markdown in which users' and models' text stays text: it cannot ping, link, load or break the layout."""

import re
from functools import cache
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from tracker import bundled
from tracker.records import Comparison
from tracker.reporting import broken, phrases, reviews

# Escaping does not stop GitHub from linking these. Only code is left alone.
_LINKED = re.compile(r"(?<!\S)(\S*(?:@|#\d|GH-\d|://|www\.|:(?!\d\d:)[\w+-]+:|\$)\S*)", re.IGNORECASE)
_MARKUP = re.compile(r"[\\`*\[\]<>|~&!#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")


def text(value: object) -> Markup:
    """One line of prose. Every `{{ value }}` in a template passes through here."""
    if isinstance(value, Markup):
        return value
    parts = _LINKED.split(_one_line(value))
    line = "".join(code(part) if i % 2 else _MARKUP.sub(r"\\\g<0>", part) for i, part in enumerate(parts))
    return Markup(_LIST_NUMBER.sub(r"\1\\\2", line))


def code(value: object, most: int = 200) -> Markup:
    """Inline code that is also safe in a table's cell."""
    line = _one_line(value)
    line = (line[:most] + "…" if len(line) > most else line).replace("|", "¦") or " "
    ticks = "`" * (_longest_ticks(line) + 1)
    return Markup(f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`")


def block(value: object, language: str = "text") -> Markup:
    body = phrases.printable(value)
    fence = "`" * max(3, _longest_ticks(body) + 1)
    return Markup(f"{fence}{language}\n{body}\n{fence}")


def link(label: str, url: str) -> Markup:
    """Only a web address of a sane length becomes a link."""
    address = quote(url, safe=":/?#=&%+,;@", errors="replace")
    is_web = address.startswith(("http://", "https://")) and len(address) <= 2_000
    return Markup(f"[{text(label)}]({address})") if is_web else text(f"{label}: {url[:200]}")


def render(template: str, *, longest: int | None = None, **values: Any) -> str:
    """`longest` cuts each piece of prose and each block to that many characters."""
    return _environment(longest).get_template(template).render(**values)


def report(comparison: Comparison) -> str:
    return render("report.md.j2", c=comparison)


@cache
def _environment(longest: int | None) -> Environment:
    def cut(value: object) -> object:
        is_long = longest and isinstance(value, str) and not isinstance(value, Markup) and len(value) > longest
        return f"{str(value)[:longest]}…" if is_long else value

    environment = Environment(
        loader=FileSystemLoader(bundled.REPORTS),
        autoescape=True,  # Only so that macros return `Markup`; `finalize` does the escaping.
        undefined=StrictUndefined,
        finalize=lambda value: text(cut(value)),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"code": code, "link": link, "block": lambda value, *language: block(cut(value), *language)}
    for figure in (
        phrases.percent,
        phrases.figure,
        phrases.signed,
        phrases.span,
        phrases.signed_span,
        phrases.p_value,
        phrases.money,
    ):
        environment.filters[figure.__name__] = lambda *values, figure=figure: Markup(
            figure(*values).replace("<", "&lt;")
        )
    environment.globals |= {"broken": broken, "phrases": phrases, "reviews": reviews}
    return environment


def _one_line(value: object) -> str:
    return " ".join(phrases.printable(value).split())


def _longest_ticks(value: str) -> int:
    return max(map(len, re.findall("`+", value)), default=0)
