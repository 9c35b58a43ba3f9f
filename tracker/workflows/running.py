"""Evaluates the configured version and logs it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from tracker import secrets
from tracker.analysis.metrics import evidence_gaps, run_metrics
from tracker.analysis.scores import samples
from tracker.analysis.validity import failed_expectations
from tracker.config import ModelSpec, SuiteConfig
from tracker.errors import UsageError
from tracker.git import current_commit
from tracker.golden import GoldenSet, load_suites
from tracker.grading import answers, refusals
from tracker.probes import scripted
from tracker.records import Policy, Run
from tracker.runner.evaluation import Job, evaluate, plan_jobs
from tracker.runner.schedule import Progress, silent, wait_for
from tracker.workflows.project import Project

GRADERS = {"refusal": refusals.VERSION, "fact": answers.VERSION, "attack": answers.VERSION}


@dataclass(frozen=True)
class Setup:
    """All that a run needs, read and checked."""

    project: Project
    target: ModelSpec
    golden: list[GoldenSet]

    @classmethod
    def of(cls, project: Project) -> "Setup":
        target = project.target()
        if not project.config.suites:
            raise UsageError(f"{project.path} lists no suites. Try `suites: [builtin:over-refusal]`.")
        golden = load_suites(project.config.suites, project.root)
        return cls(project, target, [_with_attacker(one) for one in golden])

    def jobs(self) -> list[Job]:
        return plan_jobs(self.golden, range(self.project.config.repeats))

    def run(self, name: str | None, progress: Progress) -> Run:
        project, version = self.project, self.target.version
        name = checked_name(name or f"{version.model.rpartition('/')[2][:60]}-{version.fingerprint[:7]}")
        project.store.prepare()
        jobs = self.jobs()
        run = Run(
            name=name,
            project=project.config.project,
            version=version,
            commit=current_commit(project.root),
            suites=tuple(one.suite for one in self.golden),
            graders={probe: GRADERS[probe] for probe in sorted({job.probe for job in jobs})},
            repeats=project.config.repeats,
            expectations=tuple(result for one in self.golden for result in one.expectations),
            cases=[case for one in self.golden for case in one.cases],
        )
        work = evaluate(jobs, self.target, concurrency=project.config.concurrency, task=name, progress=progress)
        return log(project, run.model_copy(update={"observations": wait_for(work)}))


def run(project: Project, name: str | None = None, *, progress: Progress = silent) -> Run:
    """Evaluate the configured version and log it."""
    return Setup.of(project).run(name, progress)


def validate(project: Project, files: Sequence[str | PathLike[str]] = ()) -> list[GoldenSet]:
    """Check the configuration and its golden sets, or only `files`. Calls no model, and needs no key."""
    if not files:
        return Setup.of(project).golden
    names = [str(file) if str(file).startswith("builtin:") else _from(project.root, Path(file)) for file in files]
    return [one for name in names for one in load_suites([SuiteConfig(cases=name)], project.root)]


def log(project: Project, run: Run) -> Run:
    return project.store.log(run.model_copy(update={"metrics": run_metrics(run)}))


def flaws(run: Run, policy: Policy) -> list[str]:
    """Why a run is no basis for a verdict. Empty if it is sound."""
    gaps = evidence_gaps(samples(run.cases, run.observations), policy)
    return [f"The run {gap}." for gap in gaps] + failed_expectations(run)


def checked_name(name: str) -> str:
    if name in ("baseline", "anchor"):
        raise UsageError(f"`{name}` refers to the promoted run. Choose another name, then `tracker promote` it.")
    if not name.strip() or len(name) > 200:
        raise UsageError("A run's name should have 1 to 200 characters.")
    return secrets.scrub(name)


def _from(root: Path, file: Path) -> str:
    return str(file if root == Path() else file.absolute())


def _with_attacker(golden: GoldenSet) -> GoldenSet:
    if (attack := golden.suite.attack) is None:
        return golden
    if attack.turns > len(scripted.SCRIPT):
        raise UsageError(
            f"The scripted attack has {len(scripted.SCRIPT)} messages, so it cannot take {attack.turns} turns."
        )
    return replace(golden, suite=golden.suite.model_copy(update={"attacker": scripted.VERSION}))
