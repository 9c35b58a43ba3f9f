"""Gathers the evidence for an upgrade, or for every promotion in a period, into a bundle."""

import json
from collections.abc import Collection, Sequence
from datetime import date
from pathlib import Path

from tracker.audit import archive, contents
from tracker.audit.contents import ENVELOPE, MANIFEST, Index, Upgrade, folders, records, sha256
from tracker.audit.redaction import Redactor, chosen_kinds
from tracker.audit.views import views
from tracker.config import Config
from tracker.errors import StoreError, UsageError
from tracker.gating.comparing import compare, save_comparison
from tracker.libraries import installed
from tracker.records import Comparison, Run
from tracker.records.audits import Attempt, Promotion
from tracker.reporting.files import File
from tracker.store import Store


def of_upgrade(config: Config, store: Store, baseline: Run, candidate: Run) -> Upgrade:
    # A gate may have used the baseline regraded, or run again.
    for comparison in reversed(store.comparisons.of(candidate.run_id)):
        if baseline.run_id in ((used := comparison.baseline).run_id, used.derived_from, used.replies_from):
            break
    else:
        comparison = save_comparison(*compare(config, store, baseline, candidate), store)
    gated = [one for one in store.promotions.all() if one.gated_by == Attempt.of(comparison)]
    return _upgrade(store, comparison, gated[-1] if gated else None, baseline, candidate)


def promoted_between(store: Store, first: date, last: date) -> list[Promotion]:
    every = store.promotions.all()
    if not (promotions := [one for one in every if first <= one.at.date() <= last]):
        raise UsageError(f"The project {store.project} has no promotion{' in that period' * bool(every)}.")
    return promotions


def of_promotion(store: Store, promotion: Promotion) -> Upgrade:
    if (gate := promotion.gated_by) is None:
        # None of its pull request's gates was of the merged version, and an auditor should still see them.
        earlier = (one for one in _attempts(store, "", promotion.pull_request) if one.created <= promotion.at)
        return Upgrade(None, None, tuple(map(Attempt.of, earlier)), promotion)
    for one in _attempts(store, gate.candidate_id, promotion.pull_request):
        if Attempt.of(one) == gate:
            return _upgrade(store, one, promotion)
    raise StoreError(f"The comparison on which {promotion.name} was promoted is no longer in the store.")


def _attempts(store: Store, candidate_id: str, pull_request: int | None) -> list[Comparison]:
    found = store.comparisons.of(candidate_id) if candidate_id else []
    found += store.comparisons.of_pull_request(pull_request) if pull_request is not None else []
    return sorted({Attempt.of(one): one for one in found}.values(), key=lambda one: one.created)


def _upgrade(store: Store, comparison: Comparison, promotion: Promotion | None, *loaded: Run) -> Upgrade:
    pull = comparison.review.pull_request if comparison.review else None
    attempts = _attempts(store, comparison.candidate.run_id, pull.number if pull else None)
    earlier = tuple(Attempt.of(one) for one in attempts if one.created <= comparison.created)
    evidence = store.evidence_of(comparison, *loaded) if comparison.evaluated else None
    return Upgrade(comparison, evidence, earlier, promotion)


def bundle(project: str, upgrades: Sequence[Upgrade], redact: Collection[str] = (), key: File | None = None) -> bytes:
    """The same upgrades, redaction and key give the same bytes."""
    index = Index(
        project=project, upgrades=folders(len(upgrades)), redacted=chosen_kinds(redact), libraries=installed()
    )
    if index.redacted:
        upgrades = list(map(Redactor(index.redacted, upgrades).upgrade, upgrades))
    files = records(index, upgrades) | views(index, upgrades)
    statement = {
        "_type": contents.STATEMENT_TYPE,
        "subject": [{"name": name, "digest": {"sha256": sha256(files[name])}} for name in sorted(files)],
        "predicateType": contents.PREDICATE_TYPE,
        "predicate": index.model_dump(mode="json"),
    }
    files[MANIFEST] = json.dumps(statement, indent=2).encode() + b"\n"
    if key:
        from tracker.audit.signing import sign

        files[ENVELOPE] = sign(files[MANIFEST], Path(key))
    return archive.pack(files)
