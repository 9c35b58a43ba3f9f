"""Stands in for promptfoo's checks and Python hooks. `tracker init --from` copies it into a project, to edit freely."""

from __future__ import annotations

import asyncio
import importlib.util
import inspect
import json
import math
import re
import sys
import textwrap
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any


def contains_json(schema: Any = None) -> Callable[..., bool]:
    def check(output: str) -> bool:
        import jsonschema

        end = 0
        for start in re.finditer(r"\{", output):
            try:
                if start.start() >= end:
                    found, end = json.JSONDecoder().raw_decode(output, start.start())
                    jsonschema.validate(found, schema or {})
                    return True
            except (ValueError, jsonschema.ValidationError):
                continue
        return False

    return check


def levenshtein(wanted: str, most: float) -> Callable[..., bool]:
    def check(output: str) -> bool:
        if abs(len(output) - len(wanted)) > most:
            return False
        row = list(range(len(wanted) + 1))
        for letter in output:
            above, row = row, [row[0] + 1]
            for n, other in enumerate(wanted):
                row.append(min(above[n + 1] + 1, row[n] + 1, above[n] + (letter != other)))
        return row[-1] <= most

    return check


def word_count(least: float, most: float | None) -> Callable[..., bool]:
    return lambda output: least <= len(output.split()) <= (math.inf if most is None else most)


@cache
def inline(code: str) -> Callable[..., Any]:
    """An expression, or the body of a function, of `output` and `context`."""
    body = code if "\n" in code.strip() or code.startswith("return ") else f"return {code}"
    names: dict[str, Any] = {"json": json, "math": math}
    exec(f"def main(output, context):\n{textwrap.indent(body, '    ')}", names)
    main: Callable[..., Any] = names["main"]
    return main


@cache
def script(file: str, function: str) -> Callable[..., Any]:
    path = (Path(__file__).parent / file).resolve()
    sys.path.insert(0, str(path.parent))
    spec: Any = importlib.util.spec_from_file_location(f"promptfoo_{path.stem}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    found = getattr(module, function)
    return (lambda *arguments: asyncio.run(found(*arguments))) if inspect.iscoroutinefunction(found) else found


def assertion(load: Callable[[], Any], threshold: float | None, config: Any) -> Callable[..., Any]:
    def check(output: str, case: dict[str, Any]) -> Any:
        variables = case["variables"]
        context = {"vars": variables, "prompt": case["prompt"], "test": {"vars": variables}, "config": config}
        result = load()(output, context)
        if isinstance(result, str):
            result = json.loads(result.lower() if result.lower() in ("true", "false") else result)
        if isinstance(result, bool):
            return result
        if not isinstance(result, dict):
            return result > 0 if threshold is None else result >= threshold
        passes = bool(result["pass"] if "pass" in result else result["pass_"])
        return passes and (threshold is None or result.get("score", 1) >= threshold), result.get("reason", "")

    return check


def provider(load: Callable[[], Any]) -> Callable[..., Any]:
    def reply(messages: list[dict[str, Any]], variables: dict[str, str], **config: Any) -> Any:
        prompt = messages[0]["content"] if len(messages) == 1 else json.dumps(messages)
        result = load()(prompt, {"config": config}, {"vars": variables})
        if result.get("error"):
            raise RuntimeError(result["error"])
        return result["output"] if isinstance(result["output"], str) else json.dumps(result["output"])

    return reply
