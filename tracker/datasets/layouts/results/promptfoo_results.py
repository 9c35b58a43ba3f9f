"""Reads promptfoo's results as rows of recorded results."""

import re
from collections import Counter
from typing import Any

from tracker import files, secrets
from tracker.datasets.layouts.results.harnesses import (
    HARNESS,
    REFUSED,
    converted,
    from_metadata,
    key_in,
    remember_keys,
    reply_cells,
)
from tracker.datasets.tables.cells import Cells, listed, number, prose
from tracker.datasets.tables.files import Table, from_records
from tracker.records import digest

_SIGNED = re.compile(r"(?m)^(?:Signature|Redacted Thinking): \S*(?:\n\n|\Z)")
_DELIBERATES = re.compile(r"(?i)\b(?:the user|(?:I|we) (?:should|need to))\b|\A(?:wait|hmm|let me)\b")
_PROMPTFOO_ERROR = "2"


def from_promptfoo(table: Table) -> Table:
    rows = list(converted(table.source, ((row.place, row.cells) for row in table.rows), _promptfoo_row))
    # One provider, tried with several prompts or settings, is several models.
    variants: dict[str, set[tuple[int, str]]] = {}
    for _, cells in rows:
        variants.setdefault(cells["model"], set()).add(cells["variant"])
    seen: Counter[tuple[str, str]] = Counter()
    categories: dict[str, Any] = {}
    for _, cells in rows:
        if len(order := sorted(variants[cells["model"]])) > 1:
            cells["model"] += f"#{order.index(cells['variant']) + 1}"
        seen[cells["model"], cells["id"]] += 1
        cells["repeat"] = str(seen[cells["model"], cells["id"]] - 1)
        cells["category"] = categories.setdefault(cells["id"], cells["category"])
    return from_records(table.source, rows)


def _promptfoo_row(result: Cells) -> Cells:
    """The case is the test's variables and assertions, so that it pairs across providers and prompts."""
    test, response, grading = (result.get(key) or {} for key in ("testcase", "response", "gradingresult"))
    given = test.get("vars") or result.get("vars") or {}
    remember_keys([given, test.get("provider"), test.get("options")])
    variables = {
        name: prose(value)
        for name, value in sorted(given.items())
        if not (name.startswith("_") or name == "sessionId" or key_in(name, value))
    }
    asked = [f"{name}: {value}" if len(variables) > 1 else value for name, value in variables.items()]
    provider = result["provider"]
    name = provider.get("label") or provider["id"] if isinstance(provider, dict) else provider
    label = (result.get("prompt") or {}).get("label", "")
    reason = result.get("failurereason")
    is_error = reason == _PROMPTFOO_ERROR or response.get("error") or ("error" in result and not grading)
    checks = listed(grading.get("componentResults"))
    is_ungraded = any((check.get("metadata") or {}).get("graderError") for check in checks)
    scores = ({"overall": result["score"]} if "score" in result else {}) | (result.get("namedscores") or {})
    reply = reply_cells(_without_thinking(response.get("output")))
    return {
        "id": digest([variables, _essence(test.get("assert"))])[:12],
        "prompt": "\n".join(asked).strip() or test.get("description") or "(a test with no variables)",
        **from_metadata(test.get("metadata")),
        **reply,
        "finish_reason": response.get("finishReason"),
        REFUSED: response.get("isRefusal") is True or reply[REFUSED],
        "error": prose(response.get("error") or result.get("error") or "the call failed") if is_error else None,
        "passed": None if is_ungraded else result["success"],
        HARNESS: dict.fromkeys(scores) if is_ungraded or is_error else scores,
        "cost": result.get("cost") if number(result.get("cost")) else None,  # It writes 0 for an unknown price.
        "latency_ms": None if response.get("cached") else result.get("latencyms"),
        "model": secrets.hide_in_url(name),
        "variant": (int(result.get("promptidx", 0)), label),
        "prompt_label": label,
    }


def _essence(assertions: Any) -> list[Any]:
    """What assertions require, without the names of their metrics or the settings of their judges."""
    return [
        [files.typed(one.get(key)) for key in ("type", "value", "threshold")] + _essence(one.get("assert"))
        for one in listed(assertions)
    ]


def _without_thinking(output: Any) -> Any:
    """promptfoo writes a model's reasoning before its reply, with only a blank line between them.

    Anthropic's ends in a signature. Any other ends at a wider gap, or else with its last paragraph that deliberates.
    """
    if not isinstance(output, str) or not output.startswith(("Thinking: ", "Redacted Thinking: ")):
        return output
    if signed := list(_SIGNED.finditer(output)):
        return output[signed[-1].end() :]
    if "\n\n\n" in output:
        return output.partition("\n\n\n")[2]
    paragraphs = output.split("\n\n")
    last = max((n for n, paragraph in enumerate(paragraphs[:-1]) if _DELIBERATES.search(paragraph)), default=0)
    return "\n\n".join(paragraphs[last + 1 :])
