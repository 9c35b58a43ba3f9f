"""Gives the verdict on two stored runs, and stores any gate's comparison."""

import operator
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

from tracker.analysis.pairs import Pairs
from tracker.analysis.verdict.decide import decide
from tracker.analysis.verdict.reviews import with_review
from tracker.analysis.verdict.validity import comparison_problems
from tracker.config import Config, ModelSpec
from tracker.datasets import golden_sets
from tracker.errors import ModelUnavailable, UsageError
from tracker.gating.calling import NotCallable, restore_target
from tracker.gating.decisions import Decisions, read_decisions
from tracker.gating.edited_files import with_edits
from tracker.gating.recheck.paired import with_paired_evidence
from tracker.gating.recheck.samples import Rechecker
from tracker.gating.reuse import derive, derived_before
from tracker.records import Comparison, Evidence, Policy, Recheck, Reference, Run, RunSummary, Version
from tracker.reporting import html
from tracker.runner.edits import edited_baseline
from tracker.runner.footprints.checking import as_target, is_current
from tracker.runner.plan import has_current_graders, plan_update
from tracker.runner.running import RunRequest
from tracker.runner.session import Session
from tracker.runner.setup import Setup, grading_of, with_prompt
from tracker.store import Store

TREND_RUNS = 30
MAX_CASES_IN_MLFLOW = 1_000
"""Above this, the report in MLflow has no case browser, which is slow to make."""
PENDING = (
    "MLflow failed midway, so the upload is pending. The verdict rests on all of its evidence, which waits in "
    ".tracker/ for the next command there that reaches MLflow."
)
_TIME_FIELDS: Any = {"created": True, "baseline_age_days": True, "anchor": {"created", "baseline_age_days"}}


def compare(
    config: Config, store: Store, baseline: Run, candidate: Run, session: Session, *, rechecks: bool = False
) -> tuple[Comparison, Evidence]:
    """The verdict, stored unless its policy came from the overrides. If it `rechecks`, the versions are asked again."""
    comparison, evidence = verdict_on(config, store, baseline, candidate, session, rechecks=rechecks)
    is_what_if = not comparison.review and any(key.partition(".")[0] == "gate" for key in config.overrides)
    return comparison if is_what_if else save_comparison(comparison, evidence, store), evidence


def verdict_on(
    config: Config,
    store: Store,
    baseline: Run,
    candidate: Run,
    session: Session | None = None,
    *,
    rechecks: bool = False,
    when: datetime | None = None,
) -> tuple[Comparison, Evidence]:
    """Runs that were compared before keep their recheck and anchor, and their policy unless `config` sets one.

    With no `session` it calls no model.
    """
    store.end_outage()
    policy, review = config.policy, None
    baseline = _with_added_expectations(baseline, candidate, config, store)
    if earlier := store.comparisons.last(baseline.run_id, candidate.run_id):
        evidence, review = store.evidence_of(earlier, baseline, candidate), earlier.review
        if review or "gate" not in config.model_fields_set:  # The work tree's policy may not replace a base's.
            policy = earlier.policy
    else:
        recheck = store.comparisons.recheck(baseline.run_id, candidate.run_id)
        evidence = Evidence(candidate, Reference(baseline, recheck))
    if not review:
        decisions = Decisions.of(read_decisions(config.root))
        reference = replace(
            evidence.baseline, decisions=decisions.for_baseline(baseline, candidate), marks=decisions.marks
        )
        anchor = evidence.anchor and replace(evidence.anchor, marks=decisions.marks)
        evidence = Evidence(candidate, reference, anchor)
        if session:
            share = policy.halved() if anchor else policy
            again = _rechecked(reference, candidate, share, config, store, session) if rechecks else None
            evidence = replace(evidence, baseline=again or _judged(reference, candidate, share, config, store, session))
    comparison = decide(evidence, policy, when)
    if review:
        comparison = with_review(comparison, review)
    if earlier and earlier.edits:  # The files may be gone by now.
        return comparison.model_copy(update={"edits": earlier.edits}), evidence
    return with_edits(comparison, config), evidence


def configured_version(config: Config, store: Store) -> Callable[[Version], bool]:
    """Tells whether a stored version may be the work tree's. After an edit is taken back, that is not the newest."""
    try:
        target = as_target(ModelSpec.resolve(with_prompt(config.require_target(), store), config.root), config)
    except UsageError:  # A variable that the target reads may not be set in this shell.
        return lambda version: True
    return lambda version: is_current(version, target)


