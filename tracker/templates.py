"""`{{name}}` in prompts and requests: plain substitution, in one pass, so that a value is never read as a template."""

import re
from collections.abc import Collection, Mapping

PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")


def fill(template: str, values: Mapping[str, str]) -> str:
    """A name with no value stays as it is written. One also finds its lower case, as a table's headers are read."""
    return PLACEHOLDER.sub(lambda match: values.get(match[1], values.get(match[1].lower(), match[0])), template)


def unfilled(template: str, names: Collection[str]) -> list[str]:
    """The placeholders that values with these names would leave."""
    return [name for name in PLACEHOLDER.findall(template) if name not in names and name.lower() not in names]
