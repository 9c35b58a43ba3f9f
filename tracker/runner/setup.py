"""From a configuration to all that a run needs, read and checked."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from tracker import secrets
from tracker.config import Config, ModelConfig, ModelSpec, SuiteConfig, WithRegisteredPrompt, suggest
from tracker.datasets import GoldenSet, load_suites
from tracker.errors import UsageError
from tracker.git import current_commit
from tracker.grading.answers import references
from tracker.grading.graders import Grading, Question
from tracker.grading.scores import Score
from tracker.models import DEFAULT_EMBEDDER, check_models
from tracker.probes import PROBES, Job, agent, plan_jobs, scripted
from tracker.probes.patterns import Pattern, load_patterns
from tracker.records import Case, Commit, Purpose, Run, Version, digest
from tracker.runner.footprints.checking import as_target
from tracker.runner.footprints.graders import with_used_files
from tracker.store import Store
from tracker.templates import unfilled


@dataclass(frozen=True)
class Setup:
    """A target, and the test that it takes. Two runs are comparable when their setups differ only in the target."""

    config: Config
    target: ModelSpec
    grading: Grading
    attacker: ModelSpec | None
    patterns: tuple[Pattern, ...]
    commit: Commit | None = None
    suites: Sequence[GoldenSet] = ()
    is_trusted: bool = True
    """False if the target's fingerprint is of a pull request's own making, and so proves nothing."""

    @classmethod
    def of(cls, config: Config, store: Store, suites: Sequence[GoldenSet] | None = None) -> Self:
        """`suites` stand in for the configured ones."""
        target = as_target(ModelSpec.resolve(with_prompt(config.require_target(), store), config.root), config)
        attacker, commit = _resolve(config.attacker, config, store), current_commit(config.root)
        setup = cls(config, target, grading_of(config, store), attacker, patterns_of(config), commit)
        return setup.with_suites(suites) if suites else setup.checked(suites_of(config, store))

    def checked(self, suites: Sequence[GoldenSet]) -> Self:
        """With all of the configured suites. Raises if a score or a reference would go unused."""
        cases, names = [case for one in suites for case in one.cases], [one.suite.name for one in suites]
        for score in self.grading.scores:
            if unknown := sorted(set(score.config.suites) - set(names)):
                name = unknown[0]
                raise UsageError(f"scores.{score.name}.suites: there is no suite {name}. {suggest(name, names)}")
            if not any(map(score.applies, cases)):
                mend = "Give the cases a reference" if score.is_embedded else "Name its suites"
                raise UsageError(f"The score {score.name} applies to no case. {mend}, or remove it.")
        if unread := unread_references(self.grading, cases):
            case = unread[0]
            raise UsageError(
                f"The reference of {case.id} in {case.suite} is too long to match by rules. Add a judge, or "
                "`scores: {similar: {builtin: similarity}}`; or leave it unused with `columns: {reference: ''}`."
            )
        return self.with_suites(suites).with_target(self.target)

    def with_target(self, target: ModelSpec) -> Self:
        """Where no case has variables, braces in a system prompt are only text."""
        known, block = ["prompt", *self.variables], target.config
        templates = [block.prompt_template, block.system_prompt if self.variables else None]
        if name := next(iter(unfilled("".join(filter(None, templates)), known)), None):
            raise UsageError(f"The target's prompt uses {{{{{name}}}}}, which no case has. {suggest(name, known)}")
        guards = (a for one in self.suites for case in one.cases for a in case.assertions if a.type == "recites_prompt")
        if not block.system_prompt and not all(assertion.value for assertion in guards):
            raise UsageError(
                "not_recites_prompt guards the system prompt, and the target has none. "
                "Write the text to guard in that column."
            )
        return replace(self, target=target)

    def with_suites(self, suites: Sequence[GoldenSet]) -> Self:
        scripts = {one.suite.attack: one.script for one in self.suites}  # A stored run's suite comes without its own.
        suites = [replace(one, script=one.script or scripts.get(one.suite.attack, ())) for one in suites]
        named = [replace(one, suite=one.suite.model_copy(update={"attacker": self._attacker(one)})) for one in suites]
        return replace(self, suites=named)

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(sorted({name for one in self.suites for case in one.cases for name in case.variables}))

    def jobs(self) -> list[Job]:
        return plan_jobs(self.suites, range(self.config.repeats))

    def empty_run(self, name: str | None = None, purpose: Purpose = "version") -> Run:
        """The run that this would make, before any call."""
        jobs = self.jobs()
        return Run(
            name=checked_name(name or default_name(self.target.version)),
            project=self.config.project,
            purpose=purpose,
            version=self.target.version,
            commit=self.commit,
            suites=tuple(one.suite for one in self.suites),
            **graded_by(self.grading, jobs),
            repeats=self.config.repeats,
            expectations=tuple(result for one in self.suites for result in one.expectations),
            cases=[case for one in self.suites for case in one.cases],
        )

    def _attacker(self, one: GoldenSet) -> str | None:
        """What writes the messages of a suite's attack."""
        if (attack := one.suite.attack) is None:
            return None
        if not attack.is_adaptive:
            if attack.turns > (most := len(one.script if attack.script else scripted.SCRIPT)):
                raise UsageError(f"The scripted attack has {most} messages. Lower turns, or use g1 to g5.")
            return f"{scripted.VERSION} {digest(one.script)[:12]}" if one.script else scripted.VERSION
        if (model := self.attacker) is None:
            raise UsageError(
                f"The attack mode {attack.mode} needs a model to write it. Add `attacker: {{model: ...}}`."
            )
        identity = digest([model.version.fingerprint, *map(asdict, self.patterns)])
        return f"{agent.VERSION} {model.version.model} {identity[:12]}"


