"""Brings a stored baseline up to date, and finds out whether its version can still be called."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tracker import secrets
from tracker.analysis.verdict.validity import run_problems
from tracker.config import ModelConfig, ModelSpec
from tracker.datasets import golden_sets
from tracker.errors import ModelUnavailable, TrackerError, UsageError
from tracker.gating import restoring
from tracker.grading.graders import Grading
from tracker.metrics import SCORE
from tracker.records import Case, Run, Suite, Version
from tracker.runner.edits import earlier_forms, edited_baseline, suites_for
from tracker.runner.footprints.checking import has_other_changes
from tracker.runner.footprints.tree import Tree
from tracker.runner.regrading import graders_for, regraded, with_graders
from tracker.runner.running import RunRequest, is_old, with_missing_cases
from tracker.runner.saving import save_run
from tracker.runner.schedule import run_sync
from tracker.runner.session import Session
from tracker.runner.setup import Setup
from tracker.store import Store

_CREDENTIALS = {"api_key", "api_key_env", "headers", "url", "api_base"}


class NotCallable(TrackerError):
    """A stored version cannot be called again, or nothing shows that it is still that version."""


def up_to_date(baseline: Run, setup: Setup, store: Store, session: Session, *, refresh: bool = True) -> Run:
    """The baseline under today's graders and expectations, and with today's new cases if it can still be called.

    It is run again if it is too old or has not met an attack bank.
    """
    run = _run_again(baseline, setup, store, session, refresh)
    attacks = {suite.name: (suite.attack, suite.attacker) for suite in run.suites}
    # Facts that are attacked in another way make the comparison invalid, whatever is added.
    suites = [s for s in setup.suites if attacks.get(s.suite.name) in (None, (s.suite.attack, s.suite.attacker))]
    today = [case for one in suites if not one.suite.selected_on for case in one.cases]
    cases = edited_baseline(run.cases, today, adds=True)
    if any(case.since_baseline == "added" for case in cases):
        with suppress(NotCallable, ModelUnavailable, UsageError):
            again = replace(setup.with_target(restore_target(run, setup.target, session)), commit=run.commit)
            if (larger := _derived(run, cases, again, store, session, asks=True)) is not run:
                return larger
    return with_current_graders(run, setup, store, session, edited_baseline(run.cases, today, adds=False))


def with_current_graders(
    run: Run, setup: Setup, store: Store, session: Session, cases: list[Case] | None = None
) -> Run:
    """The run, or else its replies under the setup's graders and these forms of its cases."""
    try:
        return _derived(run, cases or run.cases, setup, store, session)
    except UsageError:  # Its cases need a scorer or a judge that has gone. The comparison says if that matters.
        return run


def _derived(run: Run, cases: list[Case], setup: Setup, store: Store, session: Session, *, asks: bool = False) -> Run:
    """If it `asks`, the setup's target answers the cases that the run lacks. If too few get a grade, the run stands."""
    suites = suites_for(cases, [*run.suites, *(one.suite for one in setup.suites)])
    if suites == run.suites and graders_for(run, setup.grading) == run.graders:
        return run
    if stored := store.read_or_default(lambda: stored_regrading(run, suites, setup.grading, store), None):
        return stored
    again = regraded(run, setup.grading, session, None, cases).model_copy(
        update={"purpose": "derived", "suites": suites}
    )
    again = with_graders(with_missing_cases(again, setup, session), setup.grading) if asks else again
    scores = [name for name in run.graders if name.startswith(SCORE) and again.graders.get(name) != run.graders[name]]
    replaced = len(run.cases) - len(earlier_forms(cases, run.cases))
    again = again.model_copy(update={"replaced_cases": replaced, "changed_scores": tuple(scores)})
    return run if run_problems(again, setup.config.gate) else save_run(again, setup.config, store)


def stored_regrading(run: Run, suites: Sequence[Suite], grading: Grading, store: Store) -> Run | None:
    derived = store.runs.of_version(run.version.declared, "derived")
    same = (one for one in derived if (one.replies_from, one.suites) == (run.run_id, suites))
    return next((one for one in same if one.graders == graders_for(one, grading)), None)


