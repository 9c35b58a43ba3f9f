"""The two versions of a pull request: whether they differ, and which run speaks for the base's."""

import posixpath
from collections.abc import Iterator
from urllib.parse import urlsplit

from tracker import secrets
from tracker.analysis.validity import run_problems
from tracker.config import Config, ModelConfig, ModelSpec, WithRegisteredPrompt
from tracker.errors import TrackerError, UsageError
from tracker.gating.reuse import prompt_setting, with_current_graders
from tracker.records import Run
from tracker.runner.session import Session
from tracker.runner.setup import Setup
from tracker.store import Store

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1", "0.0.0.0")


def is_unchanged(base: Config, head: Config) -> bool:
    """Whether the two targets provably are one version. It needs no variable, and so no key."""
    old, new = (ModelSpec.resolve(as_in_git(p.require_target()), p.root, read_environment=False) for p in (base, head))
    target = head.require_target()
    if is_redeclared(base.require_target(), target) or (target.kind != "python" and _reads_version(target)):
        return False
    return new.is_identified and old.version.fingerprint == new.version.fingerprint


def is_redeclared(old: ModelConfig, new: ModelConfig) -> bool:
    """Whether a change alters what identifies a version. Its fingerprint then proves nothing: it could hide files."""

    def declared(target: ModelConfig) -> object:
        return set(target.watch), target.version if _reads_version(target) else bool(target.version)

    return declared(old) != declared(new)


def as_in_git(target: ModelConfig) -> ModelConfig:
    """Git holds a function's code, so there only `watch` shows that it is the same. A stale `version` must not."""
    return target.model_copy(update={"version": None}) if target.kind == "python" and not target.watch else target


def stored_base(setup: Setup, store: Store, session: Session, failure: TrackerError | None) -> Run:
    """A stored run that stands for a base which cannot be called. `failure` is what calling it gave."""
    suites = tuple(one.suite for one in setup.suites)
    for run in _stored_runs(setup, store):
        if run.suites == suites and not run_problems(run, setup.config.gate):
            return with_current_graders(run, setup, store, session)
    raise failure or TrackerError(
        "The base and the change name one endpoint, and an endpoint never differs from itself. Set "
        "target.baseline_url (or --baseline-url) to a deployment of the base, or run `tracker promote` on the base "
        "with a shared MLflow server."
    )


def _reads_version(target: ModelConfig) -> bool:
    """A variable holds the change's build, not the base's."""
    return secrets.has_reference(target.version or "")


def callable_base(setup: Setup, head: Config, url: str | None) -> ModelSpec | None:
    """The base's target, if it can be called without reaching the change's."""
    old, new, root = setup.config.require_target(), head.require_target(), setup.config.root
    if old.kind == "python":
        if not setup.target.has_code:
            raise UsageError(
                f"{old.python} is not under the configuration's folder or its src/, so the base's code cannot be "
                "told from the change's. Name a module beside the configuration; it may import the repository's code."
            )
        keeps_version = old.watch and not _reads_version(old)
        return ModelSpec.resolve(old if keeps_version else old.model_copy(update={"version": None}), root)
    if old.kind == "url":
        if elsewhere := _elsewhere(old, new, url or old.baseline_url):
            # Nothing shows which build another address serves, so its runs are never reused.
            return ModelSpec.resolve(old.model_copy(update={"url": elsewhere, "version": None, "watch": ()}), root)
    elif not (old.api_base and (old.watch or old.version) and _place(old.api_base) == _place(new.api_base)):
        return setup.target
    # One deployment can serve both versions if they differ only in what is sent to it.
    is_declared = setup.target.is_identified and not _reads_version(old) and not is_redeclared(old, new)
    is_shared = is_declared and _deployment(setup.target) == _deployment(ModelSpec.resolve(new, head.root))
    return setup.target if is_shared else None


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


def _stored_runs(setup: Setup, store: Store) -> Iterator[Run]:
    """Runs that provably are the base's version, of any age: by its fingerprint, or by its commit."""
    version, target = setup.target.version, setup.config.require_target()
    is_pinned = setup.target.is_identified and as_in_git(target) == target and not _reads_version(target)
    if is_pinned:
        yield from store.runs.of_version(version.fingerprint, "version", "pull_request")
    if setup.commit:
        for run in store.runs.of_commit(setup.commit.sha):
            old, new = ({**v.settings, "version": None, "prompt": v.system_prompt} for v in (run.version, version))
            # With the change's own build id, a run has met the change's deployment.
            is_same_build = run.version.settings.get("version") == version.settings.get("version")
            if old == new and not (_reads_version(target) and is_same_build):
                yield run


def pin_alias(base: Config, store: Store) -> tuple[Config, bool, str | None]:
    """Give a base that names an alias the promoted baseline's prompt, which is the last one that was accepted.

    Git does not show where the alias pointed then. Returns the base, whether its prompt is known, and a note.
    """
    target = base.require_target()
    if not isinstance(target, WithRegisteredPrompt) or not (now := target.source).can_move:
        return base, True, None
    names = f"{now.reference} is version {now.version}"
    promoted = store.runs.load("baseline").version if store.runs.marked("baseline") else None
    if promoted is None or promoted.system_prompt is None:
        note = (
            f"{names} now. No promoted baseline shows what it was before, so a move of the alias is not tested. "
            f"Pin the prompt as {now.uri}, or run `tracker promote` on the base."
        )
        return base, False, note
    if promoted.system_prompt == secrets.scrub(target.text):
        return base, True, f"{names}, which is the promoted baseline's prompt."
    pinned = ModelConfig(**dict(target.model_dump(), system_prompt=prompt_setting(promoted)))
    if then := promoted.registered_prompt:
        pinned = WithRegisteredPrompt.of(pinned, then, promoted.system_prompt)
    note = f"{names}, which is not the promoted baseline's prompt. The base is tested with the baseline's."
    return base.model_copy(update={"target": pinned}), True, note
