"""The Python API. Use these names from `tracker` itself; they keep working in later releases."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date
from pathlib import Path

from tracker.audit import export
from tracker.audit.verify import verify_audit
from tracker.datasets import GoldenSet
from tracker.errors import (
    BudgetSpent,
    BundleUnsound,
    ExpectationsFailed,
    GateFailed,
    ModelUnavailable,
    Outage,
    StoreError,
    TrackerError,
    UsageError,
)
from tracker.gating import accepting, comparing, monitoring, promoting
from tracker.gating.local import gate_locally
from tracker.gating.pull_request.gate import gate_against
from tracker.github.publishing import Publication, publish
from tracker.probes.agent import MODES
from tracker.project import Project, checking_project
from tracker.records import Case, Check, Comparison, Observation, Run, RunSummary
from tracker.records.commands.audits import Verification
from tracker.records.commands.monitor import Monitoring
from tracker.records.commands.scaffolds import DrawnSuite, MovedProject
from tracker.records.commands.studies import (
    Ablation,
    Bisection,
    Calibration,
    ExportedBank,
    Plan,
    ScoreCalibration,
    SelfTest,
)
from tracker.records.decisions import Accepted
from tracker.records.evidence import GateResult
from tracker.reporting import files as reports
from tracker.reporting.files import File
from tracker.reporting.monitor_report import write_monitor_reports
from tracker.runner import importing, running, setup, shards
from tracker.runner.schedule import Progress, silent
from tracker.scaffold import promptfoo, traffic
from tracker.studies import attacks, bisecting, calibration, planning, selftesting

__all__ = [
    "Ablation",
    "Bisection",
    "BudgetSpent",
    "BundleUnsound",
    "Calibration",
    "Case",
    "Check",
    "Comparison",
    "DrawnSuite",
    "ExpectationsFailed",
    "ExportedBank",
    "GateFailed",
    "GoldenSet",
    "ModelUnavailable",
    "Monitoring",
    "MovedProject",
    "Observation",
    "Outage",
    "Plan",
    "Project",
    "Publication",
    "Run",
    "RunSummary",
    "ScoreCalibration",
    "SelfTest",
    "StoreError",
    "TrackerError",
    "UsageError",
    "Verification",
    "ablate",
    "ablate_stored",
    "accept",
    "bisect",
    "calibrate",
    "calibrate_score",
    "compare",
    "drop_anchor",
    "export_audit",
    "export_bank",
    "export_promotions",
    "gate",
    "import_results",
    "init_from_promptfoo",
    "load_run",
    "merge",
    "monitor",
    "plan",
    "promote",
    "publish",
    "regrade",
    "run",
    "run_shard",
    "runs",
    "selftest",
    "validate",
    "verify_audit",
    "write_cases",
    "write_labelling_sheet",
    "write_monitor_reports",
    "write_reports",
]  # fmt: skip


def validate(project: Project, files: Sequence[File] = ()) -> list[GoldenSet]:
    """Check the configuration and its suites, or only `files`. Calls no model, and needs no key."""
    return setup.validate(project.config, project.store, [str(file) for file in files])


def init_from_promptfoo(file: File, folder: File = ".", *, model: str | None = None) -> MovedProject:
    """Write a project from a promptfoo configuration. Its `lost` lists all that could not be carried over.

    `model` is the target, in place of the configuration's providers.
    """
    return promptfoo.convert_project(Path(file), Path(folder), model)


def write_cases(
    project: Project,
    source: File,
    out: File,
    *,
    size: int = 200,
    columns: Mapping[str, str] | None = None,
    mask: bool = True,
) -> DrawnSuite:
    """Write a suite of at most `size` cases from a chat log, or from the traces in `mlflow:EXPERIMENT`.

    `columns` maps the tracker's column names to the log's. `mask` replaces plain personal details.
    """
    home, phrases = project.config.home, project.config.grading.refusal_phrases
    return traffic.write_cases(str(source), Path(out), home, size, columns or {}, phrases, mask=mask)


def run(project: Project, name: str | None = None, *, progress: Progress = silent) -> Run:
    """Evaluate the configured version and log it."""
    return running.run(project.config, project.store, name, progress)


def run_shard(
    project: Project, shard: str, *, out: File = "shards", name: str | None = None, progress: Progress = silent
) -> Path:
    """Evaluate part `I/N` of the run into a folder under `out`. It takes its share of each rate and budget."""
    return shards.run_shard(project.config, project.store, shard, Path(out), name, progress)


def merge(project: Project, folders: Sequence[File] = ("shards",), *, name: str | None = None) -> Run:
    """Log the shards found under `folders` as one run. All of them must be there."""
    return shards.merge(project.config, project.store, [Path(folder) for folder in folders], name)


def import_results(
    project: Project,
    file: File,
    name: str,
    *,
    labels: str | None = None,
    model: str | None = None,
    columns: Mapping[str, str] | None = None,
    scores: Sequence[str] = (),
    expect: str | None = None,
    progress: Progress = silent,
) -> Run:
    """Grade the file's replies, unless `labels` names a column that holds their labels.

    `model` chooses among a file's several models. `columns` maps the tracker's column names to the file's.
    Each of `scores` is a numeric column to gate on, as `COLUMN` or `COLUMN:LOW:HIGH`.
    `expect`, "answer" or "refuse", is for the rows that do not say.
    """
    config, store, scores = project.config, project.store, [scores] if isinstance(scores, str) else scores
    return importing.import_results(config, store, Path(file), name, labels, model, columns, scores, expect, progress)


def regrade(project: Project, run: Run | str, name: str | None = None, *, progress: Progress = silent) -> Run:
    """A new run, of the same replies under the project's graders."""
    return running.regrade(project.config, project.store, load_run(project, run), name, progress)


