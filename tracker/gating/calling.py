"""Finds out whether a stored version can still be called, and makes it ready to call."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tracker import secrets
from tracker.config import ModelConfig, ModelSpec
from tracker.errors import TrackerError, UsageError
from tracker.gating import restoring
from tracker.records import Run, Version
from tracker.runner.footprints.checking import has_other_changes
from tracker.runner.footprints.tree import Tree
from tracker.runner.session import Session

_CREDENTIALS = {"api_key", "api_key_env", "headers", "url", "api_base"}


class NotCallable(TrackerError):
    """A stored version cannot be called again, or nothing shows that it is still that version."""


def stored_settings(version: Version, current: ModelSpec) -> dict[str, Any]:
    """The target block of a stored version, with what is not stored taken from the current one."""
    if version.kind == "imported":
        raise NotCallable("it was imported")
    settings = dict(version.settings)
    settings.pop("system_prompt_file", None)
    if version.system_prompt is not None:
        settings["system_prompt"] = prompt_setting(version)
    # Credentials that were typed in are not stored. The current ones serve, for the same address only.
    now = current.version.settings
    if all(settings.get(key) == now.get(key) for key in ("url", "api_base")):
        typed = current.config.model_dump(include={key for key in _CREDENTIALS if settings.get(key) == now.get(key)})
        settings |= typed
        for key in settings.get("params", {}).keys() & current.config.params.keys():
            if settings["params"][key] == secrets.HIDDEN:
                settings["params"] = settings["params"] | {key: current.config.params[key]}
    if settings.get("python") == now.get("python"):
        settings["function"] = current.config.function
    return settings


def restore_target(run: Run, current: ModelSpec, session: Session) -> ModelSpec:
    """A run's version, ready to call, if it provably is that version still. Raises `NotCallable` otherwise."""
    version = run.version
    if version.kind != "python" or stored_settings(version, current).get("function"):
        return restore_in_place(version, current)
    if version.fingerprint not in session.restored:
        try:
            root = restoring.folder_with_code(run, current, session)
        except UsageError as error:
            raise NotCallable(error.message.rstrip(".")) from None
        spec = _resolved(version, current, root)
        if reason := restoring.why_it_would_differ(run, spec, current):
            raise NotCallable(reason)
        check = partial(restoring.require_unchanged, run, Tree(root))
        session.restored[version.fingerprint] = replace(spec, on_reads=check)
    return session.restored[version.fingerprint]


def restore_in_place(version: Version, current: ModelSpec) -> ModelSpec:
    """The same for a version that needs no other files than today's."""
    spec = _resolved(version, current, current.root)
    if version.footprint and has_other_changes(version.footprint, spec):
        raise NotCallable("files beside the watched ones have changed")
    if spec.config.kind in ("url", "python"):
        same_place = (spec.config.url, spec.config.python) == (current.config.url, current.config.python)
        if not version.is_identified:
            raise NotCallable("nothing shows that it is unchanged; set watch or version")
        if same_place and spec.config.version != current.config.version:
            raise NotCallable("its address now serves another version")
    return spec


def _resolved(version: Version, current: ModelSpec, root: Path) -> ModelSpec:
    try:
        spec = ModelSpec.resolve(ModelConfig.model_validate(stored_settings(version, current)), root)
    except (UsageError, ValueError) as error:
        raise NotCallable(f"its configuration no longer loads ({str(error).splitlines()[0].rstrip('.')})") from None
    if spec.version.declared != version.declared:
        raise NotCallable("its code or its environment has changed")
    return replace(spec, version=version, own_files=current.own_files)


def prompt_setting(version: Version) -> str | None:
    """The `system_prompt` setting that sends a stored version's prompt."""
    prompt = version.system_prompt
    return secrets.escape(prompt) if prompt and version.has_literal_prompt else prompt
