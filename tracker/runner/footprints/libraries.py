"""The Python and the installed libraries that a target runs on."""

import json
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
        names = [self._tree.name(one) if self._is_in_project(one) else one for one in added]
        found = {"Python": python, "Python's search path": digest(names)[:8]}
        for library in {library for module in modules for library in self._by_module.get(module, ())}:
            found[library.name] = self._version(library)
        return found

    def _version(self, library: Distribution) -> str:
        """One that is built from a folder or from git changes with no new number."""
        if not (source := json.loads(library.read_text("direct_url.json") or "{}")):
            return library.version
        if source.get("dir_info", {}).get("editable"):
            return "editable"  # Its files are seen as they are read.
        if self._tree.is_copy and source.get("url", "").startswith(self._tree.work_tree.as_uri()):
            return "taken from the copy"
        own = [line for line in (library.read_text("RECORD") or "").splitlines() if ".dist-info/" not in line]
        return f"{library.version}+{digest(own)[:8]}"

    def _is_in_project(self, folder: str) -> bool:
        return any(Path(folder).is_relative_to(top) for top in (self._tree.top, self._tree.work_tree))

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
        for library in distributions(
            path=[one for one in self._described[2:] if one.endswith("-packages") or not self._is_in_project(one)]
        ):
            files = library.read_text("RECORD") or library.read_text("top_level.txt") or library.name or ""
            for top in {line.partition("/")[0] for line in files.splitlines()}:
                found[top.partition(".")[0].replace("-", "_")].append(library)
        return found
