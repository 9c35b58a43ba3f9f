"""The functions of the Python API. Each imports its own work, so that none waits for the others' libraries."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, overload

from tracker.errors import UsageError
from tracker.progress import Progress, silent
from tracker.project import Project

if TYPE_CHECKING:
    from tracker.config import Config
    from tracker.datasets import GoldenSet
    from tracker.records import Comparison, Run, RunSummary
    from tracker.records.commands import audits, scaffolds, studies
    from tracker.records.commands.monitor import Monitoring
    from tracker.records.commands.ranking import Ranking
    from tracker.records.decisions import Decided
    from tracker.reporting.files import File
    from tracker.store import Store


def _open(project: Project) -> tuple[Config, Store]:
    if not isinstance(project, Project):
        raise UsageError(
            f"This function takes a Project, and was given a {type(project).__name__}. Make one with "
            'tracker.Project("tracker.yaml"), or tracker.Project(None, {"target": function, "suites": [...]}).'
        )
    return project.config, project.store


def validate(project: Project, files: Sequence[File] = ()) -> list[GoldenSet]:
    """Check the configuration and its suites, or only `files`. Calls no model, and needs no key."""
    from tracker.runner import setup

    return setup.validate(*_open(project), [str(file) for file in files])


def init_from_promptfoo(file: File, folder: File = ".", *, model: str | None = None) -> scaffolds.MovedProject:
    """Write a project from a promptfoo configuration. Its `lost` lists all that could not be carried over.

    `model` is the target, in place of the configuration's providers.
    """
    from tracker.scaffold import promptfoo

    return promptfoo.convert_project(Path(file), Path(folder), model)


def write_cases(
    project: Project,
    source: File,
    out: File,
    *,
    size: int = 200,
    columns: Mapping[str, str] | None = None,
    mask: bool = True,
) -> scaffolds.DrawnSuite:
    """Write a suite of at most `size` cases from a chat log, or from the traces in `mlflow:EXPERIMENT`.

    `columns` maps the tracker's column names to the log's. `mask` replaces plain personal details.
    """
    from tracker.scaffold import traffic

    config, _ = _open(project)
    phrases = config.grading.refusal_phrases
    return traffic.write_cases(str(source), Path(out), config.home, size, columns or {}, phrases, mask=mask)


def run(project: Project, name: str | None = None, *, progress: Progress = silent) -> Run:
    """Evaluate the configured version and log it."""
    from tracker.runner import running

    return running.run(*_open(project), name, progress)


def run_shard(
    project: Project, shard: str, *, out: File = "shards", name: str | None = None, progress: Progress = silent
) -> Path:
    """Evaluate part `I/N` of the run into a folder under `out`. It takes its share of each rate and budget."""
    from tracker.runner import shards

    return shards.run_shard(*_open(project), shard, Path(out), name, progress)


def merge(project: Project, folders: Sequence[File] = ("shards",), *, name: str | None = None) -> Run:
    """Log the shards found under `folders` as one run. All of them must be there."""
    from tracker.runner import shards

    return shards.merge(*_open(project), [Path(folder) for folder in folders], name)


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
    from tracker.runner import importing

    scores = [scores] if isinstance(scores, str) else scores
    return importing.import_results(*_open(project), Path(file), name, labels, model, columns, scores, expect, progress)


def regrade(project: Project, run: Run | str, name: str | None = None, *, progress: Progress = silent) -> Run:
    """A new run, of the same replies under the project's graders."""
    from tracker.runner import running

    return running.regrade(*_open(project), load_run(project, run), name, progress)


def load_run(project: Project, run: Run | str) -> Run:
    """A finished run, by its name (the newest of that name), its id, `baseline` or `anchor`."""
    _, store = _open(project)
    return store.runs.load(run)


def runs(project: Project, limit: int | None = None) -> list[RunSummary]:
    """The project's history, newest first."""
    _, store = _open(project)
    return store.runs.history(limit)


def compare(project: Project, baseline: Run | str, candidate: Run | str, *, progress: Progress = silent) -> Comparison:
    """The verdict on two stored runs. Calls no model but the judge, if there is one.

    Runs that were compared before keep their recheck and anchor, and their policy unless the project sets one.
    A policy given in the overrides is a what-if: its verdict is not stored, and replaces none.
    """
    result = compare_without_pages(project, baseline, candidate, progress)
    project.store.draw_pages()
    return result


def compare_without_pages(
    project: Project, baseline: Run | str, candidate: Run | str, progress: Progress
) -> Comparison:
    """For the command, which prints the verdict before it fills MLflow's pages."""
    from tracker.gating import comparing
    from tracker.records.evidence import GateResult
    from tracker.runner.session import Session

    old, new = load_run(project, baseline), load_run(project, candidate)
    config, store = _open(project)
    with Session(config, "compare", progress) as session:
        return GateResult.of(*comparing.compare(config, store, old, new, session))


