"""Where in a text something was found."""

import re
from collections.abc import Iterator

Span = tuple[int, int]


def spans_of(pattern: re.Pattern[str], text: str) -> Iterator[Span]:
    """Those of the group `it`, if the pattern has one, and otherwise of the whole match."""
    return (found.span(pattern.groupindex.get("it", 0)) for found in pattern.finditer(text))