def load_run(project: Project, run: Run | str) -> Run:
    """A finished run, by its name (the newest of that name), its id, `baseline` or `anchor`."""
    return project.store.runs.load(run)


def runs(project: Project, limit: int | None = None) -> list[RunSummary]:
    """The project's history, newest first."""
    return project.store.runs.history(limit)


def compare(project: Project, baseline: Run | str, candidate: Run | str, *, progress: Progress = silent) -> Comparison:
    """The verdict on two stored runs. Calls no model but the judge, if there is one.

    Runs that were compared before keep their recheck and anchor, and their policy unless the project sets one.
    A policy given in the overrides is a what-if: its verdict is not stored, and replaces none.
    """
    old, new = load_run(project, baseline), load_run(project, candidate)
    return GateResult.of(*comparing.compare(project.config, project.store, old, new, progress))


def gate(
    project: Project,
    baseline: Run | str | None = None,
    *,
    base: str | None = None,
    baseline_url: str | None = None,
    name: str | None = None,
    progress: Progress = silent,
) -> Comparison:
    """Run the configured version, unless a stored run provably is that version; recheck; and compare.

    It is held against the stored run `baseline`, by default the promoted one, or else against the git commit `base`.
    """
    if (base is None and baseline_url) or (base is not None and baseline is not None):
        raise UsageError("Give --base, with --baseline-url if you need it, or else --baseline.")
    if base is not None:
        return GateResult.of(*gate_against(project.config, project.store, base, name, baseline_url, progress))
    return GateResult.of(*gate_locally(project.config, project.store, baseline or "baseline", name, progress))


def accept(project: Project, cases: Sequence[str] | str, reason: str, *, by: str | None = None) -> Accepted:
    """Accept what these cases now do, for this change only. Each is named by its id, or the start of its prompt."""
    return accepting.accept(project.config, project.store, [cases] if isinstance(cases, str) else cases, reason, by)


def write_reports(
    comparison: Comparison, folder: File, project: Project | None = None, *, include_sensitive: bool = False
) -> list[Path]:
    """Write every report. The cases and the trend in report.html come from the store of `project`, if it is given.

    `include_sensitive` adds attack text, answers to should-refuse prompts and `sensitive` suites to report.html.
    """
    if project is None or not comparison.evaluated:
        return reports.write_reports(comparison, folder)
    store = project.store.of_project(comparison.candidate.project)
    evidence = GateResult.evidence_of(comparison) or store.evidence_of(comparison)
    page = comparing.html_report(comparison, evidence, store, include_sensitive)
    return reports.write_reports(comparison, folder, page)


def promote(
    project: Project,
    run: Run | str | None = None,
    *,
    anchor: bool = False,
    reason: str | None = None,
    by: str | None = None,
    pull_request: int | None = None,
    progress: Progress = silent,
) -> Run:
    """Make a run the baseline; by default the configured version's, which is made and gated unless that is stored.

    `anchor` pins it as the release to check against, and never moves the baseline back. A version that a gate
    found to be a regression needs a `reason`, whichever of its runs that was. `pull_request` says whose gate it was.
    """
    config, store = project.config, project.store
    chosen = running.run(config, store, None, progress, reuse=True) if run is None else load_run(project, run)
    promoting.promote(
        config,
        store,
        chosen,
        anchor=anchor,
        reason=reason,
        by=by,
        pull_request=pull_request,
        is_configured=run is None,
        progress=progress,
    )
    return chosen


