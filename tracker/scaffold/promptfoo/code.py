"""The Python module that a project gets for what tracker.yaml and a suite cannot say. Nothing is run to make it."""

import os
from dataclasses import dataclass, field
from pathlib import Path

MODULE = "from_promptfoo"


@dataclass
class Code:
    folder: Path
    names: dict[str, str] = field(default_factory=dict)
    """By the expression that makes each function."""
    scripts: set[str] = field(default_factory=set)
    """The team's files that it loads, from the project's folder."""
    reads_variables: bool = False

    def add(self, kind: str, expression: str) -> str:
        """The function's `module:name`."""
        return f"{MODULE}:{self.names.setdefault(expression, f'{kind}_{len(self.names) + 1}')}"

    def loader(self, path: Path, function: str) -> str:
        self.scripts.add(file := Path(os.path.relpath(path, self.folder.resolve())).as_posix())
        self.reads_variables = True
        return f"lambda: script({file!r}, {function!r})"

    def text(self) -> str:
        adapter = Path(__file__).with_name("adapter.py").read_text(encoding="utf-8")
        return f"{adapter}\n\n" + "".join(f"{name} = {expression}\n" for expression, name in self.names.items())
