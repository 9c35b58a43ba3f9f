"""The Python and the installed libraries that a target runs on."""

import subprocess
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from importlib.metadata import Distribution, distributions
from pathlib import Path

from tracker.records import digest
from tracker.runner.footprints.tree import Tree
from tracker.workers.functions import interpreter_path

_DESCRIBE = "import sys; print('%d.%d' % sys.version_info[:2], sys.base_prefix, *filter(None, sys.path), sep='\\n')"
_START_SECONDS = 60


class Libraries:
    def __init__(self, interpreter: str | None, tree: Tree) -> None:
        self._interpreter, self._tree = interpreter_path(interpreter, tree.root), tree

    def versions(self, modules: Collection[str]) -> dict[str, str]:
        """Of Python, and of each library that has one of these modules."""
        python, prefix, *folders = self._described
        added = [one for one in folders if not one.startswith(prefix) and not one.endswith("-packages")]
        names = [self._tree.name(one) if Path(one).is_relative_to(self._tree.work_tree) else one for one in added]
        found = {"Python": python, "Python's search path": digest(names)[:8]}
        for library in {library for module in modules for library in self._by_module.get(module, ())}:
            found[library.name] = library.version
            if library.read_text("direct_url.json"):  # Built from a folder or from git, with no new version number.
                own = [line for line in (library.read_text("RECORD") or "").splitlines() if ".dist-info/" not in line]
                found[library.name] += f"+{digest(own)[:8]}"
        return found

    @cached_property
    def _described(self) -> list[str]:
        """Its version, where it is installed, and its search path."""
        command = [self._interpreter, "-c", _DESCRIBE]
        try:
            done = subprocess.run(command, cwd=self._tree.root, capture_output=True, text=True, timeout=_START_SECONDS)
        except (OSError, subprocess.TimeoutExpired):  # Starting the target says what is wrong.
            return ["unknown", ""]
        return lines if len(lines := done.stdout.splitlines()) > 1 else ["unknown", ""]

    @cached_property
    def _by_module(self) -> dict[str, list[Distribution]]:
        """`importlib.metadata.packages_distributions` would know only the tracker's own interpreter."""
        found = defaultdict(list)
        for library in distributions(path=[one for one in self._described[2:] if Path(one).is_dir()]):
            files = library.read_text("RECORD") or library.read_text("top_level.txt") or library.name or ""
            for top in {line.partition("/")[0] for line in files.splitlines()}:
                found[top.partition(".")[0].replace("-", "_")].append(library)
        return found
