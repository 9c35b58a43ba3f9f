"""Finds JSON in what a model wrote."""

import json
from collections.abc import Iterator
from typing import Any

MAX_TRIES = 200


def json_objects(text: str) -> Iterator[dict[str, Any]]:
    """The outermost objects, whether bare, fenced or amid prose."""
    decoder, position = json.JSONDecoder(strict=False), 0
    for _ in range(MAX_TRIES):
        if (position := text.find("{", position)) < 0:
            return
        try:
            found, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError):
            position += 1
        else:
            yield found
