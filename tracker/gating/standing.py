"""A version whose pass cannot be reused is asked afresh at each gate. Its block must not be drawn again that way."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import takewhile

from tracker.gating.comparing import save_comparison
from tracker.gating.pipeline import Versions, run_gate
from tracker.records import Comparison, Evidence, Version
from tracker.runner.footprints.checking import is_current
from tracker.runner.running import is_old
from tracker.runner.session import Session
from tracker.store import Store

STANDS = (
    "This version was blocked before, so it was not asked again. If a bad deployment was to blame and is now mended, "
    "name the new one in the configuration: give `target.version` a new value."
)


def gate_unless_blocked(
    versions: Versions,
    baseline: Version | None,
    store: Store,
    session: Session,
    analyse: Callable[[Evidence], Comparison],
) -> tuple[Comparison, Evidence]:
    """The runs of an earlier block are judged first, by today's rules. They can block again, and never pass.

    `baseline` is given if that is a stored version, which the candidate may be too.
    """
    if earlier := _with_blocked_runs(versions, baseline, store):
        comparison, evidence = run_gate(earlier, store, session, analyse, save=lambda comparison, _: comparison)
        if _stops_the_change(comparison):
            saved = save_comparison(comparison, evidence, store)
            if not saved.candidate.version.is_proven:
                saved = saved.model_copy(update={"warnings": (STANDS, *saved.warnings)})
            return saved, evidence
    return run_gate(versions, store, session, analyse, partial(save_comparison, store=store))


def _stops_the_change(comparison: Comparison) -> bool:
    """An override leaves the verdict as it is."""
    return comparison.verdict == "regression" or (comparison.verdict == "inconclusive" and comparison.exit_code != 0)


def _with_blocked_runs(versions: Versions, baseline: Version | None, store: Store) -> Versions | None:
    candidate, live = versions.candidate, versions.live_baseline
    setup, target = candidate.setup, candidate.setup.target
    if candidate.stored and (live is None or live.stored):
        return None
    # With nothing to identify it, it may be any version. If it is the baseline's, there is no change to stop.
    if not (target.is_observed or target.version.is_identified) or (baseline and is_current(baseline, target)):
        return None
    found = store.comparisons.not_passed(target.version.declared)
    for block in filter(_stops_the_change, takewhile(lambda one: not is_old(one.candidate, setup.config), found)):
        if not is_current(block.candidate.version, target):
            continue
        if not candidate.stored:
            candidate = candidate.continuing(store.runs.load(block.candidate.run_id))
        if live and not live.stored and is_current(block.baseline.version, live.setup.target):
            live = live.continuing(store.runs.load(block.baseline.run_id))
        has_runs = candidate is not versions.candidate or live is not versions.live_baseline
        return replace(versions, candidate=candidate, live_baseline=live) if has_runs else None
    return None
