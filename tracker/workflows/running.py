"""Evaluates the configured version and logs it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import islice
from operator import attrgetter
from os import PathLike
from pathlib import Path

from tracker import secrets, sidecars
from tracker.analysis.metrics import evidence_gaps, run_metrics
from tracker.analysis.scores import samples
from tracker.analysis.validity import failed_expectations
from tracker.config import ModelConfig, ModelSpec, SuiteConfig, suggest
from tracker.errors import StoreError, UsageError
from tracker.git import local_changes
from tracker.golden import Expectations, GoldenSet, load_suites
from tracker.libraries import installed
from tracker.models import check_models
from tracker.probes import Job, agent, scripted
from tracker.records import Commit, Policy, Purpose, Run, Version, digest
from tracker.records.runs import RUN_FORMAT
from tracker.runner.background import meanwhile
from tracker.runner.evaluation import Evaluation, Harness, plan_jobs
from tracker.runner.schedule import Progress, silent, wait_for
from tracker.templates import unfilled
from tracker.workflows.project import Project

_RUNS_A_COMMAND = 6
"""An ablation makes this many of one version."""


@dataclass(frozen=True)
class Setup:
    """All that a run needs, read and checked."""

    project: Project
    target: ModelSpec
    harness: Harness
    golden: list[GoldenSet]
    commit: Commit | None = None
    drawn: Run | None = None
    """Its run, if that was made ahead, together with another."""
    is_trusted: bool = True
    """False if the target's fingerprint is of a pull request's own making, and so proves nothing."""

    @classmethod
    def of(cls, project: Project, golden: Sequence[GoldenSet] | None = None) -> "Setup":
        """`golden` stands in for the configured suites."""
        target = project.target()
        setup = cls(project, target, project.harness(), []).with_suites(golden or project.golden())
        return replace(setup, commit=project.commit) if golden else setup.with_target(target, project.commit)

    def with_target(self, target: ModelSpec, commit: Commit | None) -> "Setup":
        _check_templates(target.config, self.harness.variables)
        return replace(self, target=target, commit=commit)

    def with_suites(self, golden: Sequence[GoldenSet]) -> "Setup":
        suites = [one.suite.model_copy(update={"attacker": self._attacker(one)}) for one in golden]
        variables = sorted({name for one in golden for case in one.cases for name in case.variables})
        harness = replace(self.harness, variables=tuple(variables))
        return replace(
            self, harness=harness, golden=[replace(one, suite=suite) for one, suite in zip(golden, suites, strict=True)]
        )

    @property
    def is_identified(self) -> bool:
        return self.is_trusted and self.target.is_identified

    def jobs(self) -> list[Job]:
        return plan_jobs(self.golden, range(self.project.config.repeats))

    def blank(self, name: str | None, purpose: Purpose = "version") -> Run:
        """The run that this would make, before any call."""
        project, version = self.project, self.target.version
        return Run(
            name=checked_name(name or _default_name(version)),
            project=project.config.project,
            purpose=purpose,
            version=version,
            commit=self.commit,
            suites=tuple(one.suite for one in self.golden),
            graders=self.harness.graders.versions(self.jobs()),
            repeats=project.config.repeats,
            expectations=tuple(result for one in self.golden for result in one.expectations),
            cases=[case for one in self.golden for case in one.cases],
        )

    async def draw(
        self, jobs: Sequence[Job], task: str, progress: Progress, *, cache: bool = True, part: str = ""
    ) -> Evaluation:
        """Put jobs to the target. A command that stops midway resumes by its `task`, its `part` and its code."""
        if self.harness.graders.judge is None:  # Only a judge's output would still have to be checked.
            sidecars.stop(sidecars.VALIDATION)
        code = "" if self.is_identified else local_changes(self.target.root)
        project, commit = self.project, self.commit.sha if self.commit else ""
        journal = f"{project.config.project} {project.command} {task} {part} {commit} {code}"
        subject = f"{project.config.project} {self.target.version.fingerprint}"
        calls = project.calls.journalled(
            subject, journal, cache=cache and self.is_trusted, resume=project.config.resume
        )
        return await replace(self.harness, calls=calls).evaluate(jobs, self.target, task, progress)

    async def draw_run(self, name: str | None, progress: Progress, purpose: Purpose, *, cache: bool = True) -> Run:
        run = self.blank(name, purpose)
        # A policy that accepts many unscored samples expects them.
        harness = replace(self.harness, stops_early=self.project.config.gate.max_unscored < 0.2)
        done = await replace(self, harness=harness).draw(self.jobs(), run.name, progress, cache=cache, part=purpose)
        return done.into(run)

    def evaluate(self, name: str | None, progress: Progress, purpose: Purpose = "version") -> Run:
        if self.drawn:
            return self.drawn
        with meanwhile(self.project.prepare_store, progress, lambda: sidecars.stop(sidecars.STORE)) as tell:
            return wait_for(self.draw_run(name, tell, purpose))

    def run(self, name: str | None, progress: Progress, purpose: Purpose = "version") -> Run:
        run = self.evaluate(name, progress, purpose)
        return _logged_before(self.project, run) or log(self.project, run)

    def _attacker(self, golden: GoldenSet) -> str | None:
        attack, model = golden.suite.attack, self.harness.attacker
        if attack is None:
            return None
        if not attack.is_adaptive:
            if attack.turns > len(scripted.SCRIPT):
                raise UsageError(
                    f"The scripted attack has {len(scripted.SCRIPT)} messages. Lower turns, or use g1 to g5."
                )
            return scripted.VERSION
        if model is None:
            raise UsageError(
                f"The attack mode {attack.mode} needs a model to write it. Add `attacker: {{model: ...}}`."
            )
        identity = digest([model.version.fingerprint, *map(asdict, self.harness.patterns)])
        return f"{agent.VERSION} {model.version.model} {identity[:12]}"


def run(project: Project, name: str | None = None, *, progress: Progress = silent) -> Run:
    """Evaluate the configured version and log it."""
    with project.resumable("run"):
        return held_if_flawed(project, Setup.of(project).run(name, progress))


def held_if_flawed(project: Project, run: Run) -> Run:
    """For the run that a command ends on: if it is no basis for a verdict, the command has not finished."""
    if flaws(run, project.config.gate):
        project.calls.leave_unfinished()
    return run


def validate(project: Project, files: Sequence[str | PathLike[str]] = ()) -> list[GoldenSet]:
    """Check the configuration and its golden sets, or only `files`. Calls no model, and needs no key."""
    if not files:
        setup = Setup.of(project)
        check_models(filter(None, (setup.target, setup.harness.attacker, setup.harness.graders.judge)))
        setup.blank(None)
        return setup.golden
    names = [
        str(file) if str(file).startswith(("builtin:", "bank:")) else _from(project.root, Path(file)) for file in files
    ]
    return [one for name in names for one in load_suites([SuiteConfig(cases=name)], project.root, project.read_bank)]


def log(project: Project, run: Run) -> Run:
    """Check what the judge wrote, derive the metrics, and store it all."""
    checked = [result for result in run.expectations if result.source != Expectations.JUDGEMENTS]
    checked += Expectations(project.root).check_judgements(run)
    derived = {"metrics": run_metrics(run), "expectations": tuple(checked), "libraries": installed()}
    return project.log(run.model_copy(update=derived | {"format": RUN_FORMAT}))


def flaws(run: Run, policy: Policy) -> list[str]:
    """Why a run is no basis for a verdict. Empty if it is sound."""
    gaps = evidence_gaps(samples(run.cases, run.observations), policy, sensitive=run.is_sensitive)
    return [f"The run {gap}." for gap in gaps] + failed_expectations(run)


def checked_name(name: str) -> str:
    if name in ("baseline", "anchor"):
        raise UsageError(f"`{name}` refers to the promoted run. Choose another name, then `tracker promote` it.")
    if not name.strip() or len(name) > 200 or not name.isprintable():
        raise UsageError("A run's name should have 1 to 200 characters, on one line.")
    return secrets.scrub(name)


def _default_name(version: Version) -> str:
    """Names are shown in pull requests, so an endpoint's address stays out."""
    short = "endpoint" if version.model == version.settings.get("url") else version.model.rstrip("/").rpartition("/")[2]
    return f"{short[:60]}-{version.fingerprint[:7]}"


def _logged_before(project: Project, run: Run) -> Run | None:
    """A command that stopped after it had logged this run plays all of its replies back, latencies included."""
    if (used := run.usage.get("target")) and 0 < used.resumed == used.calls:
        same = attrgetter("name", "suites", "graders", "observations")
        with suppress(StoreError):
            recent = islice(project.store.of_version(run.version.fingerprint, run.purpose), _RUNS_A_COMMAND)
            return next((stored for stored in recent if same(stored) == same(run)), None)
    return None


def _from(root: Path, file: Path) -> str:
    return str(file if root == Path() else file.absolute())


def _check_templates(target: ModelConfig, variables: Sequence[str]) -> None:
    """Where no case has variables, braces in a system prompt are only text."""
    templates = (target.prompt_template or "") + (target.system_prompt or "") * bool(variables)
    for name in unfilled(templates, [*variables, "prompt"]):
        raise UsageError(
            f"The target's prompt uses {{{{{name}}}}}, which no case has. {suggest(name, ['prompt', *variables])}"
        )