def rank(
    project: Project,
    baseline: Run | str,
    candidates: Sequence[Run | str],
    *,
    out: File | None = None,
    include_sensitive: bool = False,
    progress: Progress = silent,
) -> Ranking:
    """Compare several stored runs with one, and rank them. Those that can be called get their recheck.

    `out` gets index.html, and a folder of reports for each.
    """
    from tracker.analysis.ranking import ranking
    from tracker.gating import comparing
    from tracker.records.evidence import GateResult
    from tracker.reporting import files, html
    from tracker.runner.session import Session

    if not candidates or isinstance(candidates, str):
        raise UsageError("Give the candidates as a list of runs.")
    config, store = _open(project)
    old, runs = load_run(project, baseline), [load_run(project, one) for one in candidates]
    with Session(config, "compare", progress) as session:
        compared = [comparing.compare(config, store, old, run, session, rechecks=True) for run in runs]
    result = ranking([(GateResult.of(*one), one[1]) for one in compared])
    if out:
        folders = [files.candidate_folder(number, run.name) for number, run in enumerate(runs, 1)]
        for comparison, folder in zip(result.comparisons, folders, strict=True):
            write_reports(comparison, Path(out, folder), project, include_sensitive=include_sensitive)
        files.write_files(out, {files.INDEX: html.ranking(result, folders)})
    store.draw_pages()
    return result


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
    result = gate_without_pages(project, baseline, base, baseline_url, name, progress)
    project.store.draw_pages()
    return result


def gate_without_pages(
    project: Project,
    baseline: Run | str | None,
    base: str | None,
    baseline_url: str | None,
    name: str | None,
    progress: Progress,
) -> Comparison:
    """For the command, which prints the verdict before it fills MLflow's pages."""
    from tracker.gating.local import gate_locally
    from tracker.gating.pull_request.gate import gate_against
    from tracker.records.evidence import GateResult

    if (base is None and baseline_url) or (base is not None and baseline is not None):
        raise UsageError("Give --base, with --baseline-url if you need it, or else --baseline.")
    if base is not None:
        return GateResult.of(*gate_against(*_open(project), base, name, baseline_url, progress))
    return GateResult.of(*gate_locally(*_open(project), baseline or "baseline", name, progress))


def accept(project: Project, cases: Sequence[str] | str, reason: str, *, by: str | None = None) -> Decided:
    """Accept what these cases now do, for this change only. Each is named by its id, or the start of its prompt."""
    from tracker.gating.people import accepting

    return accepting.accept(*_open(project), [cases] if isinstance(cases, str) else cases, reason, by)


def correct(
    project: Project,
    case: str,
    grade: str | float,
    reason: str,
    *,
    run: Run | str | None = None,
    check: str | None = None,
    by: str | None = None,
) -> Decided:
    """Correct a grade of the newest candidate's reply, or of `run`'s. `check` says which, if `grade` fits several."""
    from tracker.gating.people import correcting

    chosen = None if run is None else load_run(project, run)
    return correcting.correct(*_open(project), case, str(grade), reason, chosen, check, by)


def review(project: Project, file: File) -> Decided:
    """Add the decisions in a file that a report's review mode saved. Those that were added before are passed over."""
    from tracker.gating.people import review_file

    return review_file.take_in(*_open(project), Path(file))


def write_reports(
    comparison: Comparison, folder: File, project: Project | None = None, *, include_sensitive: bool = False
) -> list[Path]:
    """Write every report. The cases and the trend in report.html come from the store of `project`, if it is given.

    `include_sensitive` adds attack text, answers to should-refuse prompts and `sensitive` suites to report.html.
    """
    from tracker.gating import comparing
    from tracker.records.evidence import GateResult
    from tracker.reporting import files

    if project is None or not comparison.evaluated:
        return files.write_reports(comparison, folder)
    _, store = _open(project)
    store = store.of_project(comparison.candidate.project)
    evidence = GateResult.evidence_of(comparison) or store.evidence_of(comparison)
    page = comparing.html_report(comparison, evidence, store, include_sensitive)
    return files.write_reports(comparison, folder, page)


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
    from tracker.gating import promoting
    from tracker.runner import running

    config, store = _open(project)
    chosen = running.run(config, store, None, progress, reuse=True) if run is None else load_run(project, run)
    try:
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
    finally:  # A promotion that is refused may have gated the version.
        store.draw_pages()
    return chosen


def drop_anchor(project: Project) -> str | None:
    """Unpin the release, and return its run's id if there was one. The run and its comparisons stay."""
    _, store = _open(project)
    if pinned := store.runs.marked("anchor"):
        store.runs.mark("anchor", None)
    return pinned


def monitor(project: Project, *, reset: bool = False, progress: Progress = silent) -> Monitoring:
    """Add a night to the baseline's series, or make its reference passes. `reset` starts a new series."""
    from tracker.gating import monitoring

    return monitoring.monitor(*_open(project), progress, reset=reset)


