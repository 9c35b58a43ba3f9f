"""Which of a project's files may matter to a target whose reads are not all known. When in doubt, a file does."""

import os
import posixpath
import re
from collections.abc import Collection

from tracker.config import ModelSpec
from tracker.config.versions import excluded
from tracker.runner.footprints.sources import is_source, paths_in
from tracker.runner.footprints.tree import Tree

_OF_THE_TRACKER = re.compile(
    r"(^|/)(tracker[\w.-]*\.ya?ml|decisions\.jsonl|(comparison|monitor)\.json|(comment|report|monitor)\.md"
    r"|report\.html|junit\.xml|shard-\d+-of-\d+/.*)$"
)
_OF_TOOLS = re.compile(
    r"(^|/)(\.(github|vscode|idea)/.*|\.git\w+|\.gitlab-ci\.yml|\.pre-commit-config\.yaml|\.editorconfig|\.DS_Store"
    r"|CODEOWNERS|[^/]*\.log)$"
)
_DOCS_AND_TESTS = re.compile(
    r"^(\.\./)*[^/]*\.(md|rst)$|(^|/)((README|CHANGELOG|CONTRIBUTING|LICEN[CS]E|NOTICE)(\.\w+)?"
    r"|(docs?|tests?)/.*|test_\w+\.py|\w+_test\.py|conftest\.py)$"
)
_DESCRIBES_THE_PROJECT = {
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "package.json",
    "mkdocs.yml",
    "tox.ini",
    "pytest.ini",
}
"""These name the README, the docs and the tests, and serve none of them to a model."""
_LOCK_FILE = re.compile(
    r"(^|/)((requirements|constraints)[\w.-]*\.(txt|in)|[\w.-]+\.lock|py(lock[\w.-]*|project)\.toml)$"
)
_IMPORT = re.compile(r"(?m)^\s*(?:from|import)\s+(\w+)")


def is_lock_file(name: str) -> bool:
    return _LOCK_FILE.search(name) is not None


def lock_files(tree: Tree) -> list[str]:
    """Those beside the configuration or above it."""
    return [name for name in tree.files if is_lock_file(name) and not posixpath.dirname(name).strip("./")]


def is_about_the_gate(name: str, spec: ModelSpec) -> bool:
    """A suite, a configuration, a file of people's decisions, a report, or the settings of git and CI."""
    own = map(posixpath.normpath, spec.own_files)
    is_own = any(name == one or name.startswith(f"{one}/") for one in own)
    return is_own or bool(_OF_THE_TRACKER.search(name) or _OF_TOOLS.search(name))


def other_files(spec: ModelSpec, tree: Tree, known: Collection[str], *, all_untracked: bool = False) -> dict[str, str]:
    """The state of each, without the `known` ones. Docs, tests and the gate's files count only if code names them.

    An untracked file is more often output than input, so by default it counts only if it is like a known one.
    """
    known = set(known)
    folders = tuple(f"{folder}/" for name in known if (folder := posixpath.dirname(name)).strip("./"))
    suffixes = tuple({posixpath.splitext(name)[1] for name in known} - {""})
    names = {
        name
        for name in tree.files
        if all_untracked or name in tree.committed or name.startswith(folders) or name.endswith(suffixes)
    }
    names -= {tree.name(os.path.normpath(path)) for path in excluded(spec.config, tree.root)}
    of_the_gate = {name for name in names if is_about_the_gate(name, spec)}
    prose = {name for name in names - of_the_gate if _DOCS_AND_TESTS.search(name) and not name.startswith(folders)}
    code = names - of_the_gate - prose

    words = _words(spec, tree, code | known)
    code |= {name for name in of_the_gate if posixpath.basename(name) in words and not _OF_TOOLS.search(name)}
    code |= {name for name in prose if words & {*name.split("/"), *posixpath.splitext(posixpath.basename(name))}}
    return {name: _state(tree, name) for name in sorted(code - known)}


def _words(spec: ModelSpec, tree: Tree, names: set[str]) -> set[str]:
    """The names of files, folders and modules, and the endings such as `.md`, that the code or its parameters give."""
    paths = paths_in("params.yaml", str(spec.config.params))
    for name in names:
        if is_source(name) and posixpath.basename(name) not in _DESCRIBES_THE_PROJECT and not is_lock_file(name):
            text = tree.source(name)
            paths |= paths_in(name, text) | set(_IMPORT.findall(text))
    return {part for path in paths for part in path.split("/")} - {"", ".", ".."}


def _state(tree: Tree, name: str) -> str:
    path = tree.path(name)
    return f"{path.readlink()} {tree.state(name)}" if path.is_symlink() else tree.state(name)
