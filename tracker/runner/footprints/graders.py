"""Identifies a scorer, or a judge or an attacker that is Python code, by all of the project's files that it uses.

A stored grade is reused without starting its grader, so these are found in the source and not by watching it run.
"""

import inspect
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tracker.config import ModelSpec
from tracker.records import digest
from tracker.runner.footprints.sources import imported_files, paths_in
from tracker.runner.footprints.tree import Tree


def with_used_files(spec: ModelSpec) -> ModelSpec:
    """One that uses no file but its own module and the watched ones keeps its fingerprint."""
    if spec.config.kind != "python":
        return spec
    tree, known = Tree(spec.root), spec.version.watched
    start = [*known, *_files_of_globals(spec.config.function, tree)]
    if not (used := {name: tree.state(name) for name in sorted(_used_files(start, tree) - known.keys())}):
        return spec
    fingerprint = digest([spec.version.fingerprint, used])
    return replace(spec, version=spec.version.model_copy(update={"fingerprint": fingerprint}))


def _used_files(start: list[str], tree: Tree) -> set[str]:
    """With those that they import, and in turn. A file that code names counts if git tracks it, as a log is not."""
    top = tree.name(tree.top)
    found, waiting = set(), list(start)
    while waiting:
        name = waiting.pop()
        if name in found or not _is_in_project(name, tree):
            continue
        found.add(name)
        if name.endswith(".py"):
            text, folder = tree.source(name), posixpath.dirname(name) or "."
            waiting += imported_files(name, text, {".", "src", folder, top, f"{top}/src"})
            paths = (path for path in paths_in(name, text) if "." in posixpath.basename(path))
            endings = tuple(f"/{path.lstrip('./')}" for path in paths)
            waiting += [one for one in tree.committed if f"/{one}".endswith(endings)] if endings else []
    return found


def _is_in_project(name: str, tree: Tree) -> bool:
    path = tree.path(name)
    return path.is_relative_to(tree.top) and "site-packages" not in Path(name).parts and path.is_file()


def _files_of_globals(function: Any, tree: Tree) -> Iterator[str]:
    """For a function that is given from Python: the files of the modules, classes and functions that it names."""
    if not inspect.isfunction(function):
        return
    try:
        named = inspect.getclosurevars(function)
    except ValueError:  # It names a variable that is not set yet.
        return
    for value in (*named.globals.values(), *named.nonlocals.values()):
        with suppress(TypeError, OSError):  # It is a plain value, or built in.
            if file := inspect.getsourcefile(value):
                yield tree.name(Path(file).resolve())
