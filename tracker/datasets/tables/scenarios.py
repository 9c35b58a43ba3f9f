"""Writes out the tests that a promptfoo configuration stands for, as promptfoo 0.126 does."""

import itertools
from collections.abc import Iterator
from typing import Any

from tracker import files

_TEST_KEYS = {
    "description", "vars", "assert", "options", "metadata", "threshold", "provider", "providers", "prompts",
    "id", "category", "expect", "group", "critical", "must_pass",
}  # fmt: skip


def placed_tests(tests: list[Any], defaults: Any = None, scenarios: Any = None) -> Iterator[tuple[str, Any]]:
    """Each test with its place. Raises `TypeError` or `AttributeError` for a part such as `file://a.yaml`."""
    for place, test in _own_and_scenario_tests(tests, scenarios):
        if defaults:
            is_alone = option(_merged(defaults, test), "disableDefaultAsserts")
            test = _merged(defaults | {"assert": []} if is_alone else defaults, test)
        for each in _combinations(test):
            yield place, each


def option(test: dict[str, Any], name: str) -> Any:
    options = test.get("options")
    return files.typed(options.get(name)) if isinstance(options, dict) else None


def _own_and_scenario_tests(tests: list[Any], scenarios: Any) -> Iterator[tuple[str, Any]]:
    yield from ((f"item {n}", test) for n, test in enumerate(tests, 1))
    for number, scenario in enumerate(scenarios or [], 1):
        configs, own = scenario.get("config") or [{}], scenario.get("tests") or [{}]
        for (c, config), (t, test) in itertools.product(enumerate(configs, 1), enumerate(own, 1)):
            yield f"scenario {number}, config {c}, test {t}", _merged(config, test)


def _merged(base: Any, test: Any) -> dict[str, Any]:
    """Lists are joined, and in blocks the test's own keys win."""
    test = {key: value for key, value in test.items() if value is not None}
    shared = {key for key in base.keys() & test.keys() if isinstance(test[key], list | dict) and base[key]}
    joined = {key: base[key] + test[key] if isinstance(test[key], list) else base[key] | test[key] for key in shared}
    return dict(base | test | joined)


def _combinations(test: Any) -> Iterator[Any]:
    """A variable that is a list of texts makes a test of each. In a case with its own prompt, it is one value."""
    given = test.get("vars") if isinstance(test, dict) and test.keys() <= _TEST_KEYS else None
    named = given.items() if isinstance(given, dict) else ()
    lists = {name: value for name, value in named if isinstance(value, list) and value and type(value[0]) is str}
    if not lists or option(test, "disableVarExpansion"):
        yield test
        return
    for number, values in enumerate(itertools.product(*lists.values()), 1):
        own_id = {"id": f"{test['id']}-{number}"} if "id" in test else {}
        yield test | own_id | {"vars": test["vars"] | dict(zip(lists, values, strict=True))}
