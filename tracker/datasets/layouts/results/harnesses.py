"""What the readers of other harnesses' results share."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tracker import secrets
from tracker.datasets.tables.cells import Cells, prose
from tracker.errors import UsageError
from tracker.records.messages import read_message, read_output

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
        except UsageError as error:
            raise UsageError(f"{source}, {place}: {error}") from None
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
    is_message = isinstance(output, dict) and ("tool_calls" in output or output.get("role") in ("assistant", "model"))
    is_passages = isinstance(output, list) and all(isinstance(one, str) for one in output)
    message = read_message(output, "assistant") if is_message else read_output(prose(output) if is_passages else output)
    calls = [{"name": call.name, "arguments": call.arguments} for call in message.calls]
    return {"response": prose(message.text), "tool_calls": calls or None, REFUSED: message.is_refusal or None}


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
