"""Finds the stored run that speaks for a baseline, and brings it up to date."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter

from tracker.analysis.verdict.validity import run_problems
from tracker.config import Config
from tracker.datasets import golden_sets
from tracker.errors import ModelUnavailable, UsageError
from tracker.gating.calling import NotCallable, restore_target
from tracker.metrics import SCORE
from tracker.records import Case, Run
from tracker.runner.edits import are_same_suites, earlier_forms, edited_baseline, suites_for
from tracker.runner.executor import execute
from tracker.runner.footprints.checking import is_current
from tracker.runner.plan import Plan, plan_new, plan_update
from tracker.runner.running import RunRequest, is_old
from tracker.runner.saving import save_run
from tracker.runner.session import Session
from tracker.runner.setup import Setup
from tracker.store import Store

_CANNOT_ASK = (NotCallable, ModelUnavailable, UsageError)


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
        with suppress(*_CANNOT_ASK):
            again = replace(setup.with_target(restore_target(run, setup.target, session)), commit=run.commit)
            if larger := derive(run, _plan(run, cases, setup).asking_for_the_rest(again), setup.config, store, session):
                return larger
    return with_current_graders(run, setup, store, session, edited_baseline(run.cases, today, adds=False))


def with_current_graders(
    run: Run, setup: Setup, store: Store, session: Session, cases: list[Case] | None = None
) -> Run:
    """The run, or else its replies under the setup's graders and these forms of its cases."""
    with suppress(UsageError):  # Its cases need a scorer or a judge that has gone. The comparison says if that matters.
        plan = _plan(run, cases or run.cases, setup)
        if (plan.run.suites, plan.run.graders) != (run.suites, run.graders):
            return derive(run, plan, setup.config, store, session) or run
    return run


def derive(run: Run, plan: Plan, config: Config, store: Store, session: Session) -> Run | None:
    """The stored result of a plan to update the run. None if too few of its replies get a grade."""
    if stored := store.read_or_default(lambda: derived_before(plan, store), None):
        return stored
    graders = plan.run.graders
    scores = tuple(name for name in run.graders if name.startswith(SCORE) and graders.get(name) != run.graders[name])
    replaced = len(run.cases) - len(earlier_forms(plan.run.cases, run.cases))
    again = execute(plan.with_header(purpose="derived", replaced_cases=replaced, changed_scores=scores), session)
    return None if run_problems(again, config.gate) else save_run(again, config, store)


def derived_before(plan: Plan, store: Store) -> Run | None:
    origin = attrgetter("replies_from", "suites", "graders")
    derived = store.runs.of_version(plan.run.version.declared, "derived")
    return next((one for one in derived if origin(one) == origin(plan.run)), None)


def _plan(run: Run, cases: list[Case], setup: Setup) -> Plan:
    suites = suites_for(cases, [*run.suites, *(one.suite for one in setup.suites)])
    return plan_update(run, setup.grading, cases).with_header(suites=suites, purpose="derived")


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
        run = execute(plan_new(request.wanted, request.asking()), session)
    except _CANNOT_ASK:
        return baseline
    return baseline if run_problems(run, setup.config.gate) else save_run(run, setup.config, store)


def stored_base(setup: Setup, store: Store) -> Run | None:
    """A stored run that can stand for a pull request's base."""
    suites = [one.suite for one in setup.suites]
    same_test = (run for run in _stored_runs(setup, store) if are_same_suites(run.suites, suites))
    return next((run for run in same_test if not run_problems(run, setup.config.gate)), None)


def _stored_runs(setup: Setup, store: Store) -> Iterator[Run]:
    """Runs of any age that can speak for the base: the promoted one, those of its version, and those of its commit."""
    version, target = setup.target.version, setup.config.require_target()
    if (version.is_identified or setup.target.is_observed) and not target.reads_version:
        if store.runs.marked("baseline") and (run := store.runs.load("baseline")).version.declared == version.declared:
            yield run
        for header in store.runs.headers_of(version.declared, "version", "pull_request"):
            # Up to run format 2, an endpoint was known by its watched files alone.
            if is_current(header.version, setup.target) or (version.is_deployed and not header.version.footprint):
                yield store.runs.load(header.run_id)
    if setup.commit:
        for run in store.runs.of_commit(setup.commit.sha):
            old, new = ({**v.settings, "version": None, "prompt": v.system_prompt} for v in (run.version, version))
            # With the change's own build id, a run has met the change's deployment.
            is_same_build = run.version.settings.get("version") == version.settings.get("version")
            if old == new and not (target.reads_version and is_same_build):
                yield run
