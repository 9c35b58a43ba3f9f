"""Reads Inspect's logs as rows of recorded results."""

import sys
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tracker import files
from tracker.datasets.layouts.results.harnesses import (
    HARNESS,
    REFUSED,
    converted,
    from_metadata,
    remember_keys,
    reply_cells,
)
from tracker.datasets.tables.cells import Cells, listed, prose
from tracker.datasets.tables.files import Table, check_rows, from_records
from tracker.errors import UsageError
from tracker.records.messages import read_message

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile


def from_inspect(path: Path, header: Any, samples: Iterable[Any]) -> Table:
    rows = list(converted(str(path), ((f"sample {n}", one) for n, one in enumerate(samples, 1)), _inspect_row))
    if not rows:
        raise UsageError(f"{path} holds no samples. Run the task again, without --no-log-samples.")
    try:
        task = header["eval"]
        remember_keys([task.get(key) for key in ("model_args", "model_generate_config", "task_args")])
        if header.get("status") != "success":
            rows += _unfinished(task, [cells for _, cells in rows])
    except (LookupError, TypeError, AttributeError, ValueError):
        raise UsageError(f"{path} does not describe its task as Inspect does. Export the log again.") from None
    return from_records(str(path), ((place, cells | {"model": task.get("model")}) for place, cells in rows))


def _inspect_row(sample: Cells) -> Cells:
    """The case is the sample's input. A system message belongs to the version, and is left out."""
    given = sample["input"]
    said = []
    for message in map(read_message, [{"role": "user", "content": given}] if isinstance(given, str) else given):
        if message.role != "system":  # It is never sent again, and its text is enough to tell it from another.
            text = message.text + "".join(result.text for result in message.results)
            said.append({"role": message.role, "content": prose(text)})
    last = max((n for n, turn in enumerate(said) if turn["role"] == "user"), default=0)
    choices = (sample.get("output") or {}).get("choices")
    scores = {name: score.get("value") for name, score in (sample.get("scores") or {}).items()}
    error = sample.get("error")
    return {
        "id": sample["id"],
        "prompt": said[last]["content"].strip() or "(no text)",
        "messages": said[:last],
        **from_metadata(sample.get("metadata")),
        **reply_cells(choices[0]["message"] if choices else None),
        "finish_reason": choices[0].get("stop_reason") if choices else None,
        "repeat": str(int(sample.get("epoch", 1)) - 1),
        "error": error.get("message") or "the sample failed" if error else None,
        "passed": dict(_flat(scores)),
        HARNESS: dict(_flat(scores)),
        "scores": scores,
    }


def _flat(scores: Cells) -> Iterator[tuple[str, Any]]:
    """One scorer can give several values."""
    for name, value in scores.items():
        parts = value if isinstance(value, dict) else dict(enumerate(value, 1)) if isinstance(value, list) else None
        yield from [(name, value)] if parts is None else ((f"{name}.{key}", one) for key, one in parts.items())


def _unfinished(task: Cells, rows: list[Cells]) -> list[tuple[str, Cells]]:
    """The samples that a stopped run never reached are unscored, not absent."""
    done = {(cells["id"], cells["repeat"]) for cells in rows}
    cases = {cells["id"]: cells for cells in rows}
    ids, epochs = listed(task["dataset"].get("sample_ids")), int(task["config"].get("epochs") or 1)
    check_rows(f"The task {task.get('task')}", len(ids) * epochs)
    unscored = dict.fromkeys(("response", "tool_calls", "finish_reason", REFUSED, "passed", HARNESS)) | {
        "error": "the run stopped before this sample"
    }
    return [
        (f"sample {name}", cases.get(name, {"id": name, "prompt": f"(sample {name})"}) | unscored | {"repeat": str(n)})
        for name in ids
        for n in range(epochs)
        if (name, str(n)) not in done
    ]


def eval_members(path: Path) -> Iterator[Any]:
    """The header of an .eval file, and then its samples."""
    files.check_size(path)
    try:
        with zipfile.ZipFile(path) as archive:
            named = {member.filename: member for member in archive.infolist()}  # A retried sample is written again.
            wanted = [named.get("header.json") or named["_journal/start.json"]]
            wanted += [named[name] for name in sorted(named) if name.startswith("samples/") and name.endswith(".json")]
            files.check_unpacked(path, (member.file_size for member in wanted))
            for member in wanted:
                with archive.open(member) as stream:
                    content = stream.read(member.file_size)  # No more than it declares, whatever it holds.
                yield files.parse_json(content.decode(), f"{path}, {member.filename},")
    except (zipfile.BadZipFile, ZstdError, zlib.error, EOFError, KeyError, ValueError, OSError, RuntimeError) as error:
        mend = "Copy it again, or save it with `inspect log convert --to json`."
        raise UsageError(f"{path} is not a readable Inspect log ({error}). {mend}") from None
