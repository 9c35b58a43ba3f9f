"""Reads a promptfoo configuration and the files that it names, none of them outside its folder."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tracker import files
from tracker.errors import UsageError

FILE = "file://"
DATA = (".yaml", ".yml", ".json")
_JAVASCRIPT = (".js", ".cjs", ".mjs", ".ts", ".cts", ".mts")
_IMPORT = re.compile(r"""\b(?:require|import|from)[\s(]*["'](\.\.?/[^"'\n]+)["']""")
_NOT_TEXT = (".pdf", ".png", ".jpg", ".jpeg", ".gif", ".webp", ".svg", ".mp3", ".wav", ".mp4")
_MAX_REFERENCES = 1_000_000


def is_file(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(FILE)


class Source:
    def __init__(self, path: Path) -> None:
        self.folder, self._references = path.parent.resolve(), 0
        if path.suffix.lower() not in DATA:
            raise UsageError(f"{path} is not YAML or JSON, and no JavaScript is run. Save the configuration as YAML.")
        self.config: dict[str, Any] = _parsed(files.read_text(path, files.MAX_YAML_BYTES), path)
        if not isinstance(self.config, dict):
            raise UsageError(f"{path} should hold keys such as prompts, providers and tests.")
        self.config = self._followed(self.config, 0)

    def paths(self, reference: str, base: Path | None = None) -> list[Path]:
        """The files that a path or a glob names. `base` is the folder of the file that names them."""
        name = reference.removeprefix(FILE)
        if "://" in name:
            raise UsageError(f"{name.partition(':')[0]}:// is not fetched. Save its content as a file.")
        base = base if base and next(self._matches(name, base), None) else self.folder
        if not (found := sorted(self._matches(name, base))):
            raise UsageError(f"there is no file {name}.")
        return found

    def script(self, reference: str, function: str) -> tuple[Path, str]:
        """A Python file, and the function that is named after it or else the default one."""
        name, _, named = reference.removeprefix(FILE).partition(".py:")
        return self.paths(f"{name}.py" if named else name)[0], named or function

    def javascript(self, reference: str) -> tuple[list[Path], str | None]:
        """A JavaScript file and then those that it imports, and the function that is named after it."""
        name, _, function = reference.removeprefix(FILE).partition(":")
        if not name.lower().endswith(_JAVASCRIPT):
            raise UsageError(f"{name} is neither Python nor JavaScript.")
        if not (first := self._inside(self.folder / name, name)).is_file():
            raise UsageError(f"there is no file {name}.")
        found = [first]
        for path in found:
            for imported in _IMPORT.findall(files.read_text(path)):
                endings = ("", *_JAVASCRIPT, ".json", "/index.js")
                places = (path.parent / (imported + ending) for ending in endings)
                place = next((self._inside(place, imported) for place in places if place.is_file()), None)
                if place and place not in found:
                    found.append(place)
        return found, function or None

    def text(self, path: Path) -> str:
        if path.suffix.lower() in (".py", *_NOT_TEXT):
            raise UsageError(f"{path.name} is {'code' if path.suffix == '.py' else 'not text'}. Write out its text.")
        return files.read_text(self._inside(path, path.name), files.MAX_YAML_BYTES)

    def value(self, path: Path) -> Any:
        """A YAML or JSON file's data, or any other's text."""
        text = self.text(path)
        return self._followed(_parsed(text, path), 0) if path.suffix.lower() in DATA else text.strip()

    def loaded(self, value: Any, base: Path | None = None) -> Any:
        """The value, or what is in the file that it names. A glob gives a list."""
        if not is_file(value):
            return value
        values = [self.value(path) for path in self.paths(value, base)]
        return values if len(values) > 1 else values[0]

    def items(self, value: Any, base: Path | None = None) -> list[Any]:
        """A list, with the items of each file that it names in that one's place."""
        return list(_flat([self.loaded(item, base) for item in _flat(value)]))

    def _matches(self, name: str, base: Path) -> Iterator[Path]:
        if re.sub(r":\w+$", "", name).lower().endswith(_JAVASCRIPT):
            raise UsageError(f"{name} is JavaScript, which is run only as an assertion or a transform.")
        self._inside(base / name, name)
        if (base / name).is_dir():
            name += "/*"
        paths = (self._inside(base / match, name) for match in glob.iglob(name, root_dir=base, recursive=True))  # noqa: PTH207
        return (path for path in paths if path.is_file())

    def _inside(self, path: Path, name: str) -> Path:
        """Where the path leads, through any links."""
        if not (path := Path(os.path.realpath(path))).is_relative_to(self.folder):
            raise UsageError(f"{name} is outside the configuration's folder. Copy it there.")
        if path.name.startswith(".env"):
            raise UsageError(f"{name} may hold secrets, so it is not read.")
        return path

    def _followed(self, tree: Any, depth: int) -> Any:
        """With each `$ref` into the configuration written out. Any other, such as a schema's own, stays."""
        if depth:  # It counts from the first $ref, and is 0 outside any.
            self._references += 1
        deeper = depth + 1 if depth else 0
        if depth > files.MAX_DEPTH or self._references > _MAX_REFERENCES:
            raise UsageError("A $ref leads back to itself, or they expand too far. Write those parts out.")
        if isinstance(tree, list):
            return [self._followed(item, deeper) for item in tree]
        if not isinstance(tree, dict):
            return tree
        target: Any = self.config if str(tree.get("$ref")).startswith("#/") else None
        for step in str(tree.get("$ref")).split("/")[1:]:
            target = target.get(step) if isinstance(target, dict) else None
        if target is None:
            return {str(key): self._followed(value, deeper) for key, value in tree.items()}
        beside = {key: value for key, value in tree.items() if key != "$ref"}
        return self._followed(target | beside if isinstance(target, dict) else target, depth + 1)


def _parsed(text: str, path: Path) -> Any:
    return (files.parse_json if path.suffix.lower() == ".json" else files.parse_yaml)(text, path.name)


def _flat(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        yield from (inner for item in value for inner in _flat(item))
    elif value is not None:
        yield value
