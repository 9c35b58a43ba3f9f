"""Runs the baseline's version again, to catch a model that changes under its name."""

from collections.abc import Iterator
from dataclasses import replace

from tracker.analysis.monitoring import Panel, served, sightings, stopped_answering
from tracker.config import ModelConfig, ModelSpec
from tracker.errors import ModelUnavailable, Outage, UsageError
from tracker.golden import golden_sets
from tracker.records import Run, digest
from tracker.records.monitoring import Monitoring, MonitorPolicy, MonitorStatus, Series, Shift, Sighting
from tracker.reporting import monitoring as words
from tracker.runner.evaluation import plan_jobs
from tracker.runner.schedule import Progress, silent, wait_for
from tracker.store.series import load_series, save_series
from tracker.workflows.project import Project
from tracker.workflows.reuse import Frozen, as_written, revive
from tracker.workflows.running import Setup, flaws, log


def monitor(project: Project, *, reset: bool = False, progress: Progress = silent) -> Monitoring:
    """Add a night to the baseline's series, or make its reference passes. `reset` starts a new series."""
    watch = _Watch(project, reset)
    project.prepare_store()
    try:
        with project.resumable("monitor"):
            problems = watch.add_pass(progress)
            while not problems and len(watch.series.valid) < watch.series.reference_passes:
                problems = watch.add_pass(progress)
    except (ModelUnavailable, Outage) as error:
        if str(error).startswith("The target ") and "HTTP 404" in str(error):
            retired = "The baseline's version answers 404, so it has been retired. Gate a successor and promote it."
            return watch.report([retired, str(error)], retired=True)
        problems = [str(error)]
    return watch.report(problems)


class _Watch:
    """The baseline's series, and what this invocation adds to it."""

    def __init__(self, project: Project, reset: bool) -> None:
        self.project, self.policy = project, project.config.monitor
        self.baseline = baseline = project.store.load("baseline")
        target, self.warnings = _target(baseline, project.target())
        harness = replace(project.harness(), is_insistent=True)
        self.setup = Setup(project, target, harness, []).with_suites(golden_sets(baseline))
        self.jobs = plan_jobs(self.setup.golden, range(baseline.repeats))
        self.panel = Panel(baseline)
        self.made: list[str] = []

        blank = self.setup.blank(None)
        self.graded_alike = (blank.graders, blank.suites) == (baseline.graders, baseline.suites)
        method = digest([self.panel.digest, blank.graders, [suite.attacker for suite in blank.suites]])
        series = None if reset else load_series(project.store)
        if series is None or series.baseline_id != baseline.run_id:
            length = self.policy.reference_passes
            series = Series(baseline_id=baseline.run_id, method=method, reference_passes=length, was_reset=reset)
        elif series.method != method:
            raise UsageError(
                "The judge, the attacker or the grading rules have changed since this series began, so a difference "
                "might be theirs. Restore them, or start a new series with `tracker monitor --reset`."
            )
        self.series = series

    def add_pass(self, progress: Progress) -> list[str]:
        """Make, judge and store one pass. Returns why it is invalid, if it is."""
        number, reference = len(self.series.valid) + 1, self.series.reference_passes
        name = f"monitor-reference-{number}" if number <= reference else f"monitor-night-{number - reference}"
        run = log(self.project, self._evaluate(name, progress))
        problems = flaws(run, self.project.config.gate) or self._gaps(run)
        added = served(run).model_copy(update={"outcomes": None if problems else self.panel.encode(run)})
        series = self.series.model_copy(update={"passes": (*self.series.passes, added)})
        if not problems and series.shift is None:
            shift = _shift(series, self.panel, self.policy)
            if moves := stopped_answering(self.baseline, run, self.policy):
                shift = Shift(began=run.created, began_run_id=run.run_id, raised=run.created, moves=tuple(moves))
            series = series.model_copy(update={"shift": shift})
        save_series(self.project.store, series)
        self.project.calls.settle()
        self.series = series
        self.made.append(run.run_id)
        return problems

    def _evaluate(self, name: str, progress: Progress) -> Run:
        run = self.setup.blank(name, "monitor").model_copy(update={"repeats": self.baseline.repeats})
        # What an interrupted pass drew is no evidence about another day, or another series.
        part = f"{run.created:%F} {self.baseline.run_id} {len(self.series.passes)}"
        done = wait_for(self.setup.draw(self.jobs, name, progress, cache=False, part=part))
        return done.into(run)

    def _gaps(self, run: Run) -> list[str]:
        if not (unscored := self.panel.unscored(run)):
            return []
        ids = sorted(case.id for case in run.cases if case.key in unscored)
        return [
            f"The run left {len(ids)} of {len(run.cases)} cases unscored ({words.some(ids)}), and a change could hide "
            f"in them. Run {run.run_id} has the causes."
        ]

    def report(self, problems: list[str], retired: bool = False) -> Monitoring:
        series, valid, reference = self.series, self.series.valid, self.series.reference_passes
        nights = max(0, len(valid) - reference)
        seen = list(self._sightings())
        alarms = [words.sighting(one) for one in seen if one.field == "model"][:3]
        alarms += words.shift(series.shift) if series.shift else []
        status: MonitorStatus = (
            "retired" if retired else "alarm" if alarms else "invalid" if problems else "quiet" if nights else "started"
        )
        reasons = problems + alarms if retired else alarms + problems
        if status == "alarm":
            reasons.append("The alarm stays raised until you promote another run, or run the monitor with --reset.")
        passes = None if problems else self.panel.decode(valid)
        warnings = self.warnings + [words.sighting(s) for s in seen if s.field != "model" and s.run_id in self.made]
        if self.panel.left_out:
            warnings.append(f"Cases that the baseline's run left unscored are not watched: {self.panel.left_out}.")
        if passes is not None and not nights and self.graded_alike:
            warnings += map(words.since_baseline, self.panel.since_baseline(passes, self.policy.alpha)[:3])
        latest = series.passes[-1] if self.made else None
        return Monitoring(
            status=status,
            reasons=tuple(reasons or [words.calm(nights, reference, self.policy)]),
            warnings=tuple(warnings),
            baseline=self.baseline.header,
            policy=self.policy,
            run_ids=tuple(self.made),
            started=series.passes[0].created if series.passes else None,
            reference_passes=len(valid) - nights,
            nights=nights,
            invalid_passes=len(series.passes) - len(valid),
            rates=tuple(self.panel.rates(passes[:reference], passes[-1:])) if passes is not None and nights else (),
            shift=series.shift,
            served_models=latest.served_models if latest else (),
            served_fingerprints=latest.served_fingerprints if latest else (),
            sightings=tuple(seen),
        )

    def _sightings(self) -> Iterator[Sighting]:
        """After a reset, the team has accepted whatever served the new reference."""
        series = self.series
        if not series.was_reset:
            return sightings([served(self.baseline)], series.passes)
        nights = series.valid[series.reference_passes - 1 :]
        cut = series.passes.index(nights[0]) + 1 if nights else len(series.passes)
        return sightings(series.passes[:cut], series.passes[cut:])