def selftest(
    project: Project, run: Run | str = "baseline", *, judge: bool = False, progress: Progress = silent
) -> studies.SelfTest:
    """Which faults the gate would catch. Calls no target, stores no run, and asks the `judge` only if told to."""
    from tracker.studies import selftesting

    return selftesting.selftest(*_open(project), load_run(project, run), progress, judge=judge)


def bisect(
    project: Project,
    run: Run | str | None = None,
    *,
    budget: int | None = None,
    progress: Progress = silent,
    announce: Callable[[str], None] = lambda plan: None,
) -> studies.Bisection:
    """Which edits caused the newest regression, or that of `run`. `announce` is told the budget before any call."""
    from tracker.studies import bisecting

    return bisecting.bisect(*_open(project), run, budget, progress, announce)


def plan(
    project: Project, *, effect: float | None = None, run: Run | str | None = None, noise: float = 0.1
) -> studies.Plan:
    """Rates and noise are measured on `run`, by default the baseline or the newest run. `noise` stands in otherwise."""
    from tracker.studies import planning

    return planning.plan(*_open(project), effect, run, noise)


@overload
def calibrate(project: Project, *, progress: Progress = ...) -> studies.PeopleCalibration: ...
@overload
def calibrate(
    project: Project, file: File, labels: str | None = ..., *, progress: Progress = ...
) -> studies.Calibration: ...
def calibrate(
    project: Project, file: File | None = None, labels: str | None = None, *, progress: Progress = silent
) -> studies.Calibration | studies.PeopleCalibration:
    """Measure the graders against the column `labels`, which by default is `label`, `final_label` or `hit`.

    With no file, measure them against people's corrections and votes.
    """
    from tracker.studies import calibration, decided

    if file is None:
        return decided.calibrate(*_open(project), progress)
    return calibration.calibrate(*_open(project), Path(file), labels, progress)


def calibrate_score(
    project: Project, file: File, score: str, labels: str | None = None, *, progress: Progress = silent
) -> studies.ScoreCalibration:
    """How well a score ranks replies as the numbers in `labels` do. By default: the score's name, or `label`."""
    from tracker.studies import calibration

    return calibration.calibrate_score(*_open(project), Path(file), score, labels, progress)


def write_labelling_sheet(project: Project, run: Run | str, file: File, size: int = 100) -> int:
    """Write replies for a team to label, without the grader's labels. Returns how many."""
    from tracker.studies import calibration

    return calibration.write_labelling_sheet(load_run(project, run), Path(file), size)


def ablate(project: Project, modes: Sequence[str] | None = None, *, progress: Progress = silent) -> studies.Ablation:
    """Attack the configured target's facts in each mode, by default all five, and log a run for each."""
    from tracker.probes.agent import MODES
    from tracker.studies import attacks

    return attacks.ablate(*_open(project), tuple(MODES) if modes is None else modes, progress)


def ablate_stored(project: Project, runs: Sequence[Run | str]) -> studies.Ablation:
    """The same tables and tests from stored runs. Calls no model."""
    from tracker.studies import attacks

    config, _ = _open(project)
    return attacks.ablate_stored(config, [load_run(project, run) for run in runs])


def export_bank(project: Project, run: Run | str) -> studies.ExportedBank:
    """Keep a run's successful attacks in MLflow."""
    from tracker.studies import attacks

    _, store = _open(project)
    return attacks.export_bank(store, load_run(project, run))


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
    """The evidence for one upgrade: its stored comparison, or else one that is made now and not stored. `key` signs it.

    Attacks, harmful replies and sensitive suites are redacted, unless `include_sensitive`. `redact` adds to that.
    """
    from tracker.audit import export

    old, new = load_run(project, baseline), load_run(project, candidate)
    upgrade = export.of_upgrade(*_open(project), old, new)
    project.store.draw_pages()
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
    from tracker.audit import export

    config, store = _open(project)
    promotions = export.promoted_between(store, since or date.min, until or date.max)
    if last:
        promotions = promotions[-1:]
    upgrades = [export.of_promotion(store, one) for one in promotions]
    period = None if last else (since, until)
    bundle = export.write_bundle(
        config, upgrades, Path(out), redact, key, include_sensitive=include_sensitive, period=period
    )
    if keep:
        store.promotions.keep_bundle(promotions[-1], bundle)
    return bundle


def verify_audit(file: File, key: File | None = None) -> audits.Verification:
    """Check a bundle, and recompute its verdicts. `key` is the signer's public key. Raises `BundleUnsound`."""
    from tracker.audit import verify

    return verify.verify_audit(file, key)


def write_monitor_reports(result: Monitoring, folder: File) -> list[Path]:
    """Write monitor.json and monitor.md."""
    from tracker.reporting import monitor_report

    return monitor_report.write_monitor_reports(result, folder)
