"""Gathers a configuration's tests from its files, and writes out what its defaults and scenarios stand for."""

import itertools
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from tracker import files
from tracker.datasets.layouts import promptfoo
from tracker.datasets.tables.cells import listed
from tracker.datasets.tables.files import Row, Table, column_name, read_table
from tracker.datasets.tables.scenarios import placed_tests
from tracker.errors import UsageError
from tracker.scaffold.promptfoo import credentials
from tracker.scaffold.promptfoo.notes import Notes
from tracker.scaffold.promptfoo.source import DATA, FILE, Source, is_file

Test = dict[str, Any]

MAX_TESTS = 100_000
OTHER = "other:"
"""Starts the name of an option that holds one of a test's other keys."""
_KEYS = ("description", "vars", "assert", "options", "metadata")
_SHEET = re.compile(r"(.+\.xlsx)#(.+)")
_READ_BY_SUITES = ("__expected", "__metric", "__metadata:category")


def read_tests(source: Source, known: Collection[str], notes: Notes) -> list[Test]:
    """`known` are the variables that the prompts name. A default that cannot be read stops all, as all would differ."""
    config = source.config
    own = list(_gathered(config.get("tests"), source, known, notes))
    scenarios = []
    for number, entry in enumerate(listed(config.get("scenarios")), 1):
        with notes.trying(f"scenario {number}", "the scenario"):
            for scenario in source.items(entry):
                parts = {key: list(_gathered(scenario.get(key), source, known, notes)) for key in ("config", "tests")}
                if any(scenario.get(key) and not found for key, found in parts.items()):
                    raise UsageError("none of its tests, or of its config, could be read.")
                scenarios.append(parts)
    if not config.get("tests") and not config.get("scenarios"):
        own = [{}]
    try:
        defaults = _tidied(source.loaded(config.get("defaultTest")) or {}, source, None)
        tests = [test for _, test in itertools.islice(placed_tests(own, defaults, scenarios), MAX_TESTS + 1)]
    except (AttributeError, TypeError, UsageError) as error:
        cause = error if isinstance(error, UsageError) else "write it as keys and values."
        raise UsageError(f"Cannot read defaultTest, which every test needs: {cause}") from None
    if len(tests) > MAX_TESTS:
        raise UsageError(f"The configuration has more than the limit of {MAX_TESTS:,} tests. Split it.")
    return tests


def _gathered(given: Any, source: Source, known: Collection[str], notes: Notes) -> Iterator[Test]:
    for number, entry in enumerate(listed(given), 1):
        with notes.trying(f"entry {number} of tests", "it"):
            if isinstance(entry, dict) and "path" not in entry:
                yield _tidied(entry, source, None)
                continue
            if ".py" in (reference := entry["path"] if isinstance(entry, dict) else entry):
                raise UsageError("code makes these tests. Save them as a file.")
            reference, sheet = found.groups() if (found := _SHEET.fullmatch(reference)) else (reference, None)
            for path in source.paths(reference):
                for row, test in enumerate(_in_file(path, source, known, sheet), 1):
                    with notes.trying(f"test {row} of {path.name}", "the test"):
                        yield _tidied(test, source, path.parent)


def _in_file(path: Path, source: Source, known: Collection[str], sheet: str | None) -> list[Any]:
    if path.suffix.lower() in DATA:
        return source.items(source.value(path), path.parent)
    if path.suffix.lower() == ".jsonl":
        return [files.parse_json(line, path.name) for line in source.text(path).split("\n") if line.strip()]
    table = read_table(path, {*promptfoo.COLUMNS, *known}, sheet)
    return [_from_row(row, table.headers) for row in table.rows]


def _from_row(row: Row, headers: Collection[str]) -> Test:
    """Variables keep the spelling of their headers, by which prompts and Python code name them."""
    read = {name: cell for name, cell in row.cells.items() if name.startswith(_READ_BY_SUITES)}
    (case,) = promptfoo.as_cases(Table("", ["__expected"], [Row(row.place, read)])).rows
    rest = {name[2:]: cell for name, cell in row.cells.items() if name.startswith("__") and name not in read}
    return {
        "vars": {name: row.cells.get(column_name(name), "") for name in headers if not name.startswith("__")},
        "assert": case.cells["assertions"],
        "metadata": {"category": case.cells["category"]} if "category" in case.cells else {},
        "options": {name: rest.pop(name) for name in ("prefix", "suffix") if name in rest},
        **{name: cell for name, cell in rest.items() if not name.startswith("metadata")},
    }


def _tidied(test: Any, source: Source, base: Path | None) -> Test:
    """With its files read, but for its variables': those are listed by their full paths, since a glob makes tests."""
    credentials.remember(test)
    variables = test.get("vars") or {}
    if not isinstance(variables, dict):
        parts = source.items([FILE + name.removeprefix(FILE) for name in listed(variables)], base)
        credentials.remember(variables := {name: value for part in parts for name, value in part.items()})

    def found(value: Any) -> Any:
        if isinstance(value, list) and any(map(is_file, value)):
            return [one for item in value for one in listed(found(item))]
        if not is_file(value):
            return value
        paths = [f"{FILE}{path}" for path in source.paths(value, base)]
        return paths if len(paths) > 1 else paths[0]

    others = {OTHER + key: value for key, value in test.items() if key not in _KEYS and value is not None}
    return {key: test[key] for key in _KEYS if test.get(key)} | {
        "vars": {str(name): found(value) for name, value in variables.items()},
        "assert": listed(test.get("assert")),
        "options": (test.get("options") or {}) | others,
    }
