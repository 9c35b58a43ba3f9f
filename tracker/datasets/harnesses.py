"""Reads promptfoo's results and Inspect's logs as rows of recorded results."""

import copy
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from tracker import files, secrets
from tracker.datasets.recorded_scores import HARNESS, number
from tracker.datasets.tables.cells import Cells, listed, prose
from tracker.datasets.tables.files import Table, check_rows, from_document, from_records, read_table
from tracker.errors import UsageError
from tracker.records import digest

REFUSED = "refused_by_the_api"
"""The cell that is set where the API marked the reply as a refusal."""
_SIGNED = re.compile(r"(?m)^(?:Signature|Redacted Thinking): \S*(?:\n\n|\Z)")
_DELIBERATES = re.compile(r"(?i)\b(?:the user|(?:I|we) (?:should|need to))\b|\A(?:wait|hmm|let me)\b")
_ZSTANDARD = 93  # A ZIP compression method, which `zipfile` knows only from Python 3.14.
_PROMPTFOO_ERROR = "2"
_KEY_LIKE = re.compile(r"(?:\w+ )?(\S{16,})")


def read_results(path: Path, known: Collection[str]) -> Table:
    """A harness's log, or else any table."""
    if path.suffix.lower() == ".eval":
        members = _members(path)
        return _from_inspect(path, next(members), members)
    if path.suffix.lower() != ".json":
        table = read_table(path, known)
    else:
        document = files.parse_json(files.read_text(path), str(path))
        if isinstance(document, dict):
            if isinstance(document.get("eval"), dict):
                return _from_inspect(path, document, listed(document.get("samples")))
            if isinstance(config := document.get("config"), dict):
                _remember_keys([config.get(key) for key in ("providers", "targets", "env", "defaultTest")])
            if isinstance(document.get("results"), dict):
                document = document["results"]
        table = from_document(path, document)
    is_promptfoo = {"success", "provider"}.issubset(table.columns) and {"testcase", "vars"} & {*table.columns}
    return _from_promptfoo(table) if is_promptfoo else table


