"""Git does not hold variables, installed libraries or running services, and a job has only the change's.

The promoted baseline shows what they were for the base.
"""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from tracker import git, secrets
from tracker.config import Config, ModelConfig, ModelSpec
from tracker.errors import UsageError
from tracker.gating.pull_request.base import link_untracked
from tracker.records import Run, Version
from tracker.records.runs import Footprint
from tracker.runner.footprints import checking
from tracker.runner.footprints.others import is_lock_file, lock_files
from tracker.runner.footprints.sources import WORD
from tracker.runner.footprints.tree import Tree, is_secret
from tracker.store import Store
from tracker.words import listed

_STORED_WITH_THEIR_VALUES = ("model", "python", "system_prompt_file")
_SENT_TO_THE_MODEL = {"system_prompt", "prompt_template", "params"}
_NAME_A_DEPLOYMENT = {"url", "baseline_url", "version"}
_SETS_VARIABLES = re.compile(r"(^|/)(\.github/.*\.ya?ml|\.gitlab-ci\.yml|Jenkinsfile|\.env[^/]*|[^/]*\.env)$")
_ASSIGNED = re.compile(r"""\b([A-Z][A-Z0-9_]+)["']?\s*[:=]""")
_VARIABLE_DOUBT = "a variable that the target reads may have changed"


class Pinned(NamedTuple):
    """A base with what git does not show of it. With a `doubt`, that is not known."""

    base: Config
    note: str | None = None
    doubt: str | None = None


def pin_variables(base: Config, store: Store) -> Pinned:
    """Give a base that reads its model from a variable the promoted baseline's model."""
    target = base.require_target()
    written = {
        key: text for key in _STORED_WITH_THEIR_VALUES if secrets.has_reference(text := getattr(target, key) or "")
    }
    values = secrets.expand(written, secret=False, skip=lambda name: not os.environ.get(name))
    now = {key: value for key, value in values.items() if not secrets.has_reference(value)}
    if not now:
        sent = secrets.references(target.model_dump_json(include=_SENT_TO_THE_MODEL))
        if (names := sorted({name for name in sent if not is_secret(name)})) and not store.runs.marked("baseline"):
            note = f"No promoted baseline shows what {listed(names)} was before. Run `tracker promote` on the base."
            return Pinned(base, note, _VARIABLE_DOUBT)
        return Pinned(base)
    said = listed([f"{written[key]} is {value}" for key, value in now.items()])
    settings = promoted.version.settings if (promoted := _promoted(store)) else {}
    if not now.keys() <= settings.keys():
        note = f"{said}. No promoted baseline shows what it was before. Run `tracker promote` on the base."
        return Pinned(base, note, _VARIABLE_DOUBT)
    if not (then := {key: settings[key] for key in now if settings[key] != now[key]}):
        return Pinned(base)
    note = f"{said}, and the promoted baseline has {listed([*then.values()])}. The base is tested with the baseline's."
    return Pinned(base.model_copy(update={"target": target.model_copy(update=then)}), note)


def baseline_for_base(base: Config, head: Config, store: Store) -> tuple[Run, str] | None:
    """The promoted baseline and a reason, if it is the base as written, and calling the base now would not give it.

    Where files that git ignores are all that a Python base lacks, and are as the baseline read them, it is lent them.
    """
    target = base.require_target()
    # These name a deployment, and differ from job to job by design.
    if secrets.has_reference(f"{target.url} {target.version}"):
        return None
    if target.kind not in ("python", "litellm") and not secrets.has_reference(target.model_dump_json()):
        return None
    with suppress(UsageError):  # With a variable that is not set, nothing can be called at all.
        spec = ModelSpec.resolve(target, base.root)
        if (promoted := _promoted(store)) and (reason := _difference(promoted.version, spec, head)):
            return promoted, reason
    return None