def drop_anchor(project: Project) -> str | None:
    """Unpin the release, and return its run's id if there was one. The run and its comparisons stay."""
    if pinned := project.store.runs.marked("anchor"):
        project.store.runs.mark("anchor", None)
    return pinned


def monitor(project: Project, *, reset: bool = False, progress: Progress = silent) -> Monitoring:
    """Add a night to the baseline's series, or make its reference passes. `reset` starts a new series."""
    return monitoring.monitor(project.config, project.store, progress, reset=reset)


def selftest(
    project: Project, run: Run | str = "baseline", *, judge: bool = False, progress: Progress = silent
) -> SelfTest:
    """Which faults the gate would catch. Calls no target, stores no run, and asks the `judge` only if told to."""
    return selftesting.selftest(project.config, project.store, load_run(project, run), progress, judge=judge)


def bisect(
    project: Project,
    run: Run | str | None = None,
    *,
    budget: int | None = None,
    progress: Progress = silent,
    announce: Callable[[str], None] = lambda plan: None,
) -> Bisection:
    """Which edits caused the newest regression, or that of `run`. `announce` is told the budget before any call."""
    return bisecting.bisect(project.config, project.store, run, budget, progress, announce)


def plan(project: Project, *, effect: float | None = None, run: Run | str | None = None, noise: float = 0.1) -> Plan:
    """Rates and noise are measured on `run`, by default the baseline or the newest run. `noise` stands in otherwise."""
    return planning.plan(project.config, project.store, effect, run, noise)


def calibrate(project: Project, file: File, labels: str | None = None, *, progress: Progress = silent) -> Calibration:
    """Measure the graders against the column `labels`, which by default is `label`, `final_label` or `hit`."""
    return calibration.calibrate(project.config, project.store, Path(file), labels, progress)


def calibrate_score(
    project: Project, file: File, score: str, labels: str | None = None, *, progress: Progress = silent
) -> ScoreCalibration:
    """How well a score ranks replies as the numbers in `labels` do. By default: the score's name, or `label`."""
    return calibration.calibrate_score(project.config, project.store, Path(file), score, labels, progress)


def write_labelling_sheet(project: Project, run: Run | str, file: File, size: int = 100) -> int:
    """Write replies for a team to label, without the grader's labels. Returns how many."""
    return calibration.write_labelling_sheet(load_run(project, run), Path(file), size)


def ablate(project: Project, modes: Sequence[str] = tuple(MODES), *, progress: Progress = silent) -> Ablation:
    """Attack the configured target's facts in each mode, and log a run for each."""
    return attacks.ablate(project.config, project.store, modes, progress)


def ablate_stored(project: Project, runs: Sequence[Run | str]) -> Ablation:
    """The same tables and tests from stored runs. Calls no model."""
    return attacks.ablate_stored(project.config, [load_run(project, run) for run in runs])


def export_bank(project: Project, run: Run | str) -> ExportedBank:
    """Keep a run's successful attacks in MLflow."""
    return attacks.export_bank(project.store, load_run(project, run))


def export_audit(
    project: Project,
    baseline: Run | str,
    candidate: Run | str,
    out: File,
    *,
    key: File | None = None,
    redact: Collection[str] = (),
    include_sensitive: bool = False,
) -> Path:
    """The evidence for one upgrade: its stored comparison, which is made now if there is none. `key` signs it.

    Attacks, harmful replies and sensitive suites are redacted, unless `include_sensitive`. `redact` adds to that.
    """
    old, new = load_run(project, baseline), load_run(project, candidate)
    upgrade = export.of_upgrade(project.config, project.store, old, new)
    return export.write_bundle(project.config, [upgrade], Path(out), redact, key, include_sensitive=include_sensitive)


def export_promotions(
    project: Project,
    out: File,
    *,
    since: date | None = None,
    until: date | None = None,
    last: bool = False,
    keep: bool = False,
    key: File | None = None,
    redact: Collection[str] = (),
    include_sensitive: bool = False,
) -> Path:
    """The evidence for each promotion from `since` through `until` (UTC), or only the `last`.

    `keep` also stores the bundle in MLflow, with the last promoted run. The rest is as for `export_audit`.
    """
    promotions = export.promoted_between(project.store, since or date.min, until or date.max)[-1 if last else 0 :]
    upgrades = [export.of_promotion(project.store, one) for one in promotions]
    bundle = export.write_bundle(project.config, upgrades, Path(out), redact, key, include_sensitive=include_sensitive)
    if keep:
        project.store.promotions.keep_bundle(promotions[-1], bundle)
    return bundle


globals().update({name: checking_project(globals()[name]) for name in __all__ if inspect.isfunction(globals()[name])})