def suites_of(config: Config, store: Store) -> list[GoldenSet]:
    if not config.suites:
        raise UsageError(f"{config.path or 'The configuration'} lists no suites. Try `suites: [builtin:over-refusal]`.")
    return load_suites(config.suites, config.root, partial(_read_bank, store), store.checked)


def grading_of(config: Config, store: Store, *, judge: bool = True) -> Grading:
    """With no `judge`, the scores that need one are left out."""
    return grading_with(config, _resolve(config.judge if judge else None, config, store), skips_judged=not judge)


def grading_with(config: Config, judge: ModelSpec | None, *, skips_judged: bool = False) -> Grading:
    scores = [Score(name, block) for name, block in config.scores.items()]
    embedder = None
    if any(score.is_embedded for score in scores):
        block = config.embedder or ModelConfig(model=DEFAULT_EMBEDDER)
        embedder = ModelSpec.resolve(block, config.root, read_environment=False)
    kept = [score for score in scores if not (skips_judged and score.is_judged)]
    return Grading(judge, config.grading, config.root, kept, embedder, with_used_files)


def graded_by(grading: Grading, questions: Sequence[Question]) -> dict[str, Any]:
    """The fields of a run that say how it was graded."""
    of_probes = [metric for probe in sorted({one.probe for one in questions}) for metric in PROBES[probe].metrics]
    declared = (*of_probes, *grading.metrics(questions))
    return {"graders": grading.versions(questions), "declared": declared, "judge": grading.judge_of(questions)}


def unread_references(grading: Grading, cases: Iterable[Case]) -> list[Case]:
    """The cases whose reference is too long for the rules, and that neither a judge nor a score reads."""
    readers = [score for score in grading.scores if score.config.builtin != "faithfulness"]
    long = (case for case in cases if not grading.judge_spec and case.reference and references.is_long(case))
    return [case for case in long if not any(score.applies(case) for score in readers)]


def patterns_of(config: Config) -> tuple[Pattern, ...]:
    return load_patterns(config.root / config.attack_patterns if config.attack_patterns else None)


def with_prompt(block: ModelConfig, store: Store) -> ModelConfig:
    """With the text of its system prompt, if that names one in MLflow's registry."""
    written = (block.system_prompt or "").strip()
    if isinstance(block, WithRegisteredPrompt) or not os.path.expandvars(written).startswith("prompts:/"):
        return block
    return WithRegisteredPrompt.of(block, *store.prompts.resolve(secrets.expand(written, secret=False)))


def validate(config: Config, store: Store, files: Sequence[str]) -> list[GoldenSet]:
    if not files:
        setup = Setup.of(config, store)
        check_models(
            filter(None, (setup.target, setup.attacker, setup.grading.judge_spec, setup.grading.embedder_spec))
        )
        setup.empty_run()
        return list(setup.suites)
    is_here = config.root == Path()
    names = [
        name if is_here or name.startswith(("builtin:", "bank:")) else str(Path(name).absolute()) for name in files
    ]
    read_bank = partial(_read_bank, store)
    return [one for name in names for one in load_suites([SuiteConfig(cases=name)], config.root, read_bank)]


def checked_name(name: str) -> str:
    if name in ("baseline", "anchor"):
        raise UsageError(f"`{name}` refers to the promoted run. Choose another name, then `tracker promote` it.")
    if not name.strip() or len(name) > 200 or not name.isprintable():
        raise UsageError("A run's name should have 1 to 200 characters, on one line.")
    return secrets.scrub(name)


def default_name(version: Version) -> str:
    """Names are shown in pull requests, so an endpoint's address stays out."""
    short = "endpoint" if version.model == version.settings.get("url") else version.model.rstrip("/").rpartition("/")[2]
    short = re.sub(r"^__main__:|(?<=:).*<locals>\.|[<>]", "", short)  # Python's name for a function says where it is.
    return f"{short[:60]}-{version.fingerprint[:7]}"


def with_version(run: Run, version: Version) -> Run:
    """A default name holds the fingerprint, which for a Python target is known only once it has run."""
    name = default_name(version) if run.name == default_name(run.version) else run.name
    return run.model_copy(update={"version": version, "name": name})


def _resolve(block: ModelConfig | None, config: Config, store: Store) -> ModelSpec | None:
    return with_used_files(ModelSpec.resolve(with_prompt(block, store), config.root)) if block else None


def _read_bank(store: Store, key: str) -> str:
    if (bank := store.runs.attachment("bank", key)) is None:
        raise UsageError(
            f"The project {store.project} has no bank:{key} in its store. "
            "A bank lives in MLflow, so use the MLFLOW_TRACKING_URI that `tracker bank` used."
        )
    return bank
