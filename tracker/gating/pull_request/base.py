"""A project as it stands at a git commit, with nothing of the work tree in it that a pull request could set."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tracker import git, secrets
from tracker.config import Config, load_config
from tracker.errors import TrackerError, UsageError
from tracker.gating.pull_request.merges import merged_onto
from tracker.workers.server import WORK_TREE_NOTE


@dataclass(frozen=True)
class Base:
    """`config` is None if the commit has none. `config_path` is the change's, from the repository's root."""

    sha: str
    config_path: str
    config: Config | None
    tree: Path

    def named(self, message: str) -> str:
        """With the commit in place of the temporary folder."""
        return message.replace(f"{self.tree}/", f"{self.sha[:7]}:").replace(str(self.tree), self.sha[:7])


@contextmanager
def checked_out(head: Config, reference: str) -> Iterator[Base]:
    """The base shares the head's home folder. `--set` reaches it too, except for the target."""
    if git.as_committed(head.root, ".tracker", ":!.tracker/.gitignore"):
        raise UsageError("Runs that come with a commit could say anything. Remove them: `git rm -r .tracker`.")
    if head.require_target().function or head.path is None:
        raise UsageError("--base reads the configuration from git, so it needs a tracker.yaml that names the target.")
    repository = git.repository_root(head.root)
    sha = merged_onto(repository, git.resolve(repository, reference))
    config = (head.root.resolve() / head.path.name).relative_to(repository).as_posix()
    with tempfile.TemporaryDirectory() as scratch:
        tree = git.export(repository, sha, Path(scratch).resolve())
        Path(scratch, WORK_TREE_NOTE).write_text(str(repository), encoding="utf-8")
        base = Base(sha, config, None, tree)
        try:
            if path := tree / config if os.path.lexists(tree / config) else _moved_config(head, repository, base):
                overrides = {key: value for key, value in head.overrides.items() if key.partition(".")[0] != "target"}
                found = load_config(path, overrides).model_copy(update={"home": head.home})
                _refuse_work_tree_files(found, repository, tree)
                _lend_environment(found, repository, tree)
                base = Base(sha, config, found, tree)
            yield base
        except TrackerError as error:
            raise error.with_message(base.named(error.message)) from None


def _moved_config(head: Config, repository: Path, base: Base) -> Path | None:
    """Moving or renaming the configuration does not make a pull request the first."""
    removed = {}
    for name in git.removed_since(repository, base.sha, "*.yaml", "*.yml"):
        with suppress(UsageError):  # Most YAML files are no configuration.
            if (config := load_config(base.tree / name, {})).target:
                removed[config.project] = base.tree / name
    return removed.get(head.project) or next(iter(removed.values()), None)


def _refuse_work_tree_files(config: Config, repository: Path, tree: Path) -> None:
    """Through an absolute path or link, the base would read the change's prompt or cases."""
    models = filter(None, (config.target, config.judge, config.attacker))
    names = [
        *(name for one in models for name in (one.system_prompt_file, one.tools, *one.watch)),
        *(name for suite in config.suites for name in (suite.cases, suite.template_file)),
        *(config.attack_patterns, "expectations", config.path and config.path.name),
    ]
    for name in (name for name in names if isinstance(name, str)):
        path = (config.root / secrets.expand(name, secret=False, skip=lambda name: name not in os.environ)).resolve()
        if path.is_relative_to(repository) and not path.is_relative_to(tree):
            raise UsageError(
                f"In the base, {name} leads into the work tree, so it would be the change's file. "
                "Make the path, or the link, relative."
            )


def _lend_environment(base: Config, repository: Path, tree: Path) -> None:
    """An interpreter's environment, a model's weights and .env are not in git, so the base uses the work tree's."""
    models = filter(None, (base.target, base.judge, base.attacker))
    named = [str(one.model).removeprefix("local/") if one.kind == "local" else one.interpreter for one in models]
    for name in filter(None, (*named, base.grading.interpreter, ".env", tree / ".env")):
        link_untracked(Path(os.path.normpath(base.root / name)), repository, tree)


def link_untracked(wanted: Path, repository: Path, tree: Path) -> None:
    """Link the first part of the path that the base's `tree` lacks, unless the change has committed it."""
    for link in (path for path in (*reversed(wanted.parents), wanted) if path.is_relative_to(tree)):
        real = repository / link.relative_to(tree)
        if not os.path.lexists(link):
            if real.exists() and not git.tracks(repository, real):
                link.symlink_to(real)
            break
