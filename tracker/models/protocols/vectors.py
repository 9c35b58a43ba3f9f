"""Writes an embedding as the text of a reply."""

import json
import math
from typing import Any

from tracker.errors import CallFailed

DECIMALS = 6


def vector_text(vector: Any) -> str:
    """The unit vector as a JSON list, so that a dot product is a cosine. Raises if it has no direction."""
    is_numbers = isinstance(vector, list) and all(type(number) in (int, float) for number in vector)
    length = math.hypot(*vector) if is_numbers else 0.0
    if not 0 < length < math.inf:
        raise CallFailed("its vector is empty, all zeros or not finite numbers", str(vector), transient=True)
    return json.dumps([round(number / length, DECIMALS) for number in vector], separators=(",", ":"))
