"""The two versions of a pull request: whether they differ, and whether the base's can be called."""

import posixpath
from dataclasses import replace
from urllib.parse import urlsplit

from tracker import secrets
from tracker.config import Config, ModelConfig, ModelSpec, WithRegisteredPrompt
from tracker.errors import TrackerError, UsageError
from tracker.gating.calling import prompt_setting
from tracker.gating.pull_request.environment import Pinned
from tracker.runner.footprints.others import other_files
from tracker.runner.footprints.tree import Tree
from tracker.runner.setup import Setup
from tracker.store import Store
from tracker.words import listed

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1", "0.0.0.0")


def is_unchanged(base: Config, head: Config) -> bool:
    """Whether git shows that the two targets are one version. It needs no variable, and so no key."""
    old, new = _as_written(base, head)
    target = head.require_target()
    if is_redeclared(base.require_target(), target) or (target.kind != "python" and target.reads_version):
        return False
    is_known = new.is_observed or new.version.is_identified
    return is_known and old.version.fingerprint == new.version.fingerprint and not unwatched_changes(base, head)


def unwatched_changes(base: Config, head: Config) -> list[str]:
    """The changed files that `watch` does not name, and that may matter to a function or a team's own server."""
    old, new = _as_written(base, head)
    if not (new.is_observed or (new.version.is_deployed and new.config.watch)):
        return []
    before, after = (
        other_files(one, Tree(one.root), one.version.watched, all_untracked=new.is_observed) for one in (old, new)
    )
    return sorted(name for name in before | after if before.get(name) != after.get(name))


def _as_written(base: Config, head: Config) -> list[ModelSpec]:
    specs = (ModelSpec.resolve(one.require_target(), one.root, read_environment=False) for one in (base, head))
    return [replace(spec, own_files=base.own_files | head.own_files) for spec in specs]


def is_redeclared(old: ModelConfig, new: ModelConfig) -> bool:
    """Whether a change alters what identifies a version. Its fingerprint then proves nothing: it could hide files."""

    def declared(target: ModelConfig) -> object:
        return set(target.watch), target.version if target.reads_version else bool(target.version)

    return declared(old) != declared(new)


def one_endpoint_error(base: Config, head: Config) -> TrackerError:
    message = (
        "The base and the change name one endpoint, and an endpoint never differs from itself. Set "
        "target.baseline_url (or --baseline-url) to a deployment of the base, or run `tracker promote` on the base "
        "with a shared MLflow server."
    )
    if names := unwatched_changes(base, head):
        message += (
            f" This change also edits {listed(names, 3)}. If the endpoint does not depend on that, "
            f'say so in target.watch, as "!{names[0]}".'
        )
    return TrackerError(message)


def callable_base(setup: Setup, head: Config, url: str | None) -> ModelSpec | None:
    """The base's target, if it can be called without reaching the change's."""
    old, new, root = setup.config.require_target(), head.require_target(), setup.config.root
    if old.kind == "python":
        if not setup.target.has_code:
            raise UsageError(
                f"{old.python} is not under the configuration's folder or its src/, so the base's code cannot be "
                "told from the change's. Name a module beside the configuration; it may import the repository's code."
            )
        return setup.target
    if old.kind == "url":
        if elsewhere := _elsewhere(old, new, url or old.baseline_url):
            # Nothing shows which build another address serves, so its runs are never reused.
            return ModelSpec.resolve(old.model_copy(update={"url": elsewhere, "version": None, "watch": ()}), root)
    elif not (old.api_base and (old.watch or old.version) and _place(old.api_base) == _place(new.api_base)):
        return setup.target
    # One deployment can serve both versions if they differ only in what is sent to it.
    is_declared = setup.target.version.is_identified and not old.reads_version and not is_redeclared(old, new)
    is_shared = is_declared and _deployment(setup.target) == _deployment(ModelSpec.resolve(new, head.root))
    return setup.target if is_shared and not unwatched_changes(setup.config, head) else None


def _elsewhere(old: ModelConfig, new: ModelConfig, baseline_url: str | None) -> str | None:
    """An address of the base that is not the change's."""
    theirs = new.url or new.api_base
    if baseline_url is None:
        return old.url if _place(old.url) != _place(theirs) else None
    if _place(baseline_url, query=True) != _place(theirs, query=True):
        return baseline_url
    if old.url != new.url:
        raise TrackerError("The change points target.url at the base's deployment, so the change would go untested.")
    return None


def _place(url: str | None, *, query: bool = False) -> object:
    """Two spellings of one address are one place."""
    parts = urlsplit(secrets.expand(url or "", secret=True))
    host = "localhost" if parts.hostname in _THIS_MACHINE else parts.hostname
    port = parts.port or (443 if parts.scheme == "https" else 80)
    return host, port, posixpath.normpath(f"/{parts.path.lstrip('/')}"), query and parts.query


def _deployment(spec: ModelSpec) -> str:
    served = ModelConfig(url="deployment", watch=spec.config.watch, version=spec.config.version)
    return ModelSpec.resolve(served, spec.root).version.fingerprint


def pin_alias(base: Config, store: Store) -> Pinned:
    """Give a base that names an alias the promoted baseline's prompt, which is the last one that was accepted.

    Git does not show where the alias pointed then.
    """
    target = base.require_target()
    if not isinstance(target, WithRegisteredPrompt) or not (now := target.source).can_move:
        return Pinned(base)
    names = f"{now.reference} is version {now.version}"
    promoted = store.runs.load("baseline").version if store.runs.marked("baseline") else None
    if promoted is None or promoted.system_prompt is None:
        note = (
            f"{names} now. No promoted baseline shows what it was before, so a move of the alias is not tested. "
            f"Pin the prompt as {now.uri}, or run `tracker promote` on the base."
        )
        return Pinned(base, note, doubt="the prompt's alias may have moved")
    if promoted.system_prompt == secrets.scrub(target.text):
        return Pinned(base, f"{names}, which is the promoted baseline's prompt.")
    pinned = ModelConfig(**dict(target.model_dump(), system_prompt=prompt_setting(promoted)))
    if then := promoted.registered_prompt:
        pinned = WithRegisteredPrompt.of(pinned, then, promoted.system_prompt)
    note = f"{names}, which is not the promoted baseline's prompt. The base is tested with the baseline's."
    return Pinned(base.model_copy(update={"target": pinned}), note)
