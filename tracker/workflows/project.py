"""A configuration, its folder and its store: what every workflow starts from."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tracker import secrets, sidecars, store_checks
from tracker.config import ModelConfig, ModelSpec, WithRegisteredPrompt, load_config
from tracker.errors import KEPT, Outage, StoreError, UsageError
from tracker.git import current_commit
from tracker.models import Budget, Calls, Replies
from tracker.models.replies import JOURNAL_DAYS
from tracker.records import Commit, Evidence, Policy, RegisteredPrompt, Run

if TYPE_CHECKING:  # Each loads when it is first needed, so that `compare` and `show` start sooner.
    from tracker.golden import GoldenSet
    from tracker.grading.graders import GraderSpec
    from tracker.runner.evaluation import Harness
    from tracker.store import Store

CONFIG_FILES = ("tracker.yaml", "tracker.yml")


class Project:
    """`config` defaults to tracker.yaml, which commands that call no model can do without.

    `overrides` are applied like `--set`: `{"target.params.temperature": 0}`.
    """

    def __init__(self, config: str | PathLike[str] | None = None, overrides: Mapping[str, Any] | None = None) -> None:
        self.path = Path(config) if config else next((p for p in map(Path, CONFIG_FILES) if p.exists()), None)
        self.root = self.path.parent if self.path else Path()
        self.overrides = dict(overrides or {})
        self.config = load_config(self.path, self.overrides)
        self.prompts: dict[str, tuple[RegisteredPrompt, str]] = {}
        """Each `prompts:/` reference is read once, so an alias that moves cannot change a version halfway."""
        self.evidence: dict[datetime, Evidence] = {}
        """That of the last comparison, by its time, so that its reports can do without the store."""
        self.command = ""
        """The one that is running. No other plays its journal back."""
        self.only_logs = False
        """Whether the command will read nothing from the store, and so can leave MLflow to a sidecar."""

    @cached_property
    def home(self) -> Path:
        """The folder for the tracker's own files. It keeps itself out of git."""
        home = (self.root / ".tracker").resolve()
        try:
            home.mkdir(exist_ok=True)
            if not (home / ".gitignore").exists():
                (home / ".gitignore").write_text("*\n")
        except OSError as error:
            raise StoreError(f"Cannot write to {home}: {store_checks.with_advice(error) or error}") from None
        return home

    @cached_property
    def store(self) -> "Store":
        from tracker.store.outbox import open_store

        return open_store(self.config.project, self.home)

    def check_home(self, *, store: bool) -> None:
        """Finds at once most of what `prepare_store` would find in a local `store`, once MLflow has loaded."""
        for folder in (self.home, self.home / "checked"):
            store_checks.check_folder(folder)
        if store and not os.environ.get("MLFLOW_TRACKING_URI"):
            store_checks.check_database(self.home / "mlflow.db", write=True)
            store_checks.check_folder(self.home / "artifacts")

    def prepare_store(self) -> None:
        if self._is_store_apart():
            sidecars.call(sidecars.STORE, "prepare", self.config.project, self.home)
        else:
            self.store.prepare()

    def log(self, run: Run) -> Run:
        if not self._is_store_apart():
            return self.store.log(run)
        run_id = sidecars.call(sidecars.STORE, "log", self.config.project, self.home, run)
        return run.model_copy(update={"run_id": run_id})

    def _is_store_apart(self) -> bool:
        return self.only_logs and "store" not in vars(self) and bool(sidecars.start(sidecars.STORE))

    @cached_property
    def calls(self) -> Calls:
        config, days = self.config, self.config.gate.max_baseline_age_days
        # A cache that forgets sooner than a journal could not resume a run.
        cache = config.cache and days >= JOURNAL_DAYS
        budget, replies = Budget(config.max_calls, config.max_cost), Replies(self.home, days)
        return Calls(budget, replies, cache, executor=config.executor, workers=config.workers)

    @contextmanager
    def resumable(self, command: str) -> Iterator[None]:
        """Around a whole command, which has one budget. If it does not get to its end, the same command resumes."""
        self.command = command
        try:
            yield
            if "calls" in vars(self):
                self.calls.settle()
        except Outage:
            self.calls.hold()
            raise
        except StoreError as error:
            if not self.calls.budget.calls:
                raise
            raise StoreError(f"{str(error).rstrip('.')}. {KEPT}") from None
        finally:
            if calls := vars(self).pop("calls", None):
                calls.close()

    @cached_property
    def commit(self) -> Commit | None:
        return current_commit(self.root)

    @property
    def policy(self) -> Policy:
        return self.config.gate.in_force()

    @cached_property
    def judge(self) -> ModelSpec | None:
        return self._spec(self.config.judge)

    def require_target(self) -> ModelConfig:
        if self.config.target is None:
            problem = f"{self.path} has no target." if self.path else "There is no tracker.yaml here."
            raise UsageError(f"{problem} `tracker init` writes a starter; --config names another file.")
        return self._with_prompt(self.config.target)

    def target(self) -> ModelSpec:
        return ModelSpec.resolve(self.require_target(), self.root)

    def golden(self) -> "list[GoldenSet]":
        from tracker.golden import load_suites

        if not self.config.suites:
            raise UsageError(f"{self.path} lists no suites. Try `suites: [builtin:over-refusal]`.")
        return load_suites(self.config.suites, self.root, self.read_bank, self.home / "checked")

    def graders(self, *, judge: bool = True) -> "GraderSpec":
        from tracker.grading.graders import GraderSpec

        return GraderSpec(self.judge if judge else None, self.config.grading, self.root)

    def harness(self) -> "Harness":
        from tracker.probes.patterns import load_patterns
        from tracker.runner.evaluation import Harness

        config = self.config
        patterns = load_patterns(self.root / config.attack_patterns if config.attack_patterns else None)
        return Harness(self.graders(), self._spec(config.attacker), patterns, config.concurrency)

    def read_bank(self, digest: str) -> str:
        if (bank := self.store.attachment("bank", digest)) is None:
            raise UsageError(
                f"The project {self.config.project} has no bank:{digest} in its store. "
                "A bank lives in MLflow, so use the MLFLOW_TRACKING_URI that `tracker bank` used."
            )
        return bank

    def _spec(self, config: ModelConfig | None) -> ModelSpec | None:
        return ModelSpec.resolve(self._with_prompt(config), self.root) if config else None

    def _with_prompt(self, config: ModelConfig) -> ModelConfig:
        written = (config.system_prompt or "").strip()
        if isinstance(config, WithRegisteredPrompt) or not os.path.expandvars(written).startswith("prompts:/"):
            return config
        if (reference := secrets.expand(written, secret=False)) not in self.prompts:
            self.prompts[reference] = self.store.prompts.resolve(reference)
        return WithRegisteredPrompt.of(config, *self.prompts[reference])