def _shift(series: Series, panel: Panel, policy: MonitorPolicy) -> Shift | None:
    """Tests the newest night; the earlier ones had their turn."""
    valid = series.valid
    if len(valid) <= series.reference_passes:
        return None
    found = panel.first_alarm(panel.decode(valid), series.reference_passes, policy, since=len(valid) - 1)
    if found is None:
        return None
    began, raised = valid[found.began], valid[found.raised]
    return Shift(began=began.created, began_run_id=began.run_id, raised=raised.created, moves=tuple(found.moves))


def _target(baseline: Run, current: ModelSpec) -> tuple[ModelSpec, list[str]]:
    """The baseline's version, and warnings. An endpoint or a function is called whatever now lies behind it."""
    version = baseline.version
    try:
        return revive(version, current), []
    except Frozen as frozen:
        settings, now = version.settings, current.version.settings
        same_address = all(settings.get(key) == now.get(key) for key in ("url", "python"))
        if version.kind not in ("url", "python") or not same_address:
            raise UsageError(
                f"The baseline {baseline.name} cannot be run again: {frozen}. "
                "Make a run of the version to watch with `tracker run`, and promote it."
            ) from None
    # Credentials that were typed in are not stored, and watched files may be gone.
    alike = {key for key in ("url", "api_key", "headers") if settings.get(key) == now.get(key)}
    block = settings | current.config.model_dump(include=alike) | {"watch": (), "system_prompt_file": None}
    block["system_prompt"] = as_written(version)
    changed = current.version.fingerprint != version.fingerprint
    warning = "The configured target is no longer the baseline's version. Its address got the baseline's settings."
    return ModelSpec(ModelConfig.model_validate(block), current.root, version), [warning] * changed