def _rechecked(
    reference: Reference, candidate: Run, policy: Policy, config: Config, store: Store, session: Session
) -> Reference | None:
    """None if the candidate cannot be called, or its replies would be graded otherwise today."""
    with suppress(NotCallable, ModelUnavailable, UsageError):
        setup = Setup.of(config.model_copy(update={"repeats": candidate.repeats}), store, golden_sets(candidate))
        if has_current_graders(candidate, setup.grading):
            setup = replace(setup, target=restore_target(candidate, setup.target, session), commit=candidate.commit)
            rechecker = Rechecker(RunRequest(setup, candidate, stored=candidate), store, session)
            return rechecker.recheck(replace(reference, recheck=None, frozen=None), candidate, policy)
    return None


def _judged(
    reference: Reference, candidate: Run, policy: Policy, config: Config, store: Store, session: Session
) -> Reference:
    """With its paired evidence. Where no judge is configured, what an earlier one found stands."""
    if config.side_by_side and not config.judge:
        return reference
    pairs, ids = Pairs(replace(reference, recheck=None), candidate), (reference.run.run_id, candidate.run_id)
    if comparison_problems(pairs, policy):
        return reference
    stored = store.comparisons.recheck(*ids) or Recheck([], [])
    found = with_paired_evidence(stored, pairs, config, grading_of(config, store), policy, session)
    if found.to_store != stored:
        store.add_recheck(*ids, found.to_store)
    recheck = replace(reference.recheck or Recheck([], []), paired=found.in_use.paired)
    return replace(reference, recheck=recheck if recheck.rows("candidate") else None)


def _with_added_expectations(baseline: Run, candidate: Run, config: Config, store: Store) -> Run:
    """The baseline, regraded where the candidate's cases only ask more of the same replies, if that needs no model."""
    forms = edited_baseline(baseline.cases, candidate.cases, adds=False)
    cases = [new if new.since_baseline == "tightened" else old for old, new in zip(baseline.cases, forms, strict=True)]
    if all(map(operator.is_, cases, baseline.cases)):
        return baseline
    with suppress(UsageError), Session(config, "compare") as session:
        grading = grading_of(config, store)
        plan = plan_update(baseline, grading, cases)
        if has_current_graders(baseline, grading) and not plan.grading_calls_a_model:
            return derive(baseline, plan, config, store, session) or baseline
        return derived_before(plan, store) or baseline
    return baseline


def save_comparison(comparison: Comparison, evidence: Evidence, store: Store, *notices: str) -> Comparison:
    """Store it, unless it is the last one over again, and show it in MLflow's UI. `notices` are for this command."""
    baseline_id, candidate_id = comparison.baseline.run_id, comparison.candidate.run_id
    comparison = store.runs.with_links(comparison)
    earlier = store.read_or_default(lambda: store.comparisons.last(baseline_id, candidate_id), None)
    is_new = not earlier or earlier.model_dump(exclude=_TIME_FIELDS) != comparison.model_dump(exclude=_TIME_FIELDS)
    if is_new:
        store.add_comparison(comparison)
    if baseline_id != candidate_id:
        store.draw_later(lambda: _show(comparison, evidence, store, is_new))
    if store.connection.outage and store.outbox.is_waiting:
        notices += (PENDING,)
    return comparison.model_copy(update={"warnings": (*notices, *comparison.warnings)})


def _show(comparison: Comparison, evidence: Evidence, store: Store, is_new: bool) -> None:
    """It stops at the first failure, since each can take a minute."""
    cases = evidence if comparison.cases.paired <= MAX_CASES_IN_MLFLOW else None
    framed = comparison.model_copy(update={"links": {}})  # MLflow shows it in a frame that can open no other page.
    with store.connection.optional("MLflow's pages were not all updated"):
        if is_new or store.comparisons.show_again(comparison):
            store.views.show_report(comparison, html_report(framed, cases, store))
        store.views.show_pair(evidence, comparison)


def html_report(
    comparison: Comparison,
    evidence: Evidence | None,
    store: Store,
    include_sensitive: bool = False,
    served: bool = False,
) -> str:
    """An outage costs the report its trend."""
    history: list[RunSummary] = store.surviving_outage().read_or_default(lambda: store.runs.main_line(TREND_RUNS), [])
    return html.report(comparison, evidence, history, include_sensitive=include_sensitive, served=served)
