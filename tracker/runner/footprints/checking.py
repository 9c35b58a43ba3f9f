"""Whether a stored version is still the one that the files, the libraries and the environment would give."""

import posixpath
import sys
from collections.abc import Collection, Iterator
from dataclasses import replace

from tracker.config import Config, ModelSpec
from tracker.records import Version, digest
from tracker.records.runs import ABSENT, FOLDER, WRITTEN, Footprint
from tracker.runner.footprints.libraries import Libraries
from tracker.runner.footprints.others import other_files
from tracker.runner.footprints.sources import is_source, variables_in, variables_of_libraries
from tracker.runner.footprints.tree import Tree, listing


def as_target(spec: ModelSpec, config: Config) -> ModelSpec:
    """An endpoint that watches files is also identified by the others, since `watch` may miss some."""
    spec = replace(spec, own_files=config.own_files)
    if not (spec.version.is_deployed and spec.config.watch):
        return spec
    others = other_files(spec, Tree(spec.root), spec.version.watched)
    footprint = Footprint(declared=spec.version.declared, other_files=digest(others))
    return replace(spec, version=with_footprint(spec.version, footprint))


def with_footprint(version: Version, footprint: Footprint) -> Version:
    """A version that has had one keeps its fingerprint, as only more is known of it."""
    files = {name: state for name, state in footprint.files.items() if state not in (ABSENT, FOLDER, WRITTEN)}
    parts = footprint.model_dump(include={"declared", "listings", "libraries", "variables", "other_files"})
    fingerprint = version.fingerprint if version.footprint else digest([parts, files])
    watched = dict(sorted(({name: state[:8] for name, state in files.items()} | version.watched).items()))
    return version.model_copy(update={"fingerprint": fingerprint, "footprint": footprint, "watched": watched})


def is_current(version: Version, spec: ModelSpec) -> bool:
    """Whether a stored version is the one that `spec` would run now."""
    if not spec.is_observed:
        return version.fingerprint == spec.version.fingerprint
    return version.declared == spec.version.declared and bool(version.footprint and holds(version.footprint, spec))


def holds(footprint: Footprint, spec: ModelSpec) -> bool:
    tree = Tree(spec.root)
    return not (
        any(changed_files(footprint, tree))
        or changed_variables(footprint, tree)
        or changed_libraries(footprint, spec)
        or has_other_changes(footprint, spec)
    )


def changed_files(footprint: Footprint, tree: Tree) -> Iterator[str]:
    """Files and listed folders that differ, and new files that an import would now find."""
    yield from (name for name, state in footprint.files.items() if state not in (WRITTEN, tree.state(name)))
    yield from (name for name, held in footprint.listings.items() if listing(tree.path(name)) != held)
    found = importable(tree, footprint.import_folders, footprint.modules)
    yield from (name for name in found if name not in footprint.files)


def changed_variables(footprint: Footprint, tree: Tree) -> list[str]:
    now = variables_of_libraries(footprint.modules)
    for name, state in footprint.files.items():
        if is_source(name) and state != WRITTEN:
            now |= variables_in(tree.source(name))
    return _differing(footprint.variables, now)


def changed_libraries(footprint: Footprint, spec: ModelSpec) -> list[str]:
    now = Libraries(spec.config.interpreter, Tree(spec.root)).versions(footprint.modules)
    return _differing(footprint.libraries, now)


def has_other_changes(footprint: Footprint, spec: ModelSpec) -> bool:
    """Whether a file has changed that may matter in a way that could not be observed."""
    return footprint.other_files is not None and footprint.other_files != others_digest(footprint, spec)


def others_digest(footprint: Footprint, spec: ModelSpec) -> str:
    return digest(other_files(spec, Tree(spec.root), footprint.files or spec.version.watched))


def importable(tree: Tree, folders: Collection[str], modules: Collection[str]) -> Iterator[str]:
    """What the folders hold under the name of one of these modules, or of the standard library's."""
    wanted = {*modules, *sys.stdlib_module_names}
    for folder in folders:
        for entry in listing(tree.path(folder)):
            module, _, ending = entry.partition(".")
            name = posixpath.normpath(f"{folder}/{entry}")
            if module in wanted and ending.rpartition(".")[2] in ("py", "pyc", "so", "pyd"):
                yield name
            elif entry in wanted and tree.path(f"{name}/__init__.py").is_file():
                yield f"{name}/__init__.py"
            elif entry in modules and tree.path(name).is_dir():
                yield name


def _differing(then: dict[str, str], now: dict[str, str]) -> list[str]:
    return sorted(name for name in then | now if then.get(name) != now.get(name))
