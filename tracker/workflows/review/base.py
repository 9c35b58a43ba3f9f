"""A project as it stands at a git commit, and the run that speaks for its version."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from tracker import git, secrets
from tracker.config import ModelConfig, ModelSpec
from tracker.errors import ModelUnavailable, TrackerError, UsageError
from tracker.records import Commit, Run
from tracker.runner.schedule import Progress
from tracker.workflows.project import Project
from tracker.workflows.regrading import graded_alike
from tracker.workflows.reuse import run_once
from tracker.workflows.running import Setup, flaws


@dataclass(frozen=True)
class Base:
    """`project` is None if the commit has no configuration. `config` is its path in the repository."""

    sha: str
    config: str
    project: Project | None


@contextmanager
def checked_out(head: Project, reference: str) -> Iterator[Base]:
    """The base shares the head's store. `--set` reaches it too, except for the target, which is the change."""
    head.require_target()
    assert head.path
    repository = git.repository_root(head.root)
    sha = git.resolve(repository, reference)
    config = (head.root.resolve() / head.path.name).relative_to(repository)
    with tempfile.TemporaryDirectory() as scratch:
        tree = git.export(repository, sha, Path(scratch).resolve())
        try:
            project = None
            if (tree / config).is_file():
                overrides = {key: value for key, value in head.overrides.items() if key.partition(".")[0] != "target"}
                project = Project(tree / config, overrides)
                project.home, project.commit = head.home, Commit(sha=sha)
                _lend_untracked(head, project)
            yield Base(sha, config.as_posix(), project)
        except TrackerError as error:
            raise type(error)(str(error).replace(f"{tree}/", f"{sha[:7]}:").replace(str(tree), sha[:7])) from None


def is_unchanged(base: Project, head: Project) -> bool:
    """Whether the two targets provably are one version. It reads no variable, so it needs no key."""
    old, new = (ModelSpec.resolve(as_in_git(p.require_target()), p.root, read_environment=False) for p in (base, head))
    reads_version = new.config.kind == "url" and secrets.has_reference(head.require_target().version or "")
    return new.is_identified and not reads_version and old.version.fingerprint == new.version.fingerprint


def as_in_git(target: ModelConfig) -> ModelConfig:
    """Git holds a function's code, so there only `watch` shows that it is the same. A stale `version` must not."""
    return target.model_copy(update={"version": None}) if target.kind == "python" and not target.watch else target


def baseline_of(
    setup: Setup, candidate: ModelSpec, url: str | None, progress: Progress
) -> tuple[Run, ModelSpec | None]:
    """The base's run, and its version if that can be called. `setup` is the base's."""
    target = _callable(setup, candidate, url)
    failure: TrackerError = TrackerError(
        "The base and the change name one endpoint, and an endpoint never differs from itself. Set "
        "target.baseline_url (or --baseline-url) to a deployment of the base, or run `tracker promote` on the base "
        "with a shared MLflow server."
    )
    if target:
        try:
            return run_once(replace(setup, target=target), None, progress), target
        except ModelUnavailable as error:  # A retired model is still judged from its stored run.
            failure = error
    for run in _stored_runs(setup):
        if not flaws(run, setup.project.config.gate):
            return graded_alike(setup.project, run, progress), None
    raise failure


def _callable(setup: Setup, candidate: ModelSpec, url: str | None) -> ModelSpec | None:
    base, root = setup.project.require_target(), setup.project.root
    if base.kind == "python":
        if not setup.target.has_code:
            raise UsageError(
                f"{base.python} is not under the configuration's folder or its src/, so the base's code cannot be "
                "told from the change's. Move the configuration, or add a small module there that calls it."
            )
        # A variable holds the change's build, not the base's.
        keeps_version = base.watch and not secrets.has_reference(base.version or "")
        return ModelSpec.resolve(base if keeps_version else base.model_copy(update={"version": None}), root)
    if base.kind != "url":
        return setup.target
    # Nothing shows which build another address serves, so its runs are never reused.
    elsewhere = base.model_copy(update={"url": url or base.baseline_url or base.url, "version": None, "watch": ()})
    if _address(elsewhere) != _address(candidate.config):
        return ModelSpec.resolve(elsewhere, root)
    # One deployment can serve both versions if they differ only in what is sent to it.
    is_declared = setup.target.is_identified and not secrets.has_reference(base.version or "")
    return setup.target if is_declared and _deployment(setup.target) == _deployment(candidate) else None


def _address(config: ModelConfig) -> str:
    return str(secrets.expand(config.url or "", secret=True)).rstrip("/")


def _deployment(spec: ModelSpec) -> str:
    served = ModelConfig(url="deployment", watch=spec.config.watch, version=spec.config.version)
    return ModelSpec.resolve(served, spec.root).version.fingerprint


def _stored_runs(setup: Setup) -> Iterator[Run]:
    """Runs that provably are the base's version, of any age: by its fingerprint, or by its commit."""
    project, version = setup.project, setup.target.version
    if setup.target.is_identified and not secrets.has_reference(project.require_target().version or ""):
        yield from project.store.of_version(version.fingerprint, "version", "pull_request")
    if project.commit:
        for run in project.store.of_commit(project.commit.sha):
            old, new = ({**v.settings, "version": None, "prompt": v.system_prompt} for v in (run.version, version))
            # With the change's own fingerprint, a run may have met the change's deployment.
            if old == new and not (setup.target.is_identified and run.version.fingerprint == version.fingerprint):
                yield run


def _lend_untracked(head: Project, base: Project) -> None:
    """An interpreter's environment and a model's weights are not in git, so the base uses the work tree's."""
    models = filter(None, (base.config.target, base.config.judge, base.config.attacker))
    named = [path for one in models for path in (one.interpreter, one.kind == "local" and str(one.model)[6:])]
    for path in (Path(path) for path in (*named, base.config.grading.interpreter) if path):
        for part in (*reversed(path.parents), path):
            lent, real = base.root / part, head.root / part
            if not path.is_absolute() and not lent.exists() and real.exists() and ".." not in part.parts[-1:]:
                lent.symlink_to(real.absolute())
