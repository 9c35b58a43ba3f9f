"""Git does not hold variables, installed libraries or running services, and a job has only the change's.

The promoted baseline shows what they were for the base.
"""

import os
from contextlib import suppress
from typing import NamedTuple

from tracker import git, secrets
from tracker.config import Config, ModelSpec
from tracker.errors import UsageError
from tracker.gating.pull_request.base import link_untracked
from tracker.records import Run, Version
from tracker.records.runs import Footprint
from tracker.runner.footprints import checking
from tracker.runner.footprints.others import is_lock_file
from tracker.runner.footprints.tree import Tree
from tracker.store import Store
from tracker.words import listed

_STORED_WITH_THEIR_VALUES = ("model", "python", "system_prompt_file")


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
        return Pinned(base)
    said = listed([f"{written[key]} is {value}" for key, value in now.items()])
    settings = promoted.version.settings if (promoted := _promoted(store)) else {}
    if not now.keys() <= settings.keys():
        note = f"{said}. No promoted baseline shows what it was before. Run `tracker promote` on the base."
        return Pinned(base, note, doubt="a variable that the target reads may have changed")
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