def untested_edits(base: Config, head: Config, store: Store) -> str | None:
    """Says so if the change edits the libraries or the variables that both versions run on, and no run has the old."""
    work, tree = Tree(head.root), Tree(base.root)
    spec = ModelSpec.resolve(base.require_target(), base.root, read_environment=False)
    locks = {*lock_files(work), *lock_files(tree)} if spec.is_observed else set()
    edited = [name for name in sorted(locks) if work.state(name) != tree.state(name)]
    edited += _edited_variables(base.require_target(), tree, work)
    if not edited or ((promoted := _promoted(store)) and _is_of_the_base(promoted.version, spec, work)):
        return None
    return (
        f"This changes {listed(edited, 3)}, which is not tested: here both versions run on the change's libraries and "
        "variables. Run `tracker promote` on the base, whose run then stands for it."
    )


def _edited_variables(target: ModelConfig, tree: Tree, work: Tree) -> list[str]:
    """Those that the target names, and that the change sets otherwise in CI's settings or a committed .env."""
    assigned = set()
    for name in filter(_SETS_VARIABLES.search, tree.committed | work.committed):
        changed_lines = {*tree.source(name).splitlines()} ^ {*work.source(name).splitlines()}
        assigned |= {one for one in _ASSIGNED.findall("\n".join(changed_lines)) if not is_secret(one)}
    named = set(secrets.references(target.model_dump_json(exclude=_NAME_A_DEPLOYMENT)))
    if assigned and target.kind == "python":
        named |= {word for name in tree.files if name.endswith(".py") for word in WORD.findall(tree.source(name))}
    return sorted(assigned & named)


def _is_of_the_base(promoted: Version, base: ModelSpec, work: Tree) -> bool:
    """Whether it has the base's block and, for a Python target, its committed files."""
    if (promoted.settings, promoted.system_prompt) != (base.version.settings, base.version.system_prompt):
        return False
    if not (base.is_observed and promoted.footprint):
        return not base.is_observed
    differing = checking.changed_files(promoted.footprint, Tree(base.root))
    return all(git.ignores(work.top, work.path(name)) for name in differing)


def _difference(promoted: Version, base: ModelSpec, head: Config) -> str | None:
    now = base.version
    if promoted.declared != now.declared:
        is_as_written = (promoted.settings, promoted.system_prompt) == (now.settings, now.system_prompt)
        if is_as_written and now.watched.items() <= promoted.watched.items() and not _has_lost_a_file(promoted, base):
            return "a variable that the target reads had another value"
        return None
    footprint, tree = promoted.footprint, Tree(base.root)
    if not (base.is_observed and footprint):
        return None
    work, lacking = Tree(head.root), set(checking.changed_files(footprint, tree))
    if not all(git.ignores(work.top, work.path(name)) for name in lacking):
        return None  # It is of other code than the base's.
    if names := sorted(lacking.intersection(checking.changed_files(footprint, work))):
        return f"{listed(names, 3)}, which git ignores, has changed"
    for name in lacking:  # Such as an index that a job builds. Without it, the base could answer worse than it does.
        link_untracked(tree.path(name), work.top, tree.top)
    if names := checking.changed_variables(footprint, tree):
        return f"{listed(names, 3)} had another value"
    if _changes_a_lock_file(footprint, work) and (names := checking.changed_libraries(footprint, base)):
        return f"it ran with another version of {listed(names, 3)}"
    changed = checking.as_target(ModelSpec.resolve(head.require_target(), head.root), head)
    if "local service" in footprint.unseen and checking.has_other_changes(footprint, changed):
        return "it calls a service on this machine, whose files may have changed"
    return None


def _has_lost_a_file(promoted: Version, base: ModelSpec) -> bool:
    return any(not (base.root / name).exists() for name in promoted.watched)


def _changes_a_lock_file(footprint: Footprint, head: Tree) -> bool:
    return any(is_lock_file(name) and head.state(name) != state for name, state in footprint.files.items())


def _promoted(store: Store) -> Run | None:
    return store.runs.load("baseline") if store.runs.marked("baseline") else None
