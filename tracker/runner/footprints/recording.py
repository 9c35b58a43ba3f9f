"""Turns what a Python target's worker reads into a footprint, and names the replies that the footprint stands for."""

import posixpath
import re
import sys
import uuid
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tracker.config import ModelSpec
from tracker.errors import UsageError
from tracker.models import Replies
from tracker.records import Version
from tracker.records.runs import ABSENT, FOLDER, UNSTEADY, WRITTEN, Footprint, Unseen
from tracker.runner.footprints import sources
from tracker.runner.footprints.checking import holds, importable, others_digest, with_footprint
from tracker.runner.footprints.copies import keep_copy
from tracker.runner.footprints.libraries import Libraries
from tracker.runner.footprints.others import is_about_the_gate, lock_files, other_files
from tracker.runner.footprints.services import NATIVE_CLIENTS, service_at
from tracker.runner.footprints.tree import Tree, listing, sha256, state_of
from tracker.workers.client import Reads

_PROSE = re.compile(r"(\s\S+){3}|[^/]{100}")
"""Some libraries ask whether a prompt is a file's name. A footprint is public, so such a name stays out."""


class Recorder:
    """Records one version for one command. The footprint is stored before any reply that rests on it.

    Replies are kept under the footprint's `name`. A later command takes that name only if the footprint still holds.
    """

    def __init__(self, spec: ModelSpec, replies: Replies, home: Path, taken: Collection[str], *, resumes: bool) -> None:
        """`taken` are the names in use for other versions. If it `resumes`, the user vouches for what is unseen."""
        self._spec, self._replies, self._home = spec, replies, home
        self._tree = Tree(spec.root)
        self._libraries = Libraries(spec.config.interpreter, self._tree)
        self._written: set[str] = set()
        self._opened: set[str] = set()
        self._databases: set[str] = set()
        self._ports: set[str] = set()
        self._failure: UsageError | None = None

        known = replies.footprints(spec.version.declared)
        usable = (name for name, one in known.items() if name not in taken and (resumes or not one.unseen))
        if spec.on_reads:  # It is a stored version, which must not get replies that rest on later files.
            stored = spec.version.footprint.files if spec.version.footprint else {}
            usable = (name for name in usable if known[name].files.items() <= stored.items())
        found = next((name for name in usable if holds(known[name], spec)), None)
        self.footprint = known[found] if found else Footprint(declared=spec.version.declared)
        self.name = found or uuid.uuid4().hex
        for name in known.keys() - {self.name, *taken}:
            if known[name].unseen:  # This command starts afresh, so no later one may go back to those.
                self._retire(name)
        if not known and spec.version.declared not in taken and self._watch_covers_all():
            self.name = spec.version.declared  # Up to format 2, replies were kept under this.

    @property
    def spec(self) -> ModelSpec:
        """The target, as it is to be called."""
        footprint = Footprint(declared=self.footprint.declared)
        version = self._spec.version.model_copy(update={"fingerprint": self.name, "footprint": footprint})
        return replace(self._spec, version=version, on_reads=self._take)

    def version(self, earlier: Version) -> Version:
        """`earlier`, with all that is now known of it."""
        footprint = merged(earlier.footprint, self.footprint) if earlier.footprint else self.footprint
        if footprint.unseen and not (self._tree.is_copy and footprint.other_files):
            footprint = footprint.model_copy(update={"other_files": others_digest(footprint, self._spec)})
        return with_footprint(earlier, footprint)

    def finish(self) -> None:
        """Once its calls have ended. A file that it both reads and writes is its memory, and no part of its code."""
        files, tree = self.footprint.files, self._tree
        changed = {name for name in self._databases if tree.state(name) != files.get(name)}
        memory = changed | {name for name in self._written & self._opened if tree.path(name).is_file()}
        if memory:
            self._add(files=dict.fromkeys(memory, WRITTEN), unseen=("own files",))

    def close(self) -> None:
        """The command has finished. Replies that rest on something unseen serve no later one."""
        if self.footprint.unseen:
            self._retire(self.name)

    def _retire(self, name: str) -> None:
        """It stays, as one that never holds, so that its name is not given out again."""
        self._replies.put_footprint(name, Footprint(declared=self.footprint.declared, files={".": UNSTEADY}))

    def _take(self, reads: Reads) -> None:
        if self._failure:  # The other calls under way may have read the same.
            raise self._failure
        if not reads:
            return
        try:
            if self._spec.on_reads:
                self._spec.on_reads(reads)
            self._record(reads)
        except UsageError as error:
            self._failure = error
            raise

    def _record(self, reads: Reads) -> None:
        tree, notes = self._tree, defaultdict(list)
        for kind, *details in reads:
            notes[kind].append(details)
        self._written |= {tree.name(path) for (path,) in notes["written"]}
        self._opened |= {tree.name(path) for path, _ in notes["opened"]}
        self._databases |= {tree.name(path) for path, _ in notes["database"]}

        old = self.footprint
        modules = {*old.modules, *(name for (name,) in notes["module"])} - sys.stdlib_module_names
        folders = {*old.import_folders, *(tree.name(path) for (path,) in notes["import folder"])}
        files = dict.fromkeys(self._written & old.files.keys(), WRITTEN)
        # Sending a copy's imports to its own files takes a look at the work tree's, which is no read of them.
        checked = [(path, seen) for path, seen in notes["checked"] if not self._own_counterpart(Path(path))]
        for path, seen in (*checked, *notes["opened"], *notes["database"]):
            self._add_file(files, Path(path), seen)
        unread = list(importable(tree, folders, modules)) if notes["module"] else []
        if not old.files:
            unread += [*self._spec.version.watched, *lock_files(tree)]
            unread += self._named_in("params.yaml", str(self._spec.config.params), folders)
        variables = self._follow_sources(files, unread, folders) | sources.variables_of_libraries(modules)
        self._add(
            files=files,
            listings={tree.name(path): self._listing(Path(path)) for (path,) in notes["listed"]},
            modules=modules,
            import_folders=folders,
            libraries=self._libraries.versions(modules) if notes["module"] else {},
            variables=variables,
            unseen=self._unseen(notes, modules),
        )

    def _add_file(self, files: dict[str, str], path: Path, seen: str | None = None) -> None:
        """`seen` is the file's whole digest when the worker read it, or that it was absent then."""
        name = self._tree.name(path)
        if name in self._written:
            if self._tree.path(name).is_relative_to(self._tree.top):
                files[name] = WRITTEN
            return
        state = state_of(path)
        if state in (ABSENT, "unreadable") and _PROSE.search(name):
            return
        if (own := self._own_counterpart(path)) and state_of(own) != state:
            raise _reads_work_tree(name)
        with suppress(OSError):
            if seen and seen != (ABSENT if state == ABSENT else sha256(path)):
                state = UNSTEADY
        files[name] = _joined(files.get(name, state), state)
        if files[name] not in (ABSENT, FOLDER, UNSTEADY) and not self._tree.is_copy and name in self._tree.files:
            keep_copy(self._home, path, state)

    def _listing(self, path: Path) -> tuple[str, ...]:
        if (own := self._own_counterpart(path)) and listing(own) != listing(path):
            raise _reads_work_tree(self._tree.name(path))
        return listing(path)

    def _own_counterpart(self, path: Path) -> Path | None:
        """For a path in the work tree that an earlier version's code uses: that version's own file, if it has one."""
        own = self._tree.path(self._tree.name(path))
        return own if own != path and own.exists() else None

    def _follow_sources(self, files: dict[str, str], unread: list[str], folders: Collection[str]) -> dict[str, str]:
        """Adds the `unread` files, and all that the new sources name in turn. Returns the variables that they name."""
        variables: dict[str, str] = {}
        waiting, followed = [*files, *unread], set(self.footprint.files)
        while waiting:
            if (name := waiting.pop()) in followed:
                continue
            followed.add(name)
            if name not in files:
                self._add_file(files, self._tree.path(name))
            if sources.is_source(name) and files.get(name, WRITTEN) != WRITTEN:
                text = self._tree.source(name)
                variables |= sources.variables_in(text)
                waiting += self._named_in(name, text, folders)
        return variables

    def _named_in(self, name: str, text: str, folders: Collection[str]) -> list[str]:
        """The project's files that a source imports or names."""
        named = []
        for path in sources.paths_in(name, text):
            if "." in posixpath.basename(path):
                named += self._by_file_name.get(posixpath.basename(path), [])
                named += [posixpath.normpath(f"{folder}/{path}") for folder in (".", posixpath.dirname(name) or ".")]
        named = [one for one in named if not is_about_the_gate(one, self._spec) and not one.endswith((".md", ".rst"))]
        if name.endswith(".py"):
            named += sources.imported_files(name, text, folders)
        return [one for one in set(named) if self._is_project_file(one)]

    def _is_project_file(self, name: str) -> bool:
        path = self._tree.path(name)
        with suppress(OSError):  # The name is too long for a file.
            return path.is_relative_to(self._tree.top) and path.is_file()
        return False

    @cached_property
    def _by_file_name(self) -> dict[str, list[str]]:
        """Without modules, whose names repeat, and which are seen when they are imported."""
        found = defaultdict(list)
        for name in self._tree.files:
            if not name.endswith(".py"):
                found[posixpath.basename(name)].append(name)
        return found

    def _unseen(self, notes: dict[str, list[Any]], modules: set[str]) -> set[Unseen]:
        """A connection names only an address. If a name was looked up for its port, that name speaks for it."""
        self._ports |= {port for _, port, *_ in notes["host"]}
        found = {service_at(*note) for note in notes["host"]}
        for host, port, *providers in notes["connection"]:
            if (service := service_at(host, port, *providers)) == "local service" or port not in self._ports:
                found.add(service)
        if notes["program"]:
            found.add("programs")
        if NATIVE_CLIENTS & modules:
            found.add("remote service")
        return {kind for kind in found if kind}

    def _add(self, **more: Any) -> None:
        footprint = merged(self.footprint, Footprint(declared=self.footprint.declared, **more))
        if footprint != self.footprint:
            self.footprint = footprint
            self._replies.put_footprint(self.name, footprint)

    def _watch_covers_all(self) -> bool:
        """Whether the watched code has no word in it that is the name of another of the project's files or folders."""
        spec, tree = self._spec, self._tree
        if spec.on_reads or not (spec.config.watch or spec.config.version):
            return False
        others = other_files(spec, tree, spec.version.watched, all_untracked=True)
        code = " ".join([str(spec.config.params), *map(tree.source, spec.version.watched)])
        parts = {part for name in others for part in name.replace("/", ".").split(".") if part}
        return parts.isdisjoint(sources.WORD.findall(code))


def merged(first: Footprint, second: Footprint) -> Footprint:
    """Of two parts of one version's work. Where they disagree, the result never holds."""
    values = {}
    for field in ("files", "libraries", "variables"):
        ours, theirs = getattr(first, field), getattr(second, field)
        values[field] = {name: _joined(ours.get(name, state), state) for name, state in sorted((ours | theirs).items())}
    names = {
        field: tuple(sorted({*getattr(first, field), *getattr(second, field)}))
        for field in ("modules", "import_folders", "unseen")
    }
    listings = dict(sorted((second.listings | first.listings).items()))
    return first.model_copy(update=values | names | {"listings": listings})


def _joined(first: str, second: str) -> str:
    if WRITTEN in (first, second):
        return WRITTEN
    return first if first == second else UNSTEADY


def _reads_work_tree(name: str) -> UsageError:
    return UsageError(
        f"The earlier version's code reads {name} from the work tree, where it has changed. "
        "Make the path relative to the code or to the configuration."
    )
