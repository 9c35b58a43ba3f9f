"""Gathers the evidence for an upgrade, or for every promotion in a period, into a bundle."""

from collections.abc import Collection
from datetime import date
from pathlib import Path

from tracker.audit.contents import Upgrade
from tracker.audit.export import bundle
from tracker.config import Config
from tracker.errors import StoreError, UsageError
from tracker.gating.comparing import compare, save_comparison
from tracker.records import Comparison, Run
from tracker.records.audits import Attempt, Promotion
from tracker.store import Store


def of_upgrade(config: Config, store: Store, baseline: Run, candidate: Run) -> Upgrade:
    comparison = _last(store, baseline, candidate)
    if comparison is None:
        comparison = save_comparison(*compare(config, store, baseline, candidate), store)
    gated = [one for one in store.promotions.all() if one.gated_by == Attempt.of(comparison)]
    return _upgrade(store, comparison, gated[-1] if gated else None, baseline, candidate)


def promoted_between(store: Store, first: date, last: date) -> list[Promotion]:
    every = store.promotions.all()
    if not (promotions := [one for one in every if first <= one.at.date() <= last]):
        raise UsageError(f"The project {store.project} has no promotion{' in that period' * bool(every)}.")
    return promotions


def of_promotion(store: Store, promotion: Promotion) -> Upgrade:
    return _upgrade(store, _gate_of(store, promotion), promotion)


def _last(store: Store, baseline: Run, candidate: Run) -> Comparison | None:
    """A gate may have used the baseline regraded, or run again."""
    for one in reversed(store.comparisons.of(candidate.run_id)):
        if baseline.run_id in (one.baseline.run_id, one.baseline.derived_from, one.baseline.replies_from):
            return one
    return None


def _gate_of(store: Store, promotion: Promotion) -> Comparison | None:
    if (gate := promotion.gated_by) is None:
        return None
    for one in _attempts(store, gate.candidate_id, promotion.pull_request):
        if Attempt.of(one) == gate:
            return one
    raise StoreError(f"The comparison on which {promotion.name} was promoted is no longer in the store.")


def _attempts(store: Store, candidate_id: str, pull_request: int | None) -> list[Comparison]:
    comparisons = store.comparisons
    found = comparisons.of(candidate_id) if candidate_id else []
    found += comparisons.of_pull_request(pull_request) if pull_request is not None else []
    return sorted({Attempt.of(one): one for one in found}.values(), key=lambda one: one.created)


def _upgrade(store: Store, comparison: Comparison | None, promotion: Promotion | None, *loaded: Run) -> Upgrade:
    if comparison is None:
        assert promotion
        # None of its pull request's gates was of the merged version, and an auditor should still see them.
        earlier = (one for one in _attempts(store, "", promotion.pull_request) if one.created <= promotion.at)
        return Upgrade(None, None, tuple(map(Attempt.of, earlier)), promotion)
    pull = comparison.review.pull_request if comparison.review else None
    attempts = _attempts(store, comparison.candidate.run_id, pull.number if pull else None)
    return Upgrade(
        comparison,
        store.evidence_of(comparison, *loaded) if comparison.evaluated else None,
        tuple(Attempt.of(one) for one in attempts if one.created <= comparison.created),
        promotion,
    )


def write(project: str, upgrades: list[Upgrade], out: Path, key: Path | None, redact: Collection[str]) -> Path:
    content = bundle(project, upgrades, redact, key)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_bytes(content)
    except OSError as error:
        raise UsageError(f"Cannot write {out}: {error.strerror}.") from None
    return out
