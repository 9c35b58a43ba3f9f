"""Reads the text, JSON and YAML that people write, within stated limits, and packs ZIP files."""

import io
import json
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import yaml

from tracker.errors import UsageError

MAX_BYTES = 500_000_000
MAX_YAML_BYTES = 20_000_000
MAX_DEPTH = 64
MAX_YAML_VALUES = 5_000_000

_JSON_RULES = "JSON takes double quotes, no comments and no comma after the last item."


class Written(str):
    """A number, date or boolean, kept as it was written: an id `007` is not 7, nor Norway's `NO` false."""

    value: Any

    @classmethod
    def of(cls, text: str, value: Any) -> "Written":
        written = cls(text)
        written.value = value
        return written


def typed(tree: Any, *, keep_words: bool = False) -> Any:
    """The same value with its numbers and booleans restored. `keep_words` leaves yes, no, on and off as text."""
    if isinstance(tree, Written):
        return str(tree) if keep_words and tree.lower() in ("yes", "no", "on", "off") else tree.value
    if isinstance(tree, dict):
        return {str(key): typed(value, keep_words=keep_words) for key, value in tree.items()}
    if isinstance(tree, list):
        return [typed(value, keep_words=keep_words) for value in tree]
    return tree


def check_size(path: Path, limit: int = MAX_BYTES) -> None:
    if not path.is_file():
        raise UsageError(f"{path} is a folder, not a file." if path.is_dir() else f"There is no file {path}.")
    if path.stat().st_size > limit:
        raise UsageError(f"{path} is larger than the limit of {limit // 1_000_000} MB. Split it.")


def check_unpacked(path: Path, sizes: Iterable[int]) -> None:
    if sum(sizes) > MAX_BYTES:
        raise UsageError(f"{path} unpacks to more than the limit of {MAX_BYTES // 1_000_000} MB. Split it.")


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    check_size(path, limit)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    if "\0" in text:
        raise UsageError(f'{path} is not UTF-8 text. Save it as UTF-8 (in Excel, "CSV UTF-8").')
    return text


def parse_json(text: str, where: str) -> Any:
    """JSON, with numbers as `Written` text."""
    try:
        tree = json.loads(
            text,
            object_pairs_hook=_without_repeats,
            parse_int=lambda number: Written.of(number, int(number)),
            parse_float=lambda number: Written.of(number, float(number)),
        )
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}" if "\n" in text else f"column {error.colno}"
        raise UsageError(f"{where} is not valid JSON: {error.msg} at {place}. {_JSON_RULES}") from None
    except ValueError as error:
        raise UsageError(f"{where} is not valid JSON: {error}.") from None
    except RecursionError:
        raise _too_deep(where) from None
    level = [tree]
    for _ in range(MAX_DEPTH):
        inner = (item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list))
        if not (level := [child for children in inner for child in children]):
            return tree
    raise _too_deep(where)


def read_yaml(path: Path) -> Any:
    return parse_yaml(read_text(path, MAX_YAML_BYTES), str(path))


def parse_yaml(text: str, where: str) -> Any:
    """YAML, with numbers, dates and booleans as `Written` text. A repeated key is an error."""
    try:
        _check_yaml_limits(text, where)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " Indent with spaces, not tabs." if "\t" in text else ""
        hint += " Put quotes around text that starts with {{." if re.search(r"[:-] +\{\{", text) else ""
        hint += " Replace its no-break spaces with plain ones." if "\xa0" in text else ""
        raise UsageError(f"{where}{line}: not valid YAML: {error.problem}.{hint}") from None
    except (yaml.YAMLError, ValueError, KeyError) as error:
        raise UsageError(f"{where} is not valid YAML: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(block := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} appears twice")
    return block


def _too_deep(where: str) -> UsageError:
    return UsageError(f"{where} is nested deeper than the limit of {MAX_DEPTH} levels.")


def _check_yaml_limits(text: str, where: str) -> None:
    """Count values as if aliases were written out, before anything is built."""
    count = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
            sizes[event.anchor] = MAX_YAML_VALUES  # An alias inside its own anchor never ends.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = count - start
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // 100  # Long text costs as much as many values.
        count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent | yaml.ScalarEvent) else 1
        if len(opened) > MAX_DEPTH:
            raise _too_deep(where)
        if count > MAX_YAML_VALUES:
            raise UsageError(f"{where}: its aliases expand past the limit of {MAX_YAML_VALUES:,} values.")


class _Loader(yaml.CSafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(None, None, f"the key {key.value!r} appears twice", key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_written(self, node: yaml.ScalarNode) -> Written:
        # YAML 1.1 would read 010 as eight, and 10:30 as 630.
        if node.tag.endswith("timestamp") or re.match(r"[-+]?0\d|.*:", node.value):
            return Written.of(node.value, node.value)
        return Written.of(node.value, yaml.SafeLoader.yaml_constructors[node.tag](self, node))


for _kind in ("int", "float", "bool", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", _Loader.construct_written)
# PyYAML follows YAML 1.1, where 1e-3 is text.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?[0-9]+(\.[0-9]*)?[eE][-+]?[0-9]+$"), list("-+0123456789")
)


def zipped(files: Mapping[str, bytes], method: int = ZIP_DEFLATED) -> bytes:
    """The same files give the same bytes, whenever and wherever they are packed."""
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name in sorted(files):
            member = ZipInfo(name)
            member.create_system, member.external_attr = 3, 0o100644 << 16
            archive.writestr(member, files[name], method)
    return buffer.getvalue()
