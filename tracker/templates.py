"""`{{name}}` in prompts and requests: plain substitution, in one pass, so that a value is never read as a template."""

import re
from collections.abc import Mapping

PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")


def fill(template: str, values: Mapping[str, str]) -> str:
    """A name with no value stays as it is written."""
    return PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), template)
