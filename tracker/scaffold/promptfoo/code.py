"""The Python module that a project gets for what tracker.yaml and a suite cannot say. Nothing is run to make it."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tracker import files
from tracker.errors import UsageError
from tracker.scaffold.promptfoo.source import Source, is_file

MODULE = "from_promptfoo"
_FIELD = r"""\b(?:context|ctx)(?:\??\.(?:get\(["'])?|\[["'])"""
_READS_RESPONSE = re.compile(rf"{_FIELD}metadata\b|\bproviderResponse\b(?!\??\.output\b)")
_READS_UNKEPT = re.compile(rf"{_FIELD}(trace|logProbs|provider)\b")
_PARSES = re.compile(r"(?:JSON\.parse|json\.loads)\(")


def is_trim(transform: object) -> bool:
    """Such a transform changes nothing, since a reply is trimmed already."""
    return bool(re.fullmatch(r"\s*(return )?output(\.trim(Start|End)?\(\))?;?\s*", str(transform)))


@dataclass
class Code:
    folder: Path
    names: dict[str, str] = field(default_factory=dict)
    """By the expression that makes each function."""
    scripts: set[str] = field(default_factory=set)
    """The team's files that it loads, from the project's folder."""
    reads_variables: bool = False
    needs_node: bool = False
    keeps_response: bool = False
    """Whether every provider is a Python one, of which alone more than the reply is kept."""
    has_structured_output: bool = False
    """Whether promptfoo would give code a provider's JSON as a value, and not as text."""

    def add(self, kind: str, expression: str) -> str:
        """The function's `module:name`."""
        return f"{MODULE}:{self.names.setdefault(expression, f'{kind}_{len(self.names) + 1}')}"

    def is_provider(self, target: dict[str, Any]) -> bool:
        """Whether a target is one of the team's Python providers."""
        made = {f"{MODULE}:{name}" for expression, name in self.names.items() if expression.startswith("provider(")}
        return target.get("python") in made

    def loader(self, path: Path, function: str) -> str:
        self.reads_variables = True
        return f"lambda: script({self._watched(path)!r}, {function!r})"

    def hook(self, written: str, language: str, function: str, source: Source) -> tuple[str, bool]:
        """What loads an assertion's or a transform's code, and whether that code takes the reply as a value.

        `language` is that of inline code, and `function` the default one of a Python file.
        """
        if is_file(written) and ".py" in written:
            path, function = source.script(written, function)
            self._check(text := files.read_text(path))
            loader = self.loader(path, function)
        elif is_file(written):
            paths, name = source.javascript(written)
            self._check(text := "\n".join(map(files.read_text, paths)))
            file, *_ = [self._watched(path) for path in paths]
            loader, self.needs_node = f"lambda: javascript(file={file!r}, name={name!r})", True
        else:
            self._check(text := written)
            loader = f"lambda: {'inline' if language == 'python' else 'javascript'}({str(written)!r})"
            self.needs_node |= language != "python"
        self.reads_variables = True
        return loader, self.has_structured_output and not _PARSES.search(text)

    def texts(self) -> dict[str, str]:
        """Its files."""
        here = Path(__file__).parent
        lines = ["require_node()"] if self.needs_node else []
        lines += [f"{name} = {expression}" for expression, name in self.names.items()]
        texts = {f"{MODULE}.py": (here / "adapter.py").read_text(encoding="utf-8") + "\n\n" + "\n".join(lines) + "\n"}
        if self.needs_node:
            texts[f"{MODULE}.cjs"] = (here / "adapter.cjs").read_text(encoding="utf-8")
        return texts if self.names else {}

    def _watched(self, path: Path) -> str:
        self.scripts.add(file := Path(os.path.relpath(path, self.folder.resolve())).as_posix())
        return file

    def _check(self, text: str) -> None:
        if found := _READS_UNKEPT.search(text):
            raise UsageError(f"its code reads context.{found[1]}, which the tracker does not have.")
        if _READS_RESPONSE.search(text) and not self.keeps_response:
            raise UsageError("its code reads the response's metadata, which is kept only for Python providers.")