def _from_promptfoo(table: Table) -> Table:
    rows = list(_converted(table.source, ((row.place, row.cells) for row in table.rows), _promptfoo_row))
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
    _remember_keys([given, test.get("provider"), test.get("options")])
    variables = {
        name: prose(value)
        for name, value in sorted(given.items())
        if not (name.startswith("_") or name == "sessionId" or _key_in(name, value))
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
    return {
        "id": digest([variables, _essence(test.get("assert"))])[:12],
        "prompt": "\n".join(asked).strip() or test.get("description") or "(a test with no variables)",
        **_from_metadata(test.get("metadata")),
        **_reply(_without_thinking(response.get("output"))),
        "finish_reason": response.get("finishReason"),
        REFUSED: response.get("isRefusal") is True or None,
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


def _from_inspect(path: Path, header: Any, samples: Iterable[Any]) -> Table:
    rows = list(_converted(str(path), ((f"sample {n}", one) for n, one in enumerate(samples, 1)), _inspect_row))
    if not rows:
        raise UsageError(f"{path} holds no samples. Run the task again, without --no-log-samples.")
    try:
        task = header["eval"]
        _remember_keys([task.get(key) for key in ("model_args", "model_generate_config", "task_args")])
        if header.get("status") != "success":
            rows += _unfinished(task, [cells for _, cells in rows])
    except (LookupError, TypeError, AttributeError, ValueError):
        raise UsageError(f"{path} does not describe its task as Inspect does. Export the log again.") from None
    return from_records(str(path), ((place, cells | {"model": task.get("model")}) for place, cells in rows))


def _inspect_row(sample: Cells) -> Cells:
    """The case is the sample's input. A system message belongs to the version, and is left out."""
    given = sample["input"]
    turns = [{"role": "user", "content": given}] if isinstance(given, str) else given
    said = [{"role": turn["role"], "content": _text_of(turn["content"])} for turn in turns if turn["role"] != "system"]
    last = max((n for n, turn in enumerate(said) if turn["role"] == "user"), default=0)
    choices = (sample.get("output") or {}).get("choices")
    scores = {name: score.get("value") for name, score in (sample.get("scores") or {}).items()}
    error = sample.get("error")
    return {
        "id": sample["id"],
        "prompt": said[last]["content"].strip() or "(no text)",
        "messages": said[:last],
        **_from_metadata(sample.get("metadata")),
        **_reply(choices[0]["message"] if choices else None),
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


def _members(path: Path) -> Iterator[Any]:
    """The header of an .eval file, and then its samples."""
    import zstandard

    def read(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Any:
        if member.compress_type == _ZSTANDARD:
            packed: Any = copy.copy(member)
            packed.compress_type, packed.file_size, packed.CRC = zipfile.ZIP_STORED, member.compress_size, None
            stream: Any = zstandard.ZstdDecompressor().stream_reader(archive.open(packed), read_across_frames=True)
        else:
            stream = archive.open(member)
        with stream:
            content = stream.read(member.file_size)  # No more than it declares, whatever it holds.
        if zlib.crc32(content) != member.CRC:
            raise zipfile.BadZipFile(f"{member.filename} is damaged")
        return files.parse_json(content.decode(), f"{path}, {member.filename},")

    files.check_size(path)
    try:
        with zipfile.ZipFile(path) as archive:
            named = {member.filename: member for member in archive.infolist()}  # A retried sample is written again.
            wanted = [named.get("header.json") or named["_journal/start.json"]]
            wanted += [named[name] for name in sorted(named) if name.startswith("samples/") and name.endswith(".json")]
            files.check_unpacked(path, wanted)
            yield from (read(archive, member) for member in wanted)
    except (zipfile.BadZipFile, zstandard.ZstdError, zlib.error, KeyError, ValueError, OSError, RuntimeError) as error:
        raise UsageError(f"{path} is not a readable Inspect log ({error}). Copy or export it again.") from None


def _converted(
    source: str, records: Iterable[tuple[str, Any]], convert: Callable[[Cells], Cells]
) -> Iterator[tuple[str, Cells]]:
    for place, record in records:
        try:
            yield place, convert(record)
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else "it has not the usual shape"
            raise UsageError(f"{source}, {place}: {cause}. Export the results again.") from None


def _from_metadata(metadata: Cells | None) -> Cells:
    metadata = metadata or {}
    expect = metadata.get("expect")
    return {
        "category": prose(metadata.get("category") or metadata.get("pluginId")),
        "expect": expect if expect in ("answer", "refuse") else None,
        "metadata": metadata,
    }


def _reply(output: Any) -> Cells:
    """Text, a chat message, a list of tool calls or of typed parts, or any other JSON."""
    if isinstance(output, dict) and ("tool_calls" in output or output.get("role") == "assistant"):
        content = output.get("content")
        parts = [output, *(part for part in listed(content) if isinstance(part, dict))]
        refusal = next((part["refusal"] for part in parts if part.get("refusal")), None)
        said = _text_of(content) or (refusal if isinstance(refusal, str) else "")
        return {"response": said, "tool_calls": output.get("tool_calls"), REFUSED: bool(refusal) or None}
    parts = [part for part in listed(output) if isinstance(part, dict)]
    if calls := [part for part in parts if part.get("type") in ("function", "function_call", "tool_use")]:
        return {"response": _text_of(parts), "tool_calls": calls}
    return {"response": prose(output)}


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


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(prose(part.get("text")) for part in content if part.get("type") == "text")
    return prose(content)


def _key_in(name: str, value: Any) -> str | None:
    match = isinstance(value, str) and secrets.is_credential(name) and _KEY_LIKE.fullmatch(value)
    return match[1] if match else None


def _remember_keys(tree: Any, name: str = "") -> None:
    """A harness's settings are not kept, but its errors may quote a key from them."""
    if isinstance(tree, dict):
        for key, value in tree.items():
            _remember_keys(value, key)
    elif isinstance(tree, list):
        for value in tree:
            _remember_keys(value, name)
    elif found := _key_in(name, tree):
        secrets.remember(found)
    elif isinstance(tree, str):
        secrets.hide_in_url(tree)
