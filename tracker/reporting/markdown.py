"""Markdown in which users' and models' text stays text: it cannot ping, link, load or break the layout."""

import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any
from urllib.parse import quote

from jinja2 import Environment
from markupsafe import Markup

from tracker.records import Comparison
from tracker.reporting import phrases
from tracker.reporting.templates import FIGURES, new_environment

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

    environment = new_environment(lambda value: text(cut(value)))
    environment.filters |= {name: partial(_as_written, environment.filters[name]) for name in FIGURES}
    environment.filters |= {"code": code, "link": link, "block": lambda value, *language: block(cut(value), *language)}
    return environment


def _as_written(write: Callable[..., str], *values: object) -> Markup:
    """A figure is our own text, so its sign needs no backslash."""
    return Markup(write(*values).replace("<", "&lt;"))


def _one_line(value: object) -> str:
    return " ".join(phrases.printable(value).split())


def _longest_ticks(value: str) -> int:
    return max(map(len, re.findall("`+", value)), default=0)
