"""Fills `{{name}}` in prompts, requests and suites. It takes one pass, so a value is never read as a template."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from tracker.secrets import map_text

_PLACEHOLDER = re.compile(r"\{\{\s*(\w[\w .-]*?)\s*\}\}")


def placeholders(template: str) -> list[str]:
    return _PLACEHOLDER.findall(template)


def fill(template: Any, values: Mapping[str, Any], spelling: Callable[[str], str] = str.lower) -> Any:
    """Fill each string of a JSON value. A placeholder that stands alone keeps its value's type.

    A name is looked up as it is written, and then by its `spelling`. One with no value stays as it is.
    """

    def value_of(found: re.Match[str]) -> Any:
        return values.get(found[1], values.get(spelling(found[1]), found[0]))

    def as_text(found: re.Match[str]) -> str:
        return value if isinstance(value := value_of(found), str) else json.dumps(value, ensure_ascii=False)

    def fill_text(text: str) -> Any:
        if "{{" not in text:
            return text
        return value_of(whole) if (whole := _PLACEHOLDER.fullmatch(text)) else _PLACEHOLDER.sub(as_text, text)

    return map_text(template, fill_text)


def unfilled(template: str, names: Collection[str]) -> list[str]:
    """The one-word placeholders that values with these names would leave. Others may be meant as text."""
    return [n for n in placeholders(template) if re.fullmatch(r"\w+", n) and n not in names and n.lower() not in names]
