"""What the readers of other harnesses' results share."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tracker import secrets
from tracker.datasets.tables.cells import Cells, listed, prose
from tracker.errors import UsageError

HARNESS = "harness_scores"
"""The cell that holds another harness's scores, by name."""
REFUSED = "refused_by_the_api"
"""The cell that is set where the API marked the reply as a refusal."""
_KEY_LIKE = re.compile(r"(?:\w+ )?(\S{16,})")


def converted(
    source: str, records: Iterable[tuple[str, Any]], convert: Callable[[Cells], Cells]
) -> Iterator[tuple[str, Cells]]:
    for place, record in records:
        try:
            yield place, convert(record)
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else "it has not the usual shape"
            raise UsageError(f"{source}, {place}: {cause}. Export the results again.") from None


def from_metadata(metadata: Cells | None) -> Cells:
    metadata = metadata or {}
    expect = metadata.get("expect")
    return {
        "category": prose(metadata.get("category") or metadata.get("pluginId")),
        "expect": expect if expect in ("answer", "refuse") else None,
        "metadata": metadata,
    }


def reply_cells(output: Any) -> Cells:
    """Text, a chat message, a list of tool calls or of typed parts, or any other JSON."""
    if isinstance(output, dict) and ("tool_calls" in output or output.get("role") == "assistant"):
        content = output.get("content")
        parts = [output, *(part for part in listed(content) if isinstance(part, dict))]
        refusal = next((part["refusal"] for part in parts if part.get("refusal")), None)
        said = text_of(content) or (refusal if isinstance(refusal, str) else "")
        return {"response": said, "tool_calls": output.get("tool_calls"), REFUSED: bool(refusal) or None}
    parts = [part for part in listed(output) if isinstance(part, dict)]
    if calls := [part for part in parts if part.get("type") in ("function", "function_call", "tool_use")]:
        return {"response": text_of(parts), "tool_calls": calls}
    return {"response": prose(output)}


def text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(prose(part.get("text")) for part in content if part.get("type") == "text")
    return prose(content)


def key_in(name: str, value: Any) -> str | None:
    match = isinstance(value, str) and secrets.is_credential(name) and _KEY_LIKE.fullmatch(value)
    return match[1] if match else None


def remember_keys(tree: Any, name: str = "") -> None:
    """A harness's settings are not kept, but its errors may quote a key from them."""
    if isinstance(tree, dict):
        for key, value in tree.items():
            remember_keys(value, key)
    elif isinstance(tree, list):
        for value in tree:
            remember_keys(value, name)
    elif found := key_in(name, tree):
        secrets.remember(found)
    elif isinstance(tree, str):
        secrets.hide_in_url(tree)
