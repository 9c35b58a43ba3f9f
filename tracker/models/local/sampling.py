"""The parameters that a local model takes."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field, ValidationError

from tracker.errors import UsageError
from tracker.records import Settings


class Sampling(Settings):
    max_tokens: int = Field(default=256, ge=1)
    temperature: float = Field(default=0, ge=0)
    top_p: float = Field(default=1, gt=0, le=1)


def read_sampling(name: str, params: Mapping[str, Any]) -> Sampling:
    try:
        return Sampling.model_validate(dict(params))
    except ValidationError as error:
        problems = "; ".join(f"{problem['loc'][0]}: {problem['msg']}" for problem in error.errors())
        raise UsageError(f"local/{name} takes {', '.join(Sampling.model_fields)} ({problems}).") from error