def _run_again(baseline: Run, setup: Setup, store: Store, session: Session, refresh: bool) -> Run:
    """A bank is replayed afresh, as the hits that made it would be a biased baseline."""
    has, is_too_old = {suite.digest for suite in baseline.suites}, is_old(baseline, setup.config)
    banks = [one for one in setup.suites if one.suite.selected_on and one.suite.digest not in has]
    if not banks and not (refresh and is_too_old):
        return baseline
    try:
        again = replace(setup, target=restore_target(baseline, setup.target, session), commit=baseline.commit)
        again = again.with_suites([*golden_sets(baseline), *banks])
        wanted = again.empty_run(f"{baseline.name[:190]}+rerun", "derived")
        # Cached replies may be nearly as old as the run that they would replace.
        request = RunRequest(again, wanted.model_copy(update={"derived_from": baseline.run_id}), cache=not is_too_old)
        if stored := store.read_or_default(lambda: next(request.stored_runs(store), None), None):
            return stored
        run = run_sync(request.evaluate(session))
    except (NotCallable, ModelUnavailable, UsageError):
        return baseline
    return baseline if run_problems(run, setup.config.gate) else save_run(run, setup.config, store)


def stored_settings(version: Version, current: ModelSpec) -> dict[str, Any]:
    """The target block of a stored version, with what is not stored taken from the current one."""
    if version.kind == "imported":
        raise NotCallable("it was imported")
    settings = dict(version.settings)
    settings.pop("system_prompt_file", None)
    if version.system_prompt is not None:
        settings["system_prompt"] = prompt_setting(version)
    # Credentials that were typed in are not stored. The current ones serve, for the same address only.
    now = current.version.settings
    if all(settings.get(key) == now.get(key) for key in ("url", "api_base")):
        typed = current.config.model_dump(include={key for key in _CREDENTIALS if settings.get(key) == now.get(key)})
        settings |= typed
        for key in settings.get("params", {}).keys() & current.config.params.keys():
            if settings["params"][key] == secrets.HIDDEN:
                settings["params"] = settings["params"] | {key: current.config.params[key]}
    if settings.get("python") == now.get("python"):
        settings["function"] = current.config.function
    return settings


def restore_target(run: Run, current: ModelSpec, session: Session) -> ModelSpec:
    """A run's version, ready to call, if it provably is that version still. Raises `NotCallable` otherwise."""
    version = run.version
    if version.kind != "python" or stored_settings(version, current).get("function"):
        return restore_in_place(version, current)
    if version.fingerprint not in session.restored:
        try:
            root = restoring.folder_with_code(run, current, session)
        except UsageError as error:
            raise NotCallable(error.message.rstrip(".")) from None
        spec = _resolved(version, current, root)
        if reason := restoring.why_it_would_differ(run, spec, current):
            raise NotCallable(reason)
        check = partial(restoring.require_unchanged, run, Tree(root))
        session.restored[version.fingerprint] = replace(spec, on_reads=check)
    return session.restored[version.fingerprint]


def restore_in_place(version: Version, current: ModelSpec) -> ModelSpec:
    """The same for a version that needs no other files than today's."""
    spec = _resolved(version, current, current.root)
    if version.footprint and has_other_changes(version.footprint, spec):
        raise NotCallable("files beside the watched ones have changed")
    if spec.config.kind in ("url", "python"):
        same_place = (spec.config.url, spec.config.python) == (current.config.url, current.config.python)
        if not version.is_identified:
            raise NotCallable("nothing shows that it is unchanged; set watch or version")
        if same_place and spec.config.version != current.config.version:
            raise NotCallable("its address now serves another version")
    return spec


def _resolved(version: Version, current: ModelSpec, root: Path) -> ModelSpec:
    try:
        spec = ModelSpec.resolve(ModelConfig.model_validate(stored_settings(version, current)), root)
    except (UsageError, ValueError) as error:
        raise NotCallable(f"its configuration no longer loads ({str(error).splitlines()[0].rstrip('.')})") from None
    if spec.version.declared != version.declared:
        raise NotCallable("its code or its environment has changed")
    return replace(spec, version=version, own_files=current.own_files)


def prompt_setting(version: Version) -> str | None:
    """The `system_prompt` setting that sends a stored version's prompt."""
    prompt = version.system_prompt
    return secrets.escape(prompt) if prompt and version.has_literal_prompt else prompt
