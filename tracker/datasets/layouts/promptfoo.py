"""Reads promptfoo's tests as cases."""

import re
from dataclasses import replace
from typing import Any

from tracker.datasets.columns.assertions import REFUSAL_TYPES, TYPES, comma_separated
from tracker.datasets.columns.templates import filled, resolved
from tracker.datasets.tables.cells import Cells, text
from tracker.datasets.tables.files import Table, column_name
from tracker.errors import UsageError

COLUMNS = ("__expected", "__expected1", "__description", "__metadata:category")

_OURS = ("id", "category", "prompt", "expect", "group", "critical", "must_pass", "context", "messages")
_NOTES = ("__description", "__metric", "__metadata")
_AFFIXES = ("__prefix", "__suffix")
_READ_OPTIONS = ("prefix", "suffix", "disableDefaultAsserts", "disableVarExpansion")
# These set up promptfoo's judge or its scheduling. Any other option changes what is sent or checked.
_UNUSED_OPTIONS = ("provider", "rubricPrompt", "factuality", "runSerially", "disableConversationVar", "repeat")
_EXPECTED = re.compile(r"([a-z][a-z0-9-]*)(?:\(([\d.]+)\))?(?::(.*))?", re.DOTALL)
# Types that we lack. Any other word before a colon is, as in promptfoo, part of a reply to be equalled.
_OTHER_TYPES = re.compile(
    r"(?:not-)?(?:(?:is|contains|context|model-graded|trace|trajectory|tool-call|agent|search)-.+|javascript|fn|eval"
    r"|python|ruby|file|webhook|similar|levenshtein|rouge-n|bleu|gleu|meteor|perplexity(?:-score)?|cost|latency|pi"
    r"|factuality|g-eval|answer-relevance|conversation-relevance|classifier|moderation|guardrails|finish-reason"
    r"|select-best|max-score|word-count|skill-used)"
)


def as_cases(table: Table) -> Table:
    """A CSV of tests in the shape of a list of them. A table of any other kind is returned as it is."""
    is_csv = any(column.startswith(("__expected", *_NOTES, *_AFFIXES)) for column in table.columns)
    if not is_csv and not {"vars", "assert"}.intersection(table.columns):
        return table
    variables = [column for column in table.columns if not column.startswith("__") and column not in _OURS]
    kept = [] if is_csv else [name for name in table.columns if name != "options"]
    table = table.converted(lambda cells: _from_csv(cells, variables) if is_csv else _from_test(cells))
    return replace(table, columns=kept).having(table.filled_columns())


def with_affixes(table: Table) -> Table:
    """With each test's prefix and suffix around its finished prompt."""
    if not set(_AFFIXES).intersection(table.columns):
        return table
    return replace(table.converted(_add_affixes), columns=[name for name in table.columns if name not in _AFFIXES])


def _add_affixes(cells: Cells) -> Cells:
    before, after = (filled(text(cells.get(name, ""), name), cells, name[2:]) for name in _AFFIXES)
    if (before or after) and not isinstance(cells.get("prompt"), str):
        raise UsageError("a prefix or suffix needs a prompt that is text. Write it into the messages.")
    cells = {name: value for name, value in cells.items() if name not in _AFFIXES}
    return cells | {"prompt": before + cells["prompt"] + after} if before or after else cells


def _from_test(cells: Cells) -> Cells:
    given = cells.get("options")
    options = given if isinstance(given, dict) else {}
    changes = [f"options.{key}" for key in options if key not in _READ_OPTIONS + _UNUSED_OPTIONS]
    changes += [key for key in ("threshold", "assertscoringfunction", "provideroutput") if key in cells]
    if changes:
        raise UsageError(f"promptfoo's {changes[0]} is not supported, and the test would differ without it. Remove it.")
    cells = {name: value for name, value in cells.items() if value is not options}
    cells |= {f"__{key}": options[key] for key in ("prefix", "suffix") if options.get(key)}
    cells |= {column_name(f"options.{key}"): options[key] for key in _UNUSED_OPTIONS if key in options}
    return cells | ({"vars": resolved(cells["vars"])} if isinstance(cells.get("vars"), dict) else {})


def _from_csv(cells: Cells, names: list[str]) -> Cells:
    for column in cells:
        if column.startswith("__") and not column.startswith(("__expected", *_NOTES, *_AFFIXES)):
            raise UsageError(f"promptfoo's {column} is not supported, and the test would differ without it. Remove it.")
    expected = [_assertion(text(value, name)) for name, value in cells.items() if name.startswith("__expected")]
    named = {"metric": cells["__metric"]} if "__metric" in cells else {}
    variables = resolved({name: cells.get(name, "") for name in names})
    ours = {name: cells[key] for name in _OURS for key in (name, f"__metadata:{name}") if key in cells}
    ours |= {name: cells[name] for name in (*_AFFIXES, "__description") if name in cells}
    notes = {name.removeprefix("__metadata:"): value for name, value in cells.items() if name.startswith("__metadata:")}
    ours |= {f"metadata.{name}": value for name, value in notes.items() if name not in _OURS}
    if names in (["question"], ["input"]) and "prompt" not in ours and names[0] in cells:
        ours["prompt"] = cells[names[0]]
    return ours | {"variables": variables, "assertions": [entry | named for entry in expected]}


def _assertion(written: str) -> dict[str, Any]:
    """`type: value`, or else the reply itself."""
    if match := _EXPECTED.fullmatch(written):
        kind, threshold, value = match.groups()
        kind = "llm-rubric" if kind == "grade" and value else kind
        name = column_name(kind)
        if name.removeprefix("not_") in TYPES or name in REFUSAL_TYPES or _OTHER_TYPES.fullmatch(kind):
            value = (value or "").strip() or None
            is_list = value and kind.endswith(("-all", "-any"))
            entry = {"type": kind, "value": comma_separated(value) if is_list else value}
            return entry | {"threshold": threshold} if threshold else entry
    return {"type": "equals", "value": written}
