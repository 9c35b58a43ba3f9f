"""Stands in for promptfoo's checks and hooks. `tracker init --from` copies it into a project, to edit freely."""

from __future__ import annotations

import asyncio
import importlib.util
import inspect
import json
import math
import re
import shutil
import subprocess
import sys
import textwrap
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

TEST = "promptfoo_test"
"""The variable that holds, as JSON, a test's metadata and those of its variables that are not text."""
RESPONSE = "promptfoo_response"
"""The key of the passage that holds what a provider returned beside its text."""

Loader = Callable[[], Callable[..., Any]]


class Thrown(Exception):
    """JavaScript threw an error on a reply, which fails its assertion."""


def has_text(kind: str, value: Any) -> Callable[..., bool]:
    """A text assertion that reads what a transform made. Without a transform, the suite holds it."""

    def check(output: str) -> bool:
        if kind == "equals":
            return bool(output == value if isinstance(value, str) else _parsed(output) == value)
        if kind == "regex":
            return bool(re.search(value, output))
        if kind == "starts-with":
            return output.startswith(value)
        phrases = value if isinstance(value, list) else [value]
        found = [one.lower() in output.lower() if kind.startswith("i") else one in output for one in phrases]
        return any(found) if kind.endswith("-any") else all(found)

    return check


def is_json(schema: Any = None) -> Callable[..., bool]:
    def check(output: str) -> bool:
        import jsonschema

        try:
            jsonschema.validate(json.loads(output), schema or {})
        except (ValueError, jsonschema.ValidationError):
            return False
        return True

    return check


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
    names: dict[str, Any] = {"json": json, "math": math, "__file__": __file__, "__name__": "assertion"}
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


def require_node() -> None:
    if not shutil.which("node"):
        raise RuntimeError("The JavaScript assertions need Node.js, and there is no `node` on PATH. Install it.")


def javascript(code: str | None = None, file: str | None = None, name: str | None = None) -> Callable[..., Any]:
    """Inline code, or a function that a file exports. Node runs it."""
    here = Path(__file__).resolve()
    source = {"code": code, "file": file and str(here.parent / file), "name": name}

    def run(output: Any, context: dict[str, Any]) -> Any:
        request = json.dumps(source | {"output": output, "context": context}).encode()
        node = subprocess.run(["node", here.with_suffix(".cjs")], input=request, capture_output=True, timeout=100)
        if node.returncode or not node.stdout:
            raise RuntimeError(f"Node gave no result: {node.stderr.decode(errors='replace')}")
        outcome = json.loads(node.stdout.splitlines()[-1])
        if "thrown" in outcome:
            raise Thrown(outcome["thrown"])
        if "broken" in outcome:
            raise RuntimeError(outcome["broken"])
        return outcome.get("result")

    return run


def on_text(check: Callable[[str], bool]) -> Loader:
    return lambda: lambda output, context: check(_as_text(output))


def assertion(
    load: Loader,
    threshold: float | None = None,
    config: Any = None,
    transforms: Sequence[Loader] = (),
    negate: bool = False,
    parses_json: bool = False,
) -> Callable[..., Any]:
    """With `parses_json`, a reply that is JSON is given as its value, as promptfoo gives structured output."""

    def check(text: str, case: dict[str, Any], context: list[str] | None, tool_calls: list[Any]) -> tuple[bool, str]:
        output = _parsed(text) if parses_json else text
        if tool_calls and not text:
            output = [{"type": "function", "function": call} for call in tool_calls]
        response = {"output": output} | _kept_response(context)
        output, test = response["output"], _test(case["variables"])
        given = {"vars": test["vars"], "prompt": case["prompt"], "test": test, "config": config or {}}
        given |= {"providerResponse": response, "metadata": response.get("metadata") or {}}
        try:
            for transform in transforms:
                if (output := transform()(output, given)) is None:
                    return False, "its transform gave nothing"
            holds, reason = _outcome(load()(output, given), threshold)
        except Thrown as error:
            return False, str(error)
        return (False, "it gave no result") if holds is None else (holds != negate, reason)

    return check


def provider(load: Loader) -> Callable[..., Any]:
    def reply(messages: list[dict[str, Any]], variables: dict[str, str], **config: Any) -> Any:
        prompt = messages[0]["content"] if len(messages) == 1 else json.dumps(messages)
        test = _test(variables)
        result = load()(prompt, {"config": config}, {"vars": test["vars"], "test": test})
        if result.get("error"):
            raise RuntimeError(result["error"])
        output, used = result["output"], result.get("tokenUsage") or {}
        answer = {
            "content": output if isinstance(output, str) else json.dumps(output),
            "usage": {"prompt_tokens": used.get("prompt"), "completion_tokens": used.get("completion")},
        }
        if rest := {key: value for key, value in result.items() if key != "output" or not isinstance(value, str)}:
            passages = [variables["context"]] if variables.get("context") else []
            answer["context"] = [*passages, json.dumps({RESPONSE: rest}, default=str)]
        return answer

    return reply


def _outcome(result: Any, threshold: float | None) -> tuple[bool | None, str]:
    if isinstance(result, str):
        result = _parsed(result.lower() if result.lower() in ("true", "false") else result)
    if isinstance(result, bool):
        return result, ""
    if isinstance(result, dict):
        passes = bool(result["pass"] if "pass" in result else result["pass_"])
        return passes and (threshold is None or result.get("score", 1) >= threshold), result.get("reason", "")
    if result is None or isinstance(result, str | list):
        return None, ""
    return bool(result > 0 if threshold is None else result >= threshold), f"it scored {result}"


def _test(variables: dict[str, str]) -> dict[str, Any]:
    test: dict[str, Any] = json.loads(variables.get(TEST) or "{}")
    own = {name: value for name, value in variables.items() if not name.startswith("promptfoo_")}
    return {"metadata": {}} | test | {"vars": own | test.get("vars", {})}


def _kept_response(passages: list[str] | None) -> dict[str, Any]:
    last = _parsed(passages[-1]) if passages else None
    return dict(last.get(RESPONSE, {})) if isinstance(last, dict) else {}


def _parsed(text: str) -> Any:
    with suppress(ValueError):
        return json.loads(text)
    return text


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
