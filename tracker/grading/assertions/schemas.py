"""Validates a reply's JSON against a schema, with a time limit on the schema's patterns."""

import copy
import re
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cache
from typing import Any

from jsonschema import FormatChecker, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.validators import extend, validator_for
from referencing import Registry, Resource
from referencing.jsonschema import DRAFT202012

from tracker.grading.json_text import comparable
from tracker.grading.patterns import Searcher

_searcher: ContextVar[Searcher] = ContextVar("searcher")


def find_error(document: Any, schema: dict[str, Any]) -> ValidationError | None:
    """The error that says most, if there is any. Raises `PatternTimeout`."""
    _searcher.set(Searcher())
    validator, schema = _extended(validator_for(schema)), copy.deepcopy(schema)
    for part in list(_subschemas(Resource.from_contents(schema, DRAFT202012))):
        part.pop("$schema", None)  # At this key, jsonschema would go back to its own validator.
        if patterns := part.get("patternProperties"):
            part["patternProperties"] = _MatchedKeys(patterns, set(_keys(document)))
    # An empty registry, so that a `$ref` is never fetched.
    checking = validator(schema, registry=Registry(), format_checker=FormatChecker())
    error: ValidationError | None = best_match(checking.iter_errors(document))
    return error


class _MatchedKeys(dict[str, Any]):
    """`patternProperties`, with each pattern replaced by a list of the keys that it matches.

    Three keywords give these patterns to `re`, and `unevaluatedProperties` is too large to write again.
    """

    def __init__(self, patterns: dict[str, Any], keys: set[str]) -> None:
        self._written = patterns
        for number, (pattern, subschema) in enumerate(patterns.items()):
            matched = [re.escape(key) for key in keys if _searcher.get().search(pattern, key)]
            self[rf"(?#{number})\A(?:{'|'.join(matched) if matched else '(?!)'})\Z"] = subschema

    def __missing__(self, pattern: str) -> Any:
        """A `$ref` can lead through a pattern as it was written."""
        return self._written[pattern]


@cache
def _extended(validator: Any) -> Any:
    return extend(validator, {"pattern": _pattern, "uniqueItems": _unique_items})  # type: ignore[no-untyped-call]


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _searcher.get().search(pattern, value):
        yield ValidationError("does not match")


def _unique_items(validator: Any, is_required: bool, value: Any, schema: Any) -> Iterator[ValidationError]:
    """jsonschema's own compares every object with every other."""
    if is_required and isinstance(value, list) and len(set(map(comparable, value))) < len(value):
        yield ValidationError("has an item twice")


def _subschemas(resource: Resource[Any]) -> Iterator[dict[str, Any]]:
    if isinstance(resource.contents, dict):
        yield resource.contents
        for inner in resource.subresources():
            yield from _subschemas(inner)


def _keys(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _keys(item)
