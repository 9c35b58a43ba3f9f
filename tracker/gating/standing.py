"""A version whose pass cannot be reused is asked afresh at each gate. Its block must not be drawn again that way."""

from dataclasses import replace
from itertools import takewhile

from tracker.gating.gather import Versions
from tracker.records import Comparison, Run
from tracker.runner.footprints.checking import is_current
from tracker.runner.running import is_old
from tracker.store import Store

STANDS = (
    "This version was blocked before, so it was not asked again. If a bad deployment was to blame and is now mended, "
    "name the new one in the configuration: give `target.version` a new value."
)


def in_turn(versions: Versions, store: Store) -> list[Versions]:
    """What a gate is to judge, until one stops the change.

    The runs of an earlier block come first, and are judged by today's rules. They can block again, and never pass.
    """
    earlier = _with_blocked_runs(versions, store)
    return [earlier, versions] if earlier else [versions]


def stops_the_change(comparison: Comparison) -> bool:
    """An override leaves the verdict as it is."""
    return comparison.verdict == "regression" or (comparison.verdict == "inconclusive" and comparison.exit_code != 0)


def _with_blocked_runs(versions: Versions, store: Store) -> Versions | None:
    promoted = versions.baseline if isinstance(versions.baseline, Run) and not versions.base else None
    candidate, live = versions.candidate, versions.live_baseline
    setup, target = candidate.setup, candidate.setup.target
    if candidate.stored and (live is None or live.stored):
        return None
    # With nothing to identify it, it may be any version. If it is the baseline's, there is no change to stop.
    if not (target.is_observed or target.version.is_identified) or (promoted and is_current(promoted.version, target)):
        return None
    found = store.comparisons.not_passed(target.version.declared)
    for block in filter(stops_the_change, takewhile(lambda one: not is_old(one.candidate, setup.config), found)):
        if not is_current(block.candidate.version, target):
            continue
        if not candidate.stored:
            candidate = candidate.continuing(store.runs.load(block.candidate.run_id))
        if live and not live.stored and is_current(block.baseline.version, live.setup.target):
            live = live.continuing(store.runs.load(block.baseline.run_id))
        if candidate is versions.candidate and live is versions.live_baseline:
            return None
        notices = (STANDS,) if candidate.stored and not candidate.stored.version.is_proven else ()
        return replace(versions, candidate=candidate, baseline=live or versions.baseline, notices=notices)
    return None
