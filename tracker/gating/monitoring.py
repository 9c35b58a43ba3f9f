"""The gate that runs the baseline's version again, to catch a model that changes under its name."""

from dataclasses import replace

from tracker.analysis.monitor.outcomes import WatchedOutcomes
from tracker.analysis.monitor.series import Watch
from tracker.config import Config, ModelConfig, ModelSpec
from tracker.datasets import golden_sets
from tracker.errors import ModelUnavailable, Outage, UsageError
from tracker.gating.calling import NotCallable, prompt_setting, restore_in_place
from tracker.progress import Progress
from tracker.records import Run, digest
from tracker.records.commands.monitor import Monitoring, Series
from tracker.runner.edits import are_same_suites
from tracker.runner.footprints.checking import is_current
from tracker.runner.running import RunRequest, ensure_run
from tracker.runner.session import Session
from tracker.runner.setup import Setup
from tracker.store import Store
from tracker.words import listed


def monitor(config: Config, store: Store, progress: Progress, *, reset: bool) -> Monitoring:
    """Add a night to the baseline's series, or make its reference passes. `reset` starts a new series."""
    baseline = store.runs.load("baseline")
    setup = Setup.of(config.model_copy(update={"repeats": baseline.repeats}), store, golden_sets(baseline))
    target, warnings = _target(baseline, setup.target)
    setup = replace(setup, target=target, commit=None)
    panel = WatchedOutcomes(baseline, (test := setup.empty_run()).graders)
    if unwatched := [m.name for m in test.declared if m.range and m.name not in baseline.graders]:
        warnings.append(f"Not watched until you promote a run that has it: {listed(unwatched)}.")
    method = digest([panel.digest, test.graders, [suite.attacker for suite in test.suites]])
    series = None if reset else store.runs.load_series()
    if series is None or series.baseline_id != baseline.run_id:
        length = config.monitor.reference_passes
        series = Series(baseline_id=baseline.run_id, method=method, reference_passes=length, was_reset=reset)
    elif series.method != method:
        raise UsageError(
            "The judge, the attacker or the grading rules have changed since this series began, so a difference "
            "might be theirs. Restore them, or start a new series with `tracker monitor --reset`."
        )
    store.check_writable()
    watch = Watch(series, baseline, panel, config.monitor)
    try:
        with Session(config, "monitor", progress) as session:
            while watch.needs_a_pass:
                run = ensure_run(_next_pass(setup, watch.series), store, session)
                store.runs.save_series(watch.add_pass(run, config.gate))
                session.drop_journals()
    except (ModelUnavailable, Outage) as error:
        watch.add_failure(error)
    is_graded_alike = test.graders == baseline.graders and are_same_suites(baseline.suites, test.suites)
    return watch.conclude(warnings, is_graded_alike=is_graded_alike)


def _next_pass(setup: Setup, series: Series) -> RunRequest:
    number, reference = len(series.valid) + 1, series.reference_passes
    name = f"monitor-reference-{number}" if number <= reference else f"monitor-night-{number - reference}"
    run = setup.empty_run(name, "monitor")
    # What an interrupted pass drew is no evidence about another day, or another series.
    return RunRequest(
        setup, run, cache=False, monitor_pass=f"{run.created:%F} {series.baseline_id} {len(series.passes)}"
    )


def _target(baseline: Run, current: ModelSpec) -> tuple[ModelSpec, list[str]]:
    """The baseline's version, and warnings. An endpoint or a function is called whatever now lies behind it."""
    version = baseline.version
    try:
        restored = restore_in_place(version, current)
        if restored.is_observed and version.footprint and not is_current(version, restored):
            raise NotCallable("its code or its environment has changed")
        return restored, []
    except NotCallable as reason:
        settings, now = version.settings, current.version.settings
        same_address = all(settings.get(key) == now.get(key) for key in ("url", "python"))
        if version.kind not in ("url", "python") or not same_address:
            raise UsageError(
                f"The baseline {baseline.name} cannot be run again: {reason}. "
                "Make a run of the version to watch with `tracker run`, and promote it."
            ) from None
    # Credentials that were typed in are not stored, and watched files may be gone.
    alike = {key for key in ("url", "api_key", "headers") if settings.get(key) == now.get(key)}
    block = settings | current.config.model_dump(include=alike) | {"watch": (), "system_prompt_file": None}
    block |= {"system_prompt": prompt_setting(version), "function": current.config.function}
    changed = not is_current(version, current) if version.footprint else current.version.declared != version.declared
    warning = "The configured target is no longer the baseline's version. Its address got the baseline's settings."
    return replace(current, config=ModelConfig.model_validate(block), version=version), [warning] if changed else []
