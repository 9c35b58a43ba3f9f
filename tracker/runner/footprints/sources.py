"""What source code says that it may use. This covers what cannot be observed: a file that a compiled library opens,
an import on a path that no case took, and environment variables."""

import ast
import os
import posixpath
import re
import warnings
from collections.abc import Collection, Iterator

from tracker.records import digest
from tracker.runner.footprints.tree import is_secret, without_login

_CODE = (
    ".py",
    ".js",
    ".mjs",
    ".cjs",
    ".jsx",
    ".ts",
    ".tsx",
    ".go",
    ".rs",
    ".rb",
    ".java",
    ".kt",
    ".cs",
    ".php",
    ".json",
)
_SETTINGS = (".yaml", ".yml", ".toml", ".ini", ".cfg", ".sh", ".j2", ".jinja", ".jinja2")
"""In these a name needs no quotes."""
_QUOTED = re.compile(r"""(?=(["'`])([^"'`\n]{1,300})\1)""")
_PATH = re.compile(r"[\w./-]+")
WORD = re.compile(r"[\w-]+")
_VARIABLE = re.compile(r"""["'`$}]\{?([A-Za-z_]\w*)(?=["'`{}:\s]|$)""")
_FIELD = re.compile(r"(?m)^\s+(\w+)\s*:")
_OF_A_LIBRARY = re.compile(
    r"_(BASE_URL|API_BASE|API_VERSION|ENDPOINT|HOST|MODEL|MODEL_NAME|DEPLOYMENT|DEPLOYMENT_NAME)$"
)
_OF_THE_MACHINE = {
    "_", "CI", "HOME", "HOSTNAME", "LANG", "OLDPWD", "PATH", "PYTHONPATH", "SHELL", "TERM", "TMPDIR", "USER",
}  # fmt: skip


def is_source(name: str) -> bool:
    return name.endswith(_CODE + _SETTINGS)


def paths_in(name: str, text: str) -> set[str]:
    """What may be paths, or parts of them. In code, those are in quotes."""
    parts = [text] if name.endswith(_SETTINGS) else [quoted for _, quoted in _QUOTED.findall(text)]
    words = (word for part in parts for word in part.split() if "://" not in word)
    return {path for word in words for path in _PATH.findall(word)}


def imported_files(name: str, text: str, import_folders: Collection[str]) -> Iterator[str]:
    """Each place where a module that a Python file imports, anywhere in it, could be."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError):  # It is for a newer Python.
        return
    for node in nodes:
        folders = import_folders
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules = [f"{node.module or ''}.{alias.name}".strip(".") for alias in node.names]
            if node.level:
                folders = [posixpath.join(name, *[".."] * node.level)]
        else:
            continue
        for parts in (module.split(".") for module in modules):
            stems = [posixpath.join(folder, *parts[: end + 1]) for folder in folders for end in range(len(parts))]
            yield from (posixpath.normpath(stem + ending) for stem in stems for ending in (".py", "/__init__.py"))


def variables_in(text: str) -> dict[str, str]:
    """A digest of each variable that is set, and that the text names whole or by its start or its end."""
    words = set(_VARIABLE.findall(text))
    if "BaseSettings" in text:  # Pydantic's settings read a variable for each field, in any letter case.
        words |= {word.upper() for word in (*words, *_FIELD.findall(text))}
    starts = tuple(word for word in words if word.endswith("_") and word.strip("_"))
    ends = tuple(word for word in words if word.startswith("_") and word.strip("_"))
    return _digests([name for name in os.environ if name in words or name.startswith(starts) or name.endswith(ends)])


def variables_of_libraries(modules: Collection[str]) -> dict[str, str]:
    """Those by which an imported library chooses its model or its server, such as OPENAI_BASE_URL."""
    names = {module.upper() for module in modules}
    return _digests([name for name in os.environ if _OF_A_LIBRARY.search(name) and names & set(name.split("_"))])


def _digests(names: list[str]) -> dict[str, str]:
    settings = (name for name in names if name not in _OF_THE_MACHINE and not is_secret(name))
    return {name: digest(without_login(os.environ[name]))[:8] for name in settings}
