"""What all records share."""

import hashlib
import json
from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class Record(BaseModel):
    """An immutable value that is stored as JSON."""

    model_config = ConfigDict(frozen=True)


class Settings(BaseModel):
    """An immutable value that people write, so an unknown key is a mistake."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


def digest(value: Any) -> str:
    """128 bits of the SHA-256 of a JSON value, whatever the order of its keys."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def unless_set() -> Any:
    """A field that most records do without, and that is then left out of their JSON."""
    return Field(default=None, exclude_if=lambda value: value is None)
